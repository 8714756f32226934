//! The flags and variables of Argo CD's workloads: those that are there, and those that are remembered.

use std::collections::{BTreeMap, BTreeSet};

use super::{Component, Data, Stop, flag_setting};

/// The ConfigMap that stores the workloads' flags, each under the key of its setting.
pub const FLAGS_MAP: &str = "swell-argocd-flags";
/// Its key that lists the components whose flags it holds.
const COMPONENTS: &str = "components";

/// What one workload sets.
#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Complete {
        component: Component,
        values: Data,
    },
    /// It takes a variable from something that cannot be read.
    Incomplete {
        component: Component,
        reason: String,
    },
}

/// The flags and variables in force.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flags {
    pub(super) values: Data,
    pub(super) stops: Vec<Stop>,
    /// The components whose values come from a workload that is there.
    present: BTreeSet<Component>,
    /// What must change in [`FLAGS_MAP`]. `None` removes a key.
    pub unsaved: BTreeMap<String, Option<String>>,
}

impl Flags {
    /// A workload that is there replaces all that was stored for its component.
    pub fn new(stored: &Data, readings: &[Reading]) -> Self {
        let listed = stored.get(COMPONENTS).map_or("", String::as_str).split(',').map(str::trim);
        let mut known: BTreeSet<_> = listed.filter(|name| !name.is_empty()).collect();
        let (mut present, mut fresh, mut stops) = (BTreeSet::new(), Data::new(), Vec::new());
        for reading in readings {
            match reading {
                Reading::Complete { component, values } => {
                    present.insert(*component);
                    fresh.extend(values.clone());
                }
                Reading::Incomplete { component, .. } if known.contains(component.name()) => {}
                Reading::Incomplete { component, reason } => {
                    stops.push(Stop { work: component.work(), reason: reason.clone() });
                }
            }
        }
        let mut next = stored.clone();
        next.retain(|key, _| flag_setting(key).is_none_or(|(_, origin)| !present.contains(&origin.component)));
        next.extend(fresh);
        if !present.is_empty() {
            known.extend(present.iter().map(|component| component.name()));
            next.insert(COMPONENTS.into(), Vec::from_iter(known).join(","));
        }
        let changed = stored.keys().chain(next.keys()).filter(|key| stored.get(*key) != next.get(*key));
        let unsaved = changed.map(|key| (key.clone(), next.get(key).cloned())).collect();
        next.retain(|key, _| flag_setting(key).is_some());
        Self { values: next, stops, present, unsaved }
    }

    /// Whether this setting comes from a flag or a variable.
    pub fn sets(&self, key: &str) -> bool {
        self.values.contains_key(key)
    }

    /// Names the place where a person can change a setting of this ConfigMap.
    pub(super) fn place_of(&self, map: &str, key: &str) -> String {
        let Some((_, origin)) = flag_setting(key).filter(|(own, _)| *own == map && self.sets(key)) else {
            return format!("{map} {key}");
        };
        let program = origin.component.name();
        match (origin.flag, origin.variable) {
            _ if !self.present.contains(&origin.component) => format!("{FLAGS_MAP} {key}"),
            ("", variable) => format!("{program} {variable}"),
            (flag, "") => format!("{program} --{flag}"),
            (flag, variable) => format!("{program} --{flag} (or {variable})"),
        }
    }
}
