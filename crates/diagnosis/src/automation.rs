//! Whether an Application syncs by itself.

use serde_json::Value;
use swell_api::names;
use swell_manifest::Object;

/// Says whether an Application syncs by itself, only when asked, or not for now.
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
