//! The identity of an object that is compiled.

use std::{fmt, str::FromStr};

use serde_json::Value;
use swell_api::foreign::{CAPI_CLUSTER, CLUSTER_PROFILE, CLUSTER_SUMMARY, FLUX, FLUX_INSTANCE, Kind, PROFILE, SVELTOS};
use swell_manifest::Object;

use crate::{Pass, pass::Result};

// These labels of a ClusterSummary name its profile.
pub const CLUSTER_PROFILE_NAME: &str = "projectsveltos.io/cluster-profile-name";
pub const PROFILE_NAME: &str = "projectsveltos.io/profile-name";

/// Names a Flux or Sveltos object that is reconciled on its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unit {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl Unit {
    pub(crate) fn family(&self) -> &'static str {
        if FLUX.contains(&self.kind) || self.kind == FLUX_INSTANCE { "flux" } else { "profiles" }
    }

    /// The object that a person wrote: for a summary, its profile.
    pub(crate) fn author(&self, pass: &Pass) -> Result<String> {
        let summary =
            if self.kind == CLUSTER_SUMMARY { pass.get(self.kind, &self.namespace, &self.name)? } else { None };
        let Self { kind, namespace, name } = summary.and_then(|summary| profile_of(&summary)).unwrap_or(self.clone());
        Ok(format!("{} {}", kind.kind, format!("{namespace}/{name}").trim_start_matches('/')))
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.kind.kind, self.namespace, self.name)
    }
}

impl FromStr for Unit {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [kind, namespace, name] = text.split('/').collect::<Vec<_>>()[..] else { return Err(()) };
        let mut kinds = FLUX.into_iter().chain(SVELTOS).chain([FLUX_INSTANCE, CAPI_CLUSTER]);
        Ok(Self {
            kind: kinds.find(|known| known.kind == kind).ok_or(())?,
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}

/// Returns the profile that a ClusterSummary belongs to.
pub fn profile_of(summary: &Value) -> Option<Unit> {
    let unit = |kind, namespace: &str, label| {
        Some(Unit { kind, namespace: namespace.into(), name: summary.label(label)?.into() })
    };
    unit(CLUSTER_PROFILE, "", CLUSTER_PROFILE_NAME).or_else(|| unit(PROFILE, summary.namespace(), PROFILE_NAME))
}
