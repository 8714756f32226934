//! Asking for a sync or a rollback, and stopping one.

use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::{
    ApplicationSpec, ApplicationStatus, Force, Initiator, Operation, SyncOperation, SyncStrategy, SyncWindow, names,
};
use swell_diagnosis::Automation;
use swell_manifest::Object;
use swell_policy::{Target, Windows, settings::Work, windows_for};

use super::applications::{check_not_terminating, edit, refresh};
use crate::{
    cache::project_of,
    call::{Call, or},
    error::{Code, Error, Result},
    events::{self, Reason},
    masking::{self, Answer},
    requests::application::{Name, RollbackRequest, SyncRequest},
};

pub fn spec_of(app: &Value) -> Result<ApplicationSpec> {
    swell_api::read("spec", &app["spec"]).map(|(spec, _)| spec).map_err(Error::precondition)
}

pub fn status_of(app: &Value) -> Result<ApplicationStatus> {
    swell_api::read("status", &app["status"]).map(|(status, _)| status).map_err(Error::precondition)
}

/// Returns, for each source, the revision that a request names or else an empty text. A request names `only` for a
/// single source, or each of `asked` for the source at its position.
pub fn asked_revisions(spec: &ApplicationSpec, only: &str, positions: &[i64], asked: &[String]) -> Result<Vec<String>> {
    let mut revisions = vec![String::new(); spec.all_sources().len()];
    if positions.len() != asked.len() {
        return Err(Error::invalid("revisions and sourcePositions must be equally long"));
    }
    for (position, revision) in positions.iter().zip(asked) {
        let index = usize::try_from(*position).ok().and_then(|position| position.checked_sub(1));
        let outside = Error::invalid(format!("source position {position} is not from 1 to {}", revisions.len()));
        *index.and_then(|index| revisions.get_mut(index)).ok_or(outside)? = revision.into();
    }
    match (&mut revisions[..], only) {
        (_, "") => {}
        ([single], revision) => *single = revision.into(),
        _ => return Err(Error::invalid("the Application has several sources: use revisions with sourcePositions")),
    }
    Ok(revisions)
}

pub async fn sync(call: Call, request: SyncRequest) -> Result<Answer> {
    let manifests = request.manifests;
    manifests.iter().try_for_each(|manifest| masking::refuse_masks("manifests", manifest))?;
    check_not_terminating(&call.app)?;
    call.world.check_not_stopped(Work::ApiSyncs)?;
    let spec = spec_of(&call.app)?;
    let mut revisions = asked_revisions(&spec, &request.revision, &request.source_positions, &request.revisions)?;
    let or_head = |revision: &'_ str| if revision.is_empty() { "HEAD".to_owned() } else { revision.to_owned() };
    for (asked, source) in revisions.iter_mut().zip(spec.all_sources()) {
        if *asked == or_head(&source.target_revision) {
            asked.clear();
        }
    }
    let is_elsewhere = revisions.iter().any(|revision| !revision.is_empty());
    let is_guarded = call.world.setting("application.sync.requireOverridePrivilegeForRevisionSync") == "true"
        || call.is_compiled(&call.app);
    if !manifests.is_empty() || (is_elsewhere && is_guarded) {
        call.require("applications", "override", &call.rbac_name(&call.app))?;
    }
    if !manifests.is_empty()
        && let Some(project) = call.world.rules_of(swell_policy::project_or_default(&spec.project))?
        && swell_policy::signatures::binds(project, spec.all_sources())
    {
        return Err(Error::precondition(swell_policy::signatures::NO_LOCAL_MANIFESTS));
    }
    if Automation::of(&call.app) == Automation::Automatic && !request.dry_run {
        check_stays_at_target(&spec, &revisions, !manifests.is_empty())?;
    }
    let mut sync = SyncOperation {
        manifests,
        prune: request.prune,
        dry_run: request.dry_run,
        sync_strategy: request.strategy,
        resources: request.resources,
        sync_options: request.sync_options.map_or_else(|| spec.sync_options().to_vec(), |options| options.items),
        ..SyncOperation::default()
    };
    check_replace(&call, &sync.sync_options)?;
    let info = request.infos;
    let regenerates = info.iter().any(|info| info.name == names::REGENERATE);
    let action = describe_sync(&spec, &sync, &revisions);
    if is_elsewhere && spec.is_multi_source() {
        sync.revisions = revisions;
    } else if is_elsewhere {
        sync.revision = revisions.concat();
    } else if sync.manifests.is_empty() {
        check_idle(&call.app)?;
        // Users expect the commit that they have just pushed, not the one of the last poll.
        // The last render may hold the very values that are to be replaced.
        let refreshed = refresh(&call, if regenerates { "hard" } else { "normal" }).await?;
        // That commit may have started an automatic sync, which is then the sync that was asked for.
        let is_plain = sync.resources.is_empty() && sync.sync_strategy.is_none() && !request.dry_run && !request.prune;
        if is_plain
            && !regenerates
            && refreshed.pointer("/status/operationState/operation/initiatedBy/automated") == Some(&json!(true))
            && is_busy(&refreshed)
        {
            return Ok(Answer::Application(refreshed));
        }
    }
    let retry = request.retry_strategy.or(spec.sync_policy.as_ref().and_then(|policy| policy.retry.clone()));
    let operation = Operation { retry: retry.unwrap_or_default(), info, ..Operation::default() };
    begin(&call, &spec, sync, operation, &action).await
}

/// An automatic sync would undo any other at once.
fn check_stays_at_target(spec: &ApplicationSpec, asked: &[String], is_local: bool) -> Result<()> {
    if is_local {
        return Err(Error::precondition(
            "cannot use local sync when Automatic Sync Policy is enabled unless for dry run",
        ));
    }
    let Some((asked, source)) = asked.iter().zip(spec.all_sources()).find(|(asked, _)| !asked.is_empty()) else {
        return Ok(());
    };
    let which = if spec.is_multi_source() { format!(" source {}", source.repo_url) } else { String::new() };
    let target = or(&source.target_revision, "HEAD");
    Err(Error::precondition(format!(
        "Cannot sync{which} to {asked}: auto-sync currently set to {target}, and would undo it"
    )))
}

/// What the Event of a sync says. `asked` is the answer of [`asked_revisions`].
fn describe_sync(spec: &ApplicationSpec, sync: &SyncOperation, asked: &[String]) -> String {
    let partial = if sync.resources.is_empty() { "" } else { "partial " };
    if !sync.manifests.is_empty() {
        return format!("initiated {partial}sync locally");
    }
    let sources = asked.iter().zip(spec.all_sources());
    let revisions: Vec<_> = sources.map(|(asked, source)| or(asked, or(&source.target_revision, "HEAD"))).collect();
    format!("initiated {partial}sync to {}", revisions.join(","))
}

fn check_replace(call: &Call, options: &[String]) -> Result<()> {
    let replaces = |option: &str| option.replace(char::is_whitespace, "").eq_ignore_ascii_case("Replace=true");
    let mut options = options.iter().flat_map(|options| options.split(','));
    if call.world.parameter("server.sync.replace.allowed") == "false" && options.any(replaces) {
        return Err(Error::precondition("sync with replace was disabled by server.sync.replace.allowed"));
    }
    Ok(())
}

pub fn rollback_action(call: &Call) -> String {
    if call.world.setting("server.rbac.rollback.enforce.enable") == "true" { "rollback" } else { "sync" }.into()
}

pub async fn rollback(call: Call, request: RollbackRequest) -> Result<Answer> {
    check_not_terminating(&call.app)?;
    let (spec, id) = (spec_of(&call.app)?, request.id.unwrap_or_default());
    if Automation::of(&call.app) == Automation::Automatic {
        return Err(Error::precondition("rollback cannot be initiated when auto-sync is enabled"));
    }
    let entry = status_of(&call.app)?.history.into_iter().find(|entry| entry.id == id);
    let entry = entry.ok_or_else(|| {
        Error::invalid(format!("application {} does not have deployment with id {id}", call.app.name()))
    })?;
    let sync = SyncOperation {
        revision: entry.revision,
        revisions: entry.revisions,
        prune: request.prune,
        dry_run: request.dry_run,
        source: if entry.sources.is_empty() { entry.source } else { None },
        sources: entry.sources,
        sync_strategy: Some(SyncStrategy { apply: Some(Force::default()), hook: None }),
        sync_options: spec.sync_options().to_vec(),
        ..SyncOperation::default()
    };
    begin(&call, &spec, sync, Operation::default(), &format!("initiated rollback to {id}")).await
}

fn is_running(app: &Value) -> bool {
    ["Running", "Terminating"].contains(&app.str_at("/status/operationState/phase"))
}

/// An automatic sync that only awaits its retry does not count, since a request replaces it.
fn is_busy(app: &Value) -> bool {
    let state = &app["status"]["operationState"];
    let gives_way = state["operation"]["initiatedBy"]["automated"] == true && state["finishedAt"].is_string();
    !app["operation"].is_null() || (is_running(app) && !gives_way)
}

fn check_idle(app: &Value) -> Result<()> {
    check_not_terminating(app)?;
    if is_busy(app) { Err(Error::precondition("another operation is already in progress")) } else { Ok(()) }
}

async fn begin(
    call: &Call,
    spec: &ApplicationSpec,
    sync: SyncOperation,
    operation: Operation,
    action: &str,
) -> Result<Answer> {
    if let Some(refusal) = Windows::compile(&assigned_windows(call, spec)?).map_err(Error::precondition)?.refusal(
        Timestamp::now(),
        true,
        None,
    ) {
        return Err(Error::new(Code::PermissionDenied, format!("cannot sync: {refusal}")));
    }
    let operation = Operation {
        sync: Some(sync),
        initiated_by: Initiator { username: call.caller.username.clone(), automated: false },
        ..operation
    };
    let app = edit(call, |app| {
        check_idle(app)?;
        app["operation"] = json!(operation);
        app.get_mut("status").and_then(Value::as_object_mut).map(|status| status.remove("operationState"));
        Ok(())
    })
    .await?;
    events::record(call, &app, Reason::OperationStarted, action).await;
    Ok(Answer::Application(app))
}

pub async fn terminate(call: Call, _: Name) -> Result<Value> {
    let app = edit(&call, |app| {
        if is_running(app) {
            app["status"]["operationState"]["phase"] = "Terminating".into();
        } else if app.as_object_mut().and_then(|app| app.remove("operation")).is_none() {
            return Err(Error::invalid("Unable to terminate operation. No operation is in progress"));
        }
        Ok(())
    })
    .await?;
    events::record(&call, &app, Reason::ResourceUpdated, "terminated running operation").await;
    Ok(json!({}))
}

fn assigned_windows(call: &Call, spec: &ApplicationSpec) -> Result<Vec<SyncWindow>> {
    let cluster = call.world.clusters.resolve(&spec.destination.server, &spec.destination.name);
    let target = cluster
        .map(|cluster| Target { server: cluster.server.clone(), name: cluster.name.clone() })
        .unwrap_or_default();
    let windows = call.world.rules_of(project_of(&call.app))?.map_or(&[][..], |project| &project.sync_windows);
    Ok(windows_for(windows, call.app.name(), &target, &spec.destination))
}

pub async fn windows(call: Call, _: Name) -> Result<Value> {
    let (assigned, now) = (assigned_windows(&call, &spec_of(&call.app)?)?, Timestamp::now());
    let blocks = |windows: &[SyncWindow], manual| {
        Windows::compile(windows).map_or(true, |windows| windows.refusal(now, manual, None).is_some())
    };
    // By itself, a deny window blocks while it is open, and an allow window while it is not.
    let is_open = |window: &&SyncWindow| blocks(std::slice::from_ref(window), false) == (window.kind == "deny");
    let show = |window: &SyncWindow| json!({"kind": window.kind, "schedule": window.schedule, "duration": window.duration, "manualSync": window.manual_sync});
    Ok(json!({
        "assignedWindows": assigned.iter().map(show).collect::<Vec<_>>(),
        "activeWindows": assigned.iter().filter(is_open).map(show).collect::<Vec<_>>(),
        "canSync": !blocks(&assigned, true),
    }))
}
