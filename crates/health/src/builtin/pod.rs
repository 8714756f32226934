//! Pods, whose messages are what a user finally needs when a workload is stuck.

use serde_json::Value;
use swell_manifest::Object;

use super::message_or;
use crate::{
    Health,
    Status::{Degraded, Healthy, Progressing, Unknown},
    condition::Condition,
};

pub(super) fn assess(pod: &Value) -> Health {
    let containers = pod.list_at("/status/containerStatuses");
    let with_init = || pod.list_at("/status/initContainerStatuses").iter().chain(containers);
    let serves = is_long_running(pod);
    // A pod that runs to its end may be a hook, and a slow image pull must not fail its sync.
    if serves && let Some(fault) = containers.iter().find_map(stuck) {
        return Degraded.because(fault);
    }
    let own_message = |fallback| message_or(pod, fallback).to_owned();
    match pod.str_at("/status/phase") {
        "Pending" => match Condition::find(pod, "PodScheduled").filter(Condition::is_false) {
            Some(unscheduled) => unscheduled.gives(Progressing),
            None => Progressing.because(with_init().find_map(stuck).unwrap_or_else(|| own_message("Waiting to start"))),
        },
        "Succeeded" => Healthy.because(own_message("")),
        "Failed" => {
            let exit = with_init()
                .filter(|container| container.int_at("/state/terminated/exitCode") != Some(0))
                .find_map(|container| exited(container, "state"));
            Degraded.because(message_or(pod, exit.as_deref().unwrap_or("Failed")))
        }
        "Running" if !serves => Progressing.because(own_message("Running")),
        "Running" if Condition::find_true(pod, "Ready").is_some() => Healthy.because(own_message("Ready")),
        "Running" => match containers.iter().find_map(|container| exited(container, "lastState")) {
            Some(exit) => Degraded.because(exit),
            None => Progressing.because(own_message("Running, but not yet ready")),
        },
        _ => Unknown.because(own_message("The pod has no known phase")),
    }
}

fn is_long_running(pod: &Value) -> bool {
    let is_hook = pod.annotation("argocd.argoproj.io/hook").is_some_and(|hook| hook != "Skip")
        || pod.annotation("helm.sh/hook").is_some();
    matches!(pod.str_at("/spec/restartPolicy"), "Always" | "")
        || (pod.annotation("argocd.argoproj.io/ignore-restart-policy") == Some("true") && !is_hook)
}

/// Why a container cannot start, if it is waiting on an error.
fn stuck(container: &Value) -> Option<String> {
    let reason = container.str_at("/state/waiting/reason");
    (reason.starts_with("Err") || reason.ends_with("Error") || reason.ends_with("BackOff")).then(|| {
        let summary = format!("Container {} is in {reason}", container.str_at("/name"));
        // A crash loop's own message only says when the next try is.
        let crash = if reason == "CrashLoopBackOff" { exited(container, "lastState") } else { None };
        let summary = join(summary, container.str_at("/state/waiting/message"));
        crash.map_or(summary.clone(), |crash| format!("{summary}. {crash}"))
    })
}

fn exited(container: &Value, state: &str) -> Option<String> {
    let end = container.get(state)?.get("terminated").filter(|end| end.is_object())?;
    let code = end.int_at("/exitCode").unwrap_or(0);
    let name = container.str_at("/name");
    // A failed hook's result repeats the first, and Argo CD's clients know it by these words.
    let summary = match state {
        "state" => format!("container {name:?} failed with exit code {code}"),
        _ => format!("Container {name} exited with code {code}"),
    };
    Some(join(join(summary, end.str_at("/reason")), end.str_at("/message")))
}

fn join(summary: String, detail: &str) -> String {
    if detail.is_empty() { summary } else { format!("{summary}: {detail}") }
}
