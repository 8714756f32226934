//! Keeps the world current, and completes what the hub's objects lack.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value;
use swell_api::names::SECRET_TYPE;
use swell_cluster::{Data, Hub, Resource, Selection, Watched, loaded};
use swell_policy::settings::RBAC_MAP;
use tokio::sync::watch;

use crate::{
    Api,
    hub::{self, without_managed_fields},
    login::bootstrap,
    settings::{Settings, without_write_secrets},
    world::{Project, World, build, clusters::Registration, role_tokens},
};

const RETRY: Duration = Duration::from_secs(10);
/// How long a refusal may wait to learn whether the policy has just changed.
const POLICY_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn follow(hub: &Hub, mut settings: Settings, worlds: watch::Sender<Option<Arc<World>>>) {
    wait_for_controller(hub).await;
    let mut policy = hub.config_map(RBAC_MAP);
    let mut registered = hub.secrets(&without_write_secrets(SECRET_TYPE));
    let labelled =
        Selection { labels: Some(format!("{SECRET_TYPE}=cluster")), ..Selection::in_namespace(&hub.namespace) };
    let mut clusters =
        hub.mirror(Resource::secrets(), labelled, |secrets| secrets.values().map(Registration::of).collect::<Vec<_>>());
    let mut projects = hub.mirror(Resource::projects(), Selection::in_namespace(&hub.namespace), |objects| {
        let read = |object: &Value| Project {
            spec: swell_api::read("spec", &object["spec"]).map(|(spec, _)| spec).unwrap_or_default(),
            object: without_managed_fields(object.clone()),
        };
        objects.iter().map(|(name, object)| (name.clone(), read(object))).collect::<BTreeMap<_, _>>()
    });
    let mut reported = Vec::new();
    loop {
        let snapshot = settings.look().await;
        let bootstrapped = bootstrap::complete(hub, &snapshot).await;
        let policy_data = loaded(&mut policy).await;
        let (secrets, registrations) = (loaded(&mut registered).await, loaded(&mut clusters).await);
        let (world, mut problems) =
            build(hub, snapshot, policy_data, loaded(&mut projects).await, secrets, registrations);
        problems.extend(
            bootstrapped.as_ref().err().map(|error| format!("cannot complete argocd-secret: {}", error.message)),
        );
        for problem in problems.iter().filter(|problem| !reported.contains(*problem)) {
            tracing::warn!("{problem}");
        }
        reported = problems;
        // At the start, a Secret that was just written is awaited, so that ready means that admin can log in.
        if bootstrapped != Ok(true) || worlds.borrow().is_some() {
            worlds.send_replace(Some(Arc::new(world)));
        }
        tokio::select! {
            () = settings.changed() => {}
            _ = policy.changed() => {}
            _ = registered.changed() => {}
            _ = clusters.changed() => {}
            _ = projects.changed() => {}
            () = tokio::time::sleep(RETRY), if bootstrapped != Ok(false) => {}
        }
    }
}

/// Asks the hub whether its policy is another than `known`'s, and if so waits for the watch to bring it.
pub async fn with_newer_policy(api: &Api, known: &World) -> Option<Arc<World>> {
    let newer = async {
        // The gateway may list this ConfigMap, but not get it.
        let named = format!("metadata.name={RBAC_MAP}");
        let mut stored = api.hub.client.list(&Resource::config_maps(), &api.hub.namespace, &named).await.ok()?.pop()?;
        if serde_json::from_value::<Data>(stored["data"].take()).unwrap_or_default() == *known.policy {
            return None;
        }
        api.settle(|world| world.policy != known.policy).await;
        api.world().ok()
    };
    tokio::time::timeout(POLICY_TIMEOUT, newer).await.ok()?
}

/// The controller creates the namespace and the CRDs. A watch would complain meanwhile, and back off.
async fn wait_for_controller(hub: &Hub) {
    let path = format!("{}?limit=1", Resource::projects().collection_path(&hub.namespace));
    let has_project = |list: &Value| list["items"].as_array().is_some_and(|items| !items.is_empty());
    for tries in 1.. {
        match hub.client.read(&path, "application/json").await {
            // Someone may have deleted every project.
            Ok(list) if has_project(&list) || tries > 20 => return,
            Err(error) if !error.is_not_found() => return,
            _ => tokio::time::sleep(Duration::from_millis(20 * tries.min(100))).await,
        }
    }
}

/// Copies tokens that only a project's spec lists into its status, before a sync from Git can remove them.
pub async fn record_role_tokens(hub: &Hub, mut world: Watched<World>) {
    let record = |project: &mut Value| {
        role_tokens::record_in_status(project);
        Ok(())
    };
    loop {
        let projects = loaded(&mut world).await.projects.clone();
        let mut has_failed = false;
        for (name, project) in projects.iter() {
            let mut recorded = project.object.clone();
            role_tokens::record_in_status(&mut recorded);
            if recorded != project.object
                && let Err(error) = hub::edit(hub, &Resource::projects(), (&hub.namespace, name), record).await
            {
                tracing::warn!(project = name, "cannot record the project's tokens in its status: {}", error.message);
                has_failed = true;
            }
        }
        tokio::select! {
            Ok(()) = world.changed() => {}
            () = tokio::time::sleep(RETRY), if has_failed => {}
            else => return,
        }
    }
}
