//! `swell backup` and `swell restore`.

mod format;
mod references;
mod restore;
mod save;
#[cfg(test)]
mod tests;

pub use restore::{RestoreOptions, restore};
pub use save::{BackupOptions, list_foreign, save};
use serde_json::Value;
use swell_api::foreign::{FLUX, FLUX_INSTANCE, Kind, SVELTOS};
use swell_cluster::Resource;
use swell_manifest::{Object, split_api_version};

/// The kinds that every hub has, in the order in which they are restored: each before those that depend on it. A set
/// comes after its Applications, or it would make them anew, without their history.
fn core_kinds() -> [Resource; 5] {
    [
        Resource::config_maps(),
        Resource::secrets(),
        Resource::projects(),
        Resource::applications(),
        Resource::application_sets(),
    ]
}

/// Flux's and Sveltos's kind of an object, if it has one.
fn foreign_kind(object: &Value) -> Option<Kind> {
    let mut kinds = FLUX.into_iter().chain([FLUX_INSTANCE]).chain(SVELTOS);
    kinds.find(|kind| (kind.group, kind.kind) == (object.group(), object.kind()))
}

/// Where an object is served, if a backup may hold its kind.
pub fn resource_of(object: &Value) -> Option<Resource> {
    let version = split_api_version(object.api_version()).1;
    let foreign = foreign_kind(object).map(|kind| Resource::new(kind.group, version, kind.kind, kind.plural));
    foreign.or_else(|| {
        core_kinds().into_iter().find(|core| core.api_version() == object.api_version() && core.kind == object.kind())
    })
}

/// As messages name an object.
pub fn name_of(object: &Value) -> String {
    format!("{} {}", object.kind(), format!("{}/{}", object.namespace(), object.name()).trim_start_matches('/'))
}
