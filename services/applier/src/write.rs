//! Gets one manifest applied, or tried as a dry run, whatever state its object is in.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use swell_api::{WriteFailure, handover, names};
use swell_cluster::{Answer, ApiError, Patch, Resource, WriteOptions};
use swell_drift::{
    client_side, drop_refused_nulls,
    ignore::Rules,
    ownership::{self, Fold},
};
use swell_manifest::Object;
use swell_sync::{
    Action, Live, Plan, Task, Writing, fence, gate,
    machine::Outcome,
    refusal::{Refusal, breaks_schema, redact},
    remedy::{Remedy, may_recreate},
};

use crate::{
    held_lease::{Failure, Fenced, HeldLease, RequestLimits, is_stale},
    ignored::Ignored,
    kinds,
};

/// At fifty status writes a second, half of all tries conflict.
pub const MAX_ATTEMPTS: u32 = 20;

/// How long a CRD that was just applied may take to be served with its new schema.
const SCHEMA_PAUSE: Duration = Duration::from_millis(250);

/// For changes that are no part of the manifest, and that an apply must not take for its own.
pub const HOUSEKEEPING: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("swell") };

/// A `Writer` carries out the effects of one plan.
pub struct Writer {
    pub held_lease: HeldLease,
    pub limits: RequestLimits,
    pub plan: Arc<Plan>,
    /// The fields that keep their live values. When objects are judged, they are all the ignored ones.
    pub respected: Ignored,
}

/// A `Basis` is what a write is conditional on.
pub enum Basis {
    Absent,
    /// The health-assessor's record, which saves a read.
    Seen(Box<Live>),
    Read(Value),
}

impl Basis {
    pub fn object(&self) -> Option<&Value> {
        match self {
            Self::Read(live) => Some(live),
            _ => None,
        }
    }
}

/// A `Draft` is a manifest on its way, with the remedies that it has needed so far.
pub struct Draft {
    pub manifest: Value,
    client_side: bool,
    fold_manual_edits: bool,
    /// The records of other API versions stand in the way of an apply.
    align_versions: bool,
    /// For a dry run, which cannot clear the strategy first.
    cleared_strategy: Option<Value>,
    /// The dry run stands in for steps that it cannot take, so the object is not in sync.
    pub needs_repair: bool,
}

impl Draft {
    pub fn new(task: &Task) -> Self {
        Self {
            manifest: task.manifest.clone(),
            client_side: false,
            fold_manual_edits: false,
            align_versions: false,
            cleared_strategy: None,
            needs_repair: false,
        }
    }
}

pub fn fold<'a>(writing: &'a Writing, task: &'a Task, manual_edits: bool) -> Fold<'a> {
    Fold {
        client_side_manager: writing.client_side_manager.as_deref(),
        manual_edits: manual_edits || writing.revert_manual_edits,
        successor: writing.takes_over.then_some(&task.manifest),
        manifest: writing.client_side_manager.as_ref().map(|_| &task.manifest),
    }
}

impl Writer {
    pub fn new(held_lease: Arc<HeldLease>, plan: Arc<Plan>) -> Self {
        let writing = &plan.writing;
        let respected = Ignored::new(writing, &held_lease.jq);
        Self {
            respected,
            limits: held_lease.limits(&writing.project),
            held_lease: held_lease.acting_as(&writing.user),
            plan,
        }
    }

    pub fn record(&self, object: &Value) -> Box<Live> {
        Box::new(Live::of(object, &self.plan.writing.tracking))
    }

    pub async fn resource(&self, task: &Task) -> Result<Resource, ApiError> {
        let mut tries = if task.crd_included { MAX_ATTEMPTS } else { 1 };
        loop {
            tries -= 1;
            match self.held_lease.kinds.resource(&self.held_lease.reader, task).await {
                Err(error) if error.is_not_found() && tries > 0 => tokio::time::sleep(SCHEMA_PAUSE).await,
                result => return result,
            }
        }
    }

    pub async fn read(&self, resource: &Resource, task: &Task) -> Result<Basis, ApiError> {
        let live = self.held_lease.reader.get(resource, &task.key.namespace, &task.key.name).await?;
        Ok(live.map_or(Basis::Absent, Basis::Read))
    }

    /// An object that one plain apply will do for needs no read.
    async fn basis(&self, resource: &Resource, task: &Task, seen: Option<Live>) -> Result<Basis, ApiError> {
        let has_respected_fields = self.respected.applies_to(&task.key).await;
        let is_plain = |live: &Live| {
            let has_other_manager = self
                .plan
                .writing
                .client_side_manager
                .as_deref()
                .is_some_and(|name| name != swell_drift::ownership::KUBECTL_APPLY);
            let is_adopted = *live.owner != self.plan.writing.app;
            task.action == Action::Apply
                && !(live.needs_field_manager_migration
                    || live.terminating
                    || task.replace
                    || task.create_only
                    || has_other_manager
                    || is_adopted
                    || may_reset_replicas(task)
                    || has_respected_fields)
        };
        match seen {
            None => Ok(Basis::Absent),
            Some(live) if is_plain(&live) => Ok(Basis::Seen(Box::new(live))),
            Some(_) => self.read(resource, task).await,
        }
    }

    pub async fn write(&self, task: &Task, seen: Option<Live>) -> Result<Outcome, Failure> {
        let resource = self.resource(task).await?;
        let mut basis = self.basis(&resource, task, seen).await?;
        let mut draft = Draft::new(task);
        let mut tries = 0;
        loop {
            let error = match self.attempt(&resource, task, &draft, &mut basis).await {
                Err(Failure::Api(error)) if tries < MAX_ATTEMPTS && !error.is_unanswered() => error,
                result => return result,
            };
            tries += 1;
            let was_read = !matches!(basis, Basis::Seen(_));
            if is_stale(&error) || !was_read {
                basis = self.read(&resource, task).await?;
                continue;
            }
            if drop_refused_nulls(&mut draft.manifest, &error.message) {
                continue;
            }
            match (Remedy::for_refusal(&error.message, task, basis.object()), basis.object()) {
                (Some(Remedy::ClientSide), _) if !draft.client_side => draft.client_side = true,
                (Some(Remedy::FoldManualEdits), _) if !draft.fold_manual_edits => draft.fold_manual_edits = true,
                (Some(Remedy::AlignVersions), _) => draft.align_versions = true,
                (Some(Remedy::ClearStrategy(patch)), _) => draft.cleared_strategy = Some(patch),
                (Some(Remedy::AwaitSchema), _) => tokio::time::sleep(SCHEMA_PAUSE).await,
                (Some(Remedy::Recreate), Some(live)) => match self.make_way(&resource, task, live).await {
                    Err(Failure::Api(error)) if is_stale(&error) => basis = self.read(&resource, task).await?,
                    result => return result,
                },
                _ => return Err(self.explain(error, task).into()),
            }
        }
    }

    async fn attempt(
        &self,
        resource: &Resource,
        task: &Task,
        draft: &Draft,
        basis: &mut Basis,
    ) -> Result<Outcome, Failure> {
        let before = match &*basis {
            Basis::Absent => None,
            Basis::Seen(live) => Some(live.clone()),
            Basis::Read(live) => Some(self.record(live)),
        };
        if let (Basis::Read(live), Some(before)) = (&mut *basis, &before) {
            if let Some(outcome) = self.stand_aside(task, live) {
                return Ok(outcome);
            }
            if is_recreated(task) || (before.terminating && before.hook && gate::may_be_recreated(&task.key)) {
                return self.make_way(resource, task, live).await;
            }
            if before.terminating {
                return Ok(Outcome::Deleted { uid: before.uid.clone() });
            }
            self.prepare(resource, task, draft, live).await?;
        }
        let written = self.send(resource, task, draft, basis, false).await?;
        Ok(Outcome::Written { live: self.record(&written), before })
    }

    /// Reasons not to write an object that exists.
    pub fn stand_aside(&self, task: &Task, object: &Value) -> Option<Outcome> {
        let live = self.record(object);
        let is_anothers = !live.owner.is_empty() && *live.owner != self.plan.writing.app;
        // The applier knows no projects, and so not whether the reader may learn the other's name.
        let theirs = || "it is part of another application".to_owned();
        match task.action {
            Action::Hook(_) if *live.hook_run == self.plan.hook_run(task) => {
                Some(Outcome::Written { live: live.clone(), before: None })
            }
            Action::Hook(_) if is_anothers && !live.hook => {
                Some(Outcome::Refused(Refusal::permanent(format!("a hook cannot replace it: {}", theirs()))))
            }
            Action::EnsureNamespace if is_anothers || is_bare(task) => Some(Outcome::Done),
            Action::Apply if is_anothers && self.plan.yields && *live.owner != task.planned_owner => {
                Some(Outcome::Spared(theirs()))
            }
            Action::Apply if task.leaves(object) => Some(Outcome::Done),
            _ => None,
        }
    }

    /// The writes that must precede an apply. Each leaves `live` at its new version.
    async fn prepare(&self, resource: &Resource, task: &Task, draft: &Draft, live: &mut Value) -> Result<(), Failure> {
        if let Some(patch) = &draft.cleared_strategy {
            let patch = fence::if_unchanged(patch.clone(), &*live);
            *live = self
                .held_lease
                .write(resource, &task.key, Fenced::Patch(Patch::Merge, &patch), WriteOptions::default())
                .await?;
        }
        let mut fold = fold(&self.plan.writing, task, draft.fold_manual_edits);
        if task.action == Action::EnsureNamespace {
            // As in Argo CD, the metadata replaces what `kubectl apply` put on a Namespace that it adopts. Others keep theirs.
            fold = Fold { client_side_manager: fold.client_side_manager, ..Fold::default() };
        }
        let is_managed_namespace = task.action == Action::EnsureNamespace && ownership::was_applied_by_us(live);
        let folds = fold.is_needed(live) && !draft.client_side && !task.replace && !is_managed_namespace;
        if folds || draft.align_versions {
            let mut entries = if folds { fold.managed_fields(live) } else { live["metadata"]["managedFields"].clone() };
            if draft.align_versions {
                ownership::align_versions(&mut entries, task.manifest.api_version());
            }
            let patch = json!([
                {"op": "replace", "path": "/metadata/managedFields", "value": entries},
                {"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()},
            ]);
            *live =
                self.held_lease.write(resource, &task.key, Fenced::Patch(Patch::Json, &patch), HOUSEKEEPING).await?;
        }
        Ok(())
    }

    async fn send(
        &self,
        resource: &Resource,
        task: &Task,
        draft: &Draft,
        basis: &Basis,
        dry_run: bool,
    ) -> Result<Value, Failure> {
        let mut body = match basis.object() {
            Some(live) => self.with_replicas(task, &draft.manifest, live).await?,
            None => draft.manifest.clone(),
        };
        // The dry run of a merge patch does not show the fields that an apply would remove.
        let mut departed = Value::Null;
        if let Some(live) = basis.object() {
            if self.respected.applies_to(&task.key).await {
                let (key, live) = (task.key.clone(), live.clone());
                let keep = move |rules: &Rules| rules.keep_live(&key, &mut body, &live).map(|()| body);
                body = self.respected.run(&task.key, keep).await?;
            }
            if draft.align_versions && dry_run {
                departed = ownership::departed_fields(live, &body);
            }
            handover::keep_suspension(&mut body, live);
            if draft.client_side {
                body = client_side::merge_patch(&body, live);
            }
        }
        // Argo CD, should it come back, removes fields by this annotation.
        if draft.client_side || basis.object().is_some_and(|live| live.annotation(names::LAST_APPLIED).is_some()) {
            client_side::record_last_applied(&mut body, &draft.manifest);
        }
        if dry_run
            && let Some(Value::Object(strategy)) = draft.cleared_strategy.as_ref().map(|patch| patch["spec"].clone())
        {
            strategy.into_iter().for_each(|(field, cleared)| body["spec"][field] = cleared);
        }

        let is_create = matches!(basis, Basis::Absent)
            && (draft.client_side || task.replace || is_bare(task) || (dry_run && task.is_hook()));
        match basis {
            _ if dry_run || is_create => {}
            Basis::Absent => body = fence::if_absent(body),
            Basis::Seen(live) => body = fence::if_unchanged(body, &**live),
            Basis::Read(live) => body = fence::if_unchanged(body, live),
        }
        let write = match basis {
            _ if is_create => Fenced::Create(&body),
            // Custom resources refuse a replace that has no version, which a dry run has not.
            Basis::Read(_) if task.replace && !dry_run => Fenced::Replace(&body),
            _ if draft.client_side => Fenced::Patch(Patch::Merge, &body),
            _ => Fenced::Patch(Patch::Apply, &body),
        };
        let strict = task.validate && !draft.client_side;
        let options = WriteOptions { dry_run, strict, manager: None };
        let mut answer = self.held_lease.write(resource, &task.key, write, options).await?;
        ownership::remove_fields(&mut answer, &departed, &Value::Null);
        Ok(answer)
    }

    /// Whether the server would accept the write, without making it.
    pub async fn dry_run(&self, task: &Task, seen: Option<Live>) -> Result<Outcome, Failure> {
        let resource = self.held_lease.kinds.resource(&self.held_lease.reader, task).await?;
        let mut basis = self.basis(&resource, task, seen).await?;
        if is_recreated(task) {
            return self.try_creating(&resource, task).await.map(|()| Outcome::Done);
        }
        self.preview(&resource, task, &mut Draft::new(task), &mut basis).await.map(|_| Outcome::Done)
    }

    /// Whether the server can read the manifest, and the user may write it. An apply that names a uid and finds no
    /// object ends in a conflict just before admission, which would wait for the namespace and then look it up.
    pub async fn validate_only(&self, task: &Task, seen: Option<Live>) -> Result<Outcome, Failure> {
        if seen.is_some() || task.action != Action::Apply || task.replace {
            return self.dry_run(task, seen).await;
        }
        let resource = self.held_lease.kinds.resource(&self.held_lease.reader, task).await?;
        let mut draft = Draft::new(task);
        draft.manifest["metadata"]["uid"] = "nothing-has-this-uid".into();
        self.preview(&resource, task, &mut draft, &mut Basis::Absent).await.map(|_| Outcome::Done)
    }

    /// The server validates a new object before it finds that the name is taken.
    async fn try_creating(&self, resource: &Resource, task: &Task) -> Result<(), Failure> {
        let options = WriteOptions { dry_run: true, strict: task.validate, manager: None };
        match self.held_lease.write(resource, &task.key, Fenced::Create(&task.manifest), options).await {
            Err(Failure::Api(error)) if !error.is_conflict() => Err(self.explain(error, task).into()),
            Err(Failure::Deposed) => Err(Failure::Deposed),
            _ => Ok(()),
        }
    }

    /// The object as a write would leave it.
    pub async fn preview(
        &self,
        resource: &Resource,
        task: &Task,
        draft: &mut Draft,
        basis: &mut Basis,
    ) -> Result<Value, Failure> {
        loop {
            let error = match self.send(resource, task, draft, basis, true).await {
                Err(Failure::Api(error)) if error.is_conflict() && matches!(basis, Basis::Absent) => {
                    return Ok(Value::Null);
                }
                Err(Failure::Api(error)) if !error.is_unanswered() => error,
                result => return result,
            };
            if matches!(basis, Basis::Seen(_)) {
                *basis = self.read(resource, task).await?;
            }
            if drop_refused_nulls(&mut draft.manifest, &error.message) {
                continue;
            }
            let is_unfolded = error.code() == Some(422)
                && basis.object().is_some_and(|live| fold(&self.plan.writing, task, false).is_needed(live));
            let remedy = Remedy::for_refusal(&error.message, task, basis.object());
            match remedy {
                Some(Remedy::Recreate) => {
                    draft.needs_repair = true;
                    return self.try_creating(resource, task).await.map(|()| Value::Null);
                }
                Some(Remedy::ClearStrategy(patch)) if draft.cleared_strategy.is_none() => {
                    draft.cleared_strategy = Some(patch);
                    draft.needs_repair = true;
                }
                _ if draft.client_side => return Err(self.explain(error, task).into()),
                Some(Remedy::ClientSide) => {}
                Some(Remedy::AlignVersions) => draft.align_versions = true,
                // A merge patch replaces lists whole, and so shows what an apply would do after folding.
                _ if is_unfolded || remedy == Some(Remedy::FoldManualEdits) => draft.needs_repair = true,
                _ => return Err(self.explain(error, task).into()),
            }
            draft.client_side = true;
        }
    }

    /// A path that does not exist is answered with no explanation.
    fn explain(&self, error: ApiError, task: &Task) -> ApiError {
        let names_an_object = matches!(&error.answer, Answer::Status { kind, .. } if !kind.is_empty());
        if error.is_not_found() && !names_an_object {
            self.held_lease.kinds.forget(task);
            return kinds::unknown(task);
        }
        error
    }
}

/// The message is cleared of whatever it quotes of a Secret.
pub fn refusal_of(error: &ApiError, task: &Task) -> Refusal {
    let failure = if error.is_transient() { WriteFailure::Transient } else { WriteFailure::Permanent };
    // These are kubectl's words, which tools look for.
    let prefix = if breaks_schema(&error.message) { "error validating data: " } else { "" };
    Refusal { failure, message: format!("{prefix}{}", redact(&error.message, &task.manifest)) }
}

/// Whether the object must be read before it is written, to see what becomes of its replica count.
pub fn may_reset_replicas(task: &Task) -> bool {
    let is_workload = matches!(
        (task.key.group.as_str(), task.key.kind.as_str()),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet") | ("argoproj.io", "Rollout")
    );
    (is_workload || task.autoscaled)
        && task.action == Action::Apply
        && task.manifest["spec"].is_object()
        && task.manifest.at("/spec/replicas").is_none()
}

fn is_recreated(task: &Task) -> bool {
    let is_new_hook = matches!(task.action, Action::Hook(policy) if policy.before_creation);
    (is_new_hook && gate::may_be_recreated(&task.key)) || (task.replace && may_recreate(task))
}

/// A namespace that only has to exist.
fn is_bare(task: &Task) -> bool {
    task.action == Action::EnsureNamespace
        && task.manifest["metadata"].as_object().is_some_and(|metadata| metadata.len() == 1)
}
