//! Recovers the reasons of a record that has none, from its sentences.
//!
//! Argo CD writes such records, and so did Swell before it stored reasons. The texts here are theirs, and stay as they are
//! when today's messages are reworded. Only [`crate::record`] calls this, and no other code reads Swell's messages.

use swell_manifest::ObjectKey;

use crate::{Cause, Condition, EndReason, OperationPhase, OperationState, Reason, ResultCode, WriteFailure};

const TRANSIENT_REFUSALS: [&str; 17] = [
    "cannot reach the API server",
    "dial tcp",
    "failed calling webhook",
    "conversion webhook for",
    "no matches for kind",
    "could not find the requested resource",
    "The Kubernetes API could not find",
    "because it is being terminated",
    "the server is currently unable",
    "Too many requests",
    "the server has received too many requests",
    "the API server answered 5",
    "the API server answered 404",
    "the API server answered 429",
    "etcdserver:",
    "request did not complete",
    "the object has been modified",
];

pub(crate) fn read_operation(state: &mut OperationState) {
    if state.is_finished() || state.awaits_retry() {
        state.end_reason = Some(end_reason(state.phase, &state.message));
    } else {
        state.wait = wait(&state.message);
    }
    for result in state.sync_result.iter_mut().flat_map(|result| &mut result.resources) {
        if result.status == Some(ResultCode::SyncFailed) {
            let mentions = |text: &&str| result.message.contains(text);
            let is_transient =
                TRANSIENT_REFUSALS.iter().any(mentions) || ["namespaces \"", "not found"].iter().all(mentions);
            result.failure = Some(if is_transient { WriteFailure::Transient } else { WriteFailure::Permanent });
        }
    }
}

pub(crate) fn read_condition(condition: &mut Condition) {
    let message = condition.message.as_str();
    let starts = |start: &str| message.starts_with(start);
    let has = |part: &str| message.contains(part);
    condition.cause = match condition.r#type.as_str() {
        Condition::WAITING => wait(message).unwrap_or_default(),
        Condition::SHARED_RESOURCE => shared_object(message).unwrap_or(Reason::SharedObject.into()),
        Condition::SYNC_ERROR if starts("Failed last sync attempt") => Reason::LastSyncFailed.into(),
        Condition::SYNC_ERROR if has("wipe out all resources") => Reason::WouldEmpty.into(),
        Condition::INVALID_SPEC if starts("the spec is too large") => Reason::TooLarge.into(),
        Condition::COMPARISON_ERROR => Cause::from(match () {
            () if starts("cluster ") && has(": its state is not known") => Reason::ClusterUnattended,
            () if starts("cluster ") && has("cannot reach the API server") => Reason::ClusterUnreachable,
            () if starts("cluster ") => Reason::ClusterUnusable,
            () if starts("cannot read ") => Reason::Unreadable,
            () if starts("NATS does not answer") || starts("NATS refuses to store events") => Reason::BusStalled,
            () if starts("it is too large for NATS") || starts("its status is too large for NATS") => Reason::TooLarge,
            () => Reason::Other,
        }),
        Condition::SHORTENED => {
            Cause::from(match (has("some objects in status.resources"), has("the oldest history")) {
                (true, true) => Reason::ResourcesAndHistoryShortened,
                (true, false) => Reason::ResourcesShortened,
                (false, true) => Reason::HistoryShortened,
                (false, false) => Reason::Other,
            })
        }
        _ => Cause::default(),
    };
}

fn end_reason(phase: OperationPhase, message: &str) -> EndReason {
    let starts = |start: &str| message.starts_with(start);
    match phase {
        _ if starts("InvalidSpecError") => EndReason::InvalidSpec,
        _ if starts("ComparisonError") => EndReason::ComparisonFailed,
        OperationPhase::Error if message.contains(" hub ") => EndReason::OtherHub,
        _ if starts("Replaced by") => EndReason::Superseded,
        _ if starts("Operation terminated") && message.ends_with("no longer valid") => EndReason::Interrupted,
        _ if starts("Operation terminated") => EndReason::Terminated,
        _ if starts("Shared resource found") => EndReason::SharedObject,
        _ if starts("one or more synchronization tasks are not valid") => EndReason::InvalidPlan,
        _ if starts("waiting for approval to generate") => EndReason::Unapproved,
        _ => EndReason::TaskFailed,
    }
}

fn wait(message: &str) -> Option<Cause> {
    let after = |start: &str| message.strip_prefix(start);
    let about_objects = [
        ("waiting for healthy state of ", Reason::Health),
        ("waiting for completion of hook ", Reason::Hook),
        ("waiting for deletion of ", Reason::Deletion),
        ("waiting for pruning confirmation of ", Reason::PruneApproval),
    ];
    if let Some((rest, reason)) = about_objects.iter().find_map(|(start, reason)| Some((after(start)?, reason))) {
        // The name is `group/Kind/name`, and may hold a colon.
        let mut parts = rest.split(' ').next()?.trim_end_matches(':').splitn(3, '/');
        let [group, kind, name] = [(); 3].map(|()| parts.next().unwrap_or_default());
        return Some(reason.about(&ObjectKey::new(group, kind, "", name)));
    }
    let on_application = |reason: Reason, rest: &str| {
        Cause::from(reason).with_application(rest.split([' ', ',']).next().filter(|name| *name != "wave"))
    };
    if let Some(rest) = after("waiting for application ") {
        return Some(on_application(Reason::Dependency, rest));
    }
    if let Some(rest) = after("waiting to prune until application ") {
        return Some(on_application(Reason::PruneUndecided, rest));
    }
    if let Some(rest) = after("waiting to prune ").filter(|rest| !rest.starts_with("until")) {
        // The name is `Kind namespace/name`, or `Kind name`.
        let (kind, name) = rest.split_once(": ")?.0.split_once(' ')?;
        let (namespace, name) = name.split_once('/').unwrap_or(("", name));
        return Some(Reason::PruneHeld.about(&ObjectKey::new("", kind, namespace, name)));
    }
    let reasons = [
        ("waiting to prune until", Reason::PruneUndecided),
        ("waiting for its turn", Reason::Turn),
        ("waiting for the manifests to be rendered", Reason::Render),
        ("waiting for the repo-watcher to confirm", Reason::NewestCommit),
        ("waiting to resume until the newest commit", Reason::NewestCommit),
        ("waiting for approval to generate", Reason::RegenerationApproval),
        ("waiting for the cluster ", Reason::ClusterPaused),
        ("waiting, because", Reason::InvalidDependency),
        ("blocked by sync window", Reason::Window),
        ("automatic sync is blocked by sync window", Reason::Window),
        ("waiting", Reason::Waiting),
    ];
    reasons.into_iter().find(|(start, _)| message.starts_with(start)).map(|(_, reason)| reason.into())
}

/// Reads `Kind/name is part of applications this and other`.
fn shared_object(message: &str) -> Option<Cause> {
    let (object, applications) = message.split_once(" is part of applications ")?;
    let (kind, name) = object.split_once('/')?;
    let owner = Some(applications.split_once(" and ")?.1).filter(|owner| !owner.contains(' '));
    Some(Reason::SharedObject.about(&ObjectKey::new("", kind, "", name)).with_application(owner))
}
