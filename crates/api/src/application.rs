//! An Application's spec.

pub mod hydrator;

use std::collections::BTreeMap;

use self::hydrator::{Hydration, SourceHydrator};
use crate::source::ApplicationSource;

argo_struct! {
    /// What to deploy, where, and when.
    pub struct ApplicationSpec {
        pub destination: Destination,
        /// The AppProject that bounds this Application.
        pub project: String,
    }
    omitted_when_empty {
        pub source: Option<ApplicationSource>,
        /// Several sources, whose manifests are joined. Overrides `source`.
        pub sources: Vec<ApplicationSource>,
        pub sync_policy: Option<SyncPolicy>,
        pub ignore_differences: Vec<IgnoreDifference>,
        pub info: Vec<Info>,
        /// How many past syncs to keep. 10 by default.
        pub revision_history_limit: Option<i64>,
        /// Renders a source into a Git branch, and syncs from there. Overrides `source` and `sources`.
        #[schemars(with = "Option<SourceHydrator>")]
        pub source_hydrator: Option<Box<Hydration>>,
    }
}

impl ApplicationSpec {
    pub fn is_multi_source(&self) -> bool {
        !self.sources.is_empty() && self.source_hydrator.is_none()
    }

    /// The sources that are compared and synced. With a hydrator, that is its sync source.
    pub fn all_sources(&self) -> &[ApplicationSource] {
        match &self.source_hydrator {
            Some(hydration) => std::slice::from_ref(hydration.synced()),
            None if self.is_multi_source() => &self.sources,
            None => self.source.as_slice(),
        }
    }

    /// The sources that the project must permit: those that are synced, and a hydrator's dry source.
    pub fn sources_read(&self) -> Vec<ApplicationSource> {
        let dry = self.source_hydrator.iter().map(|hydration| hydration.dry());
        dry.chain(self.all_sources().iter().cloned()).collect()
    }

    /// The automation settings, if it is on.
    pub fn automated(&self) -> Option<&Automated> {
        self.sync_policy.as_ref()?.automated.as_ref().filter(|automated| automated.enabled != Some(false))
    }

    pub fn sync_options(&self) -> &[String] {
        self.sync_policy.as_ref().map_or(&[], |policy| &policy.sync_options)
    }
}

argo_struct! {
    /// A cluster, by `server` or by `name`, and the namespace for manifests that name none.
    pub struct Destination {
        pub server: String,
        pub name: String,
        pub namespace: String,
    }
}

argo_struct! {
    /// Says when and how the Application is synced.
    pub struct SyncPolicy {
        pub automated: Option<Automated>,
        /// Such as `CreateNamespace=true`.
        pub sync_options: Vec<String>,
        pub retry: Option<RetryStrategy>,
        pub managed_namespace_metadata: Option<NamespaceMetadata>,
    }
}

argo_struct! {
    /// Turns automatic sync on, and says whether it prunes and self-heals.
    pub struct Automated {
        pub enabled: Option<bool>,
        /// Delete objects that left Git.
        pub prune: bool,
        /// Undo changes made in the cluster.
        pub self_heal: bool,
        /// Let a sync prune every object.
        pub allow_empty: bool,
    }
}

argo_struct! {
    /// Says how often a failed sync is retried.
    pub struct RetryStrategy {
        /// Negative means for ever.
        pub limit: i64,
        pub backoff: Option<Backoff>,
        /// Retry with the newest revision instead of the one that failed.
        pub refresh: bool,
    }
}

argo_struct! {
    /// Sets the delay between retries.
    pub struct Backoff {
        pub duration: String,
        pub factor: Option<i64>,
        pub max_duration: String,
    }
}

argo_struct! {
    /// Set on the destination namespace, with `CreateNamespace=true`.
    pub struct NamespaceMetadata {
        pub labels: BTreeMap<String, String>,
        pub annotations: BTreeMap<String, String>,
    }
}

argo_struct! {
    /// Fields whose live value is not drift.
    pub struct IgnoreDifference {
        pub group: String,
        pub kind: String,
        pub name: String,
        pub namespace: String,
        pub json_pointers: Vec<String>,
        pub jq_path_expressions: Vec<String>,
        pub managed_fields_managers: Vec<String>,
    }
}

argo_struct! {
    /// Holds a name and a value that are shown to people.
    pub struct Info {
        pub name: String,
        pub value: String,
    }
    omitted_when_empty {}
}
