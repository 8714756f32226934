//! All that an Application's page shows, as one stream: a browser opens few connections to one host.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use swell_api::{SelectedResource, WaveTime, names};
use swell_cluster::Watched;
use swell_diagnosis::{Automation, Finding, State, diagnose};
use swell_manifest::{Object, ObjectKey};
use tokio::sync::broadcast::Receiver;

use super::{
    diagnosis::{Gathered, gather},
    flux,
    objects::Tree,
    operations::{rollback_action, status_of},
    schemas::Application,
};
use crate::{
    cache::{Event, key_of, next_change},
    call::Call,
    error::{Error, Result},
    reply::Stream,
    requests::swell::ApplicationName,
    world::World,
};

/// A Pod can change without a change to its Application's status.
const POLL_UNSETTLED: Duration = Duration::from_secs(2);
const POLL_SETTLED: Duration = Duration::from_secs(10);
/// A page that is left open may keep a shard busy for one part of its time in this many.
const DUTY: u32 = 5;

/// An overview holds all that an Application's page shows.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview<'a> {
    #[schemars(with = "Application")]
    application: &'a Value,
    state: State,
    automation: Automation,
    findings: Vec<Finding>,
    /// This is null until the cluster has been looked at.
    tree: Option<Tree<'a>>,
    /// Why the live objects could not be read.
    gap: Option<&'a str>,
    waves: Vec<WaveTime>,
    trace: Trace<'a>,
    parent: Option<String>,
    /// The Flux object that the Application runs.
    #[schemars(with = "Option<SelectedResource>")]
    compiled_from: Option<ObjectKey>,
    allowed: Allowed,
}

#[derive(Serialize, JsonSchema)]
struct Trace<'a> {
    id: &'a str,
    url: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Allowed {
    sync: bool,
    rollback: bool,
    update: bool,
    delete: bool,
    logs: bool,
}

struct Watch {
    call: Call,
    events: Receiver<Event>,
    /// Settings and rights.
    worlds: Watched<World>,
    /// `None` before the first look at the cluster.
    gathered: Option<Arc<Gathered>>,
    shown: Value,
    /// The Application has changed since the cluster was last looked at.
    is_stale: bool,
    rested_at: Instant,
}

pub async fn watch(call: Call, _: ApplicationName) -> Result<Stream> {
    let (events, mut worlds) = (call.api.applications.subscribe(), call.api.world.clone());
    worlds.mark_unchanged();
    let watch =
        Watch { call, events, worlds, gathered: None, shown: Value::Null, is_stale: true, rested_at: Instant::now() };
    let overviews = stream::try_unfold(watch, |mut watch| async {
        loop {
            let gathered = watch.gathered.clone();
            let overview = watch.call.compute(move |call| Ok(overview(call, gathered.as_deref()))).await?;
            if overview != watch.shown {
                watch.shown = overview.clone();
                return Ok(Some((overview, watch)));
            }
            watch.advance().await?;
        }
    });
    Ok(overviews.boxed())
}

impl Watch {
    /// A change to the Application is shown at once, and the cluster is looked at when that is due.
    async fn advance(&mut self) -> Result<()> {
        let poll = if State::of(&self.call.app) == State::Synced { POLL_SETTLED } else { POLL_UNSETTLED };
        let due = if self.is_stale { self.rested_at } else { self.rested_at + poll };
        let key = key_of(&self.call.app);
        let changed = tokio::select! {
            () = next_change(&mut self.events, &key) => true,
            Ok(()) = self.worlds.changed() => true,
            () = tokio::time::sleep_until(due.into()) => false,
        };
        if changed && Instant::now() < due {
            self.is_stale = true;
            return self.reload();
        }
        let started = Instant::now();
        self.gathered = Some(gather(&self.call).await.into());
        self.rested_at = Instant::now() + (started.elapsed() * DUTY).min(POLL_SETTLED);
        let version = self.call.app.resource_version().to_owned();
        self.reload()?;
        self.is_stale = self.call.app.resource_version() != version;
        Ok(())
    }

    fn reload(&mut self) -> Result<()> {
        let call = &mut self.call;
        call.world = call.api.world()?;
        let gone = || Error::not_found(format!("{} has been deleted", call.app.name()));
        let entry = call.api.applications.get(call.app.namespace(), call.app.name()).ok_or_else(gone)?;
        if !call.may_get(&entry) {
            return Err(Error::denied());
        }
        // The first one was read from the API server, which the cache may lag behind.
        if entry.version >= call.app.version_number() {
            call.app = entry.object().into();
        }
        Ok(())
    }
}

fn overview(call: &Call, gathered: Option<&Gathered>) -> Value {
    let (app, nothing) = (&*call.app, Gathered::default());
    let found = gathered.unwrap_or(&nothing);
    let may = |resource, action: &str| call.may(resource, action, &call.rbac_name(app));
    let operation = status_of(app).ok().and_then(|status| status.operation_state).unwrap_or_default();
    let (template, id) = (call.world.setting("swell.ui.traceURL"), operation.trace_id());
    let has_link = !template.is_empty() && !id.is_empty();
    json!(Overview {
        application: app,
        state: State::of(app),
        automation: Automation::of(app),
        findings: diagnose(app, &found.evidence, Timestamp::now()),
        tree: gathered.map(|gathered| Tree::of(&gathered.nodes)),
        gap: found.gap.as_deref(),
        waves: operation.waves(),
        trace: Trace { id, url: has_link.then(|| template.replace("{traceId}", id)) },
        parent: parent(call),
        compiled_from: origin(call),
        allowed: Allowed {
            sync: may("applications", "sync"),
            rollback: may("applications", &rollback_action(call)),
            update: may("applications", "update"),
            delete: may("applications", "delete"),
            logs: may("logs", "get"),
        },
    })
}

/// The Flux object that it runs, if the caller may see it.
fn origin(call: &Call) -> Option<ObjectKey> {
    let entry = call.api.applications.get(call.app.namespace(), call.app.name())?;
    flux::origin_of(call, &entry)
        .filter(|key| call.may("applications", "get", &flux::rbac_name(&key.namespace, &key.name)))
}

/// The Application that deploys this one, as `namespace/name`, if the caller may see it.
fn parent(call: &Call) -> Option<String> {
    let by_annotation = call.app.annotation(names::TRACKING_ID).and_then(|id| id.split(':').next());
    let instance = by_annotation.or_else(|| call.app.label(call.world.instance_label()))?;
    let (namespace, name) = instance.split_once('_').unwrap_or((&call.world.namespace, instance));
    let entry = call.api.applications.get(namespace, name).filter(|entry| call.may_get(entry))?;
    let is_listed = |resource: &Value| resource["kind"] == "Application" && resource["name"] == call.app.name();
    entry.object().list_at("/status/resources").iter().any(is_listed).then(|| format!("{namespace}/{name}"))
}
