//! The case's repository and Application, and the rest of the hub namespace.

use serde_json::{Value, json};
use swell_manifest::{Object, yaml};
use swell_testbed::Change;

use super::{Case, HAND, Manifest, object};

pub const REFRESH: &str = "argocd.argoproj.io/refresh";

pub fn sync(app: &Value) -> &str {
    app.str_at("/status/sync/status")
}

pub fn health(app: &Value) -> &str {
    app.str_at("/status/health/status")
}

/// The phase of the running or last operation.
pub fn phase(app: &Value) -> &str {
    app.str_at("/status/operationState/phase")
}

/// The message of the first condition of this type.
pub fn condition<'a>(app: &'a Value, kind: &str) -> Option<&'a str> {
    let mut conditions = app.list_at("/status/conditions").iter();
    conditions.find(|condition| condition["type"] == kind).map(|condition| condition.str_at("/message"))
}

/// Commits go to `main` and return their id. Swell hears of them on [`Case::refresh`].
impl Case {
    /// Adds or replaces files. A `Value` is written as JSON.
    #[track_caller]
    pub fn commit<P: AsRef<str>>(&self, files: impl IntoIterator<Item = (P, impl ToString)>) -> String {
        self.repo.commit(files.into_iter().map(|(path, content)| (path, content.to_string()))).unwrap()
    }

    #[track_caller]
    pub fn commit_removal(&self, path: &str) -> String {
        self.repo.commit_to("main", [(path, Change::Remove)]).unwrap()
    }

    /// Makes `manifests.yaml` hold exactly these objects.
    #[track_caller]
    pub fn commit_objects(&self, objects: impl IntoIterator<Item = Value>) -> String {
        let documents: Vec<_> = objects.into_iter().map(|object| yaml::write(&object)).collect();
        self.commit([("manifests.yaml", documents.join("---\n"))])
    }

    /// [`commit_objects`](Self::commit_objects), then [`refresh`](Self::refresh).
    #[track_caller]
    pub fn push_objects(&self, objects: impl IntoIterator<Item = Value>) -> String {
        let commit = self.commit_objects(objects);
        self.refresh();
        commit
    }

    #[track_caller]
    pub fn head(&self) -> String {
        self.repo.git(&["rev-parse", "main"]).unwrap()
    }
}

impl Case {
    pub fn hub_namespace(&self) -> &str {
        &self.swell().options.namespace
    }

    /// An Application that syncs the repository's root into the case's namespace, which it creates, by itself,
    /// with prune and self-heal. `patch` is a JSON merge patch over that.
    pub fn app_manifest(&self, patch: Value) -> Value {
        let spec = json!({
            "project": "default",
            "source": { "repoURL": self.repo.url(), "path": ".", "targetRevision": "HEAD" },
            "destination": { "server": "https://kubernetes.default.svc", "namespace": self.name },
            "syncPolicy": { "automated": { "prune": true, "selfHeal": true }, "syncOptions": ["CreateNamespace=true"] },
        });
        let app = object("argoproj.io/v1alpha1", "Application", &self.name, json!({ "spec": spec }));
        app.in_namespace(self.hub_namespace()).with(patch)
    }

    /// Creates [`app_manifest`](Self::app_manifest).
    #[track_caller]
    pub fn create_app(&self, patch: Value) -> Value {
        self.world.hub.api.create("", &self.app_manifest(patch)).unwrap()
    }

    /// Commits the objects, creates the usual Application, and waits until it is [`synced`](Self::synced).
    #[track_caller]
    pub fn deploy(&self, objects: impl IntoIterator<Item = Value>) -> Value {
        self.commit_objects(objects);
        self.create_app(json!({}));
        self.synced()
    }

    /// The Application as it is now; null when it is gone.
    #[track_caller]
    pub fn app(&self) -> Value {
        self.get_in_hub("Application", &self.name)
    }

    #[track_caller]
    pub fn patch_app(&self, patch: Value) -> Value {
        self.world.hub.api.patch("Application", self.hub_namespace(), &self.name, &patch).unwrap()
    }

    /// Asks for the deletion without waiting for it.
    #[track_caller]
    pub fn delete_app(&self) {
        assert!(self.world.hub.api.delete("Application", self.hub_namespace(), &self.name).unwrap());
    }

    /// Sets the refresh annotation, and waits for Swell to take it off.
    #[track_caller]
    pub fn refresh(&self) -> Value {
        self.refresh_as("normal")
    }

    #[track_caller]
    pub fn hard_refresh(&self) -> Value {
        self.refresh_as("hard")
    }

    #[track_caller]
    fn refresh_as(&self, kind: &str) -> Value {
        self.patch_app(json!({ "metadata": { "annotations": { REFRESH: kind } } }));
        self.wait_app("the refresh annotation to go", |app| app.annotation(REFRESH).is_none())
    }

    #[track_caller]
    pub fn wait_app(&self, what: &str, accept: impl Fn(&Value) -> bool) -> Value {
        self.wait_value(what, || self.app(), accept)
    }

    /// Waits until the Application is Synced and Healthy and runs no operation. If it follows the `main` of
    /// the case's repository, it must be at the latest commit.
    #[track_caller]
    pub fn synced(&self) -> Value {
        let source = &self.app()["spec"]["source"];
        let follows_main = ["", "HEAD", "main"].contains(&source.str_at("/targetRevision"));
        self.synced_at(&if follows_main && source["repoURL"] == self.repo.url() { self.head() } else { String::new() })
    }

    /// The same at a given revision, or at any if that is empty.
    #[track_caller]
    pub fn synced_at(&self, revision: &str) -> Value {
        self.wait_app(&format!("{} to be Synced and Healthy {revision}", self.name), |app| {
            let is_idle = app["operation"].is_null() && !["Running", "Terminating"].contains(&phase(app));
            let is_current = revision.is_empty() || app["status"]["sync"]["revision"] == revision;
            is_idle && is_current && (sync(app), health(app)) == ("Synced", "Healthy")
        })
    }

    /// Waits for a condition of this type whose message contains `text`, and returns the message.
    #[track_caller]
    pub fn wait_condition(&self, kind: &str, text: &str) -> String {
        let message = |app: &Value| {
            let conditions = app.list_at("/status/conditions").iter().filter(|condition| condition["type"] == kind);
            conditions.map(|condition| condition.str_at("/message").to_owned()).find(|message| message.contains(text))
        };
        message(&self.wait_app(&format!("a {kind} that says {text:?}"), |app| message(app).is_some())).unwrap()
    }

    /// An object of the hub namespace; null if there is none.
    #[track_caller]
    pub fn get_in_hub(&self, kind: &str, name: &str) -> Value {
        self.world.hub.api.get(kind, self.hub_namespace(), name).unwrap().unwrap_or_default()
    }

    /// For projects, and for the Secrets of repositories and clusters.
    #[track_caller]
    pub fn apply_in_hub(&self, object: Value) -> Value {
        self.world.hub.api.apply(HAND, self.hub_namespace(), &object).unwrap()
    }

    /// Replaces the data of `argocd-cm`.
    #[track_caller]
    pub fn set_settings(&self, data: Value) {
        assert!(self.world.is_private, "other tests depend on the shared Swell's settings: use Private");
        self.apply_in_hub(object("v1", "ConfigMap", "argocd-cm", json!({ "data": data })));
    }
}
