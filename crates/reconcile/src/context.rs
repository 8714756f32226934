//! What every part of the state machine may read and do during one step.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use jiff::Timestamp;
use swell_manifest::Digest;
use swell_util::Backoff;

use crate::{
    event::{Call, CallId, Effect},
    inputs::{Identity, Inputs},
    members::ClusterState,
    spec::Spec,
};

/// A `CallHandle` stands for a call whose answer is wanted. Dropping it cancels the call.
pub struct CallHandle(Arc<CallId>);

impl CallHandle {
    pub fn id(&self) -> CallId {
        *self.0
    }
}

/// Returns whether the answer to `id` belongs to this handle, which is then given up.
pub fn take_answered(handle: &mut Option<CallHandle>, id: CallId) -> bool {
    handle.take_if(|handle| handle.id() == id).is_some()
}

/// An `Agenda` holds an Application's open calls and its timer, and the effects of the present step.
#[derive(Default)]
pub struct Agenda {
    next_call: u64,
    open_calls: Vec<(CallId, Weak<CallId>)>,
    effects: Vec<Effect>,
    /// When everything is to be looked at again.
    pub wake_at: Option<Timestamp>,
}

impl Agenda {
    /// Returns the step's effects, after a cancellation of each call whose handle has been dropped.
    pub fn take_effects(&mut self) -> Vec<Effect> {
        let dropped = self.open_calls.extract_if(.., |(_, handle)| handle.strong_count() == 0);
        self.effects.extend(dropped.map(|(id, _)| Effect::Cancel(id)));
        std::mem::take(&mut self.effects)
    }

    pub fn wake_by(&mut self, moment: impl Into<Option<Timestamp>>) {
        self.wake_at = self.wake_at.into_iter().chain(moment.into()).min();
    }
}

/// A `Context` gives the parts of an Application its inputs, and collects what they want done.
pub struct Context<'a> {
    pub identity: &'a Identity,
    pub inputs: &'a Inputs,
    pub spec: &'a Arc<Spec>,
    pub cluster: &'a ClusterState,
    pub now: Timestamp,
    pub agenda: &'a mut Agenda,
}

impl Context<'_> {
    pub fn emit(&mut self, effect: Effect) {
        self.agenda.effects.push(effect);
    }

    pub fn call(&mut self, call: Call) -> CallHandle {
        let id = Arc::new(CallId(self.agenda.next_call));
        self.agenda.next_call += 1;
        self.agenda.open_calls.push((*id, Arc::downgrade(&id)));
        self.emit(Effect::Call(*id, call));
        CallHandle(id)
    }

    /// Has everything looked at again at that moment, or sooner. Each such look sets its timers anew.
    pub fn wake_by(&mut self, moment: impl Into<Option<Timestamp>>) {
        self.agenda.wake_by(moment);
    }

    /// Returns whether that moment has come. If it has not, the Application is woken then.
    pub fn has_reached(&mut self, moment: Timestamp) -> bool {
        if moment > self.now {
            self.wake_by(moment);
        }
        moment <= self.now
    }

    pub fn after(&self, delay: Duration) -> Timestamp {
        self.now.checked_add(delay).unwrap_or(Timestamp::MAX)
    }
}

/// A `Retry` paces the attempts at something that fails.
pub struct Retry {
    first: Duration,
    max: Duration,
    /// It is absent until the first failure.
    pending: Option<Box<(Backoff, Timestamp)>>,
}

impl Retry {
    pub const fn new(first: Duration, max: Duration) -> Self {
        Self { first, max, pending: None }
    }

    /// For a call to another service of the shard, or to the bus.
    pub const fn of_call() -> Self {
        Self::new(Duration::from_millis(50), Duration::from_secs(5))
    }

    /// Counts a failure, and has the Application woken for the next attempt.
    pub fn fail(&mut self, context: &mut Context) {
        let seed = Digest::of_bytes(&context.identity.uid).short();
        let start = || Box::new((Backoff::seeded(self.first, self.max, seed), context.now));
        let (backoff, due) = &mut **self.pending.get_or_insert_with(start);
        *due = context.after(backoff.next_delay());
        context.wake_by(*due);
    }

    /// Returns whether an attempt may be made now. If not, the Application is woken when one may.
    pub fn is_due(&self, context: &mut Context) -> bool {
        self.pending.as_ref().is_none_or(|pending| context.has_reached(pending.1))
    }

    pub fn has_failed(&self) -> bool {
        self.pending.is_some()
    }

    /// Makes the next attempt due at once, without forgetting the failures.
    pub fn hurry(&mut self) {
        if let Some(pending) = &mut self.pending {
            pending.1 = Timestamp::UNIX_EPOCH;
        }
    }

    pub fn reset(&mut self) {
        self.pending = None;
    }
}
