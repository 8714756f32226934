//! What an Application's subscribers have been told, and what is still on its way. Both are kept in its annotations.

use std::{collections::BTreeMap, io::Write};

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swell_api::names::{NOTIFIED, UNSENT};
use swell_credentials::Key;
use swell_manifest::Object;

use crate::{
    config::{Condition, Config},
    expr,
    receivers::Message,
    subscriptions::{Destination, Subscription},
};

/// As many as Argo CD keeps.
const MAX_MARKS: usize = 100;
const MAX_UNSENT: usize = 200;
/// An object's annotations may take 256 KiB together.
const MAX_UNSENT_BYTES: usize = 96 << 10;

/// One condition's answer, for one subscription.
pub struct Verdict<'a> {
    pub subscription: &'a Subscription,
    pub condition: &'a Condition,
    pub holds: bool,
    /// Argo CD's key for it. That of a condition that holds starts with what `oncePer` gave, and so is never cleared.
    pub mark: String,
}

/// A condition that fails, as on an operation that does not exist yet, does not hold.
pub fn judge<'a>(subscriptions: &'a [Subscription], config: &'a Config, variables: &Value) -> Vec<Verdict<'a>> {
    let mut verdicts = Vec::new();
    for same in subscriptions.chunk_by(|one, other| one.trigger == other.trigger) {
        let trigger = &same[0].trigger;
        for condition in config.triggers.get(trigger).into_iter().flatten() {
            let evaluate = |expression: &expr::Expression| {
                expression
                    .evaluate(variables)
                    .map_err(|error| tracing::debug!(trigger, error = config.redact(&error)))
                    .ok()
            };
            let holds = evaluate(&condition.when) == Some(true.into());
            let once = condition.once_per.as_ref().filter(|_| holds).and_then(evaluate).map(|once| expr::print(&once));
            let prefix = once.filter(|once| !once.is_empty()).map(|once| once + ":").unwrap_or_default();
            verdicts.extend(same.iter().map(|subscription| {
                let Destination { service, recipient } = &subscription.to;
                let mark = format!("{prefix}{trigger}:{}:{service}:{recipient}", condition.key);
                Verdict { subscription, condition, holds, mark }
            }));
        }
    }
    verdicts
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Letter {
    pub id: u64,
    pub trigger: String,
    pub to: Destination,
    /// In seconds since 1970.
    pub written: i64,
    pub message: Message,
}

#[derive(Default)]
pub struct Ledger {
    /// Each with its time, in seconds since 1970.
    pub marks: BTreeMap<String, i64>,
    /// Oldest first.
    pub unsent: Vec<Letter>,
}

fn marks_of(app: &Value) -> BTreeMap<String, i64> {
    app.annotation(NOTIFIED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

impl Ledger {
    /// Letters are sealed, since they may hold secrets, and since whoever could write one could send anything.
    pub fn read(app: &Value, key: &Key) -> (Self, Option<String>) {
        let open = |text: &str| {
            let packed = key.open(STANDARD.decode(text).ok()?)?;
            serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(packed.as_slice()))).ok()
        };
        let unsent: Option<Vec<Letter>> = app.annotation(UNSENT).map_or(Some(Vec::new()), open);
        let problem = unsent.is_none().then(|| {
            format!("{UNSENT} was sealed with another secret, or for another Application: its messages are lost")
        });
        (Self { marks: marks_of(app), unsent: unsent.unwrap_or_default() }, problem)
    }

    /// False if someone has removed a part, as `kubectl replace` does.
    pub fn is_kept_in(&self, app: &Value) -> bool {
        let kept = marks_of(app);
        self.marks.keys().all(|mark| kept.contains_key(mark))
            && self.unsent.is_empty() == app.annotation(UNSENT).is_none()
    }

    /// Clears the older marks of the conditions that no longer hold. Returns whether there was one.
    pub fn rearm(&mut self, verdicts: &[Verdict<'_>], before: i64) -> bool {
        let count = self.marks.len();
        for verdict in verdicts.iter().filter(|verdict| !verdict.holds) {
            if self.marks.get(&verdict.mark).is_some_and(|time| *time < before) {
                self.marks.remove(&verdict.mark);
            }
        }
        self.marks.len() != count
    }

    pub fn is_due(&self, verdict: &Verdict<'_>) -> bool {
        verdict.holds && !self.marks.contains_key(&verdict.mark)
    }

    /// Drops the oldest marks, but none whose condition holds, which would be sent again.
    pub fn trim(&mut self, verdicts: &[Verdict<'_>]) {
        let is_spent = |mark: &String| !verdicts.iter().any(|verdict| verdict.mark == *mark);
        while self.marks.len() > MAX_MARKS
            && let Some((oldest, _)) =
                self.marks.iter().filter(|(mark, _)| is_spent(mark)).min_by_key(|(_, time)| **time)
        {
            self.marks.remove(&oldest.clone());
        }
    }

    /// The annotations, for a merge patch, and the letters that had to go to make the rest fit.
    pub fn annotations(&mut self, key: &Key) -> (Value, Vec<Letter>) {
        let mut dropped = Vec::new();
        loop {
            let sealed = (!self.unsent.is_empty()).then(|| self.seal(key));
            if self.unsent.len() <= MAX_UNSENT && sealed.as_ref().is_none_or(|sealed| sealed.len() <= MAX_UNSENT_BYTES)
            {
                let marks = (!self.marks.is_empty()).then(|| json!(self.marks).to_string());
                return (json!({ NOTIFIED: marks, UNSENT: sealed }), dropped);
            }
            dropped.push(self.shed());
        }
    }

    /// Takes out the oldest letter for the receiver that is furthest behind.
    fn shed(&mut self) -> Letter {
        let backlog = |letter: &Letter| self.unsent.iter().filter(|other| other.to == letter.to).count();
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

    #[test]
    fn a_backlog_is_cut_from_the_receiver_that_is_furthest_behind() {
        let letter = |id, service: &str| Letter {
            id,
            trigger: "on-sync".into(),
            to: Destination { service: service.into(), recipient: String::new() },
            written: 0,
            message: Message::Teams(json!({ "text": id })),
        };
        let unsent = vec![letter(0, "slow"), letter(1, "away"), letter(2, "away"), letter(3, "away")];
        let mut ledger = Ledger { unsent, ..Ledger::default() };
        assert_eq!([(); 4].map(|()| ledger.shed().id), [1, 2, 0, 3]);
    }
}
