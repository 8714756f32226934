//! ApplicationSets.

mod bitbucket_azure;
mod git;
mod hosts;
mod lifecycle;
mod namespaces;
mod offline;
mod rolling;
mod stale;

use std::collections::BTreeMap;

use crate::world::*;

impl Case {
    /// A Go-templated set of the case's name. Element `x` gives the Application `<case>-x`, which syncs only
    /// when asked and has no finalizer. `spec` is a JSON merge patch over that.
    fn apply_set(&self, generators: Value, spec: Value) -> Value {
        let template = json!({
            "metadata": {"name": format!("{}-{{{{.name}}}}", self.name)},
            "spec": {
                "project": "default",
                "source": {"repoURL": self.repo.url(), "path": "."},
                "destination": {"name": "in-cluster", "namespace": self.name},
            },
        });
        let mut whole = json!({
            "goTemplate": true, "goTemplateOptions": ["missingkey=error"], "generators": generators, "template": template,
            "syncPolicy": {"preserveResourcesOnDeletion": true},
        });
        json_patch::merge(&mut whole, &spec);
        self.apply_in_hub(object("argoproj.io/v1alpha1", "ApplicationSet", &self.name, json!({"spec": whole})))
    }

    /// A patch for [`Case::apply_set`] that names each Application by this template, after the case's name.
    fn named_by(&self, template: &str) -> Value {
        json!({"template": {"metadata": {"name": format!("{}-{template}", self.name)}}})
    }

    fn set(&self) -> Value {
        self.get_in_hub("ApplicationSet", &self.name)
    }

    fn patch_in_hub(&self, kind: &str, name: &str, patch: Value) {
        self.world.hub.api.patch(kind, self.hub_namespace(), name, &patch).unwrap();
    }

    fn delete_in_hub(&self, kind: &str, name: &str) {
        assert!(self.world.hub.api.delete(kind, self.hub_namespace(), name).unwrap());
    }

    /// Has every generator asked again, and waits until the result has been carried out.
    fn refresh_set(&self) {
        const REFRESH: &str = "argocd.argoproj.io/application-set-refresh";
        self.patch_in_hub("ApplicationSet", &self.name, json!({"metadata": {"annotations": {REFRESH: "true"}}}));
        self.eventually("the set's refresh", || self.set(), |set| set.annotation(REFRESH).is_none());
    }

    /// The set's Applications, by what follows the case's name in theirs.
    fn members(&self) -> BTreeMap<String, Value> {
        let (all, prefix) =
            (self.world.hub.api.list("Application", self.hub_namespace()).unwrap(), format!("{}-", self.name));
        all.into_iter().filter_map(|app| Some((app.name().strip_prefix(&prefix)?.to_owned(), app))).collect()
    }

    fn member_names(&self) -> Vec<String> {
        self.members().into_keys().collect()
    }

    #[track_caller]
    fn wait_members(&self, expected: &[&str]) -> BTreeMap<String, Value> {
        let read = || (self.member_names(), self.set()["status"]["conditions"].take());
        self.eventually(&format!("the Applications {expected:?}"), read, |(names, _)| names == expected);
        self.members()
    }

    #[track_caller]
    fn wait_member(&self, name: &str, accept: impl Fn(&Value) -> bool) -> Value {
        let read = || self.get_in_hub("Application", &format!("{}-{name}", self.name));
        self.eventually(&format!("Application {name}"), read, accept)
    }

    /// Waits for a condition that holds and says `text`.
    #[track_caller]
    fn wait_set_condition(&self, kind: &str, text: &str) -> Value {
        let is_it = |found: &&Value| {
            found["type"] == kind && found["status"] == "True" && found.str_at("/message").contains(text)
        };
        let find = |set: &Value| set.list_at("/status/conditions").iter().find(is_it).cloned();
        find(&self.eventually(&format!("a {kind} that says {text:?}"), || self.set(), |set| find(set).is_some()))
            .unwrap()
    }

    /// The generator's writes to the set and its Applications.
    fn generator_writes(&self) -> Entries {
        let is_ours =
            |entry: &AuditEntry| entry.uri.contains("argocd-applicationset-controller") || entry.verb == "delete";
        self.audit(|entry| {
            entry.user == self.swell().options.user
                && entry.is_write()
                && entry.name.starts_with(&self.name)
                && is_ours(entry)
        })
    }
}

fn list(names: impl IntoIterator<Item = impl ToString>) -> Value {
    json!([{"list": {"elements": names.into_iter().map(|name| json!({"name": name.to_string()})).collect::<Value>()}}])
}
