//! The state machine's entry point: it reads an event, lets the Application act, and publishes the result.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use swell_api::{Condition, OperationState, Reason};
use swell_sync::gate::FileMemory;

use crate::{
    app::{App, AppPhase},
    context::{Agenda, Context},
    event::{Effect, Event, Stored},
    inputs::{Identity, Inputs, Link},
    members::ClusterState,
    rendered::{ComparisonError, Rendered},
    report::{self, Hold},
    slot::Render,
    spec::Spec,
};

/// A comparison costs in line with the number of objects. So after one, changes to live objects are gathered for this
/// long for each object, and a rollout of thousands does not cost a comparison for each of them.
const GATHER_PER_OBJECT: Duration = Duration::from_micros(200);

/// An `AppState` is all that the planner knows about one Application. Only [`step`] changes it.
pub struct AppState {
    identity: Identity,
    inputs: Inputs,
    /// It is absent until the first Intent has come.
    spec: Option<Arc<Spec>>,
    app: App,
    agenda: Agenda,
    outputs: Outputs,
}

/// `Outputs` remembers what the service has been told, so that it is told only of changes.
#[derive(Default)]
struct Outputs {
    hold: Hold,
    /// Another process's report is on the bus, and has not been overwritten yet.
    must_repeat: bool,
    wants_lock: bool,
    /// The revision of the verdicts, and the files, that are on disk.
    stored: (u64, FileMemory),
    /// Until then, changes to live objects are gathered.
    gather_until: Option<Timestamp>,
}

/// A `Snapshot` is what questions about an Application are answered from.
#[derive(Clone)]
pub struct Snapshot {
    pub spec: Arc<Spec>,
    /// The last render that succeeded.
    pub target: Option<Rendered>,
    /// Why the target revision has no manifests now.
    pub error: Option<ComparisonError>,
    /// The error only says that they are on their way.
    pub is_rendering: bool,
    /// The local manifests of the last sync, while the Application is compared with those.
    pub local: Option<Rendered>,
}

/// Takes in one event, and returns what is to be done. `cluster` is shared with the cluster's other Applications.
pub fn step(state: &mut AppState, cluster: &ClusterState, event: Event, now: Timestamp) -> Vec<Effect> {
    let mut has_changed = state.agenda.wake_at.is_some_and(|moment| moment <= now);
    let mut answer = None;
    match event {
        Event::Changed(inputs) => {
            state.read(*inputs);
            has_changed = true;
        }
        // A plan that is writing changes live objects all the time, and is followed by a comparison.
        Event::LiveChanged if !has_changed && state.app.is_writing() => return Vec::new(),
        Event::LiveChanged if !has_changed && state.outputs.gather_until.is_some_and(|moment| moment > now) => {
            state.agenda.wake_by(state.outputs.gather_until);
            return Vec::new();
        }
        Event::LiveChanged => has_changed = true,
        Event::Timer => {}
        Event::Answer(id, result) => answer = Some((id, result)),
    }
    if has_changed {
        // Everything is looked at again, and sets the timers that it still needs.
        state.agenda.wake_at = None;
        state.app.invalidate();
    }

    let AppState { identity, inputs, spec: Some(spec), app, agenda, outputs } = state else { return Vec::new() };
    let mut context = Context { identity, inputs, spec, cluster, now, agenda };
    let has_compared = answer.is_some_and(|(id, answer)| app.answer(id, answer, &mut context));
    app.advance(&mut context);
    outputs.update(app, has_compared, &mut context);

    let mut effects = state.agenda.take_effects();
    effects.extend(cluster.members().take_woken().into_iter().map(Effect::Wake));
    effects
}

impl AppState {
    pub fn new(identity: Identity, stored: Stored) -> Self {
        let outputs = Outputs { stored: (stored.verdicts.revision(), stored.files.clone()), ..Outputs::default() };
        Self {
            identity,
            inputs: Inputs::default(),
            spec: None,
            app: App::new(stored),
            agenda: Agenda::default(),
            outputs,
        }
    }

    pub fn phase(&self) -> AppPhase {
        self.app.phase()
    }

    /// Returns when [`Event::Timer`] is due.
    pub fn wake_at(&self) -> Option<Timestamp> {
        [self.agenda.wake_at, self.outputs.hold.due, self.app.turn.ends_at()].into_iter().flatten().min()
    }

    /// Returns true while a call is under way whose answer the next report depends on.
    pub fn is_busy(&self) -> bool {
        self.app.is_busy()
    }

    /// Returns whether a step may take more than a few milliseconds.
    pub fn is_large(&self) -> bool {
        self.app.target.last_good.as_ref().is_some_and(|target| target.manifests().is_large())
    }

    /// Returns whether the manifests have a kind that the cluster did not serve, so that a new catalog is a change.
    pub fn awaits_kind(&self) -> bool {
        self.app.target.last_good.as_ref().is_some_and(|target| target.prepared.has_unknown_kinds)
    }

    /// Returns `None` unless this shard holds the cluster. While newer manifests are being prepared, it has the last ones.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let (spec, slot) = (self.spec.clone()?, &self.app.target);
        if self.inputs.link.session().is_none() || self.inputs.levels.is_removed {
            return None;
        }
        let error = match &slot.render {
            _ if spec.intent.suspended => Some(ComparisonError::of_manifests("the Application is not valid")),
            Render::Failed(_, error) => Some(error.clone()),
            Render::Ready(_) => None,
            Render::Loading if slot.last_good.as_ref().is_some_and(|last| last.is_placed_for(&spec)) => None,
            Render::Pending | Render::Loading => {
                Some(ComparisonError::of_manifests("the manifests are not rendered yet"))
            }
        };
        let target = slot.last_good.clone().filter(|last| !spec.intent.suspended && last.is_placed_for(&spec));
        let local = self.app.local.render().and_then(Render::ready).filter(|_| !spec.intent.suspended).cloned();
        let is_rendering =
            error.is_some() && !spec.intent.suspended && matches!(slot.render, Render::Pending | Render::Loading);
        Some(Snapshot { spec, target, error, is_rendering, local })
    }

    fn read(&mut self, inputs: Inputs) {
        let former = std::mem::replace(&mut self.inputs, inputs);
        let (Inputs { levels, link, catalog, .. }, Some(intent)) = (&self.inputs, &self.inputs.levels.intent) else {
            return;
        };
        let is_new_session = link.session().map(Arc::as_ptr) != former.link.session().map(Arc::as_ptr);
        if is_new_session {
            self.app.end_session();
        }
        if !Arc::ptr_eq(catalog, &former.catalog) && self.awaits_kind() {
            self.app.automation.probe.hurry();
        }
        self.outputs.must_repeat = levels.foreign_report.is_some();
        let is_new_spec = is_new_session || self.spec.as_ref().is_none_or(|spec| spec.intent != *intent);
        if !is_new_spec && levels.foreign_report.is_none() {
            return;
        }
        let record = serde_json::from_str::<OperationState>(&intent.operation_state_json).ok();
        self.app.learn(levels.foreign_report.as_deref(), record.as_ref());
        if is_new_spec {
            let settings = link.session().map(|session| session.settings.clone()).unwrap_or_default();
            self.spec = Some(Arc::new(Spec::parse(&self.identity, intent.clone(), settings, record.as_ref())));
        }
    }
}

impl Outputs {
    fn update(&mut self, app: &mut App, has_compared: bool, context: &mut Context) {
        // An Application that this hub does not act on is free for another hub, once its last plan has ended.
        let is_removed = context.inputs.levels.is_removed;
        let wants_lock = app.has_plan() || !(context.spec.intent.suspended || is_removed);
        if std::mem::replace(&mut self.wants_lock, wants_lock) != wants_lock {
            context.emit(Effect::WantLock(wants_lock));
        }
        if is_removed || matches!(context.inputs.link, Link::Standby) {
            self.hold = Hold::default();
            if !is_removed {
                context.emit(Effect::StopReporting);
            }
            return;
        }
        if has_compared {
            let objects = app.target.last_good.as_ref().map_or(0, |target| target.targets().list.len());
            self.gather_until = Some(context.after(GATHER_PER_OBJECT * objects as u32));
            self.hold = Hold::default();
        }
        let may_publish = self.hold.lets_pass(app.is_busy(), app.has_urgent_news(), context.now);
        if may_publish || has_compared {
            self.publish(app, context);
            app.await_delivery(context);
            self.store(app, context);
        }
    }

    fn publish(&mut self, app: &mut App, context: &mut Context) {
        let wait = if self.hold.is_overdue() { app.wait() } else { None };
        // A turn always comes, and so is not worth a write to every status after a restart.
        if app.comparison.is_none() && wait.as_ref().is_some_and(|wait| wait.cause.reason != Reason::Turn) {
            app.comparison =
                Some(report::of_predecessor(context.spec, context.inputs.levels.foreign_report.as_deref()));
        }
        let Some(mut report) = app.report(context) else { return };
        if let (Some(comparison), Some(wait)) = (&mut report.comparison, wait) {
            comparison.conditions.insert(0, Condition::from(wait).into());
        }
        // Shards that cannot reach the cluster all report that, and must not overwrite each other for ever.
        let repeat = context.inputs.link.session().is_some() && std::mem::take(&mut self.must_repeat);
        context.emit(Effect::Publish { report: Box::new(report), repeat });
    }

    fn store(&mut self, app: &App, context: &mut Context) {
        let (verdicts, files) = (&app.checker.verdicts, &app.pruning.files);
        if self.stored.0 != verdicts.revision() || self.stored.1 != *files {
            self.stored = (verdicts.revision(), files.clone());
            context.emit(Effect::Store(Stored { verdicts: verdicts.clone(), files: files.clone() }));
        }
    }
}
