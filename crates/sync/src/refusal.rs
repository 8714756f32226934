//! Reads the API server's refusals, where only their text tells them apart.

use serde_json::Value;
use swell_api::WriteFailure;
use swell_mask::{Known, MASK};

use crate::{Catalog, GroupKind, Task};

/// Holds why a write or its dry run failed: the kind of failure for programs, and the message for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub failure: WriteFailure,
    pub message: String,
}

impl Refusal {
    pub fn permanent(message: impl Into<String>) -> Self {
        Self { failure: WriteFailure::Permanent, message: message.into() }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { failure: WriteFailure::Transient, message: message.into() }
    }

    pub fn is_transient(&self) -> bool {
        self.failure == WriteFailure::Transient
    }
}

fn mentions(message: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| message.contains(phrase))
}

pub fn lacks_namespace(message: &str) -> bool {
    message.contains("namespaces \"") && message.contains("not found")
}

/// Whether a dry run's refusal, though it is not transient, may not hold once the steps before it have been carried out.
pub fn may_depend_on_earlier_steps(message: &str) -> bool {
    let phrases = [
        "not found",
        "was found",
        "does not exist",
        "already",
        "exceeded quota",
        "must specify limits",
        "attempting to grant",
    ];
    mentions(message, &phrases)
}

pub fn is_immutable(message: &str) -> bool {
    mentions(
        message,
        &[
            "immutable",
            "cannot change roleRef",
            "may not change",
            "updates to statefulset spec",
            "updates to parameters are forbidden",
        ],
    )
}

pub fn is_unknown_field(message: &str) -> bool {
    message.contains("field not declared in schema")
}

/// Client-side apply accepts a list with a repeated key, such as an environment variable given twice.
pub fn is_repeated_key(message: &str) -> bool {
    mentions(message, &["duplicate entries for key", "associative list with keys has an element that omits"])
}

/// In the words of kubectl, which tools look for.
pub fn unknown_kind(task: &Task) -> String {
    let api_version =
        if task.key.group.is_empty() { task.version.clone() } else { format!("{}/{}", task.key.group, task.version) };
    let advice = "make sure that its CRD is installed on the destination cluster";
    let advice = if task.unserved.is_empty() { advice } else { &task.unserved };
    format!("no matches for kind {:?} in version {api_version:?}: {advice}", task.key.kind)
}

/// Returns [`Task::unserved`]: what the cluster has in place of the task's kind. Clients match on Argo CD's sentences.
pub fn unserved(task: &Task, catalog: &Catalog) -> Option<String> {
    let (kind, version) = (GroupKind::of(&task.key), &task.version);
    let own = catalog.get_key_value(&kind);
    if task.is_prune() || task.crd_included || own.is_some_and(|(_, info)| info.serves(version)) {
        return None;
    }
    let object = format!("for requested resource {}/{}", task.key.namespace, task.key.name);
    let namesake = own.or_else(|| catalog.iter().find(|(other, _)| other.kind == kind.kind));
    if let Some((other, served)) = namesake.and_then(|(other, info)| Some((other, info.versions.first()?))) {
        return Some(format!(
            "The Kubernetes API could not find version {version:?} of {kind} {object}. Version {served:?} of {other} is \
             installed on the destination cluster."
        ));
    }
    let advice = format!("Make sure the {:?} CRD is installed on the destination cluster.", kind.kind);
    Some(if catalog.iter().any(|(other, info)| other.group == kind.group && info.serves(version)) {
        format!("{} \"\" not found. {advice}", format!("{}.{}", kind.kind, kind.group).trim_end_matches('.'))
    } else {
        format!("The Kubernetes API could not find {kind} {object}. {advice}")
    })
}

/// Whether an apply was refused because the manifest has an unknown field, or a value of the wrong type.
pub fn breaks_schema(message: &str) -> bool {
    message.contains("failed to create typed patch")
}

/// The server quotes what it refuses, even from a Secret, so for those only the complaint is kept.
pub fn redact(message: &str, manifest: &Value) -> String {
    let is_secret = swell_mask::is_secret(manifest);
    // These quote the whole object, as it was before and after the patch.
    let dumps = ["Invalid value: \"{", "Invalid value: \"map[", "Invalid value: {", "Invalid value: map["];
    let quotes: &[&str] = if is_secret { &[", got ", "cannot unmarshal", "Invalid value: 0x"] } else { &[] };
    let cut = dumps.iter().filter(|_| is_secret).chain(quotes).filter_map(|marker| message.find(marker)).min();
    let message =
        cut.map_or(message.to_owned(), |cut| format!("{} (a Secret's value is not shown)", message[..cut].trim_end()));
    let mut known = Known::default();
    known.add_secret(manifest);
    shorten(known.hide(&message, MASK))
}

/// A refused Pod template is quoted whole; the object is named at the start and the reason at the end.
fn shorten(message: String) -> String {
    const KEPT: usize = 400;
    if message.len() <= 3 * KEPT {
        return message;
    }
    format!(
        "{} … {}",
        &message[..message.floor_char_boundary(KEPT)],
        &message[message.floor_char_boundary(message.len() - KEPT)..]
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unserved_kind_is_explained_by_what_the_cluster_has() {
        let info = crate::KindInfo { versions: vec!["v1".into()], ..Default::default() };
        let catalog = Catalog::from([(GroupKind::new("a.io", "Widget"), info)]);
        let explain = |group, kind, version: &str| {
            let task =
                Task { key: GroupKind::new(group, kind).key("ns", "x"), version: version.into(), ..Task::default() };
            unserved(&task, &catalog)
        };
        assert_eq!(explain("a.io", "Widget", "v1"), None);
        for (group, kind, version, expected) in [
            (
                "a.io",
                "Widget",
                "v2",
                "version \"v2\" of a.io/Widget for requested resource ns/x. Version \"v1\" of a.io/Widget",
            ),
            (
                "b.io",
                "Widget",
                "v1",
                "version \"v1\" of b.io/Widget for requested resource ns/x. Version \"v1\" of a.io/Widget",
            ),
            ("a.io", "Gadget", "v1", "Gadget.a.io \"\" not found. Make sure"),
            ("b.io", "Gadget", "v1", "could not find b.io/Gadget for requested resource ns/x. Make sure"),
        ] {
            let message = explain(group, kind, version).unwrap();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_secrets_values_never_survive() {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "aHVudGVyMg=="}, "stringData": {"pin": 4711}});
        assert_eq!(redact("denied: hunter2 (aHVudGVyMg==) is weak", &secret), "denied: ++++++++ (++++++++) is weak");
        assert_eq!(
            redact(".stringData.pin: expected string, got &value.valueUnstructured{Value:4711}", &secret),
            ".stringData.pin: expected string (a Secret's value is not shown)"
        );
    }
}
