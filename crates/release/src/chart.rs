//! What a record says about its chart.

use serde_json::{Map, Value, json};
use swell_manifest::{Object, ObjectKey};

/// Holds the parts of a chart that go into Helm's record.
#[derive(Clone, Copy)]
pub struct Chart<'a> {
    /// `Chart.yaml`.
    pub metadata: &'a Value,
    /// `values.yaml`, or null.
    pub values: &'a Value,
    /// The manifests that came from a `crds/` folder.
    pub crds: &'a [ObjectKey],
}

const TEXTS: [&str; 9] =
    ["apiVersion", "appVersion", "description", "home", "icon", "kubeVersion", "name", "type", "version"];

impl Chart<'_> {
    /// Helm reads YAML leniently and its records strictly: one `appVersion: 1.2` as a number would hide the release.
    pub(crate) fn recorded(&self) -> Value {
        let mut metadata = texts(self.metadata, &TEXTS);
        let dependency = |entry| texts(entry, &["alias", "condition", "name", "repository", "version"]);
        let dependencies: Vec<_> = self.metadata.list_at("/dependencies").iter().map(dependency).collect();
        if !dependencies.is_empty() {
            metadata.insert("dependencies".into(), json!(dependencies));
        }
        if let Some(annotations) = self.metadata["annotations"].as_object() {
            let names: Vec<_> = annotations.keys().map(String::as_str).collect();
            metadata.insert("annotations".into(), texts(&self.metadata["annotations"], &names).into());
        }
        json!({"metadata": metadata, "values": self.values.as_object()})
    }
}

fn texts(from: &Value, names: &[&str]) -> Map<String, Value> {
    let text = |name: &&str| match &from[*name] {
        Value::String(text) => Some((name.to_string(), text.as_str().into())),
        scalar @ (Value::Number(_) | Value::Bool(_)) => Some((name.to_string(), scalar.to_string().into())),
        _ => None,
    };
    names.iter().filter_map(text).collect()
}
