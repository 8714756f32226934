//! Helpers for this crate's tests.

use serde_json::Value;
use swell_manifest::yaml;

use crate::{Checks, Status};

/// An object of `kind`, written as `apps/v1 Deployment`, with the fields in `body`.
pub fn object(kind: &str, body: &str) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    let mut object = yaml::read_one(format!("{{{body}}}").as_bytes()).unwrap();
    object["apiVersion"] = api_version.into();
    object["kind"] = kind.into();
    object
}

/// Checks from `argocd-cm` entries that must have no problems.
#[track_caller]
pub fn configured(entries: &[(&str, &str)]) -> Checks {
    let (checks, problems) = with_problems(entries);
    assert_eq!(problems, [""; 0]);
    checks
}

pub fn with_problems(entries: &[(&str, &str)]) -> (Checks, Vec<String>) {
    Checks::from_settings(&entries.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect())
}

/// Asserts each body's status under the default checks, and that its message holds the given text.
#[track_caller]
pub fn check(kind: &str, cases: &[(&str, Status, &str)]) {
    for (body, status, message) in cases {
        let health = Checks::default().assess(&object(kind, body));
        let agrees = health.as_ref().is_some_and(|health| health.status == *status && health.message.contains(message));
        assert!(agrees, "{kind} {{{body}}}: expected {status} with {message:?}, got {health:?}");
    }
}
