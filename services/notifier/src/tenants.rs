//! Self-service: the notification settings that other namespaces keep for their own Applications.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::StreamExt;
use serde_json::Value;
use swell_cluster::{Change, Data, Hub, Resource, Selection, Store, Watched, loaded};
use swell_manifest::Object;
use swell_policy::settings::Settings;
use tokio::sync::watch;

use crate::config::{CONFIG_MAP, Config, SECRET};

const SELF_SERVICE: &str = "notificationscontroller.selfservice.enabled";

/// Holds each namespace's settings, by its name.
pub type Tenants = BTreeMap<String, Arc<Config>>;

/// The namespaces that may have settings of their own, as in `application.namespaces`. Empty for none.
fn scope(settings: &Settings) -> &str {
    if settings.parameter(SELF_SERVICE) == "true" { settings.parameter("application.namespaces") } else { "" }
}

/// It is empty until everything has been listed, so that the hub's own notifications wait for no tenant's.
pub fn follow(hub: &Hub) -> watch::Receiver<Arc<Tenants>> {
    let (sender, receiver) = watch::channel(Arc::default());
    let (hub, settings) = (hub.clone(), hub.settings());
    tokio::spawn(async move {
        tokio::select! {
            () = sender.closed() => {}
            () = follow_settings(&hub, settings, &sender) => {}
        }
    });
    receiver
}

async fn follow_settings(hub: &Hub, mut settings: Watched<Settings>, sender: &watch::Sender<Arc<Tenants>>) {
    loop {
        let namespaces = scope(&*loaded(&mut settings).await).to_owned();
        let has_changed =
            async { settings.wait_for(|now| now.as_ref().is_some_and(|now| scope(now) != namespaces)).await.is_ok() };
        tokio::select! {
            () = follow_namespaces(hub, &namespaces, sender), if !namespaces.is_empty() => return,
            is_open = has_changed => if !is_open { return },
        }
        sender.send_replace(Arc::default());
    }
}

/// Keeps the namespace and the data of each object with this name.
fn named(hub: &Hub, resource: &Resource, name: &str, decode: fn(&str) -> Option<String>) -> Store<(String, Data)> {
    hub.watch_if_allowed(resource, Selection::named("", name)).keeping(move |object: &Value| {
        let entries = object["data"].as_object().into_iter().flatten();
        let data = entries.filter_map(|(key, value)| Some((key.clone(), decode(value.as_str()?)?)));
        (object.namespace().to_owned(), data.collect())
    })
}

async fn follow_namespaces(hub: &Hub, namespaces: &str, sender: &watch::Sender<Arc<Tenants>>) {
    let mut maps = named(hub, &Resource::config_maps(), CONFIG_MAP, |text| Some(text.to_owned()));
    let mut secrets =
        named(hub, &Resource::secrets(), SECRET, |text| String::from_utf8(STANDARD.decode(text).ok()?).ok());
    // What each tenant's settings were read from, so that one tenant's change has no other's read again.
    let mut inputs = BTreeMap::<String, (Data, Data)>::new();
    loop {
        let change = tokio::select! {
            Some(change) = maps.next() => change,
            Some(change) = secrets.next() => change,
            else => return,
        };
        if let Change::Failed(error) = change {
            tracing::warn!(service = "notifier", %error, "cannot watch the settings of other namespaces, for {SELF_SERVICE}");
        }
        let (Some(maps), Some(secrets)) = (maps.listed(), secrets.listed()) else { continue };
        let is_tenant = |namespace: &str| {
            namespace != hub.namespace && swell_policy::namespace_listed(namespaces.split(','), namespace)
        };
        let with_secret = |(namespace, data): &(String, Data)| {
            let secret = secrets.get(namespace, SECRET).map(|(_, secret)| secret.clone());
            (namespace.clone(), (data.clone(), secret.unwrap_or_default()))
        };
        let now: BTreeMap<_, _> =
            maps.values().filter(|(namespace, _)| is_tenant(namespace)).map(with_secret).collect();
        if now == inputs {
            continue;
        }
        let known = sender.borrow().clone();
        let tenants = now.iter().map(|(namespace, input)| {
            let unchanged = known.get(namespace).filter(|_| inputs.get(namespace) == Some(input)).cloned();
            (namespace.clone(), unchanged.unwrap_or_else(|| Config::of_tenant(namespace, &input.0, &input.1).into()))
        });
        sender.send_replace(Arc::new(tenants.collect()));
        inputs = now;
    }
}
