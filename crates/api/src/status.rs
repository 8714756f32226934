//! An Application's status.

use serde::{Deserialize, Serialize};

use crate::{
    Cause, Destination, IgnoreDifference, Initiator, OperationState, Time, Wait, hydrator::HydratorStatus,
    source::ApplicationSource,
};

argo_struct! {
    /// Reports an Application's sync status, health and operations.
    pub struct ApplicationStatus {
        pub sync: SyncStatus,
        pub health: HealthStatus,
        pub resources: Vec<ResourceStatus>,
        pub conditions: Vec<Condition>,
        pub operation_state: Option<OperationState>,
        pub history: Vec<HistoryEntry>,
        pub reconciled_at: Option<Time>,
        pub source_type: String,
        pub source_types: Vec<String>,
        pub summary: Summary,
        pub controller_namespace: String,
        /// Empty: each entry of `resources` has its own health.
        pub resource_health_source: String,
        pub source_hydrator: HydratorStatus,
    }
}

/// Says whether the live state equals the desired state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum SyncCode {
    #[default]
    #[serde(alias = "")]
    Unknown,
    Synced,
    OutOfSync,
}

argo_struct! {
    /// Reports the result of the last comparison.
    pub struct SyncStatus {
        pub status: SyncCode,
    }
    omitted_when_empty {
        pub compared_to: ComparedTo,
        pub revision: String,
        pub revisions: Vec<String>,
    }
}

argo_struct! {
    /// Records the spec that the last comparison used.
    pub struct ComparedTo {
        pub destination: Destination,
    }
    omitted_when_empty {
        pub source: Option<ApplicationSource>,
        pub sources: Vec<ApplicationSource>,
        pub ignore_differences: Vec<IgnoreDifference>,
    }
}

argo_struct! {
    /// Reports the health of an Application or of one object.
    pub struct HealthStatus {
        pub status: String,
        pub message: String,
        pub last_transition_time: Option<Time>,
    }
}

argo_struct! {
    /// Reports the sync status and the health of one object.
    pub struct ResourceStatus {
        pub kind: String,
        pub name: String,
    }
    omitted_when_empty {
        pub group: String,
        pub version: String,
        pub namespace: String,
        /// Hooks have none.
        pub status: Option<SyncCode>,
        pub health: Option<HealthStatus>,
        pub hook: bool,
        pub requires_pruning: bool,
        pub requires_deletion_confirmation: bool,
        pub sync_wave: i64,
    }
}

argo_struct! {
    /// Tells of an error or a warning. Read conditions with [`Condition::all_of`], which gives them their causes.
    pub struct Condition {
        pub r#type: String,
        /// The message is for people only.
        pub message: String,
        /// It is stored in the annotation [`crate::names::CONDITION_REASONS`].
        #[serde(skip)]
        pub cause: Cause,
    }
    omitted_when_empty {
        pub last_transition_time: Option<Time>,
    }
}

impl Condition {
    pub const INVALID_SPEC: &str = "InvalidSpecError";
    pub const COMPARISON_ERROR: &str = "ComparisonError";
    pub const SYNC_ERROR: &str = "SyncError";
    pub const DELETION_ERROR: &str = "DeletionError";
    pub const SHARED_RESOURCE: &str = "SharedResourceWarning";
    pub const REPEATED_RESOURCE: &str = "RepeatedResourceWarning";
    pub const EXCLUDED_RESOURCE: &str = "ExcludedResourceWarning";
    pub const ORPHANED_RESOURCE: &str = "OrphanedResourceWarning";
    // The rest are Swell's own.
    pub const RENDER_WARNING: &str = "RenderWarning";
    /// `swell.cd/depends-on` names an Application that does not exist, or goes in a circle.
    pub const DEPENDENCY_ERROR: &str = "DependencyError";
    /// The API server could not be asked whether an object has drifted.
    pub const COMPARISON_WARNING: &str = "ComparisonWarning";
    /// A field, option or setting that is misspelt, or that Swell does not honour.
    pub const CONFIGURATION_WARNING: &str = "ConfigurationWarning";
    /// Why an Application that is out of sync, or being deleted, waits.
    pub const WAITING: &str = "WaitingWarning";
    /// A part of Swell cannot see what it depends on, so the status may be out of date.
    pub const STALE: &str = "StaleWarning";
    /// The status leaves something out, to fit in the object.
    pub const SHORTENED: &str = "StatusShortenedWarning";
    /// The API server refuses the status, so the one that is shown is old.
    pub const STATUS_ERROR: &str = "StatusError";
    /// A kept certificate expires soon, or kept values disagree.
    pub const GENERATED_VALUE: &str = "GeneratedValueWarning";
    /// The last hydration failed, so the sync source may be behind the dry source.
    pub const HYDRATION: &str = "HydrationWarning";

    pub fn new(r#type: &str, message: impl Into<String>) -> Self {
        Self { r#type: r#type.to_owned(), message: message.into(), ..Self::default() }
    }

    pub fn because(self, cause: impl Into<Cause>) -> Self {
        Self { cause: cause.into(), ..self }
    }
}

impl From<Wait> for Condition {
    fn from(wait: Wait) -> Self {
        Self::new(Self::WAITING, wait.message).because(wait.cause)
    }
}

argo_struct! {
    /// Records one successful sync.
    pub struct HistoryEntry {
        pub id: i64,
        pub deployed_at: Time,
        pub initiated_by: Initiator,
    }
    omitted_when_empty {
        pub deploy_started_at: Option<Time>,
        pub revision: String,
        pub revisions: Vec<String>,
        pub source: Option<ApplicationSource>,
        pub sources: Vec<ApplicationSource>,
    }
}

argo_struct! {
    /// Lists the images and the external URLs of an Application's objects.
    pub struct Summary {
        pub images: Vec<String>,
        #[serde(rename = "externalURLs")]
        pub external_urls: Vec<String>,
    }
}
