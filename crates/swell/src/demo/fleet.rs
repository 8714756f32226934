//! Brings the Applications of `examples/demo/fleet.yaml` into their states, by doing what people and controllers do.

use std::sync::mpsc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use swell_api::names;
use swell_manifest::Object;
use swell_testbed::{Api, Change, Repository, wait_for};

use super::{flux, profiles};

const HUB: &str = "argocd";
const FLEET: (&str, &str) = sample!("fleet.yaml");
const VALUES: (&str, &str) = sample!("service/values.yaml");
const FILES: [(&str, &str); 7] = [
    sample!("service/Chart.yaml"),
    VALUES,
    sample!("service/templates/service.yaml"),
    sample!("service/templates/database.yaml"),
    sample!("service/templates/migrate.yaml"),
    sample!("platform/Chart.yaml"),
    sample!("platform/templates/children.yaml"),
];

/// Says when the fleet is ready. The threads end with the cluster.
pub fn start(api: Api, repository: Repository) -> mpsc::Receiver<Result<()>> {
    let (sender, outcome) = mpsc::channel();
    std::thread::spawn(move || sender.send(Fleet { api }.stage(&repository)));
    outcome
}

#[derive(Clone)]
struct Fleet {
    api: Api,
}

impl Fleet {
    fn stage(&self, repository: &Repository) -> Result<()> {
        repository.commit(FILES)?;
        flux::create(&self.api, HUB, repository)?;
        repository.git(&["branch", "catalog", "main"])?;
        self.create(repository)?;
        profiles::stage(&self.api)?;

        self.healthy("queue-worker")?;
        let rival = self.clone();
        std::thread::spawn(move || rival.autoscale("queue-worker"));

        self.healthy("search")?;
        let container = json!({ "name": "main", "resources": { "limits": { "memory": "1Gi" } } });
        let spec = json!({ "replicas": 3, "template": { "spec": { "containers": [container] } } });
        let metadata = json!({ "annotations": { "example.com/owner": "on-call" } });
        self.edit("kubectl-edit", "search", json!({ "metadata": metadata, "spec": spec }))?;

        self.healthy("newsletter")?;
        let spec = json!({ "syncPolicy": { "automated": { "enabled": false } } });
        let suspension = json!({ "metadata": { "annotations": { names::SUSPENDED: "admin" } }, "spec": spec });
        self.api.patch("Application", HUB, "newsletter", &suspension)?;

        self.healthy("old-portal")?;
        self.api.delete("Application", HUB, "old-portal")?;

        flux::disturb(&self.api, repository)?;

        ["1.0", "1.1", "1.2"].into_iter().try_for_each(|tag| self.release(repository, "catalog", tag))?;
        for name in ["catalog", "payments", "platform", "storefront-us"] {
            self.healthy(name)?;
        }
        self.until("analytics", |app| app.str_at("/status/operationState/message").contains("StatefulSet"))?;
        self.until("checkout", |app| app["status"]["health"]["status"] == "Degraded")?;
        self.until("queue-worker", |app| {
            app.int_at("/status/operationState/operation/sync/autoHealAttemptsCount") >= Some(3)
        })
    }

    fn create(&self, repository: &Repository) -> Result<()> {
        let fleet = swell_manifest::yaml::read_one(
            FLEET.1.replace("REPOSITORY", &format!("{:?}", repository.url())).as_bytes(),
        )?;
        fleet.list_at("/others").iter().try_for_each(|object| self.api.create(HUB, object).map(drop))?;
        for (name, patch) in
            fleet["applications"].as_object().with_context(|| format!("{} has no applications", FLEET.0))?
        {
            let mut app = fleet["defaults"].clone();
            (app["metadata"]["name"], app["spec"]["destination"]["namespace"]) = (json!(name), json!(name));
            json_patch::merge(&mut app, patch);
            self.api.create(HUB, &app)?;
        }
        Ok(())
    }

    fn until(&self, name: &str, is_ready: impl Fn(&Value) -> bool) -> Result<()> {
        wait_for(&format!("the Application {name}"), || Ok(self.api.get("Application", HUB, name)?.filter(&is_ready)))
            .map(drop)
    }

    fn healthy(&self, name: &str) -> Result<()> {
        self.until(name, |app| {
            let status = &app["status"];
            [&status["sync"]["status"], &status["health"]["status"], &status["operationState"]["phase"]]
                == ["Synced", "Healthy", "Succeeded"]
        })
    }

    /// To the branch that has the Application's name.
    fn release(&self, repository: &Repository, name: &str, tag: &str) -> Result<()> {
        let values = VALUES.1.replace(r#"tag: "1.0""#, &format!("tag: {tag:?}"));
        let revision = repository.commit_to(name, [(VALUES.0, Change::File(values.into()))])?;
        let sync = json!({ "revision": revision, "syncOptions": ["CreateNamespace=true"] });
        let operation = json!({ "initiatedBy": { "username": "admin" }, "sync": sync });
        let metadata = json!({ "annotations": { names::REFRESH: "normal" } });
        self.api.patch("Application", HUB, name, &json!({ "metadata": metadata, "operation": operation }))?;
        self.until(name, |app| app["operation"].is_null())
    }

    /// Of the Deployment that has its namespace's name.
    fn edit(&self, manager: &str, name: &str, patch: Value) -> Result<()> {
        let path = format!("{}?fieldManager={manager}", self.api.path("Deployment", name, name)?);
        self.api.request("PATCH", &path, Some(("application/strategic-merge-patch+json", &patch))).map(drop)
    }

    fn autoscale(&self, name: &str) -> Result<()> {
        loop {
            for event in self.api.watch("Deployment", name)? {
                if event["object"].int_at("/spec/replicas").is_some_and(|replicas| replicas != 4) {
                    self.edit("queue-autoscaler", name, json!({ "spec": { "replicas": 4 } }))?;
                }
            }
        }
    }
}
