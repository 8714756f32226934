//! One word for how an Application is doing.

use serde_json::Value;
use swell_api::{Condition, Reason};
use swell_manifest::Object;

use crate::{Automation, case::unsuccessful_operation, operation::is_failing};

/// Sums up how an Application is doing. The most urgent variant comes first.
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
        // The operation tells whether a failed sync still matters.
        let has_error = Condition::all_of(app)
            .iter()
            .any(|condition| condition.r#type.ends_with("Error") && condition.cause.reason != Reason::LastSyncFailed);
        match (app.str_at("/status/sync/status"), app.str_at("/status/health/status")) {
            _ if app.is_deleting() => Self::Terminating,
            _ if has_error || is_failing(app, unsuccessful_operation(app).as_ref()) => Self::Failed,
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
