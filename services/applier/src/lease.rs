//! Where the Lease lives by which one shard holds a cluster.

pub use swell_cluster::lease::{Lease, RENEWAL, VALIDITY};
use swell_cluster::{ApiError, Client, Hub, IN_CLUSTER, Resource, lease};
use swell_manifest::Object;

pub fn in_cluster(client: &Client, hub_id: &str, cluster: &str, identity: &str) -> Lease {
    Lease::new(client, lease::CLUSTER_NAMESPACE, lease::name_in_cluster(hub_id, cluster), identity)
}

/// In the cluster itself, where its credentials allow that; else on the hub. All shards must choose alike.
pub async fn locate(hub: &Hub, cluster: &str, client: &Client, identity: &str) -> Result<Lease, ApiError> {
    let on_hub = Lease::new(&hub.client, &hub.namespace, lease::name_on_hub(cluster), identity);
    if cluster == IN_CLUSTER || client.is_read_only() {
        return Ok(on_hub);
    }
    let namespaces = Resource::namespaces();
    let Some(namespace) = if_allowed(&hub.client, || hub.client.get(&namespaces, "", &hub.namespace)).await? else {
        return Ok(on_hub);
    };
    let in_cluster = in_cluster(client, namespace.unwrap_or_default().uid(), cluster, identity);
    match if_allowed(client, || in_cluster.try_create()).await {
        Ok(None) => return Ok(on_hub),
        Err(error) if !error.is_conflict() => return Err(error),
        _ => {}
    }
    // Its holder may have chosen before the credentials were given more rights.
    Ok(if on_hub.has_holder().await? { on_hub } else { in_cluster })
}

/// `None` if the request is forbidden. A server that is starting forbids everything, so only a ready one is believed.
pub async fn if_allowed<T, F>(client: &Client, request: impl Fn() -> F) -> Result<Option<T>, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    match request().await {
        Err(error) if error.is_forbidden() => {}
        answer => return answer.map(Some),
    }
    let unready = |error: ApiError| ApiError { message: format!("the API server is not ready: {error}"), ..error };
    client.check_ready().await.map_err(unready)?;
    match request().await {
        Err(error) if error.is_forbidden() => Ok(None),
        answer => answer.map(Some),
    }
}
