//! Reads the API server's refusals, where only their text tells them apart.

use serde_json::Value;
use swell_api::WriteFailure;
use swell_mask::{Known, MASK};

use crate::Task;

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
    format!(
        "no matches for kind {:?} in version {api_version:?}: make sure that its CRD is installed on the destination cluster",
        task.key.kind
    )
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
