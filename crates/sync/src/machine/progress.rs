//! What the machine reports to the planner, and when.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use swell_api::{Ending, ResourceResult, Wait, WaveTime};
use swell_manifest::ObjectKey;

use super::{Machine, Stage, after};
use crate::gate::Approval;

/// A report makes the planner look at the whole Application. So reports that can wait are spaced by this much for each
/// task of the plan, and their number does not grow with its size.
const SPACING_PER_TASK: Duration = Duration::from_millis(1);

/// A `Progress` tells the planner how far a plan has got.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// How the plan has ended, in its last report.
    pub ending: Option<Ending>,
    /// What the plan waits for, unless it is writing.
    pub wait: Option<Wait>,
    /// The results that have changed since this machine's last report.
    pub results: Results,
    /// Hooks are held until [`Control::recorded`](crate::Control::recorded) has reached this.
    pub checkpoint: u64,
    /// The waves that had not ended at the last report, or have begun since.
    pub waves: Vec<WaveTime>,
    /// While it waits for approval, every prune that the approval would let go.
    pub unconfirmed: Vec<ObjectKey>,
}

/// `Results` holds entries of `syncResult.resources`, each under a number that one machine keeps for it. `None`
/// withdraws an entry. Merging all reports of one machine gives the whole list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Results(pub BTreeMap<usize, Option<ResourceResult>>);

impl Results {
    pub fn merge(&mut self, newer: Self) {
        self.0.extend(newer.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_vec(&self) -> Vec<ResourceResult> {
        self.0.values().flatten().cloned().collect()
    }
}

/// `Reported` is what the planner has been told so far.
#[derive(Default)]
pub(super) struct Reported {
    at: Option<Timestamp>,
    waiting: Option<Wait>,
    checkpoint: u64,
    ended_waves: usize,
}

impl Machine {
    /// Whether the planner should be sent [`Self::take_progress`] now.
    pub fn is_progress_due(&self) -> bool {
        self.progress_due_at().is_some_and(|moment| moment <= self.now)
    }

    pub(super) fn progress_due_at(&self) -> Option<Timestamp> {
        let reported = &self.reported;
        // A planner that believes that the plan waits would spend dry runs on what is being written.
        let writes_again = reported.waiting.is_some() && self.waiting.is_none();
        let has_checkpoint = self.checkpoint > reported.checkpoint;
        if self.is_finished() || writes_again || (has_checkpoint && self.control.recorded >= reported.checkpoint) {
            return Some(self.now);
        }
        if !has_checkpoint && self.waiting == reported.waiting {
            return None;
        }
        let spacing = SPACING_PER_TASK.saturating_mul(self.steps.len().try_into().unwrap_or(u32::MAX));
        Some(reported.at.map_or(self.now, |last| after(last, spacing)))
    }

    /// Returns the next report. None may be lost, since each holds only what has changed.
    pub fn take_progress(&mut self) -> Progress {
        let mut results = Results::default();
        if self.reported.at.is_none() {
            results.0.extend(self.inherited.iter().cloned().map(Some).enumerate());
        }
        for task in std::mem::take(&mut self.unreported) {
            results.0.insert(self.inherited.len() + task, self.steps[task].result(&self.plan.tasks[task], &self.plan));
        }
        let mut progress = Progress {
            results,
            wait: self.waiting.clone(),
            checkpoint: self.checkpoint,
            waves: self.timeline[self.reported.ended_waves..].to_vec(),
            ..Progress::default()
        };
        if self.awaits_approval {
            progress.unconfirmed = self.unconfirmed(Approval::Shown).cloned().collect();
        }
        if let Stage::Finished(ending) = &self.stage {
            progress.ending = Some(ending.clone());
        }
        self.reported = Reported {
            at: Some(self.now),
            waiting: self.waiting.clone(),
            checkpoint: self.checkpoint,
            ended_waves: self.timeline.partition_point(|wave| wave.end.is_some()),
        };
        progress
    }
}
