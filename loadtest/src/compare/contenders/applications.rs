//! Argo CD's objects and webhook, which Swell is given just the same.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::{Api, Cluster, Daemon};

use super::USER;
use crate::{
    bench::{
        APPLICATIONS, HUB_NAMESPACE, REFRESH, application, cluster_secret, describe, in_parallel, is_converged, until,
    },
    compare::fleet::{App, CHART, Fleet, Push, Source},
};

/// Creates and reads the Applications that Argo CD and Swell are both given.
pub struct Applications {
    hub: Api,
    /// Whether each has the annotation and the options with which Argo CD is fastest.
    is_tuned: bool,
}

fn cluster_name(index: usize) -> String {
    if index == 0 { "in-cluster".into() } else { format!("cluster-{index}") }
}

impl Applications {
    /// Registers the clusters.
    pub fn new(clusters: &[Cluster], is_tuned: bool) -> Result<Self> {
        let hub = clusters[0].api.clone();
        for (index, cluster) in clusters.iter().enumerate().skip(1) {
            hub.create(HUB_NAMESPACE, &cluster_secret(cluster, USER, &cluster_name(index), cluster.url())?)?;
        }
        Ok(Self { hub, is_tuned })
    }

    fn manifest(&self, app: &App, fleet: &Fleet) -> Value {
        let mut manifest = application(&app.name, &fleet.repository, &app.folder());
        let spec = &mut manifest["spec"];
        spec["destination"] = json!({ "name": cluster_name(app.cluster), "namespace": app.name });
        if app.source == Source::Helm {
            spec["source"]["path"] = CHART.into();
            spec["source"]["helm"] = json!({ "valueFiles": [format!("/{}", app.values_file())] });
        }
        // By default it applies every object, and parses the server's whole OpenAPI document for each sync.
        let tuning = ["ApplyOutOfSyncOnly=true", "ServerSideApply=true", "Validate=false"];
        let options = (app.source == Source::Helm).then_some("CreateNamespace=true").into_iter();
        spec["syncPolicy"]["syncOptions"] =
            options.chain(self.is_tuned.then_some(tuning).into_iter().flatten()).collect();
        if self.is_tuned {
            manifest.set_annotation("argocd.argoproj.io/manifest-generate-paths", format!(".;/{}", app.folder()));
        }
        manifest
    }

    pub fn deploy(&self, fleet: &Fleet) -> Result<()> {
        in_parallel(&fleet.apps, |app| self.hub.create(HUB_NAMESPACE, &self.manifest(app, fleet)).map(drop))
    }

    pub fn announce(&self, server: &str, fleet: &Fleet, push: &Push) -> Result<()> {
        let url = fleet.repository.url();
        let event = json!({
            "ref": "refs/heads/main",
            "before": push.before,
            "after": fleet.revision,
            "repository": { "clone_url": url, "html_url": url.trim_end_matches(".git"), "default_branch": "main" },
            "commits": [{ "modified": push.files }],
        });
        let headers = [("X-GitHub-Event", "push"), ("Content-Type", "application/json")];
        let reply = swell_testbed::post(&format!("{server}/api/webhook"), &headers, event.to_string())?;
        ensure!(reply.status == 200, "the webhook answered {}: {}", reply.status, reply.body);
        Ok(())
    }

    pub fn converged(&self, fleet: &Fleet, services: &[&Daemon]) -> Result<()> {
        let is_done = |app: &Value| is_converged(app, &fleet.revision) && app.annotation(REFRESH).is_none();
        until(&self.hub, APPLICATIONS, fleet.apps.len(), services, is_done, describe).map(drop)
    }

    pub fn ask_for_refresh(&self, fleet: &Fleet) -> Result<()> {
        let patch = json!({ "metadata": { "annotations": { REFRESH: "normal" } } });
        in_parallel(&fleet.apps, |app| self.hub.patch("Application", HUB_NAMESPACE, &app.name, &patch).map(drop))
    }
}
