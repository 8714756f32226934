//! Sveltos's objects. A profile makes a ClusterSummary for each of its clusters, and a summary makes Applications.

mod charts;
mod checks;
mod clusters;
mod content;
mod dry_run;
mod events;
mod fields;
mod kubeconfig;
mod parts;
mod profile;
mod reloader;
mod rollout;
mod summary;
mod templates;

use std::sync::Arc;

use serde_json::Value;
use swell_api::foreign::{CLUSTER_PROFILE, CLUSTER_SUMMARY, EVENT_TRIGGER, PROFILE};

use crate::{Pass, owner::Owner, pass::Result};

pub fn reconcile(pass: &mut Pass, owner: &mut Owner, object: &Arc<Value>) -> Result {
    match owner.unit.kind {
        CLUSTER_PROFILE | PROFILE => rollout::reconcile(pass, &profile::Profile(object.clone())),
        CLUSTER_SUMMARY => summary::reconcile(pass, owner, object),
        EVENT_TRIGGER => events::reconcile(pass, owner, object),
        _ => clusters::register(pass, owner, object),
    }
}
