//! Why an object is not healthy, down to its Pods.

use std::collections::HashSet;

use swell_manifest::{Object, ObjectKey};

use crate::{
    Case, Finding, Findings, Node,
    Severity::{Critical, Info, Warning},
    evidence::key_of,
    patterns::PODS,
};

/// When hundreds of objects are unwell, the first ones tell the story.
const MAX_EXPLAINED: usize = 20;

pub fn examine(case: &Case, findings: &mut Findings) {
    let listed = case.resources().iter().filter(|resource| resource["hook"] != true && resource["health"].is_object());
    let mut objects: Vec<_> = listed
        .map(|resource| (key_of(resource), resource.str_at("/health/status"), resource.str_at("/health/message")))
        .collect();
    // Argo CD keeps no health for each object in the status.
    if objects.is_empty() {
        let own: HashSet<_> = case.resources().iter().filter(|resource| resource["hook"] != true).map(key_of).collect();
        let roots = case.evidence.nodes.iter().filter(|node| own.contains(&node.key));
        objects.extend(roots.map(|node| (node.key.clone(), node.health.as_str(), node.message.as_str())));
    }
    objects.retain(|(_, health, _)| ["Degraded", "Progressing", "Suspended", "Unknown"].contains(health));
    objects.sort_by_key(|(_, health, _)| *health != "Degraded");

    if objects.is_empty() && case.app["status"]["health"]["status"] == "Degraded" {
        let cause = "It is Degraded, and its status does not say which object is.";
        let finding = Finding::new("degraded", Critical, cause, "Look at its workloads' Pods and events.");
        findings.add(finding.quoting(case.app.str_at("/status/health/message")));
    }
    let left_out = objects.len().saturating_sub(MAX_EXPLAINED);
    let mut last = None;
    for (key, health, message) in objects.into_iter().take(MAX_EXPLAINED) {
        if let Some(named) = findings.list.iter_mut().find(|finding| finding.object.as_ref() == Some(&key)) {
            named.add_symptom(format!("{key} is {health}"));
            continue;
        }
        let finding = explain(case, &key, &format!("{} {} is {health}", key.kind, key.name), message);
        let (code, severity) = match health {
            "Degraded" => ("degraded", Critical),
            "Unknown" => ("health-unknown", Warning),
            "Suspended" => ("object-suspended", Info),
            _ => ("progressing", Info),
        };
        let code = if finding.code.is_empty() { code } else { finding.code };
        last = Some(findings.add(Finding { code, severity: finding.severity.max(severity), ..finding }));
    }
    if left_out > 0
        && let Some(last) = last
    {
        findings.list[last].add_symptom(format!("{left_out} more objects are not Healthy"));
    }
}

/// Continues the sentence `what` with the deepest reason that is known. Its code is empty if there is none.
pub fn explain(case: &Case, key: &ObjectKey, what: &str, message: &str) -> Finding {
    let family = case.family(key);
    let is_unwell = |node: &&Node| ["Degraded", "Progressing", "Unknown"].contains(&node.health.as_str());
    let culprit = family.iter().copied().skip(1).filter(is_unwell).max_by_key(|node| {
        (
            node.health == "Degraded" && node.key.kind == "Pod",
            PODS.explain(&node.message).is_some(),
            node.health == "Degraded",
        )
    });
    let reason = culprit.and_then(|node| PODS.explain(&node.message)).or_else(|| PODS.explain(message));
    let mut finding = match reason {
        Some(reason) => {
            let severity = match reason.code {
                "not-ready" => Info,
                "unschedulable" => Warning,
                _ => Critical,
            };
            Finding { cause: format!("{what}: {}.", reason.cause), severity, ..reason }
        }
        None => Finding::new("", Info, format!("{what}."), "Look at its events, and at the logs of what runs it."),
    };
    finding.add_evidence(message.to_owned());
    if let Some(Node { key, message, .. }) = culprit {
        finding.add_evidence(format!("{key}: {message}"));
    }
    let destination = &case.app["spec"]["destination"];
    let is_on_hub = destination["server"] == "https://kubernetes.default.svc" || destination["name"] == "in-cluster";
    if is_on_hub && (key.group.as_str(), key.kind.as_str()) == ("argoproj.io", "Application") {
        finding = case.refer(finding, format!("{}/{}", key.namespace, key.name));
    }
    finding.about(key.clone())
}
