//! What a Flux object names: its source, its dependencies, and what it has applied.

use serde_json::Value;
use swell_api::foreign::{self, Kind};
use swell_manifest::{Object, ObjectKey};

/// Those that are shown.
pub const KINDS: [Kind; 9] = [
    foreign::KUSTOMIZATION,
    foreign::HELM_RELEASE,
    foreign::GIT_REPOSITORY,
    foreign::OCI_REPOSITORY,
    foreign::HELM_REPOSITORY,
    foreign::HELM_CHART,
    foreign::BUCKET,
    foreign::EXTERNAL_ARTIFACT,
    foreign::ALERT,
];

/// A release, its chart and the chart's repository are the longest chain that Flux allows.
const MAX_SOURCES: usize = 2;

/// Says what was found for a reference to another object.
#[derive(Clone, Copy)]
pub enum Lookup<'a> {
    Found(&'a Value),
    Absent,
    /// Swell, or whoever asks, may not see it.
    Unknown,
}

impl<'a> Lookup<'a> {
    pub fn found(self) -> Option<&'a Value> {
        if let Self::Found(object) = self { Some(object) } else { None }
    }
}

/// The other objects on the hub.
pub trait Neighbours {
    fn find(&self, key: &ObjectKey) -> Lookup<'_>;
    /// Whether Swell runs Flux's objects in place of Flux's controllers.
    fn are_run_by_swell(&self) -> bool;
}

pub fn is_source(object: &Value) -> bool {
    object.group() == foreign::GIT_REPOSITORY.group
}

fn key_of(referrer: &Value, kind: &str, reference: &Value) -> Option<ObjectKey> {
    let kind = KINDS.iter().find(|known| known.kind == kind)?;
    let namespace = reference["namespace"].as_str().filter(|namespace| !namespace.is_empty());
    Some(ObjectKey::new(kind.group, kind.kind, namespace.unwrap_or(referrer.namespace()), reference["name"].as_str()?))
}

/// A HelmRelease with a chart template reads the HelmChart that was made for it, if there is one.
pub fn source_of(object: &Value, hub: &dyn Neighbours) -> Option<ObjectKey> {
    let named = |pointer| object.pointer(pointer).and_then(|to| key_of(object, to.str_at("/kind"), to));
    let Some(repository) = named("/spec/chart/spec/sourceRef") else {
        return named("/spec/sourceRef").or_else(|| named("/spec/chartRef"));
    };
    let name = format!("{}-{}", object.namespace(), object.name());
    let chart = ObjectKey::new(foreign::HELM_CHART.group, foreign::HELM_CHART.kind, &repository.namespace, &name);
    Some(if hub.find(&chart).found().is_some() { chart } else { repository })
}

/// Its source, and that one's.
pub fn sources_of<'a>(object: &Value, hub: &'a dyn Neighbours) -> Vec<(ObjectKey, Lookup<'a>)> {
    let step = |object: &Value| source_of(object, hub).map(|key| (key.clone(), hub.find(&key)));
    std::iter::successors(step(object), |(_, source)| step(source.found()?)).take(MAX_SOURCES).collect()
}

pub fn dependencies_of(object: &Value) -> impl Iterator<Item = ObjectKey> {
    object.list_at("/spec/dependsOn").iter().filter_map(|reference| key_of(object, object.kind(), reference))
}

/// Of an Alert. Those that it names with `*` are left out.
pub fn event_sources_of(alert: &Value) -> impl Iterator<Item = ObjectKey> {
    let named = alert.list_at("/spec/eventSources").iter().filter(|reference| reference["name"] != "*");
    named.filter_map(|reference| key_of(alert, reference.str_at("/kind"), reference))
}

/// An id is `<namespace>_<name>_<group>_<kind>`, with `__` for each colon in the name of a role or a binding.
pub fn inventory_of(object: &Value) -> impl Iterator<Item = ObjectKey> {
    object.list_at("/status/inventory/entries").iter().filter_map(|entry| {
        let (namespace, rest) = entry.str_at("/id").split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        Some(ObjectKey::new(group, kind, namespace, &name.replace("__", ":")))
    })
}
