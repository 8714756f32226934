//! Conditions and observed generations, which most statuses are made of.

use serde_json::Value;
use swell_manifest::Object;

use crate::{Health, Status};

/// Whether the API server itself serves a group. The group of a CRD must have a dot.
pub(crate) fn is_kubernetes_group(group: &str) -> bool {
    !group.contains('.')
        || matches!(
            group.strip_suffix(".k8s.io"),
            Some(
                "admissionregistration"
                    | "apiextensions"
                    | "apiregistration"
                    | "certificates"
                    | "coordination"
                    | "discovery"
                    | "events"
                    | "flowcontrol.apiserver"
                    | "internal.apiserver"
                    | "networking"
                    | "node"
                    | "rbac.authorization"
                    | "resource"
                    | "scheduling"
                    | "storage"
                    | "storagemigration"
            )
        )
}

/// Reads one entry of `status.conditions`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Condition<'a> {
    /// The `type` field.
    pub name: &'a str,
    /// `None` for `Unknown`.
    pub holds: Option<bool>,
    pub reason: &'a str,
    pub message: &'a str,
    /// `Info`, `Warning` or `Error`, from the operators that grade a false condition.
    pub severity: &'a str,
}

impl<'a> Condition<'a> {
    pub fn read(condition: &'a Value) -> Self {
        let holds = match &condition["status"] {
            Value::Bool(holds) => Some(*holds),
            Value::String(text) if text.eq_ignore_ascii_case("true") => Some(true),
            Value::String(text) if text.eq_ignore_ascii_case("false") => Some(false),
            _ => None,
        };
        Self {
            name: condition.str_at("/type"),
            holds,
            reason: condition.str_at("/reason"),
            message: condition.str_at("/message"),
            severity: condition.str_at("/severity"),
        }
    }

    pub fn all(object: &'a Value) -> impl DoubleEndedIterator<Item = Self> {
        object.list_at("/status/conditions").iter().map(Self::read)
    }

    pub fn find(object: &'a Value, name: &str) -> Option<Self> {
        Self::all(object).rfind(|condition| condition.name == name)
    }

    pub fn find_true(object: &'a Value, name: &str) -> Option<Self> {
        Self::find(object, name).filter(Self::is_true)
    }

    pub fn is_true(&self) -> bool {
        self.holds == Some(true)
    }

    pub fn is_false(&self) -> bool {
        self.holds == Some(false)
    }

    /// The verdict `status`, explained in the controller's own words where it has any.
    pub fn gives(&self, status: Status) -> Health {
        let state = match self.holds {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        status.because(match (self.message, self.reason) {
            ("", "") => format!("{} is {state}", self.name),
            ("", reason) => format!("{} is {state}: {reason}", self.name),
            (message, _) => message.to_owned(),
        })
    }
}

/// The `observedGeneration` of a status or a condition. A few operators write it as text.
pub(crate) fn observed_generation(holder: &Value) -> Option<i64> {
    let observed = holder.get("observedGeneration")?;
    observed.as_i64().or_else(|| observed.as_str()?.parse().ok())
}

/// Progressing, if the object has changed since generation `observed`.
pub(crate) fn behind(object: &Value, observed: i64) -> Option<Health> {
    let generation = object.int_at("/metadata/generation")?;
    (observed < generation)
        .then(|| Status::Progressing.because(format!("Waiting for the controller to see generation {generation}")))
}

/// Whether this is a custom resource whose status does not say which generation it describes.
///
/// Just after a change, the old `Ready` of such an object passes for new.
pub fn may_be_stale(object: &Value) -> bool {
    fn gives_generation(value: &Value) -> bool {
        match value {
            Value::Object(fields) => observed_generation(value).is_some() || fields.values().any(gives_generation),
            Value::Array(items) => items.iter().any(gives_generation),
            _ => false,
        }
    }
    // An Application's status names the spec that it describes.
    let is_application = (object.group(), object.kind()) == ("argoproj.io", "Application");
    !is_kubernetes_group(object.group()) && !is_application && !gives_generation(&object["status"])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    #[test]
    fn only_custom_resources_without_an_observed_generation_may_be_stale() {
        let stale = |kind, body| may_be_stale(&object(kind, body));
        assert!(stale("x.example/v1 Db", "status: {phase: Running}"));
        assert!(stale("x.example/v1 Db", ""));
        assert!(!stale("x.example/v1 Db", "status: {observedGeneration: 1}"));
        assert!(!stale("x.example/v1 Db", "status: {parents: [{conditions: [{observedGeneration: 1}]}]}"));
        assert!(!stale("networking.k8s.io/v1 Ingress", ""));
        assert!(!stale("argoproj.io/v1alpha1 Application", ""));
    }
}
