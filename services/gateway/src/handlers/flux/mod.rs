//! Flux's objects, whether Flux runs them or Swell. In the policy each is the Application `flux.NAMESPACE/NAME`.

pub mod page;
mod tree;
pub mod verbs;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use swell_api::{foreign::Kind, names};
use swell_diagnosis::{
    State,
    flux::{self, KINDS, Lookup, Neighbours},
};
use swell_manifest::{Object, ObjectKey};

use crate::{
    access::Need,
    cache::{Entry, Term},
    call::Call,
    error::{Error, Result},
    foreign::Snapshot,
    hub::check_name,
    requests::swell::FluxName,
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

pub fn need(action: &'static str, namespace: &str, name: &str) -> Result<Need> {
    check_name("namespace", namespace).and(check_name("name", name))?;
    Ok(Need::Permission("applications", action, rbac_name(namespace, name)))
}

/// Finds a kind by any of the names that kubectl takes.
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
    let kind = kind_named(kind)?;
    is_genuine.then(|| ObjectKey::new(kind.group, kind.kind, namespace, name))
}

/// This view shows only the objects that the caller may get.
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
    fn named(&self, request: &FluxName) -> Result<&'a Value> {
        let sent = &request.kind;
        let kind = kind_named(sent).ok_or_else(|| {
            Error::invalid(format!("the kind {sent:?} is none of {}", KINDS.map(|kind| kind.kind).join(", ")))
        })?;
        let key = ObjectKey::new(kind.group, kind.kind, &request.namespace, &request.name);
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

/// Every answer says this of an object.
#[derive(Serialize, JsonSchema)]
struct FluxSummary<'a> {
    group: &'a str,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    state: State,
    message: &'a str,
    revision: Option<&'a str>,
}

fn summary(object: &Value) -> FluxSummary<'_> {
    FluxSummary {
        group: object.group(),
        kind: object.kind(),
        namespace: object.namespace(),
        name: object.name(),
        state: flux::state_of(object),
        message: flux::condition(object, "Ready").str_at("/message"),
        revision: flux::revision_of(object),
    }
}
