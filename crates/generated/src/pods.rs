//! Decides when Pods roll, where a Pod annotation varies: whenever a Secret or a ConfigMap of the Application changes.
//!
//! The write that changes such an object also marks it, and each workload records the marks that it has rolled for.
//! So a sync that stops between the two writes loses nothing, and no digest of a Secret's value is ever published.

use serde_json::Value;
use swell_api::names::DATA_REVISION;
use swell_manifest::{Digest, Object, ObjectKey};

use crate::{Outcome, Request, Subject};

const OUR_MANAGER: &str = "argocd-controller";

/// Whether it is a Secret or a ConfigMap.
pub fn is_configuration(key: &ObjectKey) -> bool {
    key.group.is_empty() && matches!(key.kind.as_str(), "Secret" | "ConfigMap")
}

/// Marks the Secrets and ConfigMaps, and returns a digest of the marks. `None` if none has ever been changed.
pub(crate) fn mark_changes(subjects: &[Subject], request: &Request, outcome: &mut Outcome) -> Option<String> {
    let mut marks = Vec::new();
    for (index, subject) in subjects.iter().enumerate().filter(|(_, subject)| is_configuration(subject.key)) {
        let Some(live) = subject.live else { continue };
        let mut wanted = subject.manifest.clone();
        for (_, pointer, value) in outcome.values.iter().filter(|(object, ..)| *object == index) {
            if let Some(field) = wanted.pointer_mut(pointer) {
                field.clone_from(value);
            }
        }
        (request.keep_ignored)(subject.key, &mut wanted, live);
        // A hook is absent between syncs, so creating one is not a change.
        let changes = if live.is_null() { !subject.is_hook } else { changes_data(&wanted, live) };
        if let Some(mark) = if changes { Some(request.revision) } else { live.annotation(DATA_REVISION) } {
            outcome.annotations.push((index, DATA_REVISION, mark.to_owned()));
            marks.push(format!("{} {mark}", subject.key));
        }
    }
    marks.sort();
    (!marks.is_empty()).then(|| format!("{:016x}", Digest::of_parts(&marks).short()))
}

fn changes_data(wanted: &Value, live: &Value) -> bool {
    let ours = || live.list_at("/metadata/managedFields").iter().filter(|entry| entry["manager"] == OUR_MANAGER);
    ["data", "binaryData"].into_iter().any(|map| {
        let entries = |object: &'_ Value| object[map].as_object().cloned().into_iter().flatten();
        let is_ours =
            |key: &str| ours().any(|entry| entry["fieldsV1"][format!("f:{map}")].get(format!("f:{key}")).is_some());
        entries(wanted).any(|(key, value)| live[map][&key] != value)
            || entries(live).any(|(key, _)| wanted[map].get(&key).is_none() && is_ours(&key))
    })
}
