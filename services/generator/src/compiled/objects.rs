//! Follows objects of any kind, on the hub or on a registered cluster.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use swell_cluster::{ApiError, Change, Client, Clusters, Resource, STALE_AFTER, Selection};
use swell_compile::{Objects, key_of};
use swell_manifest::Object;
use swell_util::Backoff;
use tokio::time::Instant;

use super::{
    Shared,
    store::{Answer, Found},
};

const JSON: &str = "application/json";
/// How soon a kind is noticed that a cluster has begun to serve.
const DISCOVERY_POLL: Duration = Duration::from_secs(3);

pub async fn follow(shared: &Shared, objects: &Objects, answer: &Answer) {
    if objects.server.is_empty() {
        return follow_on(&shared.hub.client, objects, answer).await;
    }
    let (mut connections, id) = (shared.connections.clone(), Clusters::id_of(&objects.server));
    let mut backoff = Backoff::default();
    loop {
        let is_spoke = connections.clusters().await.by_id(&id).is_some_and(|entry| entry.spoke.is_some());
        match connections.connect(&id).await {
            Ok((entry, client)) => {
                backoff.reset();
                tokio::select! {
                    () = follow_on(&client, objects, answer) => {}
                    () = connections.outdated(&entry) => continue,
                }
            }
            Err(_) if is_spoke => answer.set(Err("the hub cannot look into a spoke's cluster".into())),
            Err(error) => answer.fail_unless_known(format!("{error:#}")),
        }
        backoff.wait().await;
    }
}

async fn follow_on(client: &Client, objects: &Objects, answer: &Answer) {
    let mut backoff = Backoff::new(Duration::from_millis(100), DISCOVERY_POLL);
    let fail = |error: ApiError| answer.fail_unless_known(format!("cannot read {}: {error}", objects.kind));
    loop {
        match discover(client, objects).await {
            Ok(None) => {
                answer.set(Ok(Found::new()));
                await_crd(client, &objects.crd).await;
            }
            Err(error) => fail(error),
            Ok(Some((resource, is_namespaced))) => {
                let mut changes = client.watch(&resource, selection(objects, is_namespaced));
                let (mut listing, mut failing_since) = (None, None::<Instant>);
                while let Some(change) = changes.next().await {
                    match (change, &mut listing) {
                        (Change::Listing, _) => listing = Some(Found::new()),
                        (Change::Listed, _) => {
                            failing_since = None;
                            answer.set(Ok(listing.take().unwrap_or_default()));
                        }
                        (Change::Put(object), Some(found)) => {
                            drop(found.insert(key_of(&object), Arc::new(objects.shape(object))))
                        }
                        (Change::Put(object), None) => answer.put(objects.shape(object)),
                        (Change::Deleted(object), _) => answer.remove(&object),
                        (Change::Failed(error), _) if error.is_not_found() => break,
                        // The hub's objects decide what is withdrawn, so an old list of them must not pass for the present.
                        (Change::Failed(error), _)
                            if objects.server.is_empty()
                                && failing_since.get_or_insert_with(Instant::now).elapsed() >= STALE_AFTER =>
                        {
                            answer.set(Err(format!("cannot read {}: {error}", objects.kind)));
                        }
                        (Change::Failed(error), _) => fail(error),
                    }
                }
            }
        }
        backoff.wait().await;
    }
}

/// Spares the polls while a known CRD is absent. Returns at once if that cannot be told.
async fn await_crd(client: &Client, name: &str) {
    if name.is_empty() {
        return;
    }
    let mut changes = client.watch(&Resource::crds(), Selection::named("", name));
    while let Some(Change::Listing | Change::Listed) = changes.next().await {}
}

fn selection(objects: &Objects, is_namespaced: bool) -> Selection {
    let term = |(key, value): &(String, String)| if value.is_empty() { key.clone() } else { format!("{key}={value}") };
    let escaped = objects.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
    // It goes into the path as it is.
    let is_label = objects.namespace.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let namespace = if is_label { objects.namespace.as_str() } else { "-" };
    Selection {
        namespace: if is_namespaced { namespace.into() } else { String::new() },
        labels: (!objects.labels.is_empty()).then(|| objects.labels.iter().map(term).collect::<Vec<_>>().join(",")),
        fields: (!escaped.is_empty()).then(|| format!("metadata.name={escaped}")),
    }
}

/// Where the kind is served, and whether it has namespaces. `None` only on the word of a server that is ready.
async fn discover(client: &Client, objects: &Objects) -> Result<Option<(Resource, bool)>, ApiError> {
    let Objects { group, version, kind, .. } = objects;
    if ![group, version]
        .iter()
        .all(|part| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte)))
    {
        return Err(ApiError { code: 400, message: format!("{group}/{version} is not an API version") });
    }
    let read = async |path: String| match client.read(&path, JSON).await {
        Err(error) if error.is_not_found() => Ok(serde_json::Value::Null),
        other => other,
    };
    let look_in = async |version: &str| {
        let list = read(if group.is_empty() { "/api/v1".into() } else { format!("/apis/{group}/{version}") }).await?;
        let mut all = list.list_at("/resources").iter();
        let found = all.find(|one| one.kind() == kind && !one.str_at("/name").contains('/'));
        let version = if group.is_empty() { "v1" } else { version };
        Ok::<_, ApiError>(
            found.map(|one| (Resource::new(group, version, kind, one.str_at("/name")), one["namespaced"] == true)),
        )
    };
    let search = async || {
        if let Some(found) = look_in(version).await? {
            return Ok(Some(found));
        }
        for other in read(format!("/apis/{group}")).await?.list_at("/versions") {
            if let Some(found) = look_in(other.str_at("/version")).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    };
    if let Some(found) = search().await? {
        return Ok(Some(found));
    }
    // It may have become ready only after the first look.
    client.check_ready().await?;
    search().await
}
