//! Helm releases, and objects that change hands.

mod compiled;
mod helm;
mod tiers;

use crate::world::*;

/// A patch that gives an Application this tier.
fn tier(tier: u32) -> Value {
    json!({}).annotated("swell.cd/tier", &tier.to_string())
}

/// The Application that tracks the object.
fn owner(object: &Value) -> &str {
    object.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next()).unwrap_or_default()
}
