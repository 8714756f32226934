//! One task for each group of Applications. It starts a pass whenever a status may be behind, or someone asks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use swell_hydration::{GroupKey, Head, Member};
use swell_proto::TrackRequest;
use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{
    Shared, dry,
    pass::{self, Outcome},
    router::Admission,
};

/// Applications that are created together, as by a set, come within this of one another, and share a commit.
const GATHER_DELAY: Duration = Duration::from_millis(200);
/// How long a pass waits for the controller's word on a new or changed member.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(3);
/// After a failure, unless the dry commit, a member or the settings change first. It is Argo CD's.
const RETRY_DELAY: Duration = Duration::from_secs(120);
/// After the hub did not take a request.
const HUB_RETRY_DELAY: Duration = Duration::from_secs(2);

/// Holds the Applications with one key, by uid.
pub type Group = BTreeMap<String, Seat>;

/// A member that is not admitted is invalid, paused or Argo CD's. It is not hydrated, and holds up no other.
pub struct Seat {
    pub member: Arc<Member>,
    pub admission: Option<Arc<Admission>>,
}

/// Holds a member that may be hydrated.
#[derive(Clone)]
pub struct Admitted {
    pub member: Arc<Member>,
    pub admission: Arc<Admission>,
}

/// In order of name.
pub fn admitted(group: &watch::Receiver<Group>) -> Vec<Admitted> {
    let admit = |seat: &Seat| Some(Admitted { member: seat.member.clone(), admission: seat.admission.clone()? });
    let mut admitted: Vec<_> = group.borrow().values().filter_map(admit).collect();
    admitted.sort_by_cached_key(|it| it.member.qualified_name());
    admitted
}

/// Remembers what a failed pass was given, so that the same is not tried again at once.
struct Failure {
    members: Vec<Admitted>,
    /// As it was being followed, and as the pass resolved it.
    heads: [Head; 2],
    retry_at: Instant,
}

impl Failure {
    fn repeats(&self, members: &[Admitted], head: &Head) -> bool {
        self.heads.contains(head)
            && self.members.len() == members.len()
            && self.members.iter().zip(members).all(|(then, now)| then.member.asks_the_same(&now.member))
    }
}

/// Ends when the group has no member left.
pub async fn run(shared: Arc<Shared>, key: GroupKey, mut group: watch::Receiver<Group>) {
    let mut config = shared.config.clone();
    let (head_sender, mut heads) = watch::channel(Head::Unknown);
    let mut follower: Option<(TrackRequest, AbortOnDropHandle<()>)> = None;
    let mut failure: Option<Failure> = None;
    loop {
        group.mark_unchanged();
        let (members, head) = (admitted(&group), heads.borrow_and_update().clone());
        let request = members.first().map(|first| dry::track_request(&first.member));
        if follower.as_ref().map(|(followed, _)| followed) != request.as_ref() {
            follower = request.map(|request| {
                let follow = dry::follow(shared.clone(), request.clone(), head_sender.clone());
                (request, AbortOnDropHandle::new(tokio::spawn(follow)))
            });
        }

        failure.take_if(|failure| !failure.repeats(&members, &head));
        let is_due = |it: &Admitted| it.member.request.is_some() || (failure.is_none() && it.member.is_behind(&head));
        if members.iter().any(is_due) {
            gather(group.clone()).await;
            let (lock, members) = (shared.passes.get_or_insert_with(&key, Mutex::default), admitted(&group));
            let _turn = lock.lock().await;
            config.mark_unchanged();
            let span = tracing::info_span!("hydrate", service = "hydrator", branch = key.branch);
            failure = match pass::run(&shared, &members, &group).instrument(span).await {
                Ok(Outcome::Done) => None,
                Ok(Outcome::Failed(resolved)) => {
                    Some(Failure { members, heads: [head, resolved], retry_at: Instant::now() + RETRY_DELAY })
                }
                Err(error) => {
                    tracing::warn!(service = "hydrator", %error, "cannot read or write an Application");
                    sleep(HUB_RETRY_DELAY).await;
                    failure = None;
                    continue;
                }
            };
        }

        let retry_at = failure.as_ref().map(|failure| failure.retry_at);
        tokio::select! {
            changed = group.changed() => if changed.is_err() { return },
            Ok(()) = heads.changed() => {}
            Ok(()) = config.changed(), if retry_at.is_some() => failure = None,
            () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => failure = None,
        }
    }
}

async fn gather(mut group: watch::Receiver<Group>) {
    sleep(GATHER_DELAY).await;
    // The controller marks the hydration of an invalid Application as failed.
    let is_judged = |group: &Group| group.values().all(|seat| seat.admission.is_some() || seat.member.has_failed());
    let _ = timeout(ADMISSION_TIMEOUT, async { group.wait_for(is_judged).await.is_ok() }).await;
}
