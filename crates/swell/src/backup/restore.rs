//! `swell restore`: creates what the hub lacks. It deletes nothing that is deployed, and can be run again at any point.
//!
//! A marker on the hub keeps a running Swell from acting on a part of the backup, also if the restore is interrupted.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use swell_api::{
    handover::{self, RESTORE_MARKER, SET_MANAGER},
    names,
};
use swell_cluster::{ApiError, Hub, Patch, Resource, WriteOptions};
use swell_manifest::{Object, yaml};
use tokio::time::{Instant, sleep};

use super::{core_kinds, foreign_kind, format, name_of, resource_of};
use crate::spoke::HubOptions;

/// With Argo CD's field manager, a parent Application can later remove any field that was restored.
const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: None };
const WRITES_AT_ONCE: usize = 8;
const MAX_ATTEMPTS: usize = 10;
const CRD_TIMEOUT: Duration = Duration::from_secs(60);
/// The parts of an object that a restore compares and replaces.
const CONTENT: [&str; 4] = ["spec", "data", "binaryData", "stringData"];
/// The tokens that were logged out. None of them may become valid again.
const LOGOUTS: &str = "swell-logouts";

/// Holds the arguments of `swell restore`.
#[derive(clap::Args)]
#[group(id = "restore")]
pub struct RestoreOptions {
    /// The backup, or - for standard input
    file: PathBuf,
    /// Replace objects that differ from the backup. On a hub with no Applications, they are replaced anyway
    #[arg(long, env = "SWELL_OVERWRITE")]
    overwrite: bool,
    #[command(flatten)]
    hub: HubOptions,
}

/// What became of one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Created,
    Replaced,
    Unchanged,
    /// It differs from the backup, or is being deleted, and was left as it is.
    Kept,
}

struct Restore {
    hub: Hub,
    /// The marker's creation time, which objects that this restore created are not older than.
    began: String,
    overwrites: bool,
}

pub async fn restore(options: RestoreOptions) -> Result<()> {
    let hub = options.hub.connect().await?;
    let objects = read_file(&options.file).and_then(|text| format::read(&text, &hub.namespace));
    let objects = objects.with_context(|| format!("cannot restore {}", options.file.display()))?;
    prepare(&hub, &objects).await?;
    let restore = Restore::begin(hub, options.overwrite).await.context("cannot begin the restore")?;
    let outcomes = restore.put_all(&objects).await.context(
        "the restore is not complete, and Swell acts on none of it until it is. Remove the cause, and run it again",
    )?;
    match restore
        .hub
        .client
        .delete(&Resource::config_maps(), (&restore.hub.namespace, RESTORE_MARKER), &json!({}))
        .await
    {
        Err(error) if !error.is_not_found() => bail!("cannot delete the ConfigMap {RESTORE_MARKER}: {error}"),
        _ => crate::print(&summary(&outcomes)),
    }
}

fn read_file(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        std::io::stdin().read_to_end(&mut bytes)?;
    } else {
        bytes = std::fs::read(path)?;
    }
    Ok(yaml::decode_strict(&bytes)?.into_owned())
}

/// Creates the namespaces and the CRDs that are missing.
async fn prepare(hub: &Hub, objects: &[Value]) -> Result<()> {
    let namespaces: BTreeSet<_> =
        objects.iter().map(|object| object.namespace()).chain([hub.namespace.as_str()]).collect();
    for name in namespaces.into_iter().filter(|name| !name.is_empty()) {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        ensure(hub, &Resource::namespaces(), &namespace).await?;
    }
    let foreign: BTreeSet<_> = objects.iter().filter_map(foreign_kind).collect();
    for crd in swell_api::crds().into_iter().chain(foreign.iter().map(|kind| kind.crd())) {
        ensure(hub, &Resource::crds(), &crd).await?;
    }
    let used = objects.iter().filter_map(resource_of).chain(core_kinds());
    let paths: BTreeSet<_> = used.map(|resource| resource.collection_path("")).collect();
    let deadline = Instant::now() + CRD_TIMEOUT;
    for path in paths {
        while hub
            .client
            .read(&format!("{path}?limit=1"), "application/json")
            .await
            .is_err_and(|error| error.is_not_found())
        {
            if Instant::now() > deadline {
                bail!("the hub does not serve {path}: install a CRD that has this version");
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
    Ok(())
}

async fn ensure(hub: &Hub, resource: &Resource, object: &Value) -> Result<()> {
    let created = match hub.client.get(resource, "", object.name()).await {
        Ok(None) => {
            hub.client.create(resource, object, WriteOptions { manager: Some("swell"), ..WRITES }).await.map(drop)
        }
        // With rights to one namespace only, an administrator has installed the rest.
        Err(error) if error.is_forbidden() => Ok(()),
        found => found.map(drop),
    };
    match created {
        Err(error) if !error.is_conflict() => bail!("cannot create the {}: {error}", name_of(object)),
        _ => Ok(()),
    }
}

impl Restore {
    /// Sets the marker, or takes up that of an interrupted restore.
    async fn begin(hub: Hub, overwrite: bool) -> Result<Self, ApiError> {
        let (config_maps, client) = (Resource::config_maps(), &hub.client);
        let marker = match client.get(&config_maps, &hub.namespace, RESTORE_MARKER).await? {
            Some(marker) => marker,
            None => {
                // What a new hub has, such as a default project that allows everything, is only what Swell starts with.
                let (applications, _) = client.list_metadata(&Resource::applications(), &hub.namespace, "").await?;
                let is_new = applications.iter().all(|application| application.is_deleting());
                let metadata = json!({"namespace": hub.namespace, "name": RESTORE_MARKER});
                let data = json!({"hubIsNew": is_new.to_string()});
                let marker = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
                client.create(&config_maps, &marker, WRITES).await?
            }
        };
        let overwrites = overwrite || marker["data"]["hubIsNew"] == "true";
        Ok(Self { began: marker.str_at("/metadata/creationTimestamp").to_owned(), overwrites, hub })
    }

    /// No kind is begun unless all before it are complete.
    async fn put_all<'a>(&self, objects: &'a [Value]) -> Result<Vec<(&'a Value, Outcome)>> {
        let (kinds, mut stages) = (core_kinds(), BTreeMap::<_, Vec<_>>::new());
        for (object, resource) in objects.iter().filter_map(|object| Some((object, resource_of(object)?))) {
            let stage = kinds.iter().position(|kind| *kind == resource).unwrap_or(kinds.len());
            stages.entry(stage).or_default().push((object, resource));
        }
        let mut outcomes = Vec::new();
        for stage in stages.values() {
            let put = async |(object, resource): &(&'a Value, Resource)| {
                let outcome = retry(async || self.put(resource, object).await).await;
                outcome
                    .map(|outcome| (*object, outcome))
                    .with_context(|| format!("cannot write the {}", name_of(object)))
            };
            let results: Vec<_> = stream::iter(stage).map(put).buffered(WRITES_AT_ONCE).collect().await;
            outcomes.extend(results.into_iter().collect::<Result<Vec<_>>>()?);
        }
        let members = objects.iter().filter_map(|object| Some((object, object.annotation(format::SET)?)));
        let link = async |(application, set): (&Value, &str)| {
            let linked = retry(async || self.link(application, set).await).await;
            linked.with_context(|| format!("cannot give the {} to its set", name_of(application)))
        };
        let results: Vec<_> = stream::iter(members).map(link).buffered(WRITES_AT_ONCE).collect().await;
        results.into_iter().collect::<Result<()>>().map(|()| outcomes)
    }

    fn has_created(&self, live: &Value) -> bool {
        live.str_at("/metadata/creationTimestamp") >= self.began.as_str()
    }

    async fn put(&self, resource: &Resource, object: &Value) -> Result<Outcome, ApiError> {
        let (client, place) = (&self.hub.client, (object.namespace(), object.name()));
        let mut wanted = object.clone();
        wanted.remove_annotation(format::SET);
        let Some(live) = client.get(resource, place.0, place.1).await? else {
            let created = client.create(resource, &wanted, WRITES).await?;
            return self.put_status(resource, &wanted, &created).await.map(|()| Outcome::Created);
        };
        if live.is_deleting() {
            if live.kind() != "Application" || handover::copied_owner(&live).is_none() {
                return Ok(Outcome::Kept);
            }
            // What `kubectl apply` of a backup has left. It goes without its objects, and the next attempt creates it.
            let mut finalizers = live.list_at("/metadata/finalizers").to_vec();
            finalizers.retain(|name| !name.as_str().is_some_and(handover::is_swells_finalizer));
            let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "finalizers": finalizers}});
            client.patch(resource, place, Patch::Merge, &patch, WRITES).await?;
            return Err(ApiError::local(409, "it is being deleted, and another finalizer holds it"));
        }
        if self.has_created(&live) {
            self.put_status(resource, &wanted, &live).await?;
        }
        let next = overwritten(&live, &wanted);
        if self.overwrites && next != live {
            // Read again, in case its status has just been written.
            let live = client.get(resource, place.0, place.1).await?.unwrap_or(live);
            return client.replace(resource, &overwritten(&live, &wanted), WRITES).await.map(|_| Outcome::Replaced);
        }
        // The generator keeps what it has compiled current.
        let is_same = live.label(names::COMPILED).is_some() || CONTENT.iter().all(|part| next[part] == live[part]);
        Ok(if is_same { Outcome::Unchanged } else { Outcome::Kept })
    }

    /// A create drops the status of a kind that has a subresource for it.
    async fn put_status(&self, resource: &Resource, wanted: &Value, live: &Value) -> Result<(), ApiError> {
        let is_blank =
            live["status"].as_object().is_none_or(|status| status.keys().all(|key| key == "observedGeneration"));
        let has_subresource = ![Resource::applications(), Resource::projects()].contains(resource);
        if !is_blank || !has_subresource {
            return Ok(());
        }
        let Some(status) = wanted["status"].as_object() else { return Ok(()) };
        // Generations start again, so the old one says nothing about this object.
        let mut status = status.clone();
        status.remove("observedGeneration");
        let place = (live.namespace(), live.name());
        self.hub.client.patch_status(resource, place, &json!({ "status": status }), WRITES).await.map(drop)
    }

    /// Gives an Application an owner reference to its set as that is now. A set that may only create would not adopt it.
    async fn link(&self, application: &Value, set: &str) -> Result<(), ApiError> {
        let (client, resource) = (&self.hub.client, Resource::applications());
        let (namespace, name) = (application.namespace(), application.name());
        let is_unowned = |live: &Value| self.has_created(live) && live.list_at("/metadata/ownerReferences").is_empty();
        let Some(live) = client.get(&resource, namespace, name).await?.filter(is_unowned) else { return Ok(()) };
        let set = client.get(&Resource::application_sets(), namespace, set).await?;
        let Some(set) = set.filter(|set| !set.is_deleting()) else { return Ok(()) };
        let owner = json!({
            "apiVersion": set.api_version(), "kind": set.kind(), "name": set.name(), "uid": set.uid(),
            "controller": true, "blockOwnerDeletion": true,
        });
        let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "ownerReferences": [owner]}});
        let as_the_set = WriteOptions { manager: Some(SET_MANAGER), ..WRITES };
        client.patch(&resource, (namespace, name), Patch::Merge, &patch, as_the_set).await.map(drop)
    }
}

/// A running Swell writes the same objects.
async fn retry<T>(attempt: impl AsyncFn() -> Result<T, ApiError>) -> Result<T, ApiError> {
    for _ in 1..MAX_ATTEMPTS {
        match attempt().await {
            Err(error) if error.is_conflict() => {}
            result => return result,
        }
    }
    attempt().await
}

/// The live object with the backup's content. Labels and annotations that the backup lacks stay, and so does a suspension.
pub(super) fn overwritten(live: &Value, wanted: &Value) -> Value {
    let mut next = live.clone();
    // A project's status lists its tokens.
    let status = (live.kind() == "AppProject").then_some("status");
    for part in CONTENT.into_iter().chain(status) {
        match (wanted.get(part), next.as_object_mut()) {
            (Some(content), Some(fields)) => drop(fields.insert(part.into(), content.clone())),
            (None, Some(fields)) => drop(fields.remove(part)),
            (_, None) => {}
        }
    }
    let entries = |map: &Value| map.as_object().cloned().into_iter().flatten();
    for map in ["labels", "annotations"] {
        entries(&wanted["metadata"][map]).for_each(|(key, value)| next["metadata"][map][key] = value);
    }
    if (live.kind(), live.name()) == ("Secret", LOGOUTS) {
        entries(&live["data"]).for_each(|(key, value)| next["data"][key] = value);
    }
    next
}

fn summary(outcomes: &[(&Value, Outcome)]) -> String {
    let with = |wanted| outcomes.iter().filter(move |(_, outcome)| *outcome == wanted).map(|(object, _)| *object);
    let mut text: String = with(Outcome::Replaced).map(|object| format!("replaced {}\n", name_of(object))).collect();
    text.extend(with(Outcome::Kept).map(|object| format!("kept     {}\n", name_of(object))));
    let [created, replaced, unchanged, kept] =
        [Outcome::Created, Outcome::Replaced, Outcome::Unchanged, Outcome::Kept].map(|outcome| with(outcome).count());
    text += &format!("{created} objects were created, {replaced} replaced, and {unchanged} were there already.\n");
    if kept > 0 {
        text +=
            &format!("{kept} differ from the backup or are being deleted, and were kept. --overwrite replaces them.\n");
    }
    let is_swells_secret = |object: &Value| {
        object.label("app.kubernetes.io/name") == Some("swell") && object["data"]["secret"].is_string()
    };
    if with(Outcome::Replaced).any(is_swells_secret) {
        text += "The installation's secret was replaced: delete all of Swell's Pods, and NATS's volumes.\n";
    }
    text
}
