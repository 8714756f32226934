//! Reads the hub, and finds in it what the command is to move.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use swell_api::{
    names,
    switching::{self, Mark},
};
use swell_cluster::{ALIAS_LABEL, Clusters, Connections, Hub, Resource, loaded};
use swell_manifest::Object;
use swell_policy::{Selector, namespace_listed, project_or_default, settings::Settings};

use super::steps::Unit;

/// Chooses what is moved: clusters, or the Applications that match all the rest.
#[derive(clap::Args)]
#[group(id = "choice", required = true, multiple = true)]
pub struct Choice {
    /// Applications, as NAME or NAMESPACE/NAME
    #[arg(value_name = "APP")]
    names: Vec<String>,
    /// The Applications of this project; may be repeated
    #[arg(short, long = "project", value_name = "PROJECT")]
    projects: Vec<String>,
    /// The Applications whose labels match
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// A cluster, by name or URL, with all its present and future Applications; may be repeated
    #[arg(long = "cluster", value_name = "CLUSTER", conflicts_with_all = ["names", "projects", "selector"])]
    clusters: Vec<String>,
}

/// Names a unit from one listing to the next.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    /// By its id.
    Cluster(String),
    /// By its uid.
    Application(String),
}

/// Holds the hub's objects at one moment.
pub struct Listing {
    pub settings: Arc<Settings>,
    pub apps: Vec<Value>,
    pub secrets: Vec<Value>,
    clusters: Arc<Clusters>,
    namespace: String,
}

impl Listing {
    pub async fn read(hub: &Hub) -> Result<Self> {
        let path = Resource::secrets().collection_path(&hub.namespace);
        let path = format!("{path}?labelSelector={}%3Dcluster", names::SECRET_TYPE);
        // The watches below would wait for ever for a hub that refuses.
        let listed = hub.client.read(&path, "application/json").await.context("cannot list the cluster Secrets")?;
        let mut secrets = listed.list_at("/items").to_vec();
        secrets.retain(|secret| secret.label(names::COMPILED).is_none() && secret.label(ALIAS_LABEL).is_none());
        for secret in &mut secrets {
            secret["kind"] = "Secret".into();
        }
        let settings = loaded(&mut hub.settings()).await;
        let others = settings.parameter("application.namespaces");
        let namespace = if others.is_empty() { hub.namespace.as_str() } else { "" };
        let listed = hub.client.list(&Resource::applications(), namespace, "").await;
        let mut apps = listed.context("cannot list the Applications")?;
        apps.retain(|app| app.namespace() == hub.namespace || namespace_listed(others.split(','), app.namespace()));
        let clusters = Connections::new(hub.clone()).clusters().await;
        Ok(Self { settings, apps, secrets, clusters, namespace: hub.namespace.clone() })
    }

    pub fn is_gradual(&self) -> bool {
        switching::is_gradual(&self.settings.config)
    }

    /// The id of an Application's cluster.
    pub fn cluster_of(&self, app: &Value) -> Option<&str> {
        let destination = &app["spec"]["destination"];
        let entry = self.clusters.resolve(destination.str_at("/server"), destination.str_at("/name")).ok()?;
        Some(&entry.id)
    }

    pub fn cluster_mark(&self, app: &Value) -> Mark {
        let entry = self.cluster_of(app).and_then(|id| self.clusters.by_id(id));
        entry.map(|entry| entry.mark.clone()).unwrap_or_default()
    }

    /// The Application's own mark, or else its cluster's.
    pub fn mark_of(&self, app: &Value) -> Mark {
        Some(Mark::of(app)).filter(|own| *own != Mark::Unmarked).unwrap_or_else(|| self.cluster_mark(app))
    }

    pub fn name_of(&self, app: &Value) -> String {
        match app.namespace() == self.namespace {
            true => app.name().to_owned(),
            false => format!("{}/{}", app.namespace(), app.name()),
        }
    }

    /// `None` if it is gone.
    pub fn unit(&self, target: &Target) -> Option<Unit<'_>> {
        match target {
            Target::Application(uid) => {
                let app = self.apps.iter().find(|app| app.uid() == uid)?;
                Some(Unit {
                    name: format!("Application {}", self.name_of(app)),
                    holders: vec![app],
                    members: vec![app],
                })
            }
            Target::Cluster(id) => {
                let entry = self.clusters.by_id(id)?;
                let holders: Vec<_> = self.secrets.iter().filter(|secret| id_of(secret) == *id).collect();
                let members = self.on_cluster(id).filter(|app| Mark::of(app) == Mark::Unmarked).collect();
                let name = format!("cluster {}", if entry.name.is_empty() { &entry.server } else { &entry.name });
                (!holders.is_empty()).then_some(Unit { name, holders, members })
            }
        }
    }

    pub fn on_cluster<'a>(&'a self, id: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
        let id = id.to_owned();
        self.apps.iter().filter(move |app| self.cluster_of(app) == Some(id.as_str()))
    }

    pub fn choose(&self, choice: &Choice) -> Result<BTreeSet<Target>> {
        if !choice.clusters.is_empty() {
            return choice.clusters.iter().map(|cluster| self.choose_cluster(cluster)).collect();
        }
        let is_named = |app: &Value, name: &str| {
            name.split_once('/').unwrap_or((self.namespace.as_str(), name)) == (app.namespace(), app.name())
        };
        for name in &choice.names {
            ensure!(self.apps.iter().any(|app| is_named(app, name)), "there is no Application {name}");
        }
        let is_blank = choice.selector.as_ref().is_some_and(|selector| selector.trim().is_empty());
        ensure!(!is_blank, "--selector is empty, and would match every Application");
        let selector = Selector::parse(choice.selector.as_deref().unwrap_or_default())?;
        let is_chosen = |app: &&Value| {
            let project = project_or_default(app.str_at("/spec/project"));
            (choice.names.is_empty() || choice.names.iter().any(|name| is_named(app, name)))
                && (choice.projects.is_empty() || choice.projects.iter().any(|chosen| chosen == project))
                && selector.matches(&serde_json::from_value(app["metadata"]["labels"].clone()).unwrap_or_default())
        };
        let chosen: BTreeSet<_> =
            self.apps.iter().filter(is_chosen).map(|app| Target::Application(app.uid().into())).collect();
        ensure!(!chosen.is_empty(), "no Application matches: `swell switch status` lists them");
        Ok(chosen)
    }

    fn choose_cluster(&self, cluster: &str) -> Result<Target> {
        let (server, name) = if cluster.contains("://") { (cluster, "") } else { ("", cluster) };
        let target = Target::Cluster(self.clusters.resolve(server, name)?.id.clone());
        // Making one would change what sets' cluster generators select.
        ensure!(
            self.unit(&target).is_some(),
            "the cluster {cluster} has no Secret to carry the annotations: register it with one, or choose Applications"
        );
        Ok(target)
    }
}

fn id_of(secret: &Value) -> String {
    let server = STANDARD.decode(secret.str_at("/data/server")).unwrap_or_default();
    Clusters::id_of(String::from_utf8_lossy(&server).trim())
}
