//! Resources in which another controller lists clusters. They are watched; their ConfigMap is polled.

use std::{convert::Infallible, time::Duration};

use futures::StreamExt;
use swell_api::generators::ClusterDecision;
use swell_cluster::{Change, Hub, Resource, Selection};
use swell_manifest::{Object, split_api_version};
use swell_sets::{Answer, Selector};
use swell_util::Backoff;

use super::{Reply, object, required};

const POLL_SECONDS: u64 = 180;

pub async fn follow(hub: &Hub, decision: &ClusterDecision, reply: &Reply) {
    let every =
        Duration::from_secs(decision.requeue_after_seconds.filter(|seconds| *seconds > 0).unwrap_or(POLL_SECONDS));
    let mut backoff = Backoff::new(Duration::from_secs(1), every);
    loop {
        if let Ok(Err(problem)) = tokio::time::timeout(every, watch(hub, decision, reply)).await {
            reply.fail(problem);
            backoff.wait().await;
        }
    }
}

async fn watch(hub: &Hub, decision: &ClusterDecision, reply: &Reply) -> Result<Infallible, String> {
    let config = object(hub, Resource::config_maps(), &decision.config_map_ref).await?;
    let (group, version) = split_api_version(required(&config, "apiVersion")?);
    // Despite its name, `kind` holds the plural.
    let (plural, match_key) = (required(&config, "kind")?, required(&config, "matchKey")?);
    let list_key = required(&config, "statusListKey").unwrap_or("clusters");
    let selection = match decision.name.as_str() {
        "" => Selection {
            labels: Some(Selector::new(&decision.label_selector).map_err(|error| error.to_string())?.to_string()),
            ..Selection::in_namespace(&hub.namespace)
        },
        name => Selection::named(&hub.namespace, name),
    };
    let field = list_key.to_owned();
    let store = hub.client.watch(&Resource::new(group, version, plural, plural), selection);
    let mut store = store.keeping(move |resource| (resource.name().to_owned(), resource["status"][&field].clone()));
    while let Some(change) = store.next().await {
        if let Change::Failed(error) = change {
            return Err(format!("cannot watch {plural}.{group}: {error}"));
        }
        let Some(lists) = store.listed() else { continue };
        let entries = lists.values().filter_map(|(_, list)| list.as_array()).flatten();
        let entries = entries.map(|entry| entry.as_object().cloned().unwrap_or_default());
        match lists.values().find(|(_, list)| !list.is_array()) {
            Some((name, _)) => reply.fail(format!("{plural}/{name} has no list at status.{list_key}")),
            None if lists.values().next().is_none() => reply.fail(format!("no {plural} in {} match", hub.namespace)),
            None => reply.send(Ok(Answer::Decisions { entries: entries.collect(), match_key: match_key.to_owned() })),
        }
    }
    Err(format!("the watch of {plural} ended"))
}
