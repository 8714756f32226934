//! `swell backup`: reads the hub, and writes nothing to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use swell_api::foreign::{CLUSTER_REPORT, CLUSTER_SUMMARY, FLUX, FLUX_INSTANCE, Kind, SVELTOS, SVELTOS_CLUSTER};
use swell_cluster::{Data, Hub, Resource};
use swell_manifest::{Object, ObjectKey};
use swell_policy::{
    glob_matches, namespace_listed,
    settings::{CONFIG_MAP, FLAGS_MAP, Flags, PARAMETERS_MAP, Settings},
};

use super::{core_kinds, format, references};
use crate::spoke::HubOptions;

/// Holds the arguments of `swell backup`.
#[derive(clap::Args)]
#[group(id = "backup")]
pub struct BackupOptions {
    /// The file to write, or - for standard output
    #[arg(long, short, env = "SWELL_OUT", value_name = "FILE", default_value = "-")]
    out: PathBuf,
    #[command(flatten)]
    hub: HubOptions,
}

pub async fn save(options: BackupOptions) -> Result<()> {
    let hub = options.hub.connect().await?;
    let mut objects = Vec::new();
    for resource in core_kinds() {
        objects.extend(list(&hub, &resource, &hub.namespace).await?);
    }
    ensure!(
        objects.iter().any(|object| object.kind() == "AppProject"),
        "the namespace {} has no projects: name the hub's with --namespace",
        hub.namespace
    );
    let [config, parameters, flags] = [CONFIG_MAP, PARAMETERS_MAP, FLAGS_MAP].map(|name| data_of(&objects, name));
    let settings = Settings::new(&config, &parameters, Flags::new(&flags, &[]));
    let mut others = elsewhere(&hub, &Resource::applications(), settings.parameter("application.namespaces")).await?;
    let set_namespaces = settings.parameter("applicationsetcontroller.namespaces");
    others.extend(elsewhere(&hub, &Resource::application_sets(), set_namespaces).await?);
    let add_ons = add_ons(&hub, &settings).await?;
    let referred = referred_to(&hub, &add_ons).await?;
    objects.extend(others.into_iter().chain(referred).chain(add_ons));

    let mut seen = BTreeSet::new();
    let objects: Vec<_> =
        objects.into_iter().filter(|object| seen.insert(ObjectKey::of(object))).filter_map(format::portable).collect();
    let text = format::write(&objects);
    if options.out == Path::new("-") {
        crate::print(&text)?;
    } else {
        write_whole(&options.out, &text).with_context(|| format!("cannot write {}", options.out.display()))?;
    }
    eprintln!("Backed up {} objects. Credentials are among them: keep the backup encrypted.", objects.len());
    Ok(())
}

/// Only this user can read the file, and an earlier one stays until this one is complete.
fn write_whole(path: &Path, text: &str) -> std::io::Result<()> {
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return std::fs::write(path, text);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

/// A kind that is not served has no objects.
async fn list(hub: &Hub, resource: &Resource, namespace: &str) -> Result<Vec<Value>> {
    let place = if namespace.is_empty() { "all namespaces" } else { namespace };
    match hub.client.list(resource, namespace, "").await {
        // A server that is starting serves no custom kind yet.
        Err(error) if error.is_not_found() => hub.client.check_ready().await.map(|()| Vec::new()),
        listed => listed,
    }
    .with_context(|| format!("cannot list the {} of {place}", resource.plural))
}

fn data_of(objects: &[Value], config_map: &str) -> Data {
    let found = objects.iter().find(|object| (object.kind(), object.name()) == ("ConfigMap", config_map));
    found.and_then(|found| serde_json::from_value(found["data"].clone()).ok()).unwrap_or_default()
}

/// The objects of the other namespaces that the hub watches for this kind, by the patterns in `watched`.
async fn elsewhere(hub: &Hub, resource: &Resource, watched: &str) -> Result<Vec<Value>> {
    if watched.is_empty() {
        return Ok(Vec::new());
    }
    let mut all = list(hub, resource, "").await?;
    all.retain(|object| namespace_listed(watched.split(','), object.namespace()));
    Ok(all)
}

/// Flux's objects and profiles, if this hub runs them. Profiles read Flux's sources, whoever runs those.
async fn add_ons(hub: &Hub, settings: &Settings) -> Result<Vec<Value>> {
    let setting = |key: &str| settings.config.get(key).map_or("", |value| value.trim());
    let runs_profiles = match setting("swell.profiles.enabled") {
        "" => hub.namespace == "argocd",
        value => value == "true",
    };
    let mut objects = Vec::new();
    for kind in SVELTOS.into_iter().filter(|kind| runs_profiles && *kind != CLUSTER_REPORT) {
        objects.extend(list_foreign(hub, kind).await?);
    }
    let (runs_flux, has_profiles) = (setting("swell.flux.enabled") == "true", !objects.is_empty());
    for kind in FLUX.into_iter().chain([FLUX_INSTANCE]) {
        if runs_flux || (has_profiles && kind.group.starts_with("source.")) {
            objects.extend(list_foreign(hub, kind).await?);
        }
    }
    Ok(objects)
}

/// In Swell's version if that is served, or else in the first that is.
pub async fn list_foreign(hub: &Hub, kind: Kind) -> Result<Vec<Value>> {
    let group = match hub.client.read(&format!("/apis/{}", kind.group), "application/json").await {
        Err(error) if error.is_not_found() => return Ok(Vec::new()),
        group => group.with_context(|| format!("cannot tell whether the hub has {}", kind.plural))?,
    };
    let mut versions: Vec<_> = group.list_at("/versions").iter().map(|version| version.str_at("/version")).collect();
    versions.sort_by_key(|version| *version != kind.version);
    for version in versions {
        let objects = list(hub, &Resource::new(kind.group, version, kind.kind, kind.plural), "").await?;
        if !objects.is_empty() {
            return Ok(objects);
        }
    }
    Ok(Vec::new())
}

async fn referred_to(hub: &Hub, add_ons: &[Value]) -> Result<Vec<Value>> {
    let of_clusters =
        add_ons.iter().filter(|object| [CLUSTER_SUMMARY.kind, SVELTOS_CLUSTER.kind].contains(&object.kind()));
    let clusters_namespaces: BTreeSet<_> = of_clusters.map(|object| object.namespace().to_owned()).collect();
    let mut globs = BTreeMap::<_, BTreeSet<_>>::new();
    for reference in add_ons.iter().flat_map(references::of) {
        for namespace in reference.namespace.map_or_else(|| clusters_namespaces.clone(), |namespace| [namespace].into())
        {
            globs.entry((reference.kind.clone(), namespace)).or_default().insert(reference.name.clone());
        }
    }
    let mut found = Vec::new();
    for ((kind, namespace), names) in globs {
        let resource = if kind == "Secret" { Resource::secrets() } else { Resource::config_maps() };
        let listed = list(hub, &resource, &namespace).await?;
        found.extend(listed.into_iter().filter(|object| names.iter().any(|glob| glob_matches(glob, object.name()))));
    }
    Ok(found)
}
