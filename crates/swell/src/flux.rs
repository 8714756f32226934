//! `swell flux`: one verb that writes to the hub, and those that talk to a gateway.

use std::{collections::HashMap, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use swell_api::{foreign::FLUX, handover, names};
use swell_cluster::{ApiError, Hub, Patch, Resource, WriteOptions};
use swell_manifest::Object;

use crate::{
    backup::{list_foreign, name_of, resource_of},
    spoke::HubOptions,
};

const SETTING: &str = "swell.flux.enabled";
const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("swell") };
/// A running Swell may write an Application once more before it has seen the setting.
const MAX_ROUNDS: usize = 20;
const SETTLING: Duration = Duration::from_secs(1);

/// Holds the arguments of `swell flux`.
#[derive(clap::Args)]
#[group(id = "flux")]
pub struct FluxOptions {
    #[command(flatten)]
    gateway: swell_client::Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Online(swell_client::flux::Command),
    /// Stops Swell running Flux's objects, so that Flux can be started again. Nothing that is deployed is deleted
    HandBack(HubOptions),
}

pub fn run(options: FluxOptions) -> Result<ExitCode> {
    match options.command {
        Command::Online(command) => Ok(swell_client::flux::run(command, &options.gateway)),
        Command::HandBack(hub) => crate::block_on(hand_back(hub)).map(|()| ExitCode::SUCCESS),
    }
}

async fn hand_back(hub: HubOptions) -> Result<()> {
    let hub = hub.connect().await?;
    let patch = json!({"data": {SETTING: "false"}});
    let settings = (hub.namespace.as_str(), "argocd-cm");
    hub.client.patch(&Resource::config_maps(), settings, Patch::Merge, &patch, WRITES).await.with_context(|| {
        format!("cannot set {SETTING} in argocd-cm: check that the hub's --namespace is {}", hub.namespace)
    })?;

    let mut dropped = 0;
    for _ in 0..MAX_ROUNDS {
        tokio::time::sleep(SETTLING).await;
        let (deleting, left): (Vec<_>, Vec<_>) =
            compiled(&hub, &Resource::applications()).await?.into_iter().partition(|app| app.is_deleting());
        prepare_objects(&hub, &left).await?;
        if left.is_empty() {
            return finish(&hub, dropped, &deleting).await;
        }
        for application in &left {
            match drop_application(&hub, application).await {
                Ok(()) => dropped += 1,
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => bail!("cannot remove the Application {}: {error}", application.name()),
            }
        }
    }
    bail!("Swell keeps compiling Flux's objects: something sets {SETTING} in argocd-cm again. Change it there first")
}

/// Suspends each of Flux's objects whose Application a person has suspended, and takes off the condition that Swell has
/// stood back, which Flux would leave there.
async fn prepare_objects(hub: &Hub, applications: &[Value]) -> Result<()> {
    let suspended: HashMap<_, _> = (applications.iter())
        .filter_map(|app| app.annotation(names::COMPILED_FROM).zip(app.annotation(names::SUSPENDED)))
        .collect();
    for kind in FLUX {
        for object in list_foreign(hub, kind).await? {
            let Some(resource) = resource_of(&object) else { continue };
            let place = (object.namespace(), object.name());
            let (own, others): (Vec<_>, Vec<_>) =
                object.list_at("/status/conditions").iter().partition(|one| one["type"] == handover::OTHER_CONTROLLER);
            if !own.is_empty() {
                let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": {"conditions": others}});
                match hub.client.patch_status(&resource, place, &patch, WRITES).await {
                    Err(error) if !error.is_conflict() => {
                        bail!("cannot write the status of {}: {error}", name_of(&object))
                    }
                    _ => {}
                }
            }
            if let Some(user) = suspended.get(format!("{}/{}/{}", kind.kind, place.0, place.1).as_str()) {
                let patch = json!({"metadata": {"annotations": {names::SUSPENDED: user}}, "spec": {"suspend": true}});
                let written = hub.client.patch(&resource, place, Patch::Merge, &patch, WRITES).await;
                written.with_context(|| format!("cannot suspend {}", name_of(&object)))?;
            }
        }
    }
    Ok(())
}

/// What the generator has made for Flux's objects.
async fn compiled(hub: &Hub, resource: &Resource) -> Result<Vec<Value>> {
    let listed = hub.client.list(resource, &hub.namespace, "").await;
    let mut objects = listed.with_context(|| format!("cannot list the {}", resource.plural))?;
    objects.retain(|object| object.label(names::COMPILED) == Some("flux"));
    Ok(objects)
}

/// The controller puts no finalizer back on a paused Application, and the delete is conditional on that.
async fn drop_application(hub: &Hub, application: &Value) -> Result<(), ApiError> {
    let (resource, place) = (Resource::applications(), (application.namespace(), application.name()));
    let annotations = json!({handover::PAUSED: "it is being handed back to Flux: run `swell flux hand-back` again"});
    let patch = json!({"metadata": {"uid": application.uid(), "finalizers": null, "annotations": annotations}});
    let freed = hub.client.patch(&resource, place, Patch::Merge, &patch, WRITES).await?;
    let options = json!({"preconditions": {"resourceVersion": freed.resource_version()}});
    hub.client.delete(&resource, place, &options).await.map(drop)
}

/// Removes Swell's copies of credentials and values, unless a removal that began earlier still needs them.
async fn finish(hub: &Hub, dropped: usize, deleting: &[Value]) -> Result<()> {
    if let Some(application) = deleting.first() {
        let (name, origin) = (application.name(), application.annotation(names::COMPILED_FROM).unwrap_or_default());
        bail!("Swell is still removing what {origin} deployed: see `swell why {name}`, and run this again when it has");
    }
    for secret in compiled(hub, &Resource::secrets()).await? {
        match hub.client.delete(&Resource::secrets(), (secret.namespace(), secret.name()), &json!({})).await {
            Err(error) if !error.is_not_found() => bail!("cannot remove the Secret {}: {error}", secret.name()),
            _ => {}
        }
    }
    crate::print(&format!(
        "Swell no longer runs Flux's objects. {dropped} Applications were removed, and all that they deployed stays.\n\
         If Helm or Git manages argocd-cm, turn {SETTING} off there too. Then start Flux's controllers.\n"
    ))
}
