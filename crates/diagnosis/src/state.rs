//! One word for how an Application is doing, and one for how it syncs.

use serde_json::Value;
use swell_api::names;
use swell_manifest::Object;

use crate::operation::is_failing;

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, schemars::JsonSchema)]
pub enum State {
    Failed,
    Terminating,
    Degraded,
    Missing,
    Unknown,
    OutOfSync,
    Suspended,
    Progressing,
    Synced,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "Failed",
            Self::Terminating => "Terminating",
            Self::Degraded => "Degraded",
            Self::Missing => "Missing",
            Self::Unknown => "Unknown",
            Self::OutOfSync => "OutOfSync",
            Self::Suspended => "Suspended",
            Self::Progressing => "Progressing",
            Self::Synced => "Synced",
        }
    }

    pub fn of(app: &Value) -> Self {
        let has_error = app.list_at("/status/conditions").iter().any(|condition| {
            let is_stopped_sync = condition.str_at("/message").starts_with("Failed last sync attempt");
            condition.str_at("/type").ends_with("Error") && !is_stopped_sync
        });
        match (app.str_at("/status/sync/status"), app.str_at("/status/health/status")) {
            _ if app.is_deleting() => Self::Terminating,
            _ if has_error || is_failing(app) => Self::Failed,
            (_, "Degraded") => Self::Degraded,
            (_, "Missing") => Self::Missing,
            ("" | "Unknown", _) | (_, "" | "Unknown") => Self::Unknown,
            ("OutOfSync", _) => Self::OutOfSync,
            (_, health) if health == "Suspended" || Automation::of(app) == Automation::Suspended => Self::Suspended,
            (_, health) if health == "Progressing" || app["status"]["operationState"]["phase"] == "Running" => {
                Self::Progressing
            }
            _ => Self::Synced,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Automation {
    Automatic,
    Manual,
    Suspended,
}

impl Automation {
    pub fn of(app: &Value) -> Self {
        let automated = &app["spec"]["syncPolicy"]["automated"];
        // A RollingSync turns automation off in its Applications, and starts their syncs itself.
        let is_of_set = app.list_at("/metadata/ownerReferences").iter().any(|owner| owner["kind"] == "ApplicationSet");
        match automated["enabled"] == false {
            _ if app.annotation(names::SUSPENDED).is_some() => Self::Suspended,
            false if automated.is_object() => Self::Automatic,
            true if !is_of_set => Self::Suspended,
            _ => Self::Manual,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Automatic => "automatic",
            Self::Manual => "manual",
            Self::Suspended => "suspended",
        }
    }
}
