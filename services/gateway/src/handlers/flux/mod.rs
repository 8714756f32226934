//! Flux's objects, whether Flux runs them or Swell. In the policy each is the Application `flux.NAMESPACE/NAME`.

pub mod page;
mod tree;
pub mod verbs;

use std::sync::Arc;

use serde_json::{Value, json};
use swell_api::{foreign::Kind, names};
use swell_diagnosis::flux::{self, KINDS, Lookup, Neighbours};
use swell_manifest::{Object, ObjectKey};

use crate::{
    cache::{Entry, Term},
    call::{Call, Need},
    error::{Error, Result},
    foreign::Snapshot,
    hub::check_name,
};

const SHORT_NAMES: [(&str, &str); 5] = [
    ("ks", "Kustomization"),
    ("hr", "HelmRelease"),
    ("gitrepo", "GitRepository"),
    ("ocirepo", "OCIRepository"),
    ("helmrepo", "HelmRepository"),
];

pub fn project_of(namespace: &str) -> String {
    format!("flux.{namespace}")
}

pub fn rbac_name(namespace: &str, name: &str) -> String {
    format!("{}/{name}", project_of(namespace))
}

pub fn need(call: &Call, action: &str) -> Result<Option<Need>> {
    let (namespace, name) = (call.text("namespace"), call.text("name"));
    check_name("namespace", namespace).and(check_name("name", name))?;
    Ok(Some(Need::new("applications", action, rbac_name(namespace, name))))
}

/// By any of the names that kubectl takes.
pub fn kind_named(name: &str) -> Option<Kind> {
    let name = SHORT_NAMES.iter().find(|(short, _)| *short == name).map_or(name, |(_, kind)| kind);
    KINDS.into_iter().find(|kind| kind.kind.eq_ignore_ascii_case(name) || kind.plural == name)
}

/// The Flux object that an Application was compiled from. Anybody may set a label, but not any project.
pub fn origin_of(call: &Call, app: &Entry) -> Option<ObjectKey> {
    let [kind, namespace, name] = app.compiled_from.as_deref()?.split('/').collect::<Vec<_>>()[..] else { return None };
    let is_genuine = app.namespace == call.world.namespace
        && app.project == project_of(namespace)
        && app.labels.get(names::COMPILED).is_some_and(|compiler| compiler == "flux");
    kind_named(kind).filter(|_| is_genuine).map(|kind| ObjectKey::new(kind.group, kind.kind, namespace, name))
}

/// The objects that the caller may get.
pub struct Visible<'a> {
    pub call: &'a Call,
    pub snapshot: &'a Snapshot,
}

impl Neighbours for Visible<'_> {
    fn find(&self, key: &ObjectKey) -> Lookup<'_> {
        if self.may("get", &key.namespace, &key.name) { self.snapshot.find(key) } else { Lookup::Unknown }
    }

    fn are_run_by_swell(&self) -> bool {
        self.call.world.setting("swell.flux.enabled") == "true"
    }
}

impl<'a> Visible<'a> {
    pub fn may(&self, action: &str, namespace: &str, name: &str) -> bool {
        self.call.may("applications", action, &rbac_name(namespace, name))
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Value> {
        let objects = KINDS.into_iter().flat_map(|kind| self.snapshot.all(kind));
        objects.filter(|object| self.may("get", object.namespace(), object.name()))
    }

    /// The one that the request names, and that its route has authorised.
    fn named(&self) -> Result<&'a Value> {
        let sent = self.call.text("kind");
        let kind = kind_named(sent).ok_or_else(|| {
            Error::invalid(format!("the kind {sent:?} is none of {}", KINDS.map(|kind| kind.kind).join(", ")))
        })?;
        let key = ObjectKey::new(kind.group, kind.kind, self.call.text("namespace"), self.call.text("name"));
        let missing = || self.snapshot.gap(kind).map_or_else(|| absent(&key), Error::unavailable);
        self.snapshot.find(&key).found().ok_or_else(missing)
    }

    /// The Application through which Swell runs it.
    fn application_of(&self, object: &Value) -> Option<Arc<Entry>> {
        let (call, key) = (self.call, Some(ObjectKey::of(object)));
        let project = [vec![Term::Project(project_of(object.namespace()))]];
        call.api.applications.page(&project, "", 1, |app| origin_of(call, app) == key && call.may_get(app)).pop()
    }
}

fn absent(key: &ObjectKey) -> Error {
    Error::not_found(format!("{key} does not exist"))
}

/// What every answer says of an object.
fn summary(object: &Value) -> Value {
    json!({
        "group": object.group(),
        "kind": object.kind(),
        "namespace": object.namespace(),
        "name": object.name(),
        "state": flux::state_of(object),
        "message": flux::condition(object, "Ready").str_at("/message"),
        "revision": flux::revision_of(object),
    })
}
