//! Manifests, diffs and plans: at the target revision, or at another that is rendered for the occasion.

use std::time::Duration;

use serde_json::{Value, json};
use swell_api::{names, source::ApplicationSource};
use swell_bus::{
    Address, Outbox,
    stage::{DESIRED, SOURCES},
};
use swell_cluster::Data;
use swell_manifest::Object;
use swell_proto::{
    Alternative, Branch, Desired, DiffQuestion, ManifestsQuestion, ObjectKey, PlanQuestion, PlannedStep, Query,
    SetPlanQuestion, Slot, query::Question,
};

use super::{
    operations::{asked_revisions, spec_of, status_of},
    shard::{self, ask},
};
use crate::{
    call::Call,
    error::{Code, Error, Result},
    masking,
};

const RENDER_TIMEOUT: Duration = Duration::from_secs(180);

/// Withdraws made-up Sources, even if the caller hangs up.
struct Temporary {
    outbox: Outbox,
    address: Address,
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let (outbox, address) = (self.outbox.clone(), self.address.clone());
        outbox.remove(SOURCES, &address);
        tokio::spawn(async move {
            outbox.delivered(SOURCES, &address).await;
            outbox.forget(SOURCES, &address);
        });
    }
}

/// Its bundle may be collected once this is dropped.
struct Preview {
    desired: Desired,
    _sources: Temporary,
}

impl Preview {
    fn alternative(&self) -> Alternative {
        let Desired { bundle, kept_fields, .. } = &self.desired;
        Alternative { bundle: bundle.clone(), kept_fields: kept_fields.clone(), ..Alternative::default() }
    }
}

fn bus_failure(error: anyhow::Error) -> Error {
    Error::unavailable(format!("cannot read from NATS: {error:#}"))
}

/// Renders as the controller last asked, and so within the project's bounds, but with a change to the sources or annotations.
async fn render(call: &Call, change: impl FnOnce(&mut Vec<ApplicationSource>, &mut Data)) -> Result<Preview> {
    let (bus, own) = (&call.api.context.bus, shard::address(call)?);
    let unrendered = || Error::precondition(format!("{} is not being rendered: see its conditions", call.app.name()));
    let mut request = bus.latest(SOURCES, &own).await.map_err(bus_failure)?.ok_or_else(unrendered)?;
    let sources = request
        .target
        .as_ref()
        .and_then(|slot| serde_json::from_str::<Vec<ApplicationSource>>(&slot.sources_json).ok());
    let mut sources = sources.ok_or_else(unrendered)?;
    change(&mut sources, &mut request.annotations);
    let id = format!("preview-{:032x}", rand::random::<u128>());
    request.target = Some(Slot {
        id: id.clone(),
        sources_json: json!(sources).to_string(),
        refresh: id.clone(),
        hard: call.flag("noCache"),
    });
    request.pinned = None;

    let rendered = async {
        let _seat = call.api.previews.acquire().await;
        let temporary = Temporary { outbox: call.api.outbox.clone(), address: Address::new(own.cluster, id) };
        temporary.outbox.put(SOURCES, &temporary.address, &request);
        let mut pause = Duration::from_millis(10);
        loop {
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(500));
            if let Some(desired) = bus.latest(DESIRED, &temporary.address).await.map_err(bus_failure)? {
                return Ok(Preview { desired, _sources: temporary });
            }
        }
    };
    let late =
        |_| Error::new(Code::DeadlineExceeded, format!("the render is not done after {} s", RENDER_TIMEOUT.as_secs()));
    tokio::time::timeout(RENDER_TIMEOUT, rendered).await.map_err(late)?
}

async fn render_successfully(call: &Call, revisions: &[String]) -> Result<Preview> {
    let preview = render(call, |sources, _| {
        for (source, revision) in sources.iter_mut().zip(revisions).filter(|(_, revision)| !revision.is_empty()) {
            source.target_revision.clone_from(revision);
        }
    })
    .await?;
    if preview.desired.error.is_empty() { Ok(preview) } else { Err(Error::precondition(&preview.desired.error)) }
}

async fn preview_if_asked(call: &Call) -> Result<Option<Preview>> {
    let revisions = asked_revisions(call, &spec_of(&call.app)?)?;
    if revisions.iter().all(String::is_empty) && !call.flag("noCache") {
        return Ok(None);
    }
    render_successfully(call, &revisions).await.map(Some)
}

pub async fn manifests(call: Call) -> Result<Value> {
    let preview = preview_if_asked(&call).await?;
    let answer =
        ask(&call, Question::Manifests(ManifestsQuestion { alternative: preview.as_ref().map(Preview::alternative) }))
            .await?;
    let (revision, source_type) = match &preview {
        Some(Preview { desired, .. }) => (json!(desired.revisions.first()), json!(desired.source_types.first())),
        None => (call.app.str_at("/status/sync/revision").into(), call.app.str_at("/status/sourceType").into()),
    };
    Ok(json!({"manifests": answer.manifests_json, "revision": revision, "sourceType": source_type}))
}

pub async fn commit(call: Call) -> Result<Value> {
    let sources = match call.request["versionId"].as_i64() {
        None => spec_of(&call.app)?.all_sources().to_vec(),
        Some(id) => {
            let entry = status_of(&call.app)?.history.into_iter().find(|entry| entry.id == id);
            let entry = entry.ok_or_else(|| Error::invalid(format!("the history has no entry {id}")))?;
            if entry.sources.is_empty() { entry.source.into_iter().collect() } else { entry.sources }
        }
    };
    let source = usize::try_from(call.number("sourceIndex")).ok().and_then(|index| sources.get(index));
    let source = source
        .filter(|source| source.chart.is_empty())
        .ok_or_else(|| Error::invalid("sourceIndex must name a source in Git"))?;
    // A bare ref is resolved, and renders nothing.
    let bare = ApplicationSource {
        repo_url: source.repo_url.clone(),
        target_revision: call.text("revision").into(),
        reference: "commit".into(),
        ..ApplicationSource::default()
    };
    let preview = render(&call, |sources, annotations| {
        *sources = vec![bare];
        annotations.insert(names::DESCRIBE_COMMITS.into(), "true".into());
    })
    .await?;
    let commit = preview.desired.commits.first().ok_or_else(|| Error::not_found(&preview.desired.error))?;
    let date = jiff::Timestamp::from_second(commit.time).unwrap_or_default();
    Ok(json!({"author": commit.author, "date": date, "message": commit.message, "tags": commit.tags}))
}

pub async fn diff(call: Call) -> Result<Value> {
    let preview = preview_if_asked(&call).await?;
    let question = DiffQuestion {
        filter: Some(shard::key(&call, "name")),
        alternative: preview.as_ref().map(Preview::alternative),
    };
    let items = ask(&call, Question::Diff(question)).await?.resources.into_iter().map(|resource| {
        let ObjectKey { group, kind, namespace, name } = resource.key.unwrap_or_default();
        json!({
            "group": group,
            "kind": kind,
            "namespace": namespace,
            "name": name,
            "targetState": resource.target_json,
            "liveState": resource.live_json,
            "normalizedLiveState": resource.normalized_live_json,
            "predictedLiveState": resource.predicted_live_json,
            "modified": resource.modified,
            "hook": resource.hook,
            "changes": shard::list(&resource.changes_json),
            "refusal": resource.refusal,
        })
    });
    Ok(json!({"items": items.collect::<Vec<_>>()}))
}

/// An Application whose manifests would stay the same is not affected, whatever drift it has.
pub async fn plan(call: Call) -> Result<Value> {
    let Branch { repository, base, .. } = branch(&call)?;
    let follows = |source: &ApplicationSource| {
        source.chart.is_empty() && swell_policy::follows(&source.repo_url, &source.target_revision, &repository, &base)
    };
    let spec = spec_of(&call.app)?;
    let revisions: Vec<_> = spec
        .all_sources()
        .iter()
        .map(|source| if follows(source) { call.text("revision") } else { "" }.to_owned())
        .collect();
    let unaffected = json!({"affected": false, "steps": []});
    if revisions.iter().all(String::is_empty) {
        return Ok(unaffected);
    }
    let preview = render_successfully(&call, &revisions).await?;
    let present = call.api.context.bus.latest(DESIRED, &shard::address(&call)?).await.map_err(bus_failure)?;
    if present.is_some_and(|present| present.bundle == preview.desired.bundle) {
        return Ok(unaffected);
    }
    let steps = ask(&call, Question::Plan(PlanQuestion { alternative: Some(preview.alternative()) })).await?.steps;
    Ok(json!({"affected": true, "revisions": preview.desired.revisions, "steps": show_steps(steps)}))
}

pub async fn plan_set(call: Call) -> Result<Value> {
    let question = SetPlanQuestion { set_json: call.app.to_string(), branch: Some(branch(&call)?) };
    let query = Query { question: Some(Question::SetPlan(question)) };
    let answer = tokio::time::timeout(RENDER_TIMEOUT, call.api.context.bus.ask_generator(call.app.uid(), &query)).await;
    let late = |_| Error::new(Code::DeadlineExceeded, format!("no plan after {} s", RENDER_TIMEOUT.as_secs()));
    let mut answer = answer.map_err(late)?.map_err(shard::refusal)?;
    masking::objects(&call, &mut answer);
    let mut steps = answer.steps;
    // A branch can make a set generate any name, and the changes would show what that Application holds.
    for step in &mut steps {
        let entry = step.key.as_ref().and_then(|key| call.api.applications.get(&key.namespace, &key.name));
        if !entry.is_some_and(|entry| call.may_get(&entry)) {
            step.changes_json.clear();
        }
    }
    Ok(json!({"affected": !steps.is_empty(), "steps": show_steps(steps)}))
}

fn branch(call: &Call) -> Result<Branch> {
    let [repository, base, revision] = ["repo", "base", "revision"].map(|field| call.text(field).to_owned());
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
