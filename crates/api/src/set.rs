//! An ApplicationSet's spec and status.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{ApplicationSpec, Time};

/// On a set: ask every generator again. The generator service removes it.
pub const REFRESH: &str = "argocd.argoproj.io/application-set-refresh";

/// Among the `info` of a sync that a set asked for: a newer commit may end it, as it would an automatic one.
pub const GIVES_WAY_INFO: &str = "swell.cd/gives-way";

argo_struct! {
    /// Applications made from one template, one for each set of parameters that the generators give.
    pub struct SetSpec {
        /// Each holds one of list, clusters, git, matrix, merge, pullRequest, scmProvider,
        /// clusterDecisionResource and plugin, and perhaps a selector.
        pub generators: Vec<Value>,
        /// An Application's metadata and spec. Each string and key is a template.
        pub template: Value,
    }
    omitted_when_empty {
        /// Use Go's text/template with Sprig instead of {{ key }}.
        pub go_template: bool,
        /// Such as missingkey=error.
        pub go_template_options: Vec<String>,
        /// Rendered whole, then merged over each Application.
        pub template_patch: String,
        pub sync_policy: SetSyncPolicy,
        pub strategy: Strategy,
        pub preserved_fields: PreservedFields,
        pub ignore_application_differences: Vec<IgnoredFields>,
        /// Has no effect: nested selectors always apply.
        pub apply_nested_selectors: bool,
    }
}

argo_struct! {
    /// Limits what the set may do to its Applications.
    pub struct SetSyncPolicy {
        /// Give the Applications no resources finalizer.
        pub preserve_resources_on_deletion: bool,
        /// sync, create-only, create-update or create-delete.
        pub applications_sync: String,
    }
}

argo_struct! {
    /// Says in which order the set's Applications are synced and deleted.
    pub struct Strategy {
        /// AllAtOnce or RollingSync.
        pub r#type: String,
        pub rolling_sync: RollingSync,
        /// AllAtOnce or Reverse.
        pub deletion_order: String,
    }
}

argo_struct! {
    /// Lists the steps of a rollout.
    pub struct RollingSync {
        pub steps: Vec<Step>,
    }
}

argo_struct! {
    /// Selects the Applications of one rollout step, and limits how many sync at once.
    pub struct Step {
        pub match_expressions: Vec<Requirement>,
        /// How many of the step's Applications may sync at once: a count or a percentage.
        pub max_update: Value,
    }
}

argo_struct! {
    /// Tests one label.
    pub struct Requirement {
        pub key: String,
        pub operator: String,
        pub values: Vec<String>,
    }
}

argo_struct! {
    /// Selects objects by their labels.
    pub struct LabelSelector {
        pub match_labels: BTreeMap<String, String>,
        pub match_expressions: Vec<Requirement>,
    }
}

argo_struct! {
    /// Keys that an update leaves as they are on the Application.
    pub struct PreservedFields {
        pub annotations: Vec<String>,
        pub labels: Vec<String>,
    }
}

argo_struct! {
    /// Names fields of generated Applications that the set leaves alone.
    pub struct IgnoredFields {
        /// One Application; empty for all.
        pub name: String,
        pub json_pointers: Vec<String>,
        pub jq_path_expressions: Vec<String>,
    }
}

argo_struct! {
    /// A set's template, once it has been rendered.
    pub struct Generated {
        pub metadata: GeneratedMetadata,
        pub spec: ApplicationSpec,
    }
    omitted_when_empty {}
}

argo_struct! {
    /// Holds the metadata of a generated Application.
    pub struct GeneratedMetadata {
        pub name: String,
        pub namespace: String,
        pub labels: BTreeMap<String, String>,
        pub annotations: BTreeMap<String, String>,
        pub finalizers: Vec<String>,
    }
}

argo_struct! {
    /// Reports what the set has generated, and how far its rollout is.
    pub struct SetStatus {
        pub conditions: Vec<SetCondition>,
        pub application_status: Vec<RolloutStatus>,
        pub resources: Vec<crate::ResourceStatus>,
        pub resources_count: usize,
        /// Sums the conditions up.
        pub health: crate::HealthStatus,
    }
}

argo_struct! {
    /// Reports one condition of a set.
    pub struct SetCondition {
        pub r#type: String,
        /// True or False.
        pub status: String,
        pub reason: String,
        pub message: String,
        pub last_transition_time: Time,
    }
    omitted_when_empty {}
}

argo_struct! {
    /// Where one Application stands in a RollingSync.
    pub struct RolloutStatus {
        pub application: String,
        /// Counted from 1; -1 if no step selects it.
        pub step: String,
        /// Waiting, Pending, Progressing or Healthy.
        pub status: String,
        pub message: String,
        pub target_revisions: Vec<String>,
        pub last_transition_time: Time,
    }
    omitted_when_empty {}
}
