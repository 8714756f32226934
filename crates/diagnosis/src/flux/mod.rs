//! Says why a Flux object is not ready, from its status and from those of the objects that it names.

mod failures;
mod references;
mod status;

#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde_json::Value;
use swell_api::{foreign, names};
use swell_manifest::{Object, ObjectKey};

pub use references::{
    KINDS, Lookup, Neighbours, dependencies_of, event_sources_of, inventory_of, is_source, source_of, sources_of,
};
pub use status::{
    Progress, REQUESTED_AT, condition, is_static, is_suspended, revision_of, state_of, sync_and_health_of,
};

use crate::{
    Case, Evidence, Finalizer, Finding,
    Severity::{self, Critical, Info, Warning},
    State, deletion,
    waiting::OVERDUE_MINUTES,
};
use status::{awaits_dependency, has_failed, is_behind};

/// The causes, gravest first.
pub fn diagnose(object: &Value, hub: &dyn Neighbours, now: Timestamp) -> Vec<Finding> {
    let ready = condition(object, "Ready");
    let message = ready.str_at("/message");
    let source = || trouble_with_sources(object, hub);
    let mut findings = match state_of(object) {
        State::Terminating => Vec::from_iter(terminating(object, hub, now)),
        State::Suspended => vec![suspended(object)],
        _ if awaits_dependency(object) && ready["status"] != "True" => vec![waiting(object, hub, now).quoting(message)],
        _ if has_failed(object) => match source() {
            // What it reports is only a symptom.
            Some(cause) if cause.severity == Critical => vec![cause.quoting(message)],
            _ if is_source(object) => vec![Finding { severity: Critical, ..unfetched(object) }],
            other => [failures::explain(object)].into_iter().chain(other).collect(),
        },
        State::Unknown => vec![source().unwrap_or_else(|| unreconciled(object, hub, now))],
        State::Progressing => {
            let (cause, next) = (format!("{} is being reconciled.", ObjectKey::of(object)), "It goes on by itself.");
            let stage = if is_behind(object) { "Its latest spec has not been reconciled yet" } else { "" };
            let since = if ready["status"] == "True" { "" } else { ready.str_at("/lastTransitionTime") };
            let progressing = Finding::new("progressing", by_age(since, now), cause, next);
            vec![source().unwrap_or(progressing.quoting(stage)).quoting(message)]
        }
        // It runs what its source once had, and nothing in its own status says so.
        _ => Vec::from_iter(source().map(|cause| Finding { severity: cause.severity.min(Warning), ..cause })),
    };
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

fn by_age(since: &str, now: Timestamp) -> Severity {
    let minutes = since.parse::<Timestamp>().map_or(0, |then| now.duration_since(then).as_mins());
    if minutes >= OVERDUE_MINUTES { Warning } else { Info }
}

fn controller_of(object: &Value, hub: &dyn Neighbours) -> &'static str {
    match object.kind() {
        kind if hub.are_run_by_swell() && foreign::FLUX.iter().any(|run| run.kind == kind) => "Swell's generator",
        "Kustomization" => "kustomize-controller",
        "HelmRelease" => "helm-controller",
        "Alert" => "notification-controller",
        "ExternalArtifact" => "the controller that made it",
        _ => "source-controller",
    }
}

fn terminating(object: &Value, hub: &dyn Neighbours, now: Timestamp) -> Option<Finding> {
    let finalizers =
        vec![Finalizer { name: "finalizers.fluxcd.io".into(), manager: controller_of(object, hub).into() }];
    let evidence = Evidence { finalizers, ..Evidence::default() };
    let ready = condition(object, "Ready");
    let obstacle = if ready["status"] == "True" { "" } else { ready.str_at("/message") };
    Some(deletion::examine(&Case::new(object, &evidence, now))?.quoting(obstacle))
}

fn suspended(object: &Value) -> Finding {
    let (key, ready) = (ObjectKey::of(object), condition(object, "Ready"));
    let next = format!("Resume it with `swell flux resume {} {} -n {}`.", key.kind, key.name, key.namespace);
    Finding { field: "spec.suspend".into(), ..Finding::new("suspended", Info, format!("{key} is suspended."), next) }
        .quoting(object.annotation(names::SUSPENDED).map(|user| format!("Suspended by {user}")).unwrap_or_default())
        .quoting(if ready["status"] == "False" { ready.str_at("/message") } else { "" })
}

fn unreconciled(object: &Value, hub: &dyn Neighbours, now: Timestamp) -> Finding {
    let controller = controller_of(object, hub);
    let severity = by_age(object.str_at("/metadata/creationTimestamp"), now);
    let cause = format!("It has not been reconciled by {controller}.");
    Finding::new("not-reconciled", severity, cause, format!("Check that {controller} runs and watches this namespace."))
}

/// Of a source that has failed. The sentence is the same for all that read it, so that the fleet lists it once.
fn unfetched(source: &Value) -> Finding {
    let (key, ready) = (ObjectKey::of(source), condition(source, "Ready"));
    let is_chart = key.kind == foreign::HELM_CHART.kind;
    let next = match ready.str_at("/reason") {
        "AuthenticationFailed" => "Check the Secret that its spec.secretRef names.",
        _ if is_chart => "Check the chart's name and version against its repository.",
        _ => "Check its address, its reference and its credentials.",
    };
    let finding = match revision_of(source) {
        Some(revision) => {
            let cause = format!("{key} cannot be fetched, so what it fetched before is still used.");
            Finding::new("source-stale", Warning, cause, next).quoting(format!("It is still at {revision}"))
        }
        None if is_chart => Finding::new("chart-not-ready", Critical, format!("{key} cannot get its chart."), next),
        None => Finding::new("source-never-fetched", Critical, format!("{key} has never been fetched."), next),
    };
    finding.about(key).quoting(ready.str_at("/message"))
}

/// The farthest one first, since a chart fails with its repository.
fn trouble_with_sources(object: &Value, hub: &dyn Neighbours) -> Option<Finding> {
    let findings = sources_of(object, hub).into_iter().filter_map(|(key, source)| match source {
        Lookup::Absent => {
            let next = "Create it, or correct the reference to it.";
            Some(Finding::new("source-missing", Critical, format!("{key} does not exist."), next).about(key))
        }
        Lookup::Found(source) if is_suspended(source) => Some(suspended(source).about(key)),
        Lookup::Found(source) if has_failed(source) => Some(unfetched(source)),
        _ => None,
    });
    findings.max_by_key(|finding| finding.severity)
}

fn is_ready(object: &Value) -> bool {
    condition(object, "Ready")["status"] == "True" && !is_behind(object)
}

/// Follows the dependencies that are not ready to the one that waits for no other.
fn waiting(object: &Value, hub: &dyn Neighbours, now: Timestamp) -> Finding {
    let severity = by_age(condition(object, "Ready").str_at("/lastTransitionTime"), now);
    let finding = |severity, cause: String, next: &str| Finding::new("dependency-waiting", severity, cause, next);
    let (mut chain, mut last) = (vec![ObjectKey::of(object)], object);
    let root = loop {
        let unready = dependencies_of(last).map(|key| (hub.find(&key), key));
        let unready = unready.filter(|(other, _)| !other.found().is_some_and(is_ready));
        // One that is hidden may well be ready, and one that is only slow explains less than one that has failed.
        let next = unready.min_by_key(|(other, _)| match other {
            Lookup::Absent => (0, None),
            Lookup::Found(other) => (1, Some(state_of(other))),
            Lookup::Unknown => (2, None),
        });
        let Some((other, key)) = next else {
            let cause = format!("{} waits for dependencies that are ready.", ObjectKey::of(last));
            break finding(severity, cause, "It goes on when they have applied its revision, and it looks again.");
        };
        let circle = chain.iter().position(|earlier| *earlier == key);
        chain.push(key.clone());
        match (other, circle) {
            (_, Some(start)) => {
                let first = chain[start..].iter().min().unwrap_or(&key);
                let cause = format!("{first} depends on itself through spec.dependsOn.");
                break Finding::new("dependency-invalid", Critical, cause, "Take one dependency out of the circle.");
            }
            (Lookup::Absent, _) => {
                let cause = format!("It waits for {key}, which does not exist.");
                break finding(Warning, cause, "Create it, or take it out of spec.dependsOn.").about(key);
            }
            (Lookup::Unknown, _) => {
                break finding(severity, format!("It waits for {key}."), "Ask someone who may see it.").about(key);
            }
            (Lookup::Found(other), _) if awaits_dependency(other) && state_of(other) == State::Progressing => {
                last = other;
            }
            (Lookup::Found(other), _) => {
                let theirs = diagnose(other, &Leaf(hub), now).into_iter().next().unwrap_or_default();
                let cause = format!("It waits for {key}, which is {}.", state_of(other).name());
                let next = format!("Look at {key}.");
                break finding(severity.max(theirs.severity.min(Warning)), cause, &next)
                    .about(key)
                    .quoting(theirs.cause);
            }
        }
    };
    let names: Vec<_> = chain.iter().map(|key| key.name.as_str()).collect();
    root.quoting(if names.len() > 2 { names.join(" → ") } else { String::new() })
}

/// Shows only sources, so that the diagnosis of a chain's root cannot follow dependencies again.
struct Leaf<'a>(&'a dyn Neighbours);

impl Neighbours for Leaf<'_> {
    fn find(&self, key: &ObjectKey) -> Lookup<'_> {
        if key.group == foreign::GIT_REPOSITORY.group { self.0.find(key) } else { Lookup::Unknown }
    }

    fn are_run_by_swell(&self) -> bool {
        self.0.are_run_by_swell()
    }
}
