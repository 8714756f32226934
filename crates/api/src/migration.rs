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

/// Whether [`read_condition`] reads the message of a condition of this type.
pub(crate) fn reads(r#type: &str) -> bool {
    reader(r#type).is_some()
}

pub(crate) fn read_condition(condition: &mut Condition) {
    condition.cause = cause_of(condition);
}

/// The cause that the condition's message stands for.
pub(crate) fn cause_of(condition: &Condition) -> Cause {
    reader(&condition.r#type).and_then(|read| read(&condition.message)).unwrap_or_default()
}

fn reader(r#type: &str) -> Option<fn(&str) -> Option<Cause>> {
    match r#type {
        Condition::WAITING => Some(wait),
        Condition::SHARED_RESOURCE => Some(shared_object),
        Condition::SYNC_ERROR => Some(sync_error),
        Condition::INVALID_SPEC => Some(invalid_spec),
        Condition::COMPARISON_ERROR => Some(comparison_error),
        Condition::SHORTENED => Some(shortened),
        _ => None,
    }
}

/// The reason of the first text that the message contains.
fn first_of(message: &str, reasons: &[(&str, Reason)]) -> Option<Cause> {
    reasons.iter().find(|(text, _)| message.contains(text)).map(|(_, reason)| Cause::from(*reason))
}

fn between<'a>(message: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(message.split_once(start)?.1.split_once(end)?.0)
}

fn sync_error(message: &str) -> Option<Cause> {
    let reasons =
        [("Failed last sync attempt", Reason::LastSyncFailed), ("wipe out all resources", Reason::WouldEmpty)];
    first_of(message, &reasons)
}

fn invalid_spec(message: &str) -> Option<Cause> {
    if let Some(url) = between(message, "application repo ", " is not permitted in project") {
        return Some(Reason::RepositoryForbidden.naming(url));
    }
    if between(message, "cluster \"", "\" not found").is_some() {
        return Some(Reason::ClusterUnknown.into());
    }
    let reasons = [
        ("the spec is too large", Reason::TooLarge),
        ("there are no clusters with", Reason::ClusterUnknown),
        ("referencing project", Reason::ProjectMissing),
        ("do not match any of the allowed destinations", Reason::DestinationForbidden),
        ("is not permitted to use project", Reason::NamespaceForbidden),
    ];
    first_of(message, &reasons)
}

fn comparison_error(message: &str) -> Option<Cause> {
    if let Some((server, why)) = message.strip_prefix("cluster ").and_then(|rest| rest.split_once(": ")) {
        let reasons = [
            ("its state is not known", Reason::ClusterUnattended),
            ("cannot reach the API server", Reason::ClusterUnreachable),
        ];
        return Some(first_of(why, &reasons).map_or(Reason::ClusterUnusable, |cause| cause.reason).naming(server));
    }
    let of_argo = message.split_once(": app path does not exist").and_then(|(start, _)| start.rsplit(' ').next());
    if let Some(path) = between(message, "the path ", " does not exist at").or(of_argo) {
        return Some(Reason::PathMissing.naming(path));
    }
    if let Some((_, revision)) = message.split_once(" has no branch or tag that matches ") {
        return Some(Reason::RevisionMissing.naming(revision));
    }
    let attempt = between(message, "cannot ", ": ").and_then(|attempt| attempt.rsplit(' ').next());
    if let Some(url) = attempt.filter(|url| url.contains("://") || url.contains('@')) {
        let refusals = ["credentials", "Authentication failed", "Permission denied", "repository Secret", "host key"];
        let is_refused = refusals.iter().any(|refusal| message.contains(refusal));
        return Some(if is_refused { Reason::RepositoryRefuses } else { Reason::RepositoryUnreachable }.naming(url));
    }
    let reasons = [
        ("NATS does not answer", Reason::BusStalled),
        ("NATS refuses to store events", Reason::BusStalled),
        ("is too large for NATS", Reason::TooLarge),
    ];
    first_of(message, &reasons).or_else(|| message.starts_with("cannot read ").then(|| Reason::Unreadable.into()))
}

fn shortened(message: &str) -> Option<Cause> {
    match ["some objects in status.resources", "the oldest history"].map(|part| message.contains(part)) {
        [true, true] => Some(Reason::ResourcesAndHistoryShortened.into()),
        [true, false] => Some(Reason::ResourcesShortened.into()),
        [false, true] => Some(Reason::HistoryShortened.into()),
        [false, false] => None,
    }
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
    if let Some(rest) = after("waiting for application ") {
        let name = rest.split([' ', ',']).next().filter(|name| *name != "wave");
        return Some(Cause::from(Reason::Dependency).with_application(name));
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
