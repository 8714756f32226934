//! Follows objects of any kind, on the hub or on a registered cluster.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use swell_cluster::{ApiError, ApiResource, Change, Client, Clusters, Resource, STALE_AFTER, Selection};
use swell_compile::{Objects, Unknown, key_of};
use swell_manifest::Object;
use swell_util::Backoff;
use tokio::time::Instant;

use super::{
    Shared,
    answer::{Answer, Found},
};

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
            Err(_) if is_spoke => answer.set(Err(Unknown::Failed("the hub cannot look into a spoke's cluster".into()))),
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
            Ok(Some(served)) => {
                let shaper = objects.clone();
                let store = client.watch(&served.resource, selection(objects, served.namespaced));
                let mut store = store.keeping(move |object| Arc::new(shaper.shape(object.clone())));
                let mut failing_since = None::<Instant>;
                while let Some(change) = store.next().await {
                    match (change, store.listed()) {
                        (Change::Listed, Some(all)) => {
                            failing_since = None;
                            answer.set(Ok(all.values().map(|object| (key_of(object), object.clone())).collect()));
                        }
                        (Change::Put(object), Some(all)) => {
                            all.get(object.namespace(), object.name())
                                .into_iter()
                                .for_each(|kept| answer.put(kept.clone()));
                        }
                        (Change::Deleted(object), Some(_)) => answer.remove(&object),
                        (Change::Failed(error), _) if error.is_not_found() => break,
                        // The hub's objects decide what is withdrawn, so an old list of them must not pass for the present.
                        (Change::Failed(error), _)
                            if objects.server.is_empty()
                                && failing_since.get_or_insert_with(Instant::now).elapsed() >= STALE_AFTER =>
                        {
                            answer.set(Err(Unknown::Failed(format!("cannot read {}: {error}", objects.kind))));
                        }
                        (Change::Failed(error), _) => fail(error),
                        _ => {}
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

/// Finds the kind, in the version that was asked for if possible. Returns `None` only on the word of a server that is ready.
async fn discover(client: &Client, objects: &Objects) -> Result<Option<ApiResource>, ApiError> {
    let Objects { group, version, kind, .. } = objects;
    if ![group, version]
        .iter()
        .all(|part| part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte)))
    {
        return Err(ApiError::local(400, format!("{group}/{version} is not an API version")));
    }
    let search = async || {
        let in_version = client.discover_version(group, if group.is_empty() { "v1" } else { version }).await?;
        match in_version.into_iter().find(|served| served.resource.kind == *kind) {
            Some(served) => Ok::<_, ApiError>(Some(served)),
            None => Ok(client.discover_kinds(&[(group, kind)]).await?.pop()),
        }
    };
    if let Some(found) = search().await? {
        return Ok(Some(found));
    }
    // It may have become ready only after the first look.
    client.check_ready().await?;
    search().await
}
