//! Which other Application a sync or a deletion waits for.

use swell_api::Cause;
use swell_manifest::Object;

use crate::{
    Finding,
    Severity::{Info, Warning},
    case::Case,
};

pub fn explain(case: &Case, cause: &Cause) -> Finding {
    let Some(other) = &cause.application else {
        let cause = "It waits for the Applications of another wave.";
        return Finding::new("dependency-waiting", Info, cause, "Look at the Applications that were created with it.");
    };
    let finding = Finding::new(
        "dependency-waiting",
        Info,
        format!("It waits for the Application {other}."),
        format!("Look at {other}."),
    );
    let full = if other.contains('/') { other.clone() } else { format!("{}/{other}", case.app.namespace()) };
    let theirs = case.evidence.others.get(&full).and_then(|findings| findings.first());
    Finding { severity: theirs.map_or(Info, |theirs| theirs.severity.min(Warning)), ..case.refer(finding, full) }
}
