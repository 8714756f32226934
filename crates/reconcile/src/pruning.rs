//! Tells the cluster's other Applications what this one wants, and gathers what the gate needs before it deletes anything.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Weak},
};

use jiff::Timestamp;
use swell_api::OperationState;
use swell_manifest::{Digest, ObjectKey};
use swell_proto::{self as proto, BranchCommit, Desired, OutlookRequest};
use swell_sync::{
    Newcomer, Outlook, Position, Prunes, Targets,
    gate::{Approvals, Claim, DamagedFile, FileMemory, Neighbours, WaitReason},
};

use crate::{
    context::Context,
    live::View,
    members::position,
    rendered::Rendered,
    slot::{Render, Slot},
    spec::to_json,
};

/// `Pruning` is one Application's part in the cluster's claims.
#[derive(Default)]
pub struct Pruning {
    /// The last comparison has objects whose fate depends on their neighbours.
    pub is_open: bool,
    pub request: OutlookRequest,
    pub files: FileMemory,
    /// Those of the current operation, or of the one that it has replaced.
    approvals: Approvals,
    /// The targets whose keys are among the claims.
    claimed: Weak<Targets>,
}

impl Pruning {
    pub fn new(files: FileMemory) -> Self {
        Self { files, ..Self::default() }
    }

    /// Brings the Application's claims up to date: what it wants, at which commit, and what may keep it from deleting.
    pub fn update_claims(&mut self, target: &Slot, context: &Context) {
        let (intent, name) = (&context.spec.intent, &context.identity.name);
        let mut members = context.cluster.members();
        if members.uid_of(name) != Some(&context.identity.uid) {
            return;
        }
        let mut changed = false;
        if intent.deletion.is_some() {
            self.claimed = Weak::new();
            changed |= members.claims.set_keys(name, [].into_iter());
        } else if let Some(targets) = target.render.ready().map(|rendered| rendered.targets())
            && self.claimed.as_ptr() != Arc::as_ptr(targets)
        {
            self.claimed = Arc::downgrade(targets);
            let wanted = targets.list.iter().filter(|target| target.is_ordinary() && target.forbidden.is_none());
            changed |= members.claims.set_keys(name, wanted.map(|target| &target.key));
            let forbidden = targets.list.iter().filter(|target| target.is_ordinary() && target.forbidden.is_some());
            changed |= members.claims.set_forbidden(name, forbidden.map(|target| &target.key));
        }
        // A render whose manifests are still being read says nothing yet about what is wanted.
        if !matches!(target.render, Render::Loading) {
            let desired = target.render.desired().map(Arc::as_ref);
            let failed = matches!(target.render, Render::Failed(..));
            let confirmed = context.inputs.levels.confirmed;
            let is_unconfirmed = desired.is_none_or(|desired| confirmed.is_none_or(|newest| desired.sequence < newest));
            let position = Position { failed, is_unconfirmed, ..position(intent, &context.spec.scope.spec, desired) };
            changed |= members.claims.set_position(name, position);
            self.ask_about(desired, context);
        }

        let outlook = match &intent.outlook {
            _ if !members.may_prune(name) => Outlook::Unknown(WaitReason::HubUnreachable),
            Some(answer) if answer.request_id == self.request.id => read_outlook(answer),
            _ => Outlook::Unknown(WaitReason::HubUnanswered),
        };
        self.request.is_answered = !matches!(outlook, Outlook::Unknown(_));
        let passed_over = target.last_good.as_ref().map(|last| passed_over(&last.desired)).unwrap_or_default();
        members.claims.set_obstacles(name, outlook, self.files.suspect(&passed_over));
        changed |= members.claims.set_lost_objects(name, self.files.has_lost_objects(&passed_over));
        if changed {
            members.claims_changed(name);
        }
    }

    /// Words the question for the hub, which knows the Applications that this render's commits are about to create.
    fn ask_about(&mut self, desired: Option<&Desired>, context: &Context) {
        let spec = context.spec;
        let (revisions, default_branches) =
            desired.map(|desired| (&desired.revisions[..], &desired.default_branches[..])).unwrap_or_default();
        let purpose = if spec.scope.is_deleting { "cascade" } else { "prune" };
        let commits = revisions.iter().chain(default_branches).map(String::as_str);
        let id = format!(
            "{:016x}",
            Digest::of_parts([purpose, &spec.intent.target_slot_id].into_iter().chain(commits)).short()
        );
        if self.request.id != id {
            let branches =
                swell_policy::branches_with_aliases(spec.scope.spec.all_sources(), revisions, default_branches);
            let commits = branches.into_iter().map(|(branch, commit)| BranchCommit { branch, commit }).collect();
            self.request = OutlookRequest { id, commits, is_answered: false };
        }
    }

    /// Takes in a comparison of the newest render. Without an execution, all that had left Git may have been dealt with.
    pub fn remember_files(&mut self, desired: &Desired, view: &View, is_executing: bool, context: &Context) {
        if !self.is_open && !is_executing {
            context.cluster.members().claims.forget_departed(&context.identity.name);
        }
        // An object that the project forbids is no prune for now, but it may be one that a damaged file has lost.
        let scope = &context.spec.scope;
        let has_forbidden = !desired.passed_over.is_empty()
            && view.observation.iter().any(|(key, observed)| {
                observed.live().is_some_and(|live| *live.owner == scope.app) && scope.permits(key).is_err()
            });
        self.files.learn(&desired.files_with_objects, &passed_over(desired), !self.is_open && !has_forbidden);
    }

    /// An operation that gives way to a newer commit hands its list on, so that an approval of that list covers no more.
    pub fn recall_approvals(&mut self, last: &OperationState) {
        if last.is_finished() && !last.was_superseded() {
            self.approvals = Approvals::default();
        } else if !last.approvals().is_empty() {
            self.approvals = serde_json::from_str(last.approvals()).unwrap_or_default();
        }
    }

    /// Returns the neighbours of an operation's prunes, and notes its approvals in its record.
    pub fn neighbours(
        &mut self,
        prunes: &Prunes,
        state: &mut OperationState,
        context: &Context,
    ) -> BTreeMap<ObjectKey, Neighbours> {
        let neighbours = neighbours(prunes, &mut self.approvals, state.started_at.timestamp(), context);
        if !prunes.is_empty() && !self.approvals.is_unused() {
            state.set_approvals(to_json(&self.approvals));
        }
        neighbours
    }
}

/// Returns what the applier is to know about each prune now. The change that they belong to began at `started`.
pub fn neighbours(
    prunes: &Prunes,
    approvals: &mut Approvals,
    started: Timestamp,
    context: &Context,
) -> BTreeMap<ObjectKey, Neighbours> {
    if prunes.is_empty() {
        return BTreeMap::new();
    }
    let mut members = context.cluster.members();
    members.wake_while_pruning(&context.identity.name);
    prunes.neighbours(&members.claims, approvals, context.spec.scope.deletion_approved(), started, context.now)
}

/// An operation keeps to the manifests that it began with, and a later commit may bring an object back, as by mending a
/// file. Only a request that names what to sync, as a rollback does, prunes such an object.
pub fn keep_wanted_again(
    neighbours: &mut BTreeMap<ObjectKey, Neighbours>,
    state: &OperationState,
    own: &Rendered,
    newest: &Rendered,
) {
    let is_chosen = state.is_request() && !follows_branch(state);
    if neighbours.is_empty() || is_chosen || own.has_same_manifests(newest) {
        return;
    }
    let ordinary = newest.targets().list.iter().filter(|target| target.is_ordinary());
    let wanted: BTreeSet<_> = ordinary.map(|target| &target.key).collect();
    for (_, neighbours) in neighbours.iter_mut().filter(|(key, _)| wanted.contains(key)) {
        neighbours.claim = Claim::WantedBy("a newer commit".into());
    }
}

/// Returns whether the operation leaves it to the branch what is synced, by naming no revision, source or manifest.
pub fn follows_branch(state: &OperationState) -> bool {
    state.operation.sync.as_ref().is_none_or(|sync| {
        let names_revision = !sync.revision.is_empty() || sync.revisions.iter().any(|revision| !revision.is_empty());
        !names_revision && sync.source.is_none() && sync.sources.is_empty() && sync.manifests.is_empty()
    })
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
