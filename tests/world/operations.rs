//! Asking for syncs, and reading their records.

use serde_json::{Value, json};
use swell_manifest::Object;

use super::{Case, Manifest, phase};

/// The message of the running or last operation.
pub fn message(app: &Value) -> &str {
    app.str_at("/status/operationState/message")
}

/// The first entry of the last operation's results for an object of this name; null if there is none.
pub fn result<'a>(app: &'a Value, name: &str) -> &'a Value {
    let results = app.list_at("/status/operationState/syncResult/resources");
    results.iter().find(|result| result["name"] == name).unwrap_or(&Value::Null)
}

/// The entry of `status.resources` for an object of this name; null if there is none.
pub fn resource<'a>(app: &'a Value, name: &str) -> &'a Value {
    app.list_at("/status/resources").iter().find(|resource| resource["name"] == name).unwrap_or(&Value::Null)
}

/// A patch for [`Case::create_app`] that changes the sync policy.
pub fn policy(patch: Value) -> Value {
    json!({ "spec": { "syncPolicy": patch } })
}

/// A patch for [`Case::create_app`] that adds sync options to `CreateNamespace=true`.
pub fn options(options: &[&str]) -> Value {
    policy(json!({ "syncOptions": ([&["CreateNamespace=true"], options].concat()) }))
}

pub fn manual() -> Value {
    policy(json!({ "automated": null }))
}

pub fn no_retries() -> Value {
    policy(json!({ "retry": { "limit": 0 } }))
}

pub fn no_self_heal() -> Value {
    policy(json!({ "automated": { "selfHeal": false } }))
}

impl Case {
    /// Writes `.operation` as Argo CD's API does. `sync` is a patch over one that creates the namespace.
    #[track_caller]
    pub fn request_sync(&self, sync: Value) {
        let sync = json!({ "syncOptions": ["CreateNamespace=true"] }).with(sync);
        let operation = json!({ "initiatedBy": { "username": "tester" }, "sync": sync });
        self.patch_app(json!({ "operation": operation, "status": { "operationState": null } }));
    }

    /// Asks for a sync, and waits for its end.
    #[track_caller]
    pub fn run_sync(&self, sync: Value) -> Value {
        self.request_sync(sync);
        self.wait_app("the operation to end", |app| app["operation"].is_null())
    }

    #[track_caller]
    pub fn wait_phase(&self, expected: &str) -> Value {
        self.wait_app(&format!("the phase {expected}"), |app| phase(app) == expected)
    }

    #[track_caller]
    pub fn wait_message(&self, text: &str) -> Value {
        self.wait_app(&format!("an operation that says {text:?}"), |app| message(app).contains(text))
    }

    #[track_caller]
    pub fn wait_sync(&self, expected: &str) -> Value {
        self.wait_app(&format!("the status {expected}"), |app| super::sync(app) == expected)
    }

    #[track_caller]
    pub fn wait_app_gone(&self) {
        self.wait_app("the Application to go", Value::is_null);
    }

    #[track_caller]
    pub fn approve_deletions(&self) {
        let now = format!("{:.0}", jiff::Timestamp::now());
        self.patch_app(json!({}).annotated("argocd.argoproj.io/deletion-approved", &now));
    }

    /// The value of a [`config_map`](super::config_map); null if it does not exist.
    #[track_caller]
    pub fn value(&self, name: &str) -> Value {
        self.get("ConfigMap", name)["data"]["value"].clone()
    }

    /// A merge patch under a field manager's name, such as `kubectl-edit`.
    #[track_caller]
    pub fn patch_as(&self, manager: &str, kind: &str, name: &str, patch: Value) -> Value {
        let path = format!("{}?fieldManager={manager}", self.cluster.api.path(kind, &self.name, name).unwrap());
        let content_type =
            if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.cluster.api.request("PATCH", &path, Some((content_type, &patch))).unwrap()
    }

    /// Makes a project named after the case, as a patch over one that allows everything. Returns the patch for
    /// [`Case::create_app`] that uses it.
    #[track_caller]
    pub fn project(&self, spec: Value) -> Value {
        let everything = json!({
            "sourceRepos": ["*"],
            "destinations": [{ "server": "*", "namespace": "*" }],
            "clusterResourceWhitelist": [{ "group": "*", "kind": "*" }],
        });
        self.apply_in_hub(super::object(
            "argoproj.io/v1alpha1",
            "AppProject",
            &self.name,
            json!({ "spec": everything.with(spec) }),
        ));
        json!({ "spec": { "project": self.name } })
    }
}
