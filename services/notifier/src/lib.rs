//! Tells people and systems what happens to Applications, as `argocd-notifications-cm` says.
//!
//! On the hub it watches Applications, AppProjects and ConfigMaps, and the Secret `argocd-notifications-secret`,
//! with self-service in other namespaces too. It patches Applications' annotations, and creates Events. Only one may be
//! active at a time.

mod application;
mod config;
mod delivery_log;
mod details;
mod dispatcher;
mod expr;
mod fields;
mod helpers;
mod hub_state;
mod receivers;
mod subscriptions;
mod templates;
mod tenants;
mod warnings;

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
    details::Details,
    dispatcher::Dispatcher,
    hub_state::{AppFilter, HubState, HubStateWatch},
    warnings::Warnings,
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
    dispatcher: Dispatcher,
    details: Details,
    warnings: Warnings,
    writes: Semaphore,
}

pub async fn run(context: Context, hub: Hub) -> anyhow::Result<()> {
    let (ready, tasks) = (context.readiness.register("notifier"), TaskTracker::new());
    let mut watch = HubStateWatch::start(&hub);
    let Some(hub_state) = context.shutdown.run_until_cancelled(watch.current()).await else { return Ok(()) };
    let (hub_states, hub_state) = watch::channel(hub_state);
    let settings =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": hub.namespace, "name": config::CONFIG_MAP});
    let shared = Arc::new(Shared {
        key: context.bus.key("notifications"),
        dispatcher: Dispatcher::new(hub_state, context.shutdown.clone()),
        details: Details::new(&context.bus),
        warnings: Warnings::start(hub.client.clone(), settings),
        writes: Semaphore::new(WRITES_AT_ONCE),
        hub,
    });

    // Outlives the tasks, which take a closed channel for a deleted Application.
    let mut applications = HashMap::new();
    tokio::select! {
        () = context.shutdown.cancelled() => {}
        () = follow_settings(watch, &hub_states, shared.warnings.clone()) => {}
        () = serve(&shared, &mut applications, &tasks, ready) => {}
    }
    tasks.close();
    tasks.wait().await;
    Ok(())
}

async fn follow_settings(mut watch: HubStateWatch, hub_states: &watch::Sender<Arc<HubState>>, mut warnings: Warnings) {
    let mut of_tenants = HashMap::<String, Warnings>::new();
    loop {
        let hub_state = hub_states.borrow().clone();
        warnings.set(hub_state.config.problems.clone(), &hub_state.config);
        of_tenants.retain(|namespace, _| hub_state.tenants.contains_key(namespace));
        for (namespace, config) in hub_state.tenants.iter() {
            let metadata = json!({"namespace": namespace, "name": config::CONFIG_MAP});
            let about = || warnings.about(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
            of_tenants.entry(namespace.clone()).or_insert_with(about).set(config.problems.clone(), config);
        }
        let _count = PROBLEMS.row(&[], hub_state.config.problems.len() as f64);
        watch.changed().await;
        hub_states.send_replace(watch.current().await);
    }
}

/// Where each Application's versions go, by its uid.
type Applications = HashMap<String, mpsc::UnboundedSender<Box<str>>>;

async fn serve(shared: &Arc<Shared>, applications: &mut Applications, tasks: &TaskTracker, ready: Ready) {
    let mut hub_states = shared.dispatcher.hub_state.clone();
    // With no service to send to, the notifier costs nothing.
    if !hub_states.borrow().is_configured {
        ready.set();
        let _ = hub_states.wait_for(|hub_state| hub_state.is_configured).await;
    }
    let follow_applications = async {
        let mut store = None;
        loop {
            let scope = hub_states.borrow().scope.clone();
            tokio::select! {
                () = distribute(shared, scope.as_ref(), &mut store, applications, tasks, &ready) => {}
                () = async { drop(hub_states.wait_for(|hub_state| hub_state.scope != scope).await) } => {}
            }
        }
    };
    tokio::join!(shared.details.follow_clusters(), follow_applications);
}

async fn distribute(
    shared: &Arc<Shared>,
    scope: Option<&AppFilter>,
    store: &mut Option<Store>,
    applications: &mut Applications,
    tasks: &TaskTracker,
    ready: &Ready,
) {
    let Some(AppFilter { other_namespaces, labels }) = scope else {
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
