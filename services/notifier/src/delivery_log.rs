//! What an Application's subscribers have been told, and what is still on its way. Both are kept in its annotations.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};
use swell_api::names::{NOTIFIED, UNSENT};
use swell_credentials::Key;
use swell_manifest::Object;

use crate::{
    config::{Condition, Config},
    expr,
    receivers::{Destination, Notification},
    subscriptions::Subscription,
};

/// As many as Argo CD keeps.
const MAX_MARKS: usize = 100;
const MAX_UNSENT: usize = 200;
/// An object's annotations may take 256 KiB together.
const MAX_UNSENT_BYTES: usize = 96 << 10;
/// For all of a tenant's triggers on one version of an Application. It stands for some milliseconds.
const TENANT_BUDGET: usize = 2_000_000;
const MAX_TENANT_ONCE_LENGTH: usize = 256;

/// Says whether one condition holds, for one subscription.
pub struct ConditionResult<'a> {
    pub subscription: &'a Subscription,
    pub condition: &'a Condition,
    pub holds: bool,
    /// Argo CD's key for it. That of a condition that holds starts with what `oncePer` gave, and so is never cleared.
    pub mark: String,
}

/// Evaluates the subscribed triggers. A condition that gives an error, as on an operation that does not exist yet, is false.
pub fn evaluate_triggers<'a>(
    subscriptions: &'a [Subscription],
    config: &'a Config,
    variables: &Value,
    problems: &mut Vec<String>,
) -> Vec<ConditionResult<'a>> {
    let mut results = Vec::new();
    let (units, once_length, scope) = match config.is_tenants() {
        true => (TENANT_BUDGET, MAX_TENANT_ONCE_LENGTH, format!("{}:", config.tenant)),
        false => (usize::MAX, usize::MAX, String::new()),
    };
    let budget = expr::Budget::new(units);
    for same in subscriptions.chunk_by(|one, other| one.trigger == other.trigger) {
        let trigger = &same[0].trigger;
        for condition in config.triggers.get(trigger).into_iter().flatten() {
            let evaluate = |expression: &expr::Expression| {
                expression
                    .evaluate_within(variables, &budget)
                    .map_err(|error| tracing::debug!(trigger, error = config.redact(&error.to_string())))
                    .ok()
            };
            let holds = evaluate(&condition.when) == Some(true.into());
            let once = if holds { condition.once_per.as_ref().and_then(evaluate) } else { None };
            if budget.is_spent() {
                problems.push(format!("trigger.{trigger} takes too much work, and those after it are not judged"));
                return results;
            }
            let once = once.map(|once| expr::print(&once).chars().take(once_length).collect::<String>());
            let prefix = once.filter(|once| !once.is_empty()).map(|once| once + ":").unwrap_or_default();
            results.extend(same.iter().map(|subscription| {
                let Destination { service, recipient, .. } = &subscription.to;
                let mark = format!("{prefix}{scope}{trigger}:{}:{service}:{recipient}", condition.key);
                ConditionResult { subscription, condition, holds, mark }
            }));
        }
    }
    results
}

/// Records which conditions have been notified, and the notifications that are still to be delivered.
#[derive(Default)]
pub struct DeliveryLog {
    /// The conditions that have been notified, each with its time in seconds since 1970.
    pub marks: BTreeMap<String, i64>,
    /// Oldest first.
    pub unsent: Vec<Notification>,
}

fn marks_of(app: &Value) -> BTreeMap<String, i64> {
    app.annotation(NOTIFIED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

impl DeliveryLog {
    /// Reads the annotations. Unsent notifications are encrypted and authenticated, because they may hold secrets and
    /// because a forged one would be sent with the administrator's credentials.
    pub fn read(app: &Value, key: &Key) -> (Self, Option<String>) {
        let open = |text: &str| {
            let packed = key.open(STANDARD.decode(text).ok()?)?;
            serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(packed.as_slice()))).ok()
        };
        let unsent: Option<Vec<Notification>> = app.annotation(UNSENT).map_or(Some(Vec::new()), open);
        let problem = unsent.is_none().then(|| {
            format!("{UNSENT} was sealed with another secret, or for another Application: its messages are lost")
        });
        (Self { marks: marks_of(app), unsent: unsent.unwrap_or_default() }, problem)
    }

    /// Returns false if someone has removed one of the annotations, as `kubectl replace` does.
    pub fn is_kept_in(&self, app: &Value) -> bool {
        let kept = marks_of(app);
        self.marks.keys().all(|mark| kept.contains_key(mark))
            && self.unsent.is_empty() == app.annotation(UNSENT).is_none()
    }

    /// Clears the older marks of the conditions that no longer hold. Returns whether there was one.
    pub fn rearm(&mut self, results: &[ConditionResult<'_>], before: i64) -> bool {
        let count = self.marks.len();
        for result in results.iter().filter(|result| !result.holds) {
            if self.marks.get(&result.mark).is_some_and(|time| *time < before) {
                self.marks.remove(&result.mark);
            }
        }
        self.marks.len() != count
    }

    pub fn is_due(&self, result: &ConditionResult<'_>) -> bool {
        result.holds && !self.marks.contains_key(&result.mark)
    }

    /// Drops the oldest marks, but none whose condition holds, which would be sent again.
    pub fn trim(&mut self, current: &BTreeSet<String>) {
        let is_spent = |mark: &String| !current.contains(mark);
        while self.marks.len() > MAX_MARKS
            && let Some((oldest, _)) =
                self.marks.iter().filter(|(mark, _)| is_spent(mark)).min_by_key(|(_, time)| **time)
        {
            self.marks.remove(&oldest.clone());
        }
    }

    /// The annotations, for a merge patch, and the notifications that had to go to make the rest fit.
    pub fn annotations(&mut self, key: &Key) -> (Value, Vec<Notification>) {
        let mut dropped = Vec::new();
        loop {
            let sealed = (!self.unsent.is_empty()).then(|| self.seal(key));
            if self.unsent.len() <= MAX_UNSENT && sealed.as_ref().is_none_or(|sealed| sealed.len() <= MAX_UNSENT_BYTES)
            {
                let marks = (!self.marks.is_empty()).then(|| json!(self.marks).to_string());
                return (json!({ NOTIFIED: marks, UNSENT: sealed }), dropped);
            }
            dropped.push(self.drop_oldest());
        }
    }

    /// Takes out the oldest notification for the receiver that is furthest behind.
    fn drop_oldest(&mut self) -> Notification {
        let backlog =
            |notification: &Notification| self.unsent.iter().filter(|other| other.to == notification.to).count();
        let victim = (0..self.unsent.len()).rev().max_by_key(|index| backlog(&self.unsent[*index]));
        self.unsent.remove(victim.unwrap_or_default())
    }

    fn seal(&self, key: &Key) -> String {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        let packed = packer.write_all(json!(self.unsent).to_string().as_bytes()).and_then(|()| packer.finish());
        STANDARD.encode(key.seal(packed.expect("writing to memory does not fail")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::receivers::Message;

    #[test]
    fn a_backlog_is_cut_from_the_receiver_that_is_furthest_behind() {
        let notification = |id, service: &str| Notification {
            id,
            trigger: "on-sync".into(),
            to: Destination { service: service.into(), recipient: String::new(), tenant: String::new() },
            written: 0,
            message: Message::Teams(json!({ "text": id })),
        };
        let unsent =
            vec![notification(0, "slow"), notification(1, "away"), notification(2, "away"), notification(3, "away")];
        let mut delivery_log = DeliveryLog { unsent, ..DeliveryLog::default() };
        assert_eq!([(); 4].map(|()| delivery_log.drop_oldest().id), [1, 2, 0, 3]);
    }
}
