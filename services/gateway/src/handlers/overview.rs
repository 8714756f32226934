//! All that an Application's page shows, as one stream: a browser opens few connections to one host.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::names;
use swell_cluster::Watched;
use swell_diagnosis::{Automation, State, diagnose};
use swell_manifest::{Object, ObjectKey};
use tokio::sync::broadcast::Receiver;

use super::{
    diagnosis::{Gathered, gather},
    flux,
    objects::show_tree,
    operations::{rollback_action, status_of},
};
use crate::{
    cache::{Event, key_of, next_change},
    call::{Call, Stream},
    error::{Error, Result},
    world::World,
};

/// A Pod can change without a change to its Application's status.
const POLL_UNSETTLED: Duration = Duration::from_secs(2);
const POLL_SETTLED: Duration = Duration::from_secs(10);
/// A page that is left open may keep a shard busy for one part of its time in this many.
const DUTY: u32 = 5;

struct Watch {
    call: Call,
    events: Receiver<Event>,
    /// Settings and rights.
    worlds: Watched<World>,
    /// `None` before the first look at the cluster.
    gathered: Option<Gathered>,
    shown: Value,
    /// The Application has changed since the cluster was last looked at.
    is_stale: bool,
    rested_at: Instant,
}

pub async fn watch(call: Call) -> Result<Stream> {
    let (events, mut worlds) = (call.api.applications.subscribe(), call.api.world.clone());
    worlds.mark_unchanged();
    let watch =
        Watch { call, events, worlds, gathered: None, shown: Value::Null, is_stale: true, rested_at: Instant::now() };
    let overviews = stream::try_unfold(watch, |mut watch| async {
        loop {
            let overview = watch.overview();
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
        self.gathered = Some(gather(&self.call).await);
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
            call.app = entry.object();
        }
        Ok(())
    }

    fn overview(&self) -> Value {
        let (call, nothing) = (&self.call, Gathered::default());
        let (app, gathered) = (&call.app, self.gathered.as_ref().unwrap_or(&nothing));
        let may = |resource, action: &str| call.may(resource, action, &call.rbac_name(app));
        let operation = status_of(app).ok().and_then(|status| status.operation_state).unwrap_or_default();
        let template = Some(call.world.setting("swell.ui.traceURL"))
            .filter(|url| !url.is_empty() && !operation.trace_id().is_empty());
        json!({
            "application": app,
            "state": State::of(app),
            "automation": Automation::of(app).name(),
            "findings": diagnose(app, &gathered.evidence, Timestamp::now()),
            "tree": self.gathered.as_ref().map(|gathered| show_tree(&gathered.nodes)),
            "gap": gathered.gap,
            "waves": operation.waves(),
            "trace": {"id": operation.trace_id(), "url": template.map(|url| url.replace("{traceId}", operation.trace_id()))},
            "parent": parent(call),
            "compiledFrom": origin(call),
            "allowed": {
                "sync": may("applications", "sync"),
                "rollback": may("applications", &rollback_action(call)),
                "update": may("applications", "update"),
                "delete": may("applications", "delete"),
                "logs": may("logs", "get"),
            },
        })
    }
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
