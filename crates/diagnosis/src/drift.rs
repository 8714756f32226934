//! Why the cluster differs from Git, when no sync has failed or waits.

use serde_json::{Value, json};
use swell_api::{Condition, Reason, names};
use swell_manifest::{Object, ObjectKey};

use crate::{
    Automation, Case, Difference, Finding, Findings, Fix,
    Severity::{Critical, Info, Warning},
    drifted,
    evidence::key_of,
    finding::objects_are,
};

/// One self-heal may undo one slip. When the second is undone too, something fights back.
const LOOP_ATTEMPTS: i64 = 2;
const MAX_VALUE_LENGTH: usize = 120;

pub fn examine(case: &Case, findings: &mut Findings) {
    let differing: Vec<_> = case.resources().iter().filter(|resource| resource["status"] == "OutOfSync").collect();
    let is_out_of_sync = case.app["status"]["sync"]["status"] == "OutOfSync";
    if Automation::of(case.app) == Automation::Suspended {
        let severity = if is_out_of_sync { Warning } else { Info };
        let who = case.app.annotation(names::SUSPENDED).map(|user| format!("Suspended by {user}")).unwrap_or_default();
        let finding =
            Finding::new("suspended", severity, "Automatic sync is suspended.", "Resume it, or sync by hand.");
        findings.add_blocker(finding.quoting(who));
    }
    if !is_out_of_sync {
        return;
    }
    let symptom = format!("{} out of sync", objects_are(differing.len()));
    if findings.blocker.is_some() {
        findings.blame_blocker(symptom);
    } else if let Some(mut finding) = explain(case, &differing) {
        finding.add_symptom(symptom);
        findings.add(finding);
    }
}

fn explain(case: &Case, differing: &[&Value]) -> Option<Finding> {
    let (operation, automated) = (case.operation(), &case.app["spec"]["syncPolicy"]["automated"]);
    let is_automatic = Automation::of(case.app) == Automation::Automatic;
    let (synced, compared) = (&operation["syncResult"], &case.app["status"]["sync"]);
    let was_deployed = case.has_tried_current_revision()
        && ["source", "sources"].iter().all(|field| synced[field] == compared["comparedTo"][field])
        && synced.is_object()
        && operation["operation"]["sync"]["dryRun"] != true;
    let attempts = operation.int_at("/operation/sync/autoHealAttemptsCount").unwrap_or(0);

    let self_heals = is_automatic && automated["selfHeal"] == true;
    let extras_only = differing.iter().all(|resource| resource["requiresPruning"] == true);
    if self_heals && was_deployed && attempts >= LOOP_ATTEMPTS && (!extras_only || automated["prune"] == true) {
        return Some(drift_loop(case, differing, attempts));
    }
    if operation["phase"] == "Running" {
        return None;
    }
    let was_whole = was_deployed && operation.list_at("/operation/sync/resources").is_empty();
    let first = differing.first().map(|resource| key_of(resource));
    let finding = if !differing.is_empty() && extras_only {
        let next = "Sync with prune to delete them, or put them back into Git.";
        Finding::new("prune-needed", Warning, "Objects have left Git, and are still in the cluster.", next)
    } else if !is_automatic && !was_whole {
        let cause = "Git has changes that are not deployed, and it syncs only when asked.";
        Finding::new("manual-sync", Warning, cause, "Look at the changes, then sync.")
    } else if was_deployed && !self_heals {
        return Some(unhealed(case, differing, is_automatic));
    } else {
        Finding::new("sync-due", Info, "An automatic sync is about to start.", "Nothing: it starts by itself.")
    };
    Some(Finding { object: first, ..finding })
}

/// The first object with known differences, or else the first that differs at all.
fn subject<'a>(case: &'a Case, differing: &[&Value]) -> (Option<ObjectKey>, &'a [Difference]) {
    let known = drifted(case.app).find_map(|key| {
        let differences = case.evidence.differences.get(&key).filter(|differences| !differences.is_empty())?;
        Some((Some(key), differences.as_slice()))
    });
    known.unwrap_or((differing.first().map(|resource| key_of(resource)), &[]))
}

fn with_differences(mut finding: Finding, object: Option<ObjectKey>, differences: &[Difference]) -> Finding {
    let show = |value: &Option<Value>| {
        let text = value.as_ref().map_or("absent".into(), Value::to_string);
        if text.len() > MAX_VALUE_LENGTH {
            format!("{}…", &text[..text.floor_char_boundary(MAX_VALUE_LENGTH)])
        } else {
            text
        }
    };
    for Difference { path, live, desired, managers } in differences {
        let who = if managers.is_empty() { String::new() } else { format!(", set by {}", managers.join(" and ")) };
        finding.add_evidence(format!("{path} is {}{who}; Git says {}", show(live), show(desired)));
    }
    Finding { object, field: differences.first().map(|first| first.path.clone()).unwrap_or_default(), ..finding }
}

fn drift_loop(case: &Case, differing: &[&Value], attempts: i64) -> Finding {
    let (object, differences) = subject(case, differing);
    let rival = differences.iter().find_map(|difference| Some((difference.managers.first()?, &difference.path)));
    let (cause, next) = match rival {
        Some((manager, field)) => (
            format!("{manager} changes {field} back after every sync."),
            format!(
                "If {manager} should own the field, take it out of Git or add it to ignoreDifferences. If not, stop it."
            ),
        ),
        None => (
            "Something undoes every self-heal.".into(),
            "Find what writes to the object: its diff names the field manager, and the audit log who deletes it."
                .into(),
        ),
    };
    let mut finding = with_differences(Finding::new("drift-loop", Critical, cause, next), object, differences);
    finding.add_evidence(
        case.conditions(Condition::WAITING)
            .find(|condition| condition.cause.reason == Reason::SelfHealBackoff)
            .map_or(format!("{attempts} self-heals in a row"), |condition| condition.message.clone()),
    );
    finding
}

fn unhealed(case: &Case, differing: &[&Value], is_automatic: bool) -> Finding {
    let (object, differences) = subject(case, differing);
    let (code, cause) = match is_automatic {
        true => ("drift-unhealed", "The cluster was changed after the last sync, and self-heal is off."),
        false => ("drift-manual", "The cluster was changed after the last sync, and it syncs only when asked."),
    };
    let finding = Finding::new(code, Warning, cause, "Sync to undo the change, or commit it to Git.");
    let changed: Vec<_> = differing
        .iter()
        .filter(|resource| resource["requiresPruning"] != true)
        .map(|resource| key_of(resource))
        .collect();
    let fix = Fix::new("Undo the change", case.app, json!({"resources": changed}));
    Finding { fix: (!changed.is_empty()).then_some(fix), ..with_differences(finding, object, differences) }
}
