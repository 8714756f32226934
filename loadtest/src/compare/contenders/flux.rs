//! Flux's source, kustomize and helm controllers, with its manual's advice on scaling and intervals.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::{Api, Cluster, Daemon, Scratch};

use super::{Contender, PeerHome, USER, launch};
use crate::{
    bench::{HUB_NAMESPACE, in_parallel, until},
    compare::fleet::{App, CHART, Fleet, Push, Source},
    workload::object,
};

/// Each worker waits for its Deployment, so it takes many to keep the API server busy.
const TUNING: &str = "--concurrent 50 --requeue-dependency 5s";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
const REPOSITORY: &str = "fleet";

/// Runs Flux as a contender.
pub struct Flux {
    services: Vec<Daemon>,
    hub: Api,
    _home: PeerHome,
    _in_memory: Scratch,
}

fn kubeconfig_name(cluster: usize) -> String {
    format!("kubeconfig-{cluster}")
}

impl Flux {
    pub fn start(programs: &Path, clusters: &[Cluster]) -> Result<Self> {
        let (hub, mut home) = (clusters[0].api.clone(), PeerHome::new(programs, &clusters[0])?);
        for (index, cluster) in clusters.iter().enumerate().skip(1) {
            let data = json!({ "stringData": { "value": std::fs::read_to_string(cluster.admin_kubeconfig(USER)?)? } });
            hub.create(HUB_NAMESPACE, &object("v1", "Secret", &kubeconfig_name(index), data))?;
        }
        let storage = format!("127.0.0.1:{}", home.port()?);
        let artifacts = home.folder.join("artifacts");
        std::fs::create_dir(&artifacts)?;
        let storage =
            format!("--storage-path {} --storage-addr {storage} --storage-adv-addr {storage}", artifacts.display());
        // Each reconciliation unpacks the whole repository, so its manual advises a RAM disk.
        let in_memory = Scratch::within(Path::new("/dev/shm"), "flux")?;
        let temporary = in_memory.path().display().to_string();
        let mut services = Vec::new();
        for (name, own) in [("source-controller", &*storage), ("kustomize-controller", ""), ("helm-controller", "")] {
            let (health, metrics) = (home.port()?, home.port()?);
            let arguments =
                format!("--health-addr 127.0.0.1:{health} --metrics-addr 127.0.0.1:{metrics} {TUNING} {own}");
            let env = [("RUNTIME_NAMESPACE", HUB_NAMESPACE), ("TMPDIR", &temporary)];
            launch(services.push_mut(home.daemon(name, &home.programs.join(name), &arguments, &env)?), metrics)?;
        }
        Ok(Self { services, hub, _home: home, _in_memory: in_memory })
    }

    fn request(&self, kind: &str, name: &str) -> Result<()> {
        let patch = json!({ "metadata": { "annotations": { REQUESTED_AT: Timestamp::now().to_string() } } });
        self.hub.patch(kind, HUB_NAMESPACE, name, &patch).map(drop)
    }
}

fn kind(fleet: &Fleet) -> &'static str {
    if fleet.apps[0].source == Source::Helm { "HelmRelease" } else { "Kustomization" }
}

fn manifest(app: &App) -> Value {
    let source = json!({ "kind": "GitRepository", "name": REPOSITORY });
    if app.source != Source::Helm {
        let spec = json!({ "interval": "60m", "sourceRef": source, "path": app.folder(), "prune": true, "wait": true });
        return object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", &app.name, json!({ "spec": spec }));
    }
    let mut spec = json!({
        "interval": "60m",
        "chart": { "spec": { "chart": CHART, "sourceRef": source, "valuesFiles": [app.values_file()] } },
        "releaseName": app.name,
        "targetNamespace": app.name,
        "storageNamespace": app.name,
        "install": { "createNamespace": true },
    });
    if app.cluster > 0 {
        spec["kubeConfig"] = json!({ "secretRef": { "name": kubeconfig_name(app.cluster) } });
    }
    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", &app.name, json!({ "spec": spec }))
}

fn ready(object: &Value) -> &Value {
    object.list_at("/status/conditions").iter().find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
}

impl Contender for Flux {
    fn deploy(&self, fleet: &Fleet) -> Result<()> {
        let spec = json!({ "spec": { "interval": "1m", "url": fleet.repository.url(), "ref": { "branch": "main" } } });
        self.hub.create(HUB_NAMESPACE, &object("source.toolkit.fluxcd.io/v1", "GitRepository", REPOSITORY, spec))?;
        in_parallel(&fleet.apps, |app| self.hub.create(HUB_NAMESPACE, &manifest(app)).map(drop))
    }

    /// A webhook's Receiver does just this.
    fn announce(&self, _: &Fleet, _: &Push) -> Result<()> {
        self.request("GitRepository", REPOSITORY)
    }

    fn converged(&self, fleet: &Fleet) -> Result<()> {
        let kind = kind(fleet);
        let is_done = |object: &Value| {
            ready(object)["status"] == "True"
                && object
                    .annotation(REQUESTED_AT)
                    .is_none_or(|at| at == object.str_at("/status/lastHandledReconcileAt"))
                && (kind == "HelmRelease" || object.str_at("/status/lastAppliedRevision").ends_with(&fleet.revision))
        };
        let describe = |object: &Value| format!("{}: {}", object.name(), ready(object)["message"]);
        until(&self.hub, (kind, HUB_NAMESPACE), fleet.apps.len(), &self.services(), is_done, describe).map(drop)
    }

    fn ask_for_refresh(&self, fleet: &Fleet) -> Result<()> {
        in_parallel(&fleet.apps, |app| self.request(kind(fleet), &app.name))
    }

    fn services(&self) -> Vec<&Daemon> {
        self.services.iter().collect()
    }

    fn store(&self) -> Option<&Daemon> {
        None
    }
}
