//! Ties an approval to the objects that were shown for it.
//!
//! Argo CD's approval is only a time, and cannot say which list its author had read. So a list never grows once it is
//! shown. An object that comes to need approval later is shown in the next list, and needs an approval of its own.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use swell_manifest::Digest;

/// How far ahead a person's clock may be. A later time would approve what has not been shown yet.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// An `Approval` says whether a person has been shown the deletion of an object, and has approved it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Approval {
    /// It is not in the list that awaits approval.
    #[default]
    NotShown,
    Shown,
    Given,
}

/// `Approvals` holds those of one change. It is kept with the status so that they survive a restart. Objects are known by their uids.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approvals {
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    shown: BTreeSet<u32>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    given: BTreeSet<u32>,
    /// The earliest time that approves `shown`.
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
    /// The value of the annotation that approves nothing more.
    #[serde(skip_serializing_if = "Option::is_none")]
    spent: Option<Timestamp>,
}

fn id(uid: &str) -> u32 {
    Digest::of_bytes(uid).short() as u32
}

impl Approvals {
    /// `needed` holds the uids that need approval, whether they have it or not. `approved` is the annotation's value.
    /// The first list may be approved from `started` on, when the change began.
    pub fn update<'a>(
        &mut self,
        needed: impl IntoIterator<Item = &'a str>,
        approved: Option<Timestamp>,
        started: Timestamp,
        now: Timestamp,
    ) {
        let needed: BTreeSet<_> = needed.into_iter().map(id).collect();
        if approved.is_some_and(|approved| approved.duration_since(now) > MAX_CLOCK_SKEW) {
            self.spent = approved;
        }
        self.shown.retain(|id| needed.contains(id));
        self.show_next(&needed, started, now);
        let is_new = |approved: &Timestamp| self.spent != Some(*approved) && Some(*approved) >= self.since;
        if !self.shown.is_empty() && approved.as_ref().is_some_and(is_new) {
            self.given.append(&mut self.shown);
            self.spent = approved;
            self.show_next(&needed, started, now);
        }
    }

    fn show_next(&mut self, needed: &BTreeSet<u32>, started: Timestamp, now: Timestamp) {
        if !self.shown.is_empty() {
            return;
        }
        self.shown = needed.difference(&self.given).copied().collect();
        if !self.shown.is_empty() {
            // In whole seconds, as people write them. An approval from the second before was about the last list.
            let second = if self.since.is_some() { now.as_second() + 1 } else { started.as_second() };
            self.since = Timestamp::from_second(second).ok();
        }
    }

    pub fn of(&self, uid: &str) -> Approval {
        match id(uid) {
            id if self.given.contains(&id) => Approval::Given,
            id if self.shown.contains(&id) => Approval::Shown,
            _ => Approval::NotShown,
        }
    }

    /// The earliest time that approves the list that is shown, if one is.
    pub fn awaited_since(&self) -> Option<Timestamp> {
        if self.shown.is_empty() { None } else { self.since }
    }

    pub fn any_given(&self) -> bool {
        !self.given.is_empty()
    }

    /// Whether nothing has ever needed approval.
    pub fn is_unused(&self) -> bool {
        self.since.is_none()
    }
}
