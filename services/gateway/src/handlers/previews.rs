//! Manifests, diffs and plans: at the target revision, or at another that is rendered for the occasion.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use swell_api::source::ApplicationSource;
use swell_manifest::Object;
use swell_proto::{
    Alternative, Answer, Branch, CommitQuestion, Desired, DiffQuestion, ManifestsQuestion, ObjectKey, PlanQuestion,
    PlannedStep, Query, RenderQuestion, SetPlanQuestion, preview_question::Subject, query::Question,
};

use super::{
    operations::{asked_revisions, spec_of},
    repositories::revisions::source_of,
    schemas::FieldChange,
    shard::{self, ask},
};
use crate::{
    call::Call,
    error::{Code, Error, Result},
    requests::{
        application::{ManifestQuery, ResourcesQuery, RevisionQuery},
        swell::PlanQuery,
    },
};

const RENDER_TIMEOUT: Duration = Duration::from_secs(180);

/// The repo-watcher has rendered this for one request.
pub struct Preview {
    desired: Desired,
    /// Its manifests are those of the target revision.
    is_unchanged: bool,
}

impl Preview {
    pub fn of(answer: Answer) -> Result<Self> {
        let desired = answer.desired.unwrap_or_default();
        if !desired.error.is_empty() {
            return Err(Error::precondition(desired.error));
        }
        Ok(Self { desired, is_unchanged: answer.is_unchanged })
    }

    fn alternative(&self) -> Alternative {
        let Desired { bundle, kept_fields, .. } = &self.desired;
        Alternative { bundle: bundle.clone(), kept_fields: kept_fields.clone(), ..Alternative::default() }
    }
}

/// The repo-watcher stops working on the question when this future is dropped.
async fn ask_repo_watcher(call: &Call, subject: Subject) -> Result<Answer> {
    ask_with_attachment(call, subject, &[]).await
}

pub async fn ask_with_attachment(call: &Call, subject: Subject, attachment: &[u8]) -> Result<Answer> {
    let address = shard::address(call)?;
    let answer = async {
        let _permit = call.client.previews.acquire().await;
        call.api.context.bus.preview_with(&address, subject, attachment).await.map_err(shard::refusal)
    };
    let late =
        |_| Error::new(Code::DeadlineExceeded, format!("the render is not done after {} s", RENDER_TIMEOUT.as_secs()));
    tokio::time::timeout(RENDER_TIMEOUT, answer).await.map_err(late)?
}

async fn render(call: &Call, revisions: Vec<String>, hard: bool) -> Result<Preview> {
    let question = Subject::Render(RenderQuestion { revisions, hard, ..RenderQuestion::default() });
    Preview::of(ask_repo_watcher(call, question).await?)
}

async fn preview_if_asked(call: &Call, revisions: Vec<String>, hard: bool) -> Result<Option<Preview>> {
    if revisions.iter().all(String::is_empty) && !hard {
        return Ok(None);
    }
    render(call, revisions, hard).await.map(Some)
}

pub async fn manifests(call: Call, request: ManifestQuery) -> Result<Value> {
    let spec = spec_of(&call.app)?;
    let revisions = asked_revisions(&spec, &request.revision, &request.source_positions, &request.revisions)?;
    manifests_of(&call, preview_if_asked(&call, revisions, request.no_cache).await?).await
}

/// Without a preview, those of the target revision.
pub async fn manifests_of(call: &Call, preview: Option<Preview>) -> Result<Value> {
    let answer =
        ask(call, Question::Manifests(ManifestsQuestion { alternative: preview.as_ref().map(Preview::alternative) }))
            .await?;
    let (revision, source_type) = match &preview {
        Some(Preview { desired, .. }) => (json!(desired.revisions.first()), json!(desired.source_types.first())),
        None => (call.app.str_at("/status/sync/revision").into(), call.app.str_at("/status/sourceType").into()),
    };
    Ok(json!({"manifests": answer.manifests_json, "revision": revision, "sourceType": source_type}))
}

pub async fn commit(call: Call, request: RevisionQuery) -> Result<Value> {
    let source = source_of(&call, &request)?;
    if !source.chart.is_empty() {
        return Err(Error::invalid("sourceIndex must name a source in Git"));
    }
    let question = CommitQuestion { repository: source.repo_url, revision: request.revision };
    let commit = ask_repo_watcher(&call, Subject::Commit(question)).await?.commit.unwrap_or_default();
    let date = jiff::Timestamp::from_second(commit.time).unwrap_or_default();
    let mut described = json!({"author": commit.author, "date": date, "message": commit.message, "tags": commit.tags});
    if !commit.signature.is_empty() {
        described["signatureInfo"] = commit.signature.into();
    }
    Ok(described)
}

/// This is the answer of `managed-resources`.
#[derive(Serialize, JsonSchema)]
pub struct Diffs {
    items: Vec<Diff>,
}

/// The states are JSON text, and "null" for an object that is absent.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Diff {
    group: String,
    kind: String,
    namespace: String,
    name: String,
    target_state: String,
    live_state: String,
    normalized_live_state: String,
    predicted_live_state: String,
    modified: bool,
    hook: bool,
    #[schemars(with = "Vec<FieldChange>")]
    changes: Vec<Value>,
    refusal: String,
}

pub async fn diff(call: Call, request: ResourcesQuery) -> Result<Value> {
    let spec = spec_of(&call.app)?;
    let revisions = asked_revisions(&spec, &request.revision, &request.source_positions, &request.revisions)?;
    let preview = preview_if_asked(&call, revisions, false).await?;
    let question = DiffQuestion {
        filter: Some(shard::key(&request.group, &request.kind, &request.namespace, &request.name)),
        alternative: preview.as_ref().map(Preview::alternative),
    };
    let items = ask(&call, Question::Diff(question)).await?.resources.into_iter().map(|resource| {
        let ObjectKey { group, kind, namespace, name } = resource.key.unwrap_or_default();
        Diff {
            group,
            kind,
            namespace,
            name,
            target_state: resource.target_json,
            live_state: resource.live_json,
            normalized_live_state: resource.normalized_live_json,
            predicted_live_state: resource.predicted_live_json,
            modified: resource.modified,
            hook: resource.hook,
            changes: shard::list(&resource.changes_json),
            refusal: resource.refusal,
        }
    });
    call.compute(|_| Ok(json!(Diffs { items: items.collect() }))).await
}

/// An Application whose manifests would stay the same is not affected, whatever drift it has.
pub async fn plan(call: Call, request: PlanQuery) -> Result<Value> {
    let Branch { repository, base, revision } = branch(request)?;
    let follows = |source: &ApplicationSource| {
        source.chart.is_empty() && swell_policy::follows(&source.repo_url, &source.target_revision, &repository, &base)
    };
    let spec = spec_of(&call.app)?;
    let revisions: Vec<_> = spec
        .all_sources()
        .iter()
        .map(|source| if follows(source) { revision.clone() } else { String::new() })
        .collect();
    let unaffected = json!({"affected": false, "steps": []});
    if revisions.iter().all(String::is_empty) {
        return Ok(unaffected);
    }
    let preview = render(&call, revisions, false).await?;
    if preview.is_unchanged {
        return Ok(unaffected);
    }
    let steps = ask(&call, Question::Plan(PlanQuestion { alternative: Some(preview.alternative()) })).await?.steps;
    Ok(json!({"affected": true, "revisions": preview.desired.revisions, "steps": show_steps(steps)}))
}

pub async fn plan_set(call: Call, request: PlanQuery) -> Result<Value> {
    let question = SetPlanQuestion { set_json: call.app.to_string(), branch: Some(branch(request)?) };
    let query = Query { question: Some(Question::SetPlan(question)) };
    let answer = async {
        let _permit = call.client.previews.acquire().await;
        call.api.context.bus.ask_generator(call.app.uid(), &query).await
    };
    let answer = tokio::time::timeout(RENDER_TIMEOUT, answer).await;
    let late = |_| Error::new(Code::DeadlineExceeded, format!("no plan after {} s", RENDER_TIMEOUT.as_secs()));
    let mut steps = shard::masked(&call, answer.map_err(late)?.map_err(shard::refusal)?).await?.steps;
    // A branch can make a set generate any name, and the changes would show what that Application holds.
    for step in &mut steps {
        let entry = step.key.as_ref().and_then(|key| call.api.applications.get(&key.namespace, &key.name));
        if !entry.is_some_and(|entry| call.may_get(&entry)) {
            step.changes_json.clear();
        }
    }
    Ok(json!({"affected": !steps.is_empty(), "steps": show_steps(steps)}))
}

fn branch(PlanQuery { repo: repository, base, revision, .. }: PlanQuery) -> Result<Branch> {
    if revision.is_empty() {
        return Err(Error::invalid("revision must name the branch to plan for"));
    }
    Ok(Branch { repository, base, revision })
}

fn show_steps(steps: Vec<PlannedStep>) -> Value {
    let show = |step: PlannedStep| {
        let ObjectKey { group, kind, namespace, name } = step.key.unwrap_or_default();
        json!({
            "group": group,
            "kind": kind,
            "namespace": namespace,
            "name": name,
            "phase": step.phase,
            "wave": step.wave,
            "action": step.action,
            "note": step.note,
            "changes": shard::list(&step.changes_json),
        })
    };
    steps.into_iter().map(show).collect()
}
