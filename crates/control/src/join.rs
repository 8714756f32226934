//! Joins an Application, its project and the settings into an Intent and its Sources.

use std::collections::BTreeMap;

use swell_api::{
    ApplicationSpec, Destination, OperationState, ProjectSpec, SyncCode, hydrator, names, source::ApplicationSource,
};
use swell_policy::{
    Target, destination_allowed, namespace_listed, project_or_default, repository_allowed, service_account,
    signatures::{self, CHECKED_SLOT},
    windows_for,
};
use swell_proto::{Deletion, Intent, Slot, Sources};

use crate::{
    application::Application,
    invalid::InvalidApplication,
    world::{Cluster, World, short_digest, to_json},
};

/// The user of an Application that has no service account. No namespace has a dot, so no such account can exist.
const NOBODY: &str = "system:serviceaccount:swell.cd:nobody";

/// Holds a valid Application with its cluster and its project.
pub struct Joined<'a> {
    pub spec: &'a ApplicationSpec,
    pub cluster: Cluster,
    project: ProjectSpec,
    user: String,
    /// Why it is compared and not synced.
    pub sync_refusal: Option<InvalidApplication>,
    pub target_slot_id: String,
    /// Only an Application that is being deleted gets this far with sources that it may not read.
    may_render: bool,
    pub warnings: Vec<String>,
}

pub fn join<'a>(app: &'a Application, world: &World) -> Result<Joined<'a>, InvalidApplication> {
    let spec = app.spec.as_ref().map_err(Clone::clone)?;
    if let Some(cluster) = app.paused_cluster(world) {
        return Err(InvalidApplication::ClusterPaused(cluster));
    }
    if let Some(stop) = &world.stop {
        return Err(InvalidApplication::Stopped(stop.clone()));
    }
    let name = project_or_default(&spec.project);
    let project = world.projects.get(name).ok_or_else(|| InvalidApplication::ProjectMissing(name.into()))?;
    let (project, unknown) = project
        .as_ref()
        .map_err(|error| InvalidApplication::ProjectUnreadable { project: name.into(), error: error.clone() })?;
    let cluster = world.cluster_of(spec)?;
    let is_compiled = world.compiled_projects.contains(name) && app.namespace == world.namespace;
    if cluster.is_discovered && !is_compiled {
        return Err(InvalidApplication::ClusterForProfilesOnly { server: cluster.server, project: name.into() });
    }
    let target = Target { server: cluster.server.clone(), name: cluster.name.clone() };

    let mut project = ProjectSpec { roles: Vec::new(), description: String::new(), ..project.clone() };
    project.sync_windows = windows_for(&project.sync_windows, &app.name, &target, &spec.destination);
    if cluster.project == name {
        let anywhere = ["*".to_owned()];
        let namespaces = if cluster.namespaces.is_empty() { &anywhere[..] } else { &cluster.namespaces[..] };
        project.destinations.extend(namespaces.iter().map(|namespace| Destination {
            server: cluster.server.clone(),
            namespace: namespace.clone(),
            ..Destination::default()
        }));
    } else if project.permit_only_project_scoped_clusters {
        project.destinations.clear();
    }
    if app.namespace != world.namespace
        && !namespace_listed(project.source_namespaces.iter().map(String::as_str), &app.namespace)
    {
        return Err(InvalidApplication::NamespaceNotPermitted {
            name: app.name.clone(),
            namespace: app.namespace.clone(),
            project: name.into(),
        });
    }
    let mut sync_refusal = None;
    let user = match app.annotations.get(names::SERVICE_ACCOUNT) {
        Some(account) if is_compiled => format!("system:serviceaccount:{}", account.replace('/', ":")),
        // Ignoring it would write with more rights than were asked for.
        Some(_) => return Err(InvalidApplication::ServiceAccountNotPermitted),
        None => match impersonated(app, spec, &project, &target, world) {
            Err(missing @ InvalidApplication::ServiceAccountMissing { .. }) if !app.is_deleted() => {
                sync_refusal = Some(missing);
                NOBODY.to_owned()
            }
            user => user?,
        },
    };
    let checked = (spec.source_hydrator.as_ref().map_or(Ok(()), |hydration| hydration.check()))
        .map_err(InvalidApplication::Hydrator)
        .and_then(|()| check_sources(&spec.sources_read(), &project, name))
        .and_then(|()| check_destination(spec, &project, name, &target));
    if !app.is_deleted() {
        checked.clone()?;
    }

    let mut warnings: Vec<_> =
        app.unknown_fields.iter().map(|field| format!("{field} is not a field that Swell knows")).collect();
    warnings.extend(unknown.iter().map(|field| format!("project {name}: {field} is not a field that Swell knows")));
    if spec.source_hydrator.is_some() && !world.is_set(hydrator::ENABLED, "true") {
        warnings.push(format!(
            "spec.sourceHydrator is only synced from, and nothing is hydrated: set {} to \"true\" in argocd-cmd-params-cm",
            hydrator::ENABLED
        ));
    }
    let target_slot_id = slot_id(app, spec, &project, spec.all_sources(), "");
    Ok(Joined { spec, cluster, project, user, sync_refusal, target_slot_id, may_render: checked.is_ok(), warnings })
}

fn impersonated(
    app: &Application,
    spec: &ApplicationSpec,
    project: &ProjectSpec,
    target: &Target,
    world: &World,
) -> Result<String, InvalidApplication> {
    if !world.is_set("application.sync.impersonation.enabled", "true") {
        return Ok(String::new());
    }
    let namespace = &spec.destination.namespace;
    let name = || project_or_default(&spec.project).to_owned();
    let account = service_account(project, target, namespace, &app.namespace)
        .map_err(|error| InvalidApplication::ServiceAccountUnreadable { project: name(), reason: error.to_string() })?;
    match account {
        None if !world.is_set("application.sync.impersonation.enforced", "false") => {
            let (server, namespace) = (target.server.clone(), namespace.clone());
            Err(InvalidApplication::ServiceAccountMissing { project: name(), server, namespace })
        }
        user => Ok(user.unwrap_or_default()),
    }
}

fn check_sources(sources: &[ApplicationSource], project: &ProjectSpec, name: &str) -> Result<(), InvalidApplication> {
    if sources.is_empty() {
        return Err(InvalidApplication::NoSource);
    }
    for source in sources {
        if source.repo_url.is_empty()
            || (source.path.is_empty() && source.chart.is_empty() && source.reference.is_empty())
        {
            return Err(InvalidApplication::IncompleteSource);
        }
        if !source.chart.is_empty() && source.target_revision.is_empty() {
            return Err(InvalidApplication::ChartWithoutVersion(source.chart.clone()));
        }
        if !repository_allowed(&project.source_repos, &source.repo_url) {
            let url = without_credentials(&source.repo_url);
            return Err(InvalidApplication::RepositoryNotPermitted { url, project: name.into() });
        }
    }
    Ok(())
}

fn without_credentials(url: &str) -> String {
    let split = url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    split.map_or_else(|| url.to_owned(), |(scheme, host)| format!("{scheme}://{host}"))
}

fn check_destination(
    spec: &ApplicationSpec,
    project: &ProjectSpec,
    name: &str,
    target: &Target,
) -> Result<(), InvalidApplication> {
    let namespace = &spec.destination.namespace;
    if destination_allowed(project, target, namespace) {
        return Ok(());
    }
    Err(InvalidApplication::DestinationNotPermitted {
        server: target.server.clone(),
        namespace: namespace.clone(),
        project: name.into(),
    })
}

fn render_annotations(app: &Application) -> BTreeMap<String, String> {
    let mut annotations = app.annotations.clone();
    annotations.retain(|name, _| name.starts_with("swell.cd/") || name == names::MANIFEST_GENERATE_PATHS);
    annotations
}

fn slot_id(
    app: &Application,
    spec: &ApplicationSpec,
    project: &ProjectSpec,
    sources: &[ApplicationSource],
    salt: &str,
) -> String {
    let id = short_digest(&(
        sources,
        &spec.project,
        &spec.destination.namespace,
        &project.source_repos,
        render_annotations(app),
        salt,
    ));
    match signatures::policies(project) {
        Some(policies) => short_digest(&(id, policies)) + CHECKED_SLOT,
        None => id,
    }
}

/// The repo-watcher has to add the mark itself, and so shows that it has checked the signatures.
fn as_asked(slot: Slot) -> Slot {
    Slot { id: slot.id.trim_end_matches(CHECKED_SLOT).to_owned(), ..slot }
}

pub fn normalized(sources: &[ApplicationSource]) -> Vec<ApplicationSource> {
    sources.iter().cloned().map(ApplicationSource::normalized).collect()
}

impl Joined<'_> {
    fn project_name(&self) -> &str {
        project_or_default(&self.spec.project)
    }

    /// An operation may name sources of its own, as a rollback does.
    pub fn check_operation(&self, state: &OperationState) -> Result<(), InvalidApplication> {
        if let Some(refusal) = &self.sync_refusal {
            return Err(refusal.clone());
        }
        let is_local = state.operation.sync.as_ref().is_some_and(|sync| !sync.manifests.is_empty());
        if is_local && signatures::binds(&self.project, self.spec.all_sources()) {
            return Err(InvalidApplication::LocalManifestsUnsigned);
        }
        check_sources(
            state.sync_result.as_ref().map_or(&[], |result| result.all_sources()),
            &self.project,
            self.project_name(),
        )
    }

    /// The sources that a running operation needs, unless the target revision is the same.
    fn pinned(&self, app: &Application) -> Option<Slot> {
        let state = app
            .status
            .operation_state
            .as_ref()
            .filter(|state| !state.is_finished() && self.check_operation(state).is_ok())?;
        let (result, sync) = (state.sync_result.as_ref()?, state.operation.sync.as_ref()?);
        let compared = &app.status.sync;
        let is_target = compared.status != SyncCode::Unknown
            && !result.all_revisions().iter().any(String::is_empty)
            && (&compared.revision, &compared.revisions) == (&result.revision, &result.revisions)
            && normalized(result.all_sources()) == normalized(self.spec.all_sources());
        if is_target || !sync.manifests.is_empty() {
            return None;
        }
        let asked = if sync.revisions.is_empty() { std::slice::from_ref(&sync.revision) } else { &sync.revisions };
        let mut sources = normalized(result.all_sources());
        // Such a retry takes the newest commit of the sources that the operation began with, which are no longer the spec's.
        let follows_own_branch =
            state.awaits_retry() && state.operation.retry.refresh && sources != normalized(self.spec.all_sources());
        for (index, source) in sources.iter_mut().enumerate().filter(|_| !follows_own_branch) {
            let revision = [result.all_revisions().get(index), asked.get(index)]
                .into_iter()
                .flatten()
                .find(|revision| !revision.is_empty());
            source.target_revision = revision.unwrap_or(&source.target_revision).clone();
        }
        // Each attempt resolves anew, in case the last one failed at that.
        let attempt = format!("{}/{}", state.id(), state.retry_count);
        let id = slot_id(app, self.spec, &self.project, &sources, &attempt);
        Some(Slot { id, sources_json: to_json(&sources), refresh: attempt, hard: false })
    }

    pub fn messages(&self, app: &Application, world: &World) -> (Intent, Option<Sources>) {
        let (pinned, is_deferred) = (self.pinned(app), is_deletion_deferred(app));
        let kinds = app.status.resources.iter().filter(|resource| resource.status != Some(SyncCode::Unknown));
        let known_kinds: std::collections::BTreeSet<_> =
            kinds.map(|resource| format!("{}/{}", resource.group, resource.kind)).collect();
        let intent = Intent {
            spec_json: to_json(&ApplicationSpec { project: self.project_name().into(), ..self.spec.clone() }),
            project_json: to_json(&self.project),
            server: self.cluster.server.clone(),
            cluster_name: self.cluster.name.clone(),
            target_slot_id: self.target_slot_id.clone(),
            pinned_slot_id: pinned.as_ref().map(|slot| slot.id.clone()).unwrap_or_default(),
            refresh: app.refresh.clone(),
            annotations: app.annotations.clone(),
            known_kinds: known_kinds.into_iter().collect(),
            deletion: (app.is_deleted() && !is_deferred).then(|| deletion(app)),
            deletion_deferred_since: if is_deferred { app.deleted_at.clone() } else { String::new() },
            sync_refusal: self.sync_refusal.as_ref().map(ToString::to_string).unwrap_or_default(),
            suspended: false,
            user: self.user.clone(),
            ..suspended(app, world)
        };
        let target = Slot {
            id: self.target_slot_id.clone(),
            sources_json: to_json(&normalized(self.spec.all_sources())),
            refresh: app.refresh.clone(),
            hard: app.annotations.get(names::REFRESH).is_some_and(|refresh| refresh == "hard"),
        };
        let sources = self.may_render.then(|| Sources {
            name: app.name.clone(),
            namespace: app.namespace.clone(),
            instance_name: app.instance_name(world),
            project: self.project_name().into(),
            allowed_repositories: self.project.source_repos.clone(),
            destination_namespace: self.spec.destination.namespace.clone(),
            target: Some(as_asked(target)),
            pinned: pinned.map(as_asked),
            source_integrity_json: signatures::policies_json(&self.project),
            annotations: render_annotations(app),
            source_hydrator_json: self.spec.source_hydrator.as_ref().map(to_json).unwrap_or_default(),
        });
        (intent, sources)
    }
}

/// The Intent of an Application that must not be acted on.
pub fn suspended(app: &Application, world: &World) -> Intent {
    Intent {
        name: app.name.clone(),
        namespace: app.namespace.clone(),
        instance_name: app.instance_name(world),
        settings_id: world.settings.id.clone(),
        operation_state_json: app.status.operation_state.as_ref().map(to_json).unwrap_or_default(),
        suspended: true,
        ..Intent::default()
    }
}

/// Whether the deletion waits for a sync that was asked for before it. The planner sets a limit to that.
pub fn is_deletion_deferred(app: &Application) -> bool {
    let request = app.status.operation_state.as_ref().filter(|state| state.is_request() && !state.is_finished());
    let deleted = app.deleted_at.parse::<jiff::Timestamp>().ok();
    request.zip(deleted).is_some_and(|(request, deleted)| request.started_at.timestamp() <= deleted)
}

fn deletion(app: &Application) -> Deletion {
    let policy =
        app.finalizers.iter().find_map(|finalizer| match finalizer.strip_prefix(names::RESOURCES_FINALIZER)? {
            "" | "/foreground" => Some("foreground"),
            "/background" => Some("background"),
            _ => None,
        });
    // A chart's delete hooks belong to its uninstall, and a compiled Application that goes alone is none.
    let runs_hooks = policy.is_some() || !app.annotations.contains_key(names::COMPILED_FROM);
    Deletion {
        requested_at: app.deleted_at.clone(),
        propagation: policy.unwrap_or_default().into(),
        pre_delete_hooks: runs_hooks && app.has_finalizer(names::PRE_DELETE_FINALIZER),
        post_delete_hooks: runs_hooks && app.has_finalizer(names::POST_DELETE_FINALIZER),
    }
}
