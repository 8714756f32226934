//! Further conventions, for kinds that are not in the table. Nothing here names an operator.
//!
//! They look where a known operator would mislead them: an ApplicationSet, for one, lists its Applications' health.

use serde_json::Value;
use swell_manifest::Object;

use super::{
    conventions::{self, BUSY, RUNS_TO_AN_END},
    words::Words,
};
use crate::{
    Health,
    Status::{Degraded, Healthy, Progressing},
    condition::Condition,
};

/// The words in the names of fields that tell of the past or of a wish, not of the present.
const NOT_PRESENT: &str = "attempts backup backups desired events history jobs last previous runs";
/// The flags that say how something has turned out.
const OUTCOMES: [&str; 6] = ["applied", "pass", "passed", "success", "succeeded", "successful"];
const MAX_DEPTH: usize = 3;
/// Of each list or map, so many entries are read.
const MAX_ENTRIES: usize = 100;

/// `None` unless its status speaks of health: an unknown kind may never say more, and must hold nothing up.
pub(super) fn assess(object: &Value) -> Option<Health> {
    let status = &object["status"];
    if !status.is_string() && status.as_object().is_none_or(|fields| fields.is_empty()) {
        return None;
    }
    if let Some(suspended) = conventions::suspended(object) {
        return Some(suspended);
    }
    let whole = conventions::read_status(object);
    let is_healthy = whole.as_ref().is_some_and(|health| health.status == Healthy);
    // What runs to an end may succeed although some of its attempts have failed.
    let failed = match Words::of(object.kind()).ends_in(RUNS_TO_AN_END) {
        true => None,
        false => failed_part(status, 0, is_healthy),
    };
    let verdict = conventions::worst(whole.into_iter().chain(failed).chain(ongoing(object)));
    let verdict = verdict.or_else(|| unfinished_report(object))?;
    conventions::outdated(object).or(Some(verdict))
}

/// Finds a part, at any place in the status, whose own state is a failure. An outcome that is false counts only once the
/// whole `is_done`.
fn failed_part(value: &Value, depth: usize, is_done: bool) -> Option<Health> {
    if let Value::Array(items) = value {
        return items
            .iter()
            .take(MAX_ENTRIES)
            .filter(|item| item.is_object())
            .find_map(|item| failed_part(item, depth, is_done));
    }
    value.as_object().filter(|_| depth <= MAX_DEPTH)?.iter().take(MAX_ENTRIES).find_map(|(name, field)| {
        let words = Words::of(name);
        match field {
            _ if name == "conditions" || words.any_of(NOT_PRESENT) => None,
            Value::String(text) if words.ends_in("health phase state status") => {
                let state = Words::of(text);
                let is_failure = state.fail() || (state.any_of("warn warning") && !state.is_negated());
                is_failure.then(|| Degraded.because(format!("{name} is {text}")))
            }
            Value::Bool(false) if is_done && OUTCOMES.contains(&name.as_str()) => {
                Some(Degraded.because(format!("{name} is false")))
            }
            _ => {
                let inner = failed_part(field, depth + 1, is_done)?;
                Some(Degraded.because(format!("{name}.{}", inner.message)))
            }
        }
    })
}

/// A true condition in -ing is work under way if it was brought on by trouble, or its message says so.
fn ongoing(object: &Value) -> Option<Health> {
    let is_ongoing = |condition: &Condition| {
        let name = Words::of(condition.name);
        condition.is_true()
            && name.has_ending("ing")
            && !name.any_of("progressing warning")
            && (Words::of(condition.reason).fail() || Words::of(condition.message).ends_in(BUSY))
    };
    // Some operators append to the list, so of each type the last is the present one.
    let mut present =
        Condition::all(object).rev().take(MAX_ENTRIES).filter_map(|one| Condition::find(object, one.name));
    present.find(is_ongoing).map(|condition| condition.gives(Progressing))
}

/// The operator has begun to report, and nothing in that sounds like an end.
fn unfinished_report(object: &Value) -> Option<Health> {
    let is_settled = |condition: Condition| {
        let name = Words::of(condition.name);
        match condition.holds {
            Some(true) => name.are_well() || name.has_ending("ed") || Words::of(condition.reason).are_well(),
            Some(false) => name.fail() || name.work() || name.rest(),
            None => false,
        }
    };
    if conventions::phase(object).is_none()
        && let Some(last) = Condition::all(object).next_back()
        && !Condition::all(object).any(is_settled)
    {
        return Some(
            Progressing.because(format!("No condition says that it is ready. {}", last.gives(Progressing).message)),
        );
    }
    let attachments = ["parents", "ancestors"].iter().find_map(|name| object["status"][name].as_array())?;
    let is_silent = |part: &Value| part["conditions"].as_array().is_some_and(Vec::is_empty);
    attachments.iter().all(is_silent).then(|| Progressing.because("Waiting for a controller to accept it"))
}
