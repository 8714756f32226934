//! Questions about what is wanted: the manifests, their diff, and the plan that would apply them.

use std::{collections::HashMap, sync::Arc};

use serde_json::{Value, json};
use swell_api::SyncOperation;
use swell_bus::Bundle;
use swell_generated::Regenerate;
use swell_manifest::ObjectKey;
use swell_proto::{Alternative, Answer, Desired, DiffQuestion, ManagedResource, PlannedStep, PreviewRequest};
use swell_reconcile::{Audience, LiveQuery, Look, Preparation, Rendered, Settlement, Source, View};
use swell_shard::{Wire, from_json, to_json};
use swell_sync::{
    Action, Comparison, Extra, Request, Targets, Task, Verdicts,
    gate::{Claim, Fate, Neighbours},
};
use tonic::Status;

use super::Inquiry;

impl Inquiry {
    async fn rendered(&self, alternative: Option<Alternative>) -> Result<Rendered, Status> {
        let Some(alternative) = alternative.filter(|alternative| *alternative != Alternative::default()) else {
            return match (&self.snapshot.error, &self.snapshot.target) {
                (None, Some(target)) => Ok(target.clone()),
                (Some(error), _) => Err(Status::failed_precondition(error.to_string())),
                (None, None) => Err(Status::failed_precondition("the manifests are not rendered yet")),
            };
        };
        let source = if alternative.bundle.is_empty() {
            let manifests = alternative.manifests_json.iter().map(|json| from_json(json));
            Source::Bundle(Bundle::pack(&manifests.collect::<Result<Vec<Value>, _>>()?).as_bytes().into())
        } else {
            Source::Bus(alternative.bundle)
        };
        let desired = Arc::new(Desired { kept_fields: alternative.kept_fields, ..Desired::default() });
        let (spec, catalog) = (self.snapshot.spec.clone(), self.caller.cluster.catalog.borrow().clone());
        Ok(self.caller.prepare(Preparation { source, desired, spec, catalog }).await?)
    }

    /// Returns the manifests with the live values that a sync would keep.
    async fn applied(&self, alternative: Option<Alternative>) -> Result<Rendered, Status> {
        let rendered = self.rendered(alternative).await?;
        match Settlement::of(&self.snapshot.spec, &rendered, Regenerate::Nothing, Audience::Preview) {
            Some(settlement) => Ok(self.caller.settle(settlement).await?),
            None => Ok(rendered),
        }
    }

    pub(super) async fn look(&self, targets: &Arc<Targets>) -> Result<View, Status> {
        let query = LiveQuery { spec: self.snapshot.spec.clone(), targets: targets.clone(), look: Look::Passive };
        Ok(self.caller.observe(&query).await?)
    }

    /// With no verdicts: whatever exists counts as differing.
    pub(super) fn compare<'a>(&self, targets: &'a Targets, view: &'a View) -> Result<Comparison<'a>, Status> {
        let members = self.caller.cluster.state.members();
        Comparison::new(&self.snapshot.spec.scope, targets, &view.observation, &Verdicts::default(), &members.claims)
            .map_err(|error| Status::unavailable(error.to_string()))
    }

    /// Whether the object is that of an Application whose name this one's readers may not learn.
    pub(super) fn is_of_another_project(&self, key: &ObjectKey, view: &View) -> bool {
        let Some(live) = view.observation.get(key).and_then(|observed| observed.live()) else { return false };
        let members = self.caller.cluster.state.members();
        members.claims.knows(&live.owner) && !members.claims.may_name(&live.owner, &self.snapshot.spec.scope.app)
    }

    async fn preview(&self, rendered: &Rendered, view: &View, tasks: &[Task]) -> Result<Vec<ManagedResource>, Status> {
        let scope = &self.snapshot.spec.scope;
        let judge = Some(self.caller.judge_request(&scope.writing(&scope.options(), &rendered.kept_fields()), tasks));
        let request = PreviewRequest { judge, sensitive_annotations: scope.settings.sensitive_annotations.clone() };
        let mut resources = self.caller.shard.editor.clone().preview(request).await?.into_inner().resources;
        for (task, resource) in tasks.iter().zip(&mut resources) {
            if self.is_of_another_project(&task.key, view) {
                withhold_live(resource, &task.key);
            }
        }
        Ok(resources)
    }

    pub(super) async fn manifests(&self, alternative: Option<Alternative>) -> Result<Answer, Status> {
        let spec = &self.snapshot.spec;
        let mut manifests = Vec::from_iter(self.rendered(alternative).await?.manifests().iter());
        for manifest in &mut manifests {
            swell_drift::mask(&mut [manifest], &spec.scope.settings.sensitive_annotations);
        }
        Ok(Answer { manifests_json: manifests.iter().map(to_json).collect(), ..Answer::default() })
    }

    pub(super) async fn diff(&self, question: DiffQuestion) -> Result<Answer, Status> {
        let spec = &self.snapshot.spec;
        let rendered = match &self.snapshot.local {
            Some(local) if question.alternative.is_none() => local.clone(),
            _ => self.applied(question.alternative).await?,
        };
        let view = self.look(rendered.targets()).await?;
        let comparison = self.compare(rendered.targets(), &view)?;

        let wanted = rendered.targets().list.iter().zip(rendered.manifests().iter());
        let readable = wanted.filter(|(target, _)| target.forbidden.is_none() && !target.phases().is_empty());
        let applies = readable.map(|(target, manifest)| target.trial(manifest, &spec.scope.options()));
        let prunes = comparison.prunable().map(|extra| Task {
            key: extra.key.clone(),
            version: extra.live.api_version.to_string(),
            action: Action::Prune,
            ..Task::default()
        });

        let filter = ObjectKey::decode(question.filter.unwrap_or_default())?;
        let fields = |key: &ObjectKey| [key.group.clone(), key.kind.clone(), key.namespace.clone(), key.name.clone()];
        let is_chosen = |task: &Task| {
            fields(&filter).iter().zip(fields(&task.key)).all(|(asked, field)| asked.is_empty() || *asked == field)
        };
        let tasks: Vec<_> = applies.chain(prunes).filter(is_chosen).collect();
        Ok(Answer { resources: self.preview(&rendered, &view, &tasks).await?, ..Answer::default() })
    }

    pub(super) async fn plan(&self, alternative: Option<Alternative>) -> Result<Answer, Status> {
        let (spec, rendered) = (&self.snapshot.spec, self.applied(alternative).await?);
        let view = self.look(rendered.targets()).await?;
        let comparison = self.compare(rendered.targets(), &view)?;
        let automated = spec.scope.spec.automated();
        let sync = SyncOperation {
            prune: automated.is_none_or(|automated| automated.prune),
            sync_options: spec.scope.spec.sync_options().to_vec(),
            ..SyncOperation::default()
        };
        let request = Request {
            sync: &sync,
            automated: automated.is_some(),
            run: String::new(),
            revision: rendered.revision(),
            argo_start: None,
            kept_fields: &[],
            resumed: &[],
        };
        let plan = swell_sync::plan(&spec.scope, &comparison, rendered.manifests(), &request);
        let plan = plan.map_err(|ending| Status::failed_precondition(ending.message))?;
        let fate = |extra: &Extra| {
            // Swell finds these out by itself before it prunes.
            let mut neighbours = Neighbours { mass: plan.mass, ..extra.neighbours.clone() };
            if matches!(&neighbours.claim, Claim::Unknown(reason) if reason.is_brief()) {
                neighbours.claim = Claim::Unwanted;
            }
            let task = Task { key: extra.key.clone(), marks: extra.marks.clone(), ..Task::default() };
            (task.key.clone(), plan.fate(&task, extra.live, &neighbours))
        };
        let fates: HashMap<_, _> = comparison.prunable().map(fate).collect();
        let tasks = &plan.tasks;

        let applies: Vec<_> = tasks.iter().filter(|task| task.action == Action::Apply).cloned().collect();
        let previews: HashMap<_, _> =
            applies.iter().map(|task| &task.key).zip(self.preview(&rendered, &view, &applies).await?).collect();
        let mut steps: Vec<_> =
            tasks.iter().filter_map(|task| step(task, previews.get(&task.key), fates.get(&task.key), &view)).collect();
        // Hooks run only with a sync, and nothing starts one for them alone.
        if steps.iter().all(|step| step.action == "hook") {
            steps.clear();
        }
        Ok(Answer { steps, ..Answer::default() })
    }
}

/// To name another project's object in Git gives no right to read it, nor the name in its tracking id.
fn withhold_live(resource: &mut ManagedResource, key: &ObjectKey) {
    let version = from_json::<Value>(&resource.live_json).unwrap_or_default()["apiVersion"].clone();
    let metadata = json!({"namespace": key.namespace, "name": key.name});
    resource.live_json = json!({"apiVersion": version, "kind": key.kind, "metadata": metadata}).to_string();
    resource.normalized_live_json.clone_from(&resource.live_json);
    resource.predicted_live_json.clone_from(&resource.target_json);
    resource.changes_json = "[]".into();
    resource.refusal = "it is part of an application of another project, so its live state is not shown".into();
}

fn step(task: &Task, preview: Option<&ManagedResource>, fate: Option<&Fate>, view: &View) -> Option<PlannedStep> {
    let exists = view.observation.get(&task.key).is_some_and(|observed| observed.live().is_some());
    let is_served = view.observation.get(&task.key) != Some(&swell_sync::Observed::KindUnknown);
    let objection = fate.and_then(Fate::reason).unwrap_or_default();
    let (action, note, changes) =
        match (&task.action, preview) {
            (Action::Hook(_), _) => ("hook", "", ""),
            (Action::Prune, _) if matches!(fate, Some(Fate::Wait(_))) => ("keep", objection.as_str(), ""),
            (Action::Prune, _) => ("prune", objection.as_str(), ""),
            (Action::Keep(why), _) => ("keep", why.as_str(), ""),
            (Action::Apply, Some(preview)) if exists => (preview.modified || !preview.refusal.is_empty())
                .then_some(("change", preview.refusal.as_str(), preview.changes_json.as_str()))?,
            // That its namespace or CRD is missing is no news where the plan makes them.
            (Action::Apply, Some(preview)) if is_served && !swell_sync::refusal::lacks_namespace(&preview.refusal) => {
                ("create", preview.refusal.as_str(), "")
            }
            _ if exists => return None,
            _ => ("create", "", ""),
        };
    let wave = if task.action == Action::EnsureNamespace { 0 } else { task.wave };
    Some(PlannedStep {
        key: Some(task.key.encode()),
        phase: task.phase.name().into(),
        wave,
        action: action.into(),
        note: note.into(),
        changes_json: changes.into(),
    })
}
