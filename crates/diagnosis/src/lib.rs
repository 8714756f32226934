//! Says why an Application is not deployed, from its status and from what else is known.
//!
//! Swell's own failures and waits are told apart by their reasons. What the API server, a tool or Argo CD says has only
//! its text, which the tables of `patterns` read.

mod automation;
mod case;
mod conditions;
mod deletion;
mod dependency;
mod drift;
mod evidence;
mod finding;
pub mod flux;
mod freshness;
mod health;
mod operation;
mod patterns;
pub mod profile;
mod state;
mod waiting;

#[cfg(test)]
mod tests;

use jiff::Timestamp;
use serde_json::Value;

pub use automation::Automation;
use case::Case;
pub use evidence::{Difference, Evidence, Finalizer, Node, drifted, is_observable};
pub use finding::{Finding, Fix, Severity};
pub use freshness::{Newest, outdated};
pub use state::State;

/// The causes, gravest first, each with its symptoms. With no evidence it says what the status alone can tell.
pub fn diagnose(app: &Value, evidence: &Evidence, now: Timestamp) -> Vec<Finding> {
    let case = Case::new(app, evidence, now);
    let mut findings = Findings::default();
    conditions::examine(&case, &mut findings);
    operation::examine(&case, &mut findings);
    waiting::examine(&case, &mut findings);
    health::examine(&case, &mut findings);
    drift::examine(&case, &mut findings);
    let mut findings = findings.list;
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    match deletion::examine(&case) {
        Some(deletion) => vec![deletion.superseding(findings)],
        None => findings,
    }
}

#[derive(Default)]
struct Findings {
    list: Vec<Finding>,
    /// The first that keeps the Application from being synced, and so explains why it is not.
    blocker: Option<usize>,
}

impl Findings {
    /// A cause that is already named gains a symptom instead. Returns where it went.
    fn add(&mut self, finding: Finding) -> usize {
        let same = self.list.iter().position(|known| (known.code, &known.cause) == (finding.code, &finding.cause));
        match (same, &finding.object) {
            (None, _) => self.list.push(finding),
            (Some(same), Some(object)) if self.list[same].object != finding.object => {
                self.list[same].add_symptom(format!("{object} has the same cause"));
            }
            (Some(same), _) => finding.evidence.into_iter().for_each(|line| self.list[same].add_evidence(line)),
        }
        same.unwrap_or(self.list.len() - 1)
    }

    fn add_blocker(&mut self, finding: Finding) {
        let index = self.add(finding);
        self.blocker.get_or_insert(index);
    }

    /// Returns false if nothing explains it.
    fn blame_blocker(&mut self, symptom: String) -> bool {
        self.blocker.map(|blocker| self.list[blocker].add_symptom(symptom)).is_some()
    }
}
