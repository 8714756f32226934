//! The case's namespace: its objects, its Pods, and what Swell did there.
//!
//! A kind is `Deployment`, or `Widget.example.com` where tests define it in several groups. A name is one in the
//! case's namespace, a cluster-scoped one, or `namespace/name`.

use std::{fmt, ops::Deref};

use serde_json::Value;
use swell_testbed::AuditEntry;

use super::{Case, namespace};

/// The field manager of the tests' own applies. Their patches are made as `testbed`.
pub const HAND: &str = "by-hand";

impl Case {
    fn locate<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once('/').unwrap_or((&self.name, name))
    }

    /// For a test that needs the namespace before Swell has made it.
    #[track_caller]
    pub fn create_namespace(&self) {
        self.apply(namespace(&self.name));
    }

    /// Null if there is no such object.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        let (namespace, name) = self.locate(name);
        self.cluster.api.get(kind, namespace, name).unwrap().unwrap_or_default()
    }

    #[track_caller]
    pub fn exists(&self, kind: &str, name: &str) -> bool {
        !self.get(kind, name).is_null()
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.cluster.api.list(kind, &self.name).unwrap()
    }

    /// A forced server-side apply.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        self.cluster.api.apply(HAND, &self.name, &object).unwrap()
    }

    /// A JSON merge patch, or a JSON patch if it is an array.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        let (namespace, name) = self.locate(name);
        self.cluster.api.patch(kind, namespace, name, &patch).unwrap()
    }

    /// Merges into `.status`, as an operator would.
    #[track_caller]
    pub fn patch_status(&self, kind: &str, name: &str, status: Value) -> Value {
        let (namespace, name) = self.locate(name);
        self.cluster.api.patch_status(kind, namespace, name, &status).unwrap()
    }

    /// Asks for the deletion without waiting for it.
    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        let (namespace, name) = self.locate(name);
        assert!(self.cluster.api.delete(kind, namespace, name).unwrap(), "there is no {kind} {name} to delete");
    }

    /// Waits until the object exists and `accept` likes it.
    #[track_caller]
    pub fn wait(&self, kind: &str, name: &str, accept: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{kind} {name} to be as expected");
        self.wait_value(&what, || self.get(kind, name), |object| !object.is_null() && accept(object))
    }

    #[track_caller]
    pub fn wait_exists(&self, kind: &str, name: &str) -> Value {
        self.wait_value(&format!("{kind} {name} to exist"), || self.get(kind, name), |object| !object.is_null())
    }

    #[track_caller]
    pub fn wait_gone(&self, kind: &str, name: &str) {
        self.wait_value(&format!("{kind} {name} to go"), || self.get(kind, name), Value::is_null);
    }

    #[track_caller]
    pub(super) fn wait_value(&self, what: &str, read: impl Fn() -> Value, accept: impl Fn(&Value) -> bool) -> Value {
        self.eventually(what, || AsYaml(read()), |value| accept(&value.0)).0
    }

    /// Waits until the kubelet is holding a Pod whose name starts with `prefix`.
    #[track_caller]
    pub fn wait_held(&self, prefix: &str) {
        let (namespace, prefix) = self.locate(prefix);
        if let Err(error) = self.cluster.kubelet.held(namespace, prefix) {
            panic!("{error:#}\n\n{:?}\n\n{}", AsYaml(self.app()), self.log_tail());
        }
    }

    /// Waits for held Pods whose names start with `prefix`, and lets them become ready or finish.
    #[track_caller]
    pub fn release(&self, prefix: &str) {
        self.wait_held(prefix);
        let (namespace, prefix) = self.locate(prefix);
        self.cluster.kubelet.release(namespace, prefix).unwrap();
    }

    /// Waits for held Pods whose names start with `prefix`, and makes them fail.
    #[track_caller]
    pub fn fail(&self, prefix: &str) {
        self.wait_held(prefix);
        let (namespace, prefix) = self.locate(prefix);
        self.cluster.kubelet.fail(namespace, prefix).unwrap();
    }

    /// Anyone's requests that `keep` accepts, in any namespace, in the order received. The log is caught up first.
    #[track_caller]
    pub fn audit(&self, keep: impl Fn(&AuditEntry) -> bool) -> Entries {
        Entries(self.cluster.audit.entries(keep).unwrap())
    }

    /// Swell's requests in the case's namespace, reads and dry runs included.
    #[track_caller]
    pub fn calls(&self) -> Entries {
        self.audit(|entry| entry.user == self.swell().options.user && entry.namespace == self.name)
    }

    /// Swell's real writes in the case's namespace and to the Namespace itself, refused ones included.
    #[track_caller]
    pub fn writes(&self) -> Entries {
        self.calls().filter(AuditEntry::is_write)
    }
}

/// Requests in the order that the API server received them.
#[derive(Clone)]
pub struct Entries(pub Vec<AuditEntry>);

impl Entries {
    pub fn filter(&self, keep: impl Fn(&AuditEntry) -> bool) -> Self {
        Self(self.iter().filter(|entry| keep(entry)).cloned().collect())
    }

    /// Those received after a moment, such as an earlier `jiff::Timestamp::now()`.
    pub fn since(&self, moment: jiff::Timestamp) -> Self {
        self.filter(|entry| entry.received > moment)
    }

    /// The first accepted request with this verb (`patch` for an apply) for this object, subresources aside.
    #[track_caller]
    pub fn find(&self, verb: &str, resource: &str, name: &str) -> &AuditEntry {
        let is_it = |entry: &&AuditEntry| {
            entry.succeeded()
                && [&entry.verb, &entry.resource, &entry.subresource, &entry.name] == [verb, resource, "", name]
        };
        let Some(entry) = self.iter().find(is_it) else { panic!("no {verb} of {resource}/{name} among:\n{self:?}") };
        entry
    }

    /// Each as `patch configmaps/settings`.
    pub fn summary(&self) -> Vec<String> {
        self.iter().map(|entry| format!("{} {}/{}", entry.verb, entry.resource, entry.name)).collect()
    }
}

impl Deref for Entries {
    type Target = [AuditEntry];

    fn deref(&self) -> &[AuditEntry] {
        &self.0
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|entry| writeln!(f, "{entry}"))
    }
}

/// Prints an object legibly in a failure.
struct AsYaml(Value);

impl fmt::Debug for AsYaml {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut object = self.0.clone();
        object.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("managedFields"));
        write!(f, "\n{}", swell_manifest::yaml::write(&object))
    }
}
