//! Reconcile, suspend and resume: the same writes as the `flux` program's.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use swell_api::{foreign, names};
use swell_diagnosis::flux::{self, Lookup, Progress, REQUESTED_AT};
use swell_manifest::{Object, ObjectKey};

use super::{Visible, absent, rbac_name, summary};
use crate::{
    WATCH_TIMEOUT,
    call::Call,
    error::{Code, Error, Result},
    foreign::Snapshot,
    hub,
    requests::swell::{FluxName, ReconcileRequest},
};

/// Each source has this long to answer. Flux gives a fetch as long by default.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(60);

/// A verb is something that a user can ask of a Flux object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "FluxVerb")]
pub enum Verb {
    Reconcile,
    ReconcileWithSource,
    Suspend,
    Resume,
}

impl Verb {
    pub const ALL: [Self; 4] = [Self::Reconcile, Self::ReconcileWithSource, Self::Suspend, Self::Resume];

    pub fn applies_to(self, object: &Value) -> bool {
        match self {
            Self::Reconcile => !flux::is_static(object),
            Self::ReconcileWithSource => {
                !flux::is_static(object) && (!flux::is_source(object) || object.kind() == "HelmChart")
            }
            Self::Suspend | Self::Resume => object.kind() != foreign::EXTERNAL_ARTIFACT.kind,
        }
    }

    /// Whether the caller can do it now. The page asks this too, so its buttons agree with the routes.
    pub fn check(self, hub: &Visible, object: &Value) -> Result<()> {
        let (key, is_switch) = (ObjectKey::of(object), matches!(self, Self::Suspend | Self::Resume));
        let action = if is_switch { "update" } else { "sync" };
        hub.call.require("applications", action, &rbac_name(&key.namespace, &key.name))?;
        if object.is_deleting() {
            return Err(Error::new(Code::Aborted, format!("{key} is being deleted")));
        }
        match self {
            Self::Suspend | Self::Resume if self.applies_to(object) => Ok(()),
            Self::Suspend | Self::Resume => {
                Err(Error::precondition(format!("{key} cannot be suspended: suspend what makes it")))
            }
            _ if flux::is_static(object) => {
                Err(Error::precondition(format!("{key} has no controller that reconciles it on request")))
            }
            _ if flux::is_suspended(object) => Err(Error::precondition(format!("{key} is suspended: resume it first"))),
            Self::ReconcileWithSource => sources(hub, object).map(drop),
            Self::Reconcile => Ok(()),
        }
    }
}

/// Returns the sources to reconcile first, in order. One may be another team's, so each needs its own right.
fn sources<'a>(hub: &Visible<'a>, object: &Value) -> Result<Vec<&'a Value>> {
    let mut sources = Vec::new();
    for (key, lookup) in flux::sources_of(object, hub).into_iter().rev() {
        let is_static = key.kind == foreign::EXTERNAL_ARTIFACT.kind || lookup.found().is_some_and(flux::is_static);
        if is_static {
            continue;
        }
        if matches!(lookup, Lookup::Unknown) || !hub.may("sync", &key.namespace, &key.name) {
            return Err(Error::new(Code::PermissionDenied, format!("permission denied for its source {key}")));
        }
        let source = hub.snapshot.find(&key).found();
        let source = source.ok_or_else(|| Error::precondition(format!("its source {key} does not exist")))?;
        Verb::Reconcile.check(hub, source)?;
        sources.push(source);
    }
    Ok(sources)
}

/// Returns the object as the watch has it once the write has come back, with the write's `resourceVersion` at least.
async fn edit(hub: &Visible<'_>, object: &Value, verb: Verb, change: impl Fn(&mut Value)) -> Result<Value> {
    let (api, key) = (&hub.call.api, ObjectKey::of(object));
    let resource = hub.snapshot.resource(&key).ok_or_else(|| absent(&key))?;
    let written = hub::edit(&api.hub, resource, (&key.namespace, &key.name), |latest| {
        if latest.is_null() {
            return Err(absent(&key));
        }
        verb.check(hub, latest).map(|()| change(latest))
    });
    let version = written.await?.version_number();
    let is_seen = |snapshot: &Snapshot| snapshot.find(&key).found().is_none_or(|seen| seen.version_number() >= version);
    let snapshot = api.foreign.wait(WATCH_TIMEOUT, is_seen).await;
    let mut answer = json!(summary(snapshot.find(&key).found().unwrap_or(object)));
    answer["resourceVersion"] = version.to_string().into();
    Ok(answer)
}

async fn request_reconcile(hub: &Visible<'_>, object: &Value, also: &[&str]) -> Result<Value> {
    let now = Timestamp::now().to_string();
    let annotate =
        |object: &mut Value| also.iter().chain([&REQUESTED_AT]).for_each(|key| object.set_annotation(key, &now));
    edit(hub, object, Verb::Reconcile, annotate).await
}

/// Returns once the source has answered, or its consumer would apply the old revision again.
async fn fetch(hub: &Visible<'_>, source: &Value) -> Result<()> {
    let key = ObjectKey::of(source);
    let requested = request_reconcile(hub, source, &[]).await;
    hub.call.audit_further(&rbac_name(&key.namespace, &key.name), &key.kind, requested.as_ref().err());
    let version: u64 = requested?.str_at("/resourceVersion").parse().unwrap_or_default();
    let progress = |snapshot: &Snapshot| {
        let seen = snapshot.find(&key).found()?;
        let progress = if seen.version_number() < version { Progress::Pending } else { Progress::of(seen) };
        Some((progress, flux::condition(seen, "Ready").str_at("/message").to_owned()))
    };
    let has_answered = |snapshot: &Snapshot| !matches!(progress(snapshot), Some((Progress::Pending, _)));
    match progress(&hub.call.api.foreign.wait(SOURCE_TIMEOUT, has_answered).await).ok_or_else(|| absent(&key))? {
        (Progress::Ready, _) => Ok(()),
        (Progress::Pending, _) => {
            let seconds = SOURCE_TIMEOUT.as_secs();
            let message = format!("its source {key} has not answered in {seconds} s: check that its controller runs");
            Err(Error::new(Code::DeadlineExceeded, message))
        }
        (_, message) => Err(Error::precondition(format!("its source {key} has failed: {message}"))),
    }
}

pub async fn reconcile(call: Call, request: ReconcileRequest) -> Result<Value> {
    let snapshot = call.api.foreign.snapshot().await;
    let hub = Visible { call: &call, snapshot: &snapshot };
    let object = hub.named(&FluxName { kind: request.kind, namespace: request.namespace, name: request.name })?;
    let flags = [(request.force, "reconcile.fluxcd.io/forceAt"), (request.reset, "reconcile.fluxcd.io/resetAt")];
    let also: Vec<_> = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, key)| key).collect();
    if !also.is_empty() && object.kind() != foreign::HELM_RELEASE.kind {
        return Err(Error::invalid("force and reset are only for a HelmRelease"));
    }
    if request.with_source {
        Verb::Reconcile.check(&hub, object)?;
        for source in sources(&hub, object)? {
            fetch(&hub, source).await?;
        }
    }
    request_reconcile(&hub, object, &also).await
}

pub async fn suspend(call: Call, request: FluxName) -> Result<Value> {
    let snapshot = call.api.foreign.snapshot().await;
    let hub = Visible { call: &call, snapshot: &snapshot };
    let change = |object: &mut Value| {
        if !flux::is_suspended(object) {
            object["spec"]["suspend"] = true.into();
            object.set_annotation(names::SUSPENDED, &call.caller.username);
        }
    };
    edit(&hub, hub.named(&request)?, Verb::Suspend, change).await
}

pub async fn resume(call: Call, request: FluxName) -> Result<Value> {
    let snapshot = call.api.foreign.snapshot().await;
    let hub = Visible { call: &call, snapshot: &snapshot };
    let change = |object: &mut Value| {
        object.get_mut("spec").and_then(Value::as_object_mut).map(|spec| spec.remove("suspend"));
        object.remove_annotation(names::SUSPENDED);
    };
    edit(&hub, hub.named(&request)?, Verb::Resume, change).await
}
