//! Argo CD's controller, repo-server and server, with Redis, tuned as its manual advises for 1,000 Applications.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use swell_testbed::{Cluster, Daemon};

use super::{Contender, PeerHome, applications::Applications, launch};
use crate::{
    bench::HUB_NAMESPACE,
    compare::fleet::{Fleet, Push},
    workload::object,
};

const SETTINGS: [(&str, &str); 5] = [
    ("ARGOCD_FAKE_IN_CLUSTER", "true"),
    ("ARGOCD_GPG_ENABLED", "false"),
    // By default it allows itself 50 requests a second, and rests for 2 s after each wave.
    ("ARGOCD_K8S_CLIENT_QPS", "1000"),
    ("ARGOCD_K8S_CLIENT_BURST", "2000"),
    ("ARGOCD_SYNC_WAVE_DELAY", "0"),
];

/// Runs Argo CD as a contender.
pub struct Argo {
    services: Vec<Daemon>,
    redis: Daemon,
    server: String,
    applications: Applications,
    _home: PeerHome,
}

impl Argo {
    pub fn start(programs: &Path, clusters: &[Cluster]) -> Result<Self> {
        let hub = &clusters[0].api;
        let mut home = PeerHome::new(programs, &clusters[0])?;
        let mut secret = object("v1", "Secret", "argocd-secret", json!({}));
        secret["metadata"]["labels"] = json!({ "app.kubernetes.io/part-of": "argocd" });
        hub.create(HUB_NAMESPACE, &secret)?;

        let (cache, repo_server, server, controller) = (home.port()?, home.port()?, home.port()?, home.port()?);
        let arguments = format!("--bind 127.0.0.1 --port {cache} --appendonly no --save");
        let redis = home.daemon("redis", Path::new("redis-server"), &arguments, &[])?;
        launch(&redis, cache).context("Argo CD needs redis-server on PATH")?;

        let mut listen = |port| {
            anyhow::Ok(format!(
                "--address 127.0.0.1 --port {port} --metrics-address 127.0.0.1 --metrics-port {}",
                home.port()?
            ))
        };
        let client =
            format!("--namespace {HUB_NAMESPACE} --repo-server 127.0.0.1:{repo_server} --repo-server-plaintext");
        let processors = "--status-processors 50 --operation-processors 25";
        let commands = [
            ("argocd-repo-server", repo_server, format!("{} --disable-tls --client-ca-path=", listen(repo_server)?)),
            ("argocd-server", server, format!("{} {client} --insecure", listen(server)?)),
            ("argocd-application-controller", controller, format!("--metrics-port {controller} {client} {processors}")),
        ];
        let mut services = Vec::new();
        for (name, port, arguments) in commands {
            let env = [&SETTINGS[..], &[("ARGOCD_BINARY_NAME", name)]].concat();
            let arguments = format!("{arguments} --redis 127.0.0.1:{cache}");
            launch(services.push_mut(home.daemon(name, &home.programs.join("argocd"), &arguments, &env)?), port)?;
        }
        let applications = Applications::new(clusters, true)?;
        Ok(Self { services, redis, server: format!("http://127.0.0.1:{server}"), applications, _home: home })
    }
}

impl Contender for Argo {
    fn deploy(&self, fleet: &Fleet) -> Result<()> {
        self.applications.deploy(fleet)
    }

    fn announce(&self, fleet: &Fleet, push: &Push) -> Result<()> {
        self.applications.announce(&self.server, fleet, push)
    }

    fn converged(&self, fleet: &Fleet) -> Result<()> {
        self.applications.converged(fleet, &self.services())
    }

    fn ask_for_refresh(&self, fleet: &Fleet) -> Result<()> {
        self.applications.ask_for_refresh(fleet)
    }

    fn services(&self) -> Vec<&Daemon> {
        self.services.iter().collect()
    }

    fn store(&self) -> Option<&Daemon> {
        Some(&self.redis)
    }
}
