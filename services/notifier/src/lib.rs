//! Tells people and systems what happens to Applications, as `argocd-notifications-cm` says.
//!
//! On the hub it watches Applications, AppProjects and ConfigMaps, and the Secret `argocd-notifications-secret`;
//! it patches Applications' annotations, and creates Events. Only one may be active at a time.

mod application;
mod config;
mod courier;
mod expr;
mod fields;
mod helpers;
mod inquiry;
mod ledger;
mod receivers;
mod subscriptions;
mod templates;
mod warnings;
mod world;

use std::{collections::HashMap, sync::Arc};

use futures::StreamExt;
use serde_json::json;
use swell_cluster::{Change, Hub, Resource, Selection, Store, WriteOptions};
use swell_credentials::Key;
use swell_manifest::Object;
use swell_service::{Context, Ready};
use swell_telemetry::metrics::Table;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio_util::task::TaskTracker;

use self::{
    courier::Courier,
    inquiry::Inquiry,
    warnings::Warnings,
    world::{Scope, World, WorldWatch},
};

const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("swell-notifier") };
const WRITES_AT_ONCE: usize = 4;

static PROBLEMS: Table = Table::new(
    "swell_notifications_settings_problems",
    "Settings of notifications that are wrong or not honoured.",
    &[],
);

struct Shared {
    hub: Hub,
    key: Key,
    courier: Courier,
    inquiry: Inquiry,
    warnings: Warnings,
    writes: Semaphore,
}

pub async fn run(context: Context, hub: Hub) -> anyhow::Result<()> {
    let (ready, tasks) = (context.readiness.register("notifier"), TaskTracker::new());
    let mut watch = WorldWatch::start(&hub);
    let Some(world) = context.shutdown.run_until_cancelled(watch.current()).await else { return Ok(()) };
    let (worlds, world) = watch::channel(world);
    let settings =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": hub.namespace, "name": config::CONFIG_MAP});
    let shared = Arc::new(Shared {
        key: context.bus.key("notifications"),
        courier: Courier::new(world, context.shutdown.clone()),
        inquiry: Inquiry::new(&context.bus),
        warnings: Warnings::start(hub.client.clone(), settings),
        writes: Semaphore::new(WRITES_AT_ONCE),
        hub,
    });

    // Outlives the tasks, which take a closed channel for a deleted Application.
    let mut applications = HashMap::new();
    tokio::select! {
        () = context.shutdown.cancelled() => {}
        () = follow_settings(watch, &worlds, shared.warnings.clone()) => {}
        () = serve(&shared, &mut applications, &tasks, ready) => {}
    }
    tasks.close();
    tasks.wait().await;
    Ok(())
}

async fn follow_settings(mut watch: WorldWatch, worlds: &watch::Sender<Arc<World>>, mut warnings: Warnings) {
    loop {
        let world = worlds.borrow().clone();
        warnings.set(world.config.problems.clone(), &world.config);
        let _count = PROBLEMS.row(&[], world.config.problems.len() as f64);
        watch.changed().await;
        worlds.send_replace(watch.current().await);
    }
}

/// Where each Application's versions go, by its uid.
type Applications = HashMap<String, mpsc::UnboundedSender<Box<str>>>;

async fn serve(shared: &Arc<Shared>, applications: &mut Applications, tasks: &TaskTracker, ready: Ready) {
    let mut worlds = shared.courier.world.clone();
    // With no service to send to, the notifier costs nothing.
    if !worlds.borrow().is_configured {
        ready.set();
        let _ = worlds.wait_for(|world| world.is_configured).await;
    }
    let follow_applications = async {
        let mut store = None;
        loop {
            let scope = worlds.borrow().scope.clone();
            tokio::select! {
                () = distribute(shared, scope.as_ref(), &mut store, applications, tasks, &ready) => {}
                () = async { drop(worlds.wait_for(|world| world.scope != scope).await) } => {}
            }
        }
    };
    tokio::join!(shared.inquiry.follow_clusters(), follow_applications);
}

async fn distribute(
    shared: &Arc<Shared>,
    scope: Option<&Scope>,
    store: &mut Option<Store>,
    applications: &mut Applications,
    tasks: &TaskTracker,
    ready: &Ready,
) {
    let Some(Scope { other_namespaces, labels }) = scope else {
        *store = None;
        applications.clear();
        ready.set();
        return std::future::pending().await;
    };
    let home = shared.hub.namespace.as_str();
    let is_ours =
        |namespace: &str| namespace == home || swell_policy::namespace_listed(other_namespaces.split(','), namespace);
    let selection = Selection {
        labels: Some(labels.clone()).filter(|labels| !labels.is_empty()),
        ..Selection::in_namespace(if other_namespaces.is_empty() { home } else { "" })
    };
    let watch = shared.hub.watch(&Resource::applications(), selection);
    let store = match store {
        Some(store) => {
            store.switch_to(watch);
            store
        }
        None => store.insert(watch),
    };
    while let Some(change) = store.next().await {
        match change {
            Change::Listing => {}
            Change::Listed => ready.set(),
            Change::Put(mut app) if is_ours(app.namespace()) => {
                app["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
                let versions = applications.entry(app.uid().to_owned()).or_insert_with(|| {
                    let (sender, versions) = mpsc::unbounded_channel();
                    tasks.spawn(application::Task::new(shared.clone(), &app).run(versions));
                    sender
                });
                let _ = versions.send(app.to_string().into());
            }
            Change::Put(app) | Change::Deleted(app) => drop(applications.remove(app.uid())),
            Change::Failed(error) => tracing::warn!(service = "notifier", %error, "cannot watch Applications"),
        }
    }
}
