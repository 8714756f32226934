//! The ConfigMaps and Secrets that Flux's objects and profiles name. No I/O.

use std::collections::BTreeSet;

use serde_json::Value;
use swell_api::foreign::{FLUX_INSTANCE, SVELTOS_CLUSTER};
use swell_manifest::Object;

/// One object, or all that a template may come to name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    /// `ConfigMap` or `Secret`.
    pub kind: String,
    /// `None` for the namespace of each cluster that a profile is on.
    pub namespace: Option<String>,
    /// A glob.
    pub name: String,
}

pub fn of(object: &Value) -> BTreeSet<Reference> {
    let mut found = BTreeSet::new();
    let mut add = |kind: &str, namespace: &str, name: &str| {
        let namespace = if namespace.is_empty() { object.namespace() } else { namespace };
        let namespace = (!namespace.is_empty() && !namespace.contains("{{")).then(|| namespace.to_owned());
        if !name.is_empty() {
            found.insert(Reference { kind: kind.to_owned(), namespace, name: glob_of(name) });
        }
    };
    walk("spec", &object["spec"], &mut add);
    if object.kind() == SVELTOS_CLUSTER.kind {
        let usual = format!("{}-sveltos-kubeconfig", object.name());
        add("Secret", "", object["spec"]["kubeconfigName"].as_str().filter(|name| !name.is_empty()).unwrap_or(&usual));
    } else if object.kind() == FLUX_INSTANCE.kind {
        add("Secret", "", object.str_at("/spec/sync/pullSecret"));
    }
    found
}

fn walk(field: &str, value: &Value, add: &mut impl FnMut(&str, &str, &str)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| walk(field, item, add)),
        // A chart's values and a patch's target name objects that are deployed, not read.
        Value::Object(_) if ["values", "target", "healthChecks"].contains(&field) => {}
        Value::Object(fields) => {
            let kind = match value.kind() {
                kind @ ("ConfigMap" | "Secret") => Some(kind),
                _ if ["secretRef", "credentials", "ca"].contains(&field) || field.ends_with("SecretRef") => {
                    Some("Secret")
                }
                _ => (field == "configMapRef").then_some("ConfigMap"),
            };
            if let Some(kind) = kind {
                add(kind, value.str_at("/namespace"), value.str_at("/name"));
            }
            fields.iter().for_each(|(field, value)| walk(field, value, add));
        }
        _ => {}
    }
}

/// A template's actions may give any text.
fn glob_of(name: &str) -> String {
    match name.split_once("{{").zip(name.rsplit_once("}}")) {
        Some(((before, _), (_, after))) => format!("{}*{}", before.trim(), after.trim()),
        None => name.to_owned(),
    }
}
