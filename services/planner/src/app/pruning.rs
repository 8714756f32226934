//! Gathers what the gate needs to know before this Application deletes anything.

use std::collections::BTreeMap;

use jiff::Timestamp;
use swell_api::OperationState;
use swell_manifest::{Digest, ObjectKey};
use swell_proto::{self as proto, BranchCommit, Desired, OutlookRequest, PendingChild};
use swell_shard::to_json;
use swell_sync::{
    Comparison, Newcomer, Outlook, Standing, Targets,
    gate::{Approvals, DamagedFile, FileMemory, Neighbours, Prunes, WaitReason},
    retry::SUPERSEDED,
};
use tonic::Status;

use super::{App, Look, observe, rendered::Slot, spec::Spec};

#[derive(Default)]
pub struct Pruning {
    /// The last comparison has objects whose fate depends on their neighbours.
    pub is_open: bool,
    request: OutlookRequest,
    files: FileMemory,
    /// Those of the current operation, or of the one that it has replaced.
    approvals: Approvals,
}

fn passed_over(desired: &Desired) -> Vec<DamagedFile> {
    let read = |file: &proto::PassedOverFile| DamagedFile { path: file.path.clone(), problem: file.problem.clone() };
    desired.passed_over.iter().map(read).collect()
}

fn read_outlook(outlook: &proto::Outlook) -> Outlook {
    if !outlook.successor.is_empty() {
        return Outlook::Succeeded(outlook.successor.clone());
    }
    if !outlook.creator_behind.is_empty() {
        return Outlook::Unknown(WaitReason::CreatorBehind(outlook.creator_behind.clone()));
    }
    if !outlook.unrendered.is_empty() {
        return Outlook::Unknown(WaitReason::Unrendered(outlook.unrendered.clone()));
    }
    let newcomer = |newcomer: &proto::Newcomer| Newcomer {
        namespace: newcomer.namespace.clone(),
        reason: WaitReason::Uncreated { creator: newcomer.creator.clone(), is_imminent: newcomer.is_imminent },
    };
    let of_parent = (!outlook.broken_parent.is_empty()).then(|| Newcomer {
        namespace: None,
        reason: WaitReason::Broken(format!("a new child of {}", outlook.broken_parent)),
    });
    Outlook::Known(outlook.newcomers.iter().map(newcomer).chain(of_parent).collect())
}

fn gave_way(state: &OperationState) -> bool {
    state.message.starts_with(SUPERSEDED)
}

/// The children that a sync has yet to write. `is_imminent` says that one is under way.
pub fn pending_children(targets: &Targets, comparison: &Comparison, is_imminent: bool) -> Vec<PendingChild> {
    let pending = targets.children.iter().filter_map(|child| {
        let entry = &comparison.entries[child.target];
        (entry.is_out_of_sync() && entry.target.forbidden.is_none()).then(|| PendingChild {
            namespace: entry.target.key.namespace.clone(),
            name: entry.target.key.name.clone(),
            is_set: child.is_set,
            is_missing: entry.standing == Standing::Missing,
            is_imminent,
            project: child.project.clone(),
            destination_server: child.destination.server.clone(),
            destination_name: child.destination.name.clone(),
            destination_namespace: child.destination.namespace.clone(),
        })
    });
    pending.collect()
}

impl App {
    /// Puts the hub's answer, and any damaged file, among the claims that comparisons and running plans read.
    pub(super) fn note_doubts(&mut self, spec: &Spec, slot: &Slot) {
        let (revisions, default_branches) = match slot {
            Slot::Ready(rendered) => (&rendered.desired.revisions[..], &rendered.desired.default_branches[..]),
            Slot::Failed(desired, _) => (&desired.revisions[..], &desired.default_branches[..]),
            Slot::Pending => Default::default(),
        };
        let purpose = if spec.scope.is_deleting { "cascade" } else { "prune" };
        let parts = [purpose, &spec.intent.target_slot_id]
            .into_iter()
            .chain(revisions.iter().chain(default_branches).map(String::as_str));
        let id = format!("{:016x}", Digest::of_parts(parts).short());
        if self.pruning.request.id != id {
            let commits =
                swell_policy::branches_with_aliases(spec.scope.spec.all_sources(), revisions, default_branches)
                    .into_iter();
            let commits = commits.map(|(branch, commit)| BranchCommit { branch, commit }).collect();
            self.pruning.request = OutlookRequest { id, commits, is_answered: false };
        }
        let answer = spec.intent.outlook.as_ref().filter(|answer| answer.request_id == self.pruning.request.id);
        let outlook = match answer {
            _ if !self.may_prune() => Outlook::Unknown(WaitReason::HubUnreachable),
            Some(answer) => read_outlook(answer),
            None => Outlook::Unknown(WaitReason::HubUnanswered),
        };
        self.pruning.request.is_answered = !matches!(outlook, Outlook::Unknown(_));
        let passed_over = self.target.as_ref().map(|target| passed_over(&target.desired)).unwrap_or_default();
        let mut members = self.cluster.members();
        members.claims.set_doubts(&self.name, outlook, self.pruning.files.suspect(&passed_over));
        if members.claims.set_lost_objects(&self.name, self.pruning.files.has_lost_objects(&passed_over)) {
            members.claims_changed(&self.name);
        }
        drop(members);
        self.recall_approvals();
    }

    pub(super) fn outlook_request(&self) -> Option<OutlookRequest> {
        let has_prunes = self.execution.as_ref().is_some_and(|execution| !execution.prunes.is_empty());
        (self.pruning.is_open || has_prunes).then(|| self.pruning.request.clone())
    }

    /// Takes in a comparison of the target revision.
    pub(super) async fn remember_files(&mut self, desired: &Desired) {
        let is_complete = !self.pruning.is_open;
        if is_complete && self.execution.is_none() {
            self.cluster.members().claims.forget_departed(&self.name);
        }
        let before = self.pruning.files.clone();
        self.pruning.files.learn(&desired.files_with_objects, &passed_over(desired), is_complete);
        if self.pruning.files != before {
            self.shard.store.put(self.files_key(), to_json(&self.pruning.files).into_bytes()).await;
        }
    }

    pub(super) async fn load_files(&mut self) {
        if let Some(stored) = self.shard.store.get(self.files_key()).await {
            self.pruning.files = serde_json::from_slice(&stored).unwrap_or_default();
        }
    }

    pub(super) fn files_key(&self) -> String {
        format!("{}/files", self.address)
    }

    /// An operation that gives way to a newer commit hands its list on, so that an approval of that list covers no more.
    fn recall_approvals(&mut self) {
        match self.journal.last().filter(|_| self.execution.is_none()) {
            Some(last) if last.is_finished() && !gave_way(last) => self.pruning.approvals = Approvals::default(),
            Some(last) if !last.approvals().is_empty() => {
                self.pruning.approvals = serde_json::from_str(last.approvals()).unwrap_or_default();
            }
            _ => {}
        }
    }

    /// What the applier is to know about each prune now. The change that they belong to began at `started`.
    pub(super) fn neighbours(
        &mut self,
        spec: &Spec,
        prunes: &Prunes,
        started: Timestamp,
    ) -> BTreeMap<ObjectKey, Neighbours> {
        if prunes.is_empty() {
            return BTreeMap::new();
        }
        let approvals = if prunes.is_cascade() { &mut self.deleting.approvals } else { &mut self.pruning.approvals };
        let mut members = self.cluster.members();
        members.wake_while_pruning(&self.name);
        let neighbours =
            prunes.neighbours(&members.claims, approvals, spec.scope.deletion_approved(), started, Timestamp::now());
        if let Some(state) = self.journal.current().filter(|_| !prunes.is_cascade() && !approvals.is_unused()) {
            state.set_approvals(to_json(approvals));
        }
        neighbours
    }

    /// While a plan waits, its objects' annotations and its Namespaces' contents may change. Returns whether it looked.
    pub(super) async fn refresh_prunes(&mut self, spec: &Spec) -> Result<bool, Status> {
        let Some(execution) = self.execution.as_mut().filter(|running| running.waiting && !running.prunes.is_empty())
        else {
            return Ok(false);
        };
        let targets = execution.targets.clone();
        let Ok(view) = observe(&self.shard, &self.cluster, spec, &targets, Look::Passive).await? else {
            return Ok(false);
        };
        let members = self.cluster.members();
        if let Ok(comparison) =
            Comparison::new(&spec.scope, &targets, &view.observation, &self.verdicts, &members.claims)
        {
            execution.prunes.refresh(&comparison);
        }
        Ok(true)
    }
}
