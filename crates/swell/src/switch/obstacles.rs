//! Finds what would undo a move to Swell, or go on writing after it.

use serde_json::Value;
use swell_api::{
    names::{SKIP_RECONCILE, SYNC_OPTIONS},
    switching::{Mark, RUN_BY},
};
use swell_manifest::Object;

use super::steps::Unit;
use crate::backup::name_of;

const MARKS: [&str; 2] = [SKIP_RECONCILE, RUN_BY];

/// Says why a unit cannot be moved to Swell.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("{0} uses the source hydrator, and Argo CD hydrates an Application that it skips: move it with the last")]
    Hydrated(String),
    #[error("{0} sets {SKIP_RECONCILE} to false, and its owner would set that again: remove the annotation there")]
    Unskipped(String),
    #[error("{parent} syncs {object} with Replace=true, which would undo the move: turn that option off")]
    Replaced { object: String, parent: String },
    #[error(
        "{0} would take the move's annotations off its Applications, and its spec.preservedFields is not this command's \
         to change: add {SKIP_RECONCILE} and {RUN_BY} to spec.preservedFields.annotations where the set is defined"
    )]
    NotPreserved(String),
}

/// Knows who writes the hub's objects.
pub struct Owners<'a> {
    pub apps: &'a [Value],
    pub sets: &'a [Value],
    /// The annotations that every set preserves, with commas.
    pub preserved: &'a str,
}

impl<'a> Owners<'a> {
    pub fn obstacles(&self, unit: &Unit) -> Vec<Obstacle> {
        let hydrated = unit.members.iter().filter(|app| app["spec"]["sourceHydrator"].is_object());
        let mut obstacles: Vec<_> = hydrated.map(|app| Obstacle::Hydrated(name_of(app))).collect();
        for holder in &unit.holders {
            if holder.annotation(SKIP_RECONCILE).is_some() && Mark::of(holder) == Mark::Unmarked {
                obstacles.push(Obstacle::Unskipped(name_of(holder)));
            }
            if let Some(parent) = self.parent_of(holder).filter(|parent| replaces(parent, holder)) {
                obstacles.push(Obstacle::Replaced { object: name_of(holder), parent: name_of(parent) });
            }
            if let Some((set, _)) = self.set_to_prepare(holder) {
                // A list is applied as a whole, so only one that the manifest lacks stays as it is written here.
                let has_list = set.at("/spec/preservedFields/annotations").is_some();
                let is_applied = set.label("app.kubernetes.io/managed-by").is_some();
                let is_undone = match self.parent_of(set) {
                    Some(parent) => has_list || replaces(parent, set),
                    None => has_list && is_applied,
                };
                obstacles.extend(is_undone.then(|| Obstacle::NotPreserved(name_of(set))));
            }
        }
        obstacles
    }

    /// The set that would take the mark off an Application, with the `preservedFields.annotations` that it needs.
    pub fn set_to_prepare(&self, app: &Value) -> Option<(&'a Value, Vec<&'a str>)> {
        let owner = app.list_at("/metadata/ownerReferences").iter().find(|owner| owner.kind() == "ApplicationSet")?;
        let set = self.sets.iter().find(|set| set.uid() == owner.str_at("/uid"))?;
        let own: Vec<_> = set.list_at("/spec/preservedFields/annotations").iter().filter_map(Value::as_str).collect();
        let is_kept = |name: &str| own.contains(&name) || self.preserved.split(',').any(|kept| kept.trim() == name);
        let missing: Vec<_> = MARKS.into_iter().filter(|name| !is_kept(name)).collect();
        (!missing.is_empty()).then(|| (set, [own, missing].concat()))
    }

    fn parent_of(&self, object: &Value) -> Option<&'a Value> {
        let key = (object.kind(), object.namespace(), object.name());
        let is_it = |row: &Value| (row.kind(), row.str_at("/namespace"), row.str_at("/name")) == key;
        self.apps.iter().find(|app| app.list_at("/status/resources").iter().any(is_it))
    }
}

/// An apply keeps the annotations that others have added. A replace does not.
fn replaces(parent: &Value, object: &Value) -> bool {
    let of_parent = parent.list_at("/spec/syncPolicy/syncOptions").iter().filter_map(Value::as_str);
    let own = object.annotation(SYNC_OPTIONS).unwrap_or_default().split(',');
    of_parent.chain(own).any(|option| option.trim() == "Replace=true")
}
