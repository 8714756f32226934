//! Creating, reading, changing and deleting an Application.

use std::{collections::HashSet, sync::Arc, time::Duration};

use serde_json::{Value, json};
use swell_api::{ApplicationSpec, Condition, hydrator, names};
use swell_cluster::{Patch, Resource};
use swell_diagnosis::Automation;
use swell_manifest::Object;
use swell_policy::{Target, destination_allowed, namespace_listed, normalize_url, repository_allowed};

use super::{
    compiled::{check_not_compiled, is_only_approval},
    kinds::{Kind, Repositories, without_password},
    repositories::sources,
};
use crate::{
    WATCH_TIMEOUT,
    access::Need,
    cache::{Entry, key_of, project_of},
    call::Call,
    error::{Code, Error, Result},
    events::{self, Reason},
    hub::{self, Outcome, WRITES, read_spec, take_over},
    masking::{self, Answer},
    requests::application::{CreateRequest, DeleteRequest, PatchRequest, Query, UpdateRequest, UpdateSpecRequest},
};

/// Above the time limit of a render.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(180);
/// An update waits this long for the refresh that it asks for.
const BRIEF_REFRESH_TIMEOUT: Duration = Duration::from_secs(5);
/// Creating an Application that is synced by hand waits this long for its first comparison.
const FIRST_STATUS_TIMEOUT: Duration = Duration::from_secs(3);
/// A refresh goes ahead without a hydration that takes longer, which the status shows.
const HYDRATION_TIMEOUT: Duration = Duration::from_secs(60);
const MANAGED_BY_URL: &str = "argocd.argoproj.io/managed-by-url";

pub async fn get(call: Call, request: Query) -> Result<Answer> {
    let kind = match request.refresh.as_str() {
        "" => return Ok(Answer::Application(Arc::unwrap_or_clone(call.app))),
        "hard" => "hard",
        _ => "normal",
    };
    if call.app["spec"]["sourceHydrator"].is_object() && call.world.parameter(hydrator::ENABLED) == "true" {
        hydrate(&call, kind).await?;
    }
    refresh(&call, kind).await.map(Answer::Application)
}

/// Asks the hydrator to look at the dry source, and waits for it, so that the refresh finds the commit that it makes.
async fn hydrate(call: &Call, kind: &str) -> Result<()> {
    let kind = if call.app.annotation(names::HYDRATE) == Some("hard") { "hard" } else { kind };
    let annotations = json!({names::HYDRATE: kind, names::HYDRATE_TIMESTAMP: jiff::Timestamp::now()});
    let patch = json!({"metadata": {"uid": call.app.uid(), "annotations": annotations}});
    let place = (call.app.namespace(), call.app.name());
    let asked = call.api.hub.client.patch(&Resource::applications(), place, Patch::Merge, &patch, WRITES).await?;
    settle(call, &asked).await;
    let is_answered = |entry: Option<&Entry>| {
        entry.is_none_or(|entry| {
            entry.version > asked.version_number() && entry.object().annotation(names::HYDRATE).is_none()
        })
    };
    let _ = tokio::time::timeout(HYDRATION_TIMEOUT, call.api.applications.wait(&key_of(&asked), is_answered)).await;
    Ok(())
}

/// Returns the Application once the controller has answered.
pub async fn refresh(call: &Call, kind: &str) -> Result<Value> {
    let is_hard = call.app.annotation(names::REFRESH) == Some("hard");
    let annotations =
        json!({names::REFRESH: if is_hard { "hard" } else { kind }, names::REFRESH_TIMESTAMP: jiff::Timestamp::now()});
    let patch = json!({"metadata": {"uid": call.app.uid(), "annotations": annotations}});
    let place = (call.app.namespace(), call.app.name());
    let asked = call.api.hub.client.patch(&Resource::applications(), place, Patch::Merge, &patch, WRITES).await?;
    settle(call, &asked).await;
    let is_answered = |entry: Option<&Entry>| {
        entry.is_none_or(|entry| {
            entry.version > asked.version_number() && entry.object().annotation(names::REFRESH).is_none()
        })
    };
    let answered =
        tokio::time::timeout(REFRESH_TIMEOUT, call.api.applications.wait(&key_of(&asked), is_answered)).await;
    let late = |_| {
        Error::new(
            Code::DeadlineExceeded,
            format!("the refresh is not done after {} s, and goes on", REFRESH_TIMEOUT.as_secs()),
        )
    };
    let app = answered.map_err(late)?.map(|entry| entry.object());
    app.filter(|app| is_same(call, app)).ok_or_else(Error::denied)
}

fn is_same(call: &Call, app: &Value) -> bool {
    app.uid() == call.app.uid() && project_of(app) == project_of(&call.app)
}

/// Lets the cache catch up, so that the caller's next list shows what it wrote.
async fn settle(call: &Call, app: &Value) {
    if !app.is_deleting() {
        let (key, is_seen) =
            (key_of(app), |entry: Option<&Entry>| entry.is_some_and(|entry| entry.version >= app.version_number()));
        let _ = tokio::time::timeout(WATCH_TIMEOUT, call.api.applications.wait(&key, is_seen)).await;
    }
}

/// Changes the Application that was authorised, unless it has been replaced or moved to another project.
pub async fn edit(call: &Call, change: impl Fn(&mut Value) -> Result<()>) -> Result<Value> {
    let change = |app: &mut Value| if is_same(call, app) { change(app) } else { Err(Error::denied()) };
    let app =
        hub::edit(&call.api.hub, &Resource::applications(), (call.app.namespace(), call.app.name()), change).await?;
    settle(call, &app).await;
    Ok(app)
}

pub fn check_not_terminating(app: &Value) -> Result<()> {
    if app.is_deleting() {
        let message = format!("application is deleting: `swell why {}` says what it waits for", app.name());
        return Err(Error::new(Code::Aborted, message));
    }
    Ok(())
}

/// Finalizers may still be taken off, and a spec that keeps the deletion from going on may be mended.
fn check_may_change(app: &Value, wanted: &Value) -> Result<()> {
    let is_blocked =
        app.list_at("/status/conditions").iter().any(|condition| condition["type"] == Condition::DELETION_ERROR);
    if is_blocked || wanted["spec"] == app["spec"] { Ok(()) } else { check_not_terminating(app) }
}

/// Tells the user at once what the pipeline, which enforces the project, would report as a condition. A request may
/// turn most of that off, which is `wanted`.
fn validate(call: &Call, app: &Value, namespace: &str, wanted: Option<bool>) -> Result<()> {
    check_not_compiled(call, app)?;
    let spec: ApplicationSpec = read_spec(app)?;
    let (world, name) = (&call.world, project_of(app));
    let invalid = |reason: String| {
        Error::invalid(format!("application spec for {} is invalid: InvalidSpecError: {reason}", app.name()))
    };
    // The same answer for both, so that nobody learns which projects exist.
    let is_open = |project: &&swell_api::ProjectSpec| {
        namespace == world.namespace
            || namespace_listed(project.source_namespaces.iter().map(String::as_str), namespace)
    };
    let project = world.rules_of(name)?.filter(is_open).ok_or_else(|| {
        let advice = if namespace == world.namespace { "" } else { ": its sourceNamespaces must list the namespace" };
        Error::invalid(format!("app is not allowed in project {name:?}, or the project does not exist{advice}"))
    })?;
    if !world.holds_applications(namespace) {
        return Err(Error::invalid(format!(
            "namespace '{namespace}' is not permitted: add it to application.namespaces"
        )));
    }
    let mut source_names = HashSet::new();
    if let Some(source) = spec.sources.iter().find(|it| !it.name.is_empty() && !source_names.insert(&it.name)) {
        return Err(Error::invalid(format!("application {} has duplicate source name: {}", app.name(), source.name)));
    }
    let is_web_address = |text: &str| url::Url::parse(text).is_ok_and(|url| ["http", "https"].contains(&url.scheme()));
    if app.annotation(MANAGED_BY_URL).is_some_and(|text| !text.is_empty() && !is_web_address(text)) {
        return Err(invalid(format!("invalid managed-by URL: {MANAGED_BY_URL} must begin with http:// or https://")));
    }
    if wanted == Some(false) {
        return Ok(());
    }
    if spec.all_sources().is_empty() {
        return Err(invalid("spec.source or spec.sources is required".into()));
    }
    if let Some(hydration) = &spec.source_hydrator {
        hydration.check().map_err(|error| invalid(error.to_string()))?;
    }
    let mut forbidden = Vec::new();
    for source in &spec.sources_read() {
        let is_own = |data: &swell_cluster::Data| {
            data.get("project").is_some_and(|own| own == name)
                && data.get("url").is_some_and(|url| normalize_url(url) == normalize_url(&source.repo_url))
        };
        if !repository_allowed(&project.source_repos, &source.repo_url)
            && !Repositories::secrets(world).any(|secret| is_own(&secret.data))
        {
            let url = without_password(&source.repo_url);
            forbidden.push(format!("application repo {url} is not permitted in project '{name}'"));
        }
        if source.path.is_empty() && source.chart.is_empty() && source.reference.is_empty() {
            return Err(invalid("a source needs one of path, chart or ref; the repository's root is path: .".into()));
        }
    }
    forbidden.dedup();
    let destination = &spec.destination;
    let cluster = world.clusters.resolve(&destination.server, &destination.name).map_err(|error| {
        Error::invalid(format!("application destination spec for {} is invalid: {error}", app.name()))
    })?;
    let target = Target { server: cluster.server.clone(), name: cluster.name.clone() };
    if cluster.project != name && !destination_allowed(project, &target, &destination.namespace) {
        forbidden.push(format!(
            "application destination server '{}{}' and namespace '{}' do not match any of the allowed destinations in project '{name}'",
            destination.server, destination.name, destination.namespace
        ));
    }
    if forbidden.is_empty() { Ok(()) } else { Err(invalid(forbidden.join(";InvalidSpecError: "))) }
}

/// Drops the blocks that a client has emptied, so that one that is left over does not choose the source's tool.
fn normalize(spec: &mut Value) {
    fn is_blank(block: &Value) -> bool {
        let is_unset = |(name, value): (&String, &Value)| match value {
            Value::Object(fields) => fields.is_empty() || (name == "jsonnet" && is_blank(value)),
            Value::Array(items) => items.is_empty(),
            _ => value.is_null() || *value == false || *value == "",
        };
        block.as_object().is_some_and(|fields| fields.iter().all(is_unset))
    }
    if let Some(Value::Object(source)) = spec.get_mut("source") {
        source.retain(|name, block| !(["helm", "kustomize", "directory"].contains(&name.as_str()) && is_blank(block)));
    }
    if let Value::Object(fields) = spec {
        fields.retain(|name, value| !(name == "syncPolicy" && *value == json!({})));
    }
}

fn place_of_new<'a>(call: &'a Call, app: &'a Value) -> Result<(&'a str, &'a str)> {
    hub::check_name("metadata.name", app.name())?;
    call.locate(app.name(), app.namespace())
}

pub fn need_create(call: &Call, request: &CreateRequest) -> Result<Need> {
    let (namespace, name) = place_of_new(call, &request.application)?;
    let object = call.world.rbac_name(project_of(&request.application), namespace, name);
    Ok(Need::Permission("applications", "create", object))
}

pub async fn create(call: Call, request: CreateRequest) -> Result<Answer> {
    let (namespace, _) = place_of_new(&call, &request.application)?;
    let mut sent = request.application.clone();
    masking::restore(&call, &mut sent, &Resource::applications(), request.application.namespace()).await?;
    validate(&call, &sent, namespace, request.validate)?;
    sent["spec"]["project"] = project_of(&sent).into();
    normalize(&mut sent["spec"]);
    let may_update = |existing: &Value| {
        call.require("applications", "update", &call.rbac_name(existing))
            .and_then(|()| check_not_compiled(&call, existing))
            .and_then(|()| check_may_change(existing, &sent))
    };
    // Nothing is rendered for a request that cannot replace what is there. The write says why it cannot.
    let stored = call.api.applications.get(namespace, sent.name()).map(|entry| entry.object()).unwrap_or_default();
    if request.validate != Some(false) && (stored.is_null() || (request.upsert && may_update(&stored).is_ok())) {
        sources::check(&call, &sent, namespace, &stored).await?;
    }
    let (app, outcome) =
        hub::create_or_update(&call.api.hub, &Resource::applications(), namespace, &sent, request.upsert, may_update)
            .await?;
    match outcome {
        Outcome::Created => events::record(&call, &app, Reason::ResourceCreated, "created application").await,
        Outcome::Updated => events::record(&call, &app, Reason::ResourceUpdated, "updated application spec").await,
        Outcome::Unchanged => {}
    }
    settle(&call, &app).await;
    // Scripts go on to sync, and `argocd app sync --resource` chooses among the objects that the status lists.
    if outcome == Outcome::Created && request.validate != Some(false) && Automation::of(&app) != Automation::Automatic {
        let is_compared =
            |entry: Option<&Entry>| entry.is_none_or(|entry| entry.object()["status"]["sync"].is_object());
        let _ =
            tokio::time::timeout(FIRST_STATUS_TIMEOUT, call.api.applications.wait(&key_of(&app), is_compared)).await;
    }
    Ok(Answer::Application(app))
}

/// `make` gives the whole Application as the user wants it, from the present one.
async fn replace(call: &Call, validates: Option<bool>, make: impl Fn(&Value) -> Result<Value>) -> Result<Value> {
    let change = |app: &mut Value| {
        let mut wanted = make(app)?;
        if wanted.name() != app.name() {
            return Err(Error::invalid(format!("metadata.name must be {}", app.name())));
        }
        hub::check_metadata(&wanted)?;
        check_may_change(app, &wanted)?;
        if project_of(&wanted) != project_of(app) {
            call.require(
                "applications",
                "create",
                &call.world.rbac_name(project_of(&wanted), app.namespace(), app.name()),
            )?;
        }
        if !(call.is_compiled(app) && is_only_approval(app, &wanted)) {
            check_not_compiled(call, app)?;
            validate(call, &wanted, app.namespace(), validates)?;
        }
        let is_automatic = |app: &Value| {
            let automated = &app["spec"]["syncPolicy"]["automated"];
            automated.is_object() && automated["enabled"] != false
        };
        let is_resumed = !is_automatic(app) && is_automatic(&wanted);
        if wanted["spec"] != app["spec"] {
            normalize(&mut wanted["spec"]);
        }
        take_over(app, &wanted, false);
        if is_resumed {
            app.remove_annotation(names::SUSPENDED);
        }
        app["spec"]["project"] = project_of(&wanted).into();
        Ok(())
    };
    if validates != Some(false) {
        let mut wanted = Value::clone(&call.app);
        change(&mut wanted)?;
        sources::check(call, &wanted, call.app.namespace(), &call.app).await?;
    }
    let app = edit(call, change).await?;
    if differs(&call.app, &app, &SETTABLE) {
        events::record(call, &app, Reason::ResourceUpdated, "updated application spec").await;
    }
    Ok(app)
}

/// What an update can change.
const SETTABLE: [&str; 4] = ["/spec", "/metadata/labels", "/metadata/annotations", "/metadata/finalizers"];
/// What the status has a copy of.
const COMPARED: [&str; 3] = ["/spec/source", "/spec/sources", "/spec/destination"];

fn differs(before: &Value, after: &Value, pointers: &[&str]) -> bool {
    pointers.iter().any(|pointer| before.pointer(pointer) != after.pointer(pointer))
}

pub async fn update(call: Call, mut request: UpdateRequest) -> Result<Answer> {
    masking::restore(&call, &mut request.application, &Resource::applications(), "").await?;
    let app = replace(&call, request.validate, |_| Ok(request.application.clone())).await?;
    // Clients such as Terraform's provider now wait for `reconciledAt` to move, which it does only with the status.
    if differs(&call.app, &app, &SETTABLE) && !differs(&call.app, &app, &COMPARED) && !app.is_deleting() {
        let call = Call { app: Arc::new(app.clone()), ..call };
        if let Ok(Ok(refreshed)) = tokio::time::timeout(BRIEF_REFRESH_TIMEOUT, refresh(&call, "normal")).await {
            return Ok(Answer::Application(refreshed));
        }
    }
    Ok(Answer::Application(app))
}

pub async fn update_spec(call: Call, mut request: UpdateSpecRequest) -> Result<Answer> {
    masking::restore_field(&mut request.spec, &call.app, "spec")?;
    let make = |app: &Value| Ok(json!({"metadata": app["metadata"], "spec": request.spec}));
    Ok(Answer::Spec(replace(&call, request.validate, make).await?["spec"].take()))
}

pub async fn patch(call: Call, request: PatchRequest) -> Result<Answer> {
    /// Each `copy` can double the object.
    const MAX_COPIES: usize = 4;
    let unreadable = |error: serde_json::Error| Error::invalid(format!("the patch cannot be read: {error}"));
    masking::refuse_masks("patch", &request.patch)?;
    replace(&call, None, |app| {
        let mut app = app.clone();
        match request.patch_type.as_str() {
            "merge" => json_patch::merge(&mut app, &serde_json::from_str(&request.patch).map_err(unreadable)?),
            "json" | "" => {
                let patch: json_patch::Patch = serde_json::from_str(&request.patch).map_err(unreadable)?;
                let relocations = patch.iter().filter(|step| matches!(step, json_patch::PatchOperation::Copy(_)));
                if relocations.count() > MAX_COPIES || patch.len() > 100 {
                    return Err(Error::invalid(format!(
                        "a JSON patch may have 100 steps, {MAX_COPIES} of them copies: use a merge patch"
                    )));
                }
                // Steps can nest values far deeper than a parser would, and deep enough to overflow the stack.
                for step in patch.chunks(1) {
                    json_patch::patch(&mut app, step)
                        .map_err(|error| Error::invalid(format!("the patch does not apply: {error}")))?;
                    if depth(&app) > 100 {
                        return Err(Error::invalid("the patch nests values more than 100 deep"));
                    }
                }
            }
            other => return Err(Error::invalid(format!("patchType is {other:?}: use json or merge"))),
        }
        drop_unknown_fields(&mut app);
        Ok(app)
    })
    .await
    .map(Answer::Application)
}

/// Scripts that were written for Argo CD send patches with fields that it drops without a word.
fn drop_unknown_fields(app: &mut Value) {
    let unknown = swell_api::read::<ApplicationSpec>("spec", &app["spec"]).map(|(_, unknown)| unknown);
    for path in unknown.unwrap_or_default() {
        let Some((parent, name)) = path.rsplit_once('.') else { continue };
        if let Some(Value::Object(fields)) = app.pointer_mut(&format!("/{}", parent.replace('.', "/"))) {
            fields.remove(name);
        }
    }
}

fn depth(value: &Value) -> usize {
    let children =
        value.as_array().into_iter().flatten().chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    children.map(depth).max().map_or(0, |deepest| deepest + 1)
}

pub async fn delete(call: Call, request: DeleteRequest) -> Result<Value> {
    let finalizer = match (request.cascade != Some(false), request.propagation_policy.as_str()) {
        (false, "") => None,
        (false, _) => return Err(Error::invalid("cannot set propagation policy when cascading is disabled")),
        (true, "") => Some(names::RESOURCES_FINALIZER.to_owned()),
        (true, policy @ ("foreground" | "background")) => Some(format!("{}/{policy}", names::RESOURCES_FINALIZER)),
        (true, other) => {
            return Err(Error::invalid(format!("propagationPolicy is {other:?}: use foreground or background")));
        }
    };
    let is_cascade = |name: &Value| name.as_str().is_some_and(|name| name.starts_with(names::RESOURCES_FINALIZER));
    let app = edit(&call, |app| {
        let mut finalizers = app.list_at("/metadata/finalizers").to_vec();
        // The policy that the Application names holds unless the request names one. A deletion takes no new finalizers.
        let stays = app.is_deleting() || (request.propagation_policy.is_empty() && finalizers.iter().any(is_cascade));
        if finalizer.is_none() || !stays {
            finalizers.retain(|name| !is_cascade(name));
            finalizers.extend(finalizer.clone().map(Value::from));
            app["metadata"]["finalizers"] = finalizers.into();
        }
        Ok(())
    })
    .await?;
    if !app.is_deleting() {
        hub::delete(&call.api.hub, &Resource::applications(), &app).await?;
        events::record(&call, &app, Reason::ResourceDeleted, "deleted application").await;
        let (key, is_seen) =
            (key_of(&app), |entry: Option<&Entry>| entry.is_none_or(|entry| entry.version > app.version_number()));
        let _ = tokio::time::timeout(WATCH_TIMEOUT, call.api.applications.wait(&key, is_seen)).await;
    }
    Ok(json!({}))
}
