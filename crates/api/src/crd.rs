//! CustomResourceDefinitions, generated from the types.

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::{ApplicationSpec, Operation, ProjectSpec, set::SetSpec};

/// Marks a CRD as Swell's own, which a later release may replace. Argo CD's is left as it is.
pub const OWN_CRD_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "swell");

pub fn crds() -> Vec<Value> {
    let column = |name: &str, path: &str, priority: u8| json!({"name": name, "type": "string", "jsonPath": path, "priority": priority});
    let columns = json!([
        column("Sync Status", ".status.sync.status", 0),
        column("Health Status", ".status.health.status", 0),
        column("Revision", ".status.sync.revision", 10),
        column("Project", ".spec.project", 10),
    ]);
    let application = json!({"spec": schema::<ApplicationSpec>(), "operation": schema::<Operation>()});
    let mut set = crd("ApplicationSet", &["appset", "appsets"], json!({"spec": schema::<SetSpec>()}), json!([]));
    set["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    vec![
        crd("Application", &["app", "apps"], application, columns),
        set,
        crd("AppProject", &["appproj", "appprojs"], json!({"spec": schema::<ProjectSpec>()}), json!([])),
    ]
}

fn crd(kind: &str, short_names: &[&str], mut properties: Value, columns: Value) -> Value {
    let singular = kind.to_lowercase();
    properties["apiVersion"] = json!({"type": "string"});
    properties["kind"] = json!({"type": "string"});
    properties["metadata"] = json!({"type": "object"});
    // A status with no schema halves what the API server spends on each write. There is no status
    // subresource, because Argo CD's clients write status and .operation together.
    properties["status"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "x-kubernetes-map-type": "atomic"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{singular}s.argoproj.io"), "labels": {OWN_CRD_LABEL.0: OWN_CRD_LABEL.1}},
        "spec": {
            "group": "argoproj.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "listKind": format!("{kind}List"), "singular": singular, "plural": format!("{singular}s"), "shortNames": short_names},
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": properties}},
            }],
        },
    })
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    structural(&settings.into_generator().into_root_schema_for::<T>().to_value())
}

/// Keeps what Kubernetes accepts in a structural schema. With no `nullable`, it drops nulls; with no
/// `default`, it stores what the user wrote.
fn structural(schema: &Value) -> Value {
    let mut kept = json!({});
    if let Some(description) = schema.get("description") {
        kept["description"] = description.clone();
    }
    if schema["x-kubernetes-int-or-string"] == true {
        kept["x-kubernetes-int-or-string"] = true.into();
        return kept;
    }
    if let Some(kind) = schema.get("type").filter(|kind| kind.is_string()) {
        kept["type"] = kind.clone();
    }
    if kept["type"].is_null() || schema["x-kubernetes-preserve-unknown-fields"] == true {
        kept["x-kubernetes-preserve-unknown-fields"] = true.into();
    } else if let Some(properties) = schema["properties"].as_object() {
        kept["properties"] = properties.iter().map(|(name, field)| (name.clone(), structural(field))).collect();
    } else if let Some(child) = ["items", "additionalProperties"].into_iter().find(|child| !schema[child].is_null()) {
        kept[child] = structural(&schema[child]);
    }
    kept
}
