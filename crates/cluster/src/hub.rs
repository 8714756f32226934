//! The cluster that holds Applications and settings.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, OnceLock},
};

use anyhow::Context;
use base64::{Engine, engine::general_purpose::STANDARD};
use futures::StreamExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use swell_manifest::Object;
use swell_policy::settings::Settings;
use tokio::sync::watch;

use crate::{Change, Client, Resource, Selection, StaleWatches, Store, stale::Monitor};

/// Argo CD's URL for the cluster that it runs in.
pub const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";

/// This map holds a ConfigMap's or a Secret's data, as text.
pub type Data = BTreeMap<String, String>;

/// A watched value is `None` until the first listing has arrived: unknown is not empty.
pub type Watched<T> = watch::Receiver<Option<Arc<T>>>;

/// A Secret is reduced to this, with its data decoded.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    pub name: String,
    pub labels: Data,
    pub data: Data,
}

impl Secret {
    /// Reads a Secret as the API server sends it.
    pub fn of(object: &Value) -> Self {
        secret(object)
    }
}

/// A service reads and watches the hub through this handle.
#[derive(Clone)]
pub struct Hub {
    pub client: Client,
    /// Where Argo CD's objects live; usually `argocd`.
    pub namespace: String,
    /// How the client reaches the hub.
    pub(crate) config: Arc<kube::Config>,
    pub(crate) settings: Arc<OnceLock<Watched<Settings>>>,
    /// Covers the watches that were made through this value and its clones.
    pub stale: watch::Sender<StaleWatches>,
}

impl Hub {
    /// Without a file: `KUBECONFIG`, `~/.kube/config`, or the Pod's service account.
    pub async fn connect(kubeconfig: Option<&Path>, namespace: &str) -> anyhow::Result<Self> {
        let config = match kubeconfig {
            Some(path) => {
                let context = || format!("cannot use the kubeconfig {}", path.display());
                let file = Kubeconfig::read_from(path).with_context(context)?;
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.with_context(context)?
            }
            None => kube::Config::infer().await.context("no cluster found: set --kubeconfig")?,
        };
        let client = Client::new(config.clone())?.known_as(IN_CLUSTER_SERVER);
        Ok(Self {
            client,
            namespace: namespace.to_owned(),
            config: Arc::new(config),
            settings: Arc::default(),
            stale: watch::Sender::default(),
        })
    }

    /// For a service that shares a process: another's failing watch does not count as its own.
    pub fn with_own_watches(self) -> Self {
        Self { stale: watch::Sender::default(), settings: Arc::default(), ..self }
    }

    /// Like [`Client::watch`], but it is among [`Self::stale`] while it keeps failing.
    pub fn watch(&self, resource: &Resource, selection: Selection) -> Store {
        self.monitored(resource, selection, |_| true)
    }

    /// The same for a kind that Swell can do without, so that a lack of rights is no fault.
    pub fn watch_if_allowed(&self, resource: &Resource, selection: Selection) -> Store {
        self.monitored(resource, selection, |change| !matches!(change, Change::Failed(error) if error.is_forbidden()))
    }

    fn monitored(&self, resource: &Resource, selection: Selection, counts: fn(&Change) -> bool) -> Store {
        let mut monitor = Monitor::new(&resource.plural, self.stale.clone());
        let see = move |change: &Change| {
            if counts(change) {
                monitor.see(change, tokio::time::Instant::now());
            }
        };
        Store::new(resource, self.client.changes(resource, selection).inspect(see).boxed())
    }

    /// The same hub, through a client that refuses every write but a dry run.
    pub fn read_only(self) -> Self {
        Self { client: self.client.read_only(), ..self }
    }

    /// Follows one ConfigMap; an absent one is empty. The watch ends with its last receiver.
    pub fn config_map(&self, name: &str) -> Watched<Data> {
        self.mirror(Resource::config_maps(), Selection::named(&self.namespace, name), |objects| {
            objects.values().next().map(|object| strings(&object["data"])).unwrap_or_default()
        })
    }

    /// Follows the data of one Secret; an absent one is empty.
    pub fn secret(&self, name: &str) -> Watched<Data> {
        self.mirror(Resource::secrets(), Selection::named(&self.namespace, name), |objects| {
            objects.values().next().map(|object| secret(object).data).unwrap_or_default()
        })
    }

    /// Follows the Secrets that match a label selector, in order of name.
    pub fn secrets(&self, labels: &str) -> Watched<Vec<Secret>> {
        let selection = Selection { labels: Some(labels.to_owned()), ..Selection::in_namespace(&self.namespace) };
        self.mirror(Resource::secrets(), selection, |objects| objects.values().map(secret).collect())
    }

    /// Keeps a summary of a few objects, by name, current. Receivers wake only when it changes.
    pub fn mirror<T: PartialEq + Send + Sync + 'static>(
        &self,
        resource: Resource,
        selection: Selection,
        summarise: impl Fn(&BTreeMap<String, Value>) -> T + Send + 'static,
    ) -> Watched<T> {
        let (sender, receiver) = watch::channel(None::<Arc<T>>);
        let mut changes = self.watch(&resource, selection);
        tokio::spawn(async move {
            let mut objects = BTreeMap::new();
            loop {
                let change = tokio::select! {
                    Some(change) = changes.next() => change,
                    () = sender.closed() => return,
                };
                match change {
                    Change::Listing | Change::Listed => {}
                    Change::Put(object) => drop(objects.insert(object.name().to_owned(), object)),
                    Change::Deleted(object) => drop(objects.remove(object.name())),
                    Change::Failed(error) => tracing::warn!(resource = resource.plural, %error, "cannot watch the hub"),
                }
                if changes.is_listed() {
                    let summary = summarise(&objects);
                    if sender.borrow().as_deref() != Some(&summary) {
                        sender.send_replace(Some(Arc::new(summary)));
                    }
                }
            }
        });
        receiver
    }
}

/// The current value, once there is one.
pub async fn loaded<T>(watched: &mut Watched<T>) -> Arc<T> {
    loop {
        let current = watched.borrow_and_update().clone();
        if let Some(current) = current {
            return current;
        }
        if watched.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

pub(crate) fn strings(map: &Value) -> Data {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

pub(crate) fn secret(object: &Value) -> Secret {
    let decode = |(key, value): (String, String)| {
        Some((key, String::from_utf8_lossy(&STANDARD.decode(value).ok()?).into_owned()))
    };
    Secret {
        name: object.name().to_owned(),
        labels: strings(&object["metadata"]["labels"]),
        data: strings(&object["data"]).into_iter().filter_map(decode).collect(),
    }
}
