//! How each step of a hydration changes an Application.

use serde_json::{Value, json};
use swell_api::{
    Time,
    hydrator::{HydrateOperation, HydratePhase, SuccessfulHydration},
    names,
};
use swell_manifest::Object;

use crate::Member;

const MAX_MESSAGE_LENGTH: usize = 4000;

/// Says how far a hydration has come for one Application. Each `dry` is a commit, or empty if none is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// The commit calls for no hydration.
    Compared {
        dry: String,
    },
    Begun {
        dry: String,
    },
    Failed {
        dry: String,
        message: String,
    },
    Hydrated {
        dry: String,
        hydrated: String,
    },
}

/// Records a step of the hydration that began at `started` with `member`. An Application that has since come to ask for
/// something else is left alone, and a request that came since stays.
pub fn record(app: &mut Value, member: &Member, step: &Step, started: Time, now: jiff::Timestamp) {
    let Some(current) = Member::read(app).filter(|current| current.asks_the_same(member)) else { return };
    let mut status = current.status;
    let operation = |phase, dry: &str| {
        Box::new(HydrateOperation {
            started_at: started,
            finished_at: (phase != HydratePhase::Hydrating).then(|| now.into()),
            phase,
            dry_sha: dry.to_owned(),
            source_hydrator: member.spec.clone(),
            ..HydrateOperation::default()
        })
    };
    let dry = match step {
        Step::Compared { dry } => dry,
        Step::Begun { dry } => {
            status.current_operation = Some(operation(HydratePhase::Hydrating, dry));
            dry
        }
        Step::Failed { dry, message } => {
            let message = format!("{:.MAX_MESSAGE_LENGTH$}", swell_mask::text(message));
            status.current_operation.insert(operation(HydratePhase::Failed, dry)).message = message;
            dry
        }
        Step::Hydrated { dry, hydrated } => {
            status.current_operation.insert(operation(HydratePhase::Hydrated, dry)).hydrated_sha.clone_from(hydrated);
            status.last_successful_operation = Some(Box::new(SuccessfulHydration {
                dry_sha: dry.clone(),
                hydrated_sha: hydrated.clone(),
                source_hydrator: member.spec.clone(),
            }));
            // The sync source has the commit now, and should not wait for a poll.
            if app.annotation(names::REFRESH).is_none() {
                app.set_annotation(names::REFRESH, "normal");
            }
            app.set_annotation(names::REFRESH_TIMESTAMP, now.to_string());
            dry
        }
    };
    if !dry.is_empty() {
        status.last_compared_dry_revision.clone_from(dry);
    }
    if !app["status"].is_object() {
        app["status"] = json!({});
    }
    app["status"]["sourceHydrator"] = json!(status);
    if !matches!(step, Step::Begun { .. }) && current.request == member.request {
        app.remove_annotation(names::HYDRATE);
        app.remove_annotation(names::HYDRATE_TIMESTAMP);
    }
}
