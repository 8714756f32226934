//! The routes of clusters. The gateway writes their Secrets, and an applier makes every connection to them.

pub mod rotation;
pub mod states;

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_api::names::REFRESH;
use swell_cluster::{ALIAS_LABEL, IN_CLUSTER, Resource};
use swell_manifest::{Digest, Object};

use crate::{
    access::Need,
    call::Call,
    error::{Code, Error, Result},
    hub,
    requests::cluster::{CreateRequest, Id, Query, UpdateRequest},
    world::{
        World,
        clusters::{FIELDS, Registration},
    },
};

/// The clusters' name in the policy.
const CLUSTERS: &str = "clusters";

/// A request names a cluster by one of these. The other is empty.
pub struct Target {
    server: String,
    name: String,
}

impl Target {
    /// An id takes the place of the other two.
    fn new(id: Option<&Id>, server: &str, name: &str) -> Self {
        let (server, name) = match id.filter(|id| !id.value.is_empty()) {
            None if server.is_empty() => ("", name.to_owned()),
            None => (server, String::new()),
            Some(id) if id.r#type == "name" => ("", id.value.clone()),
            Some(id) if id.r#type == "name_escaped" => {
                ("", url::form_urlencoded::parse(id.value.as_bytes()).map(|(name, _)| name).collect())
            }
            Some(id) => (id.value.as_str(), String::new()),
        };
        Self { server: server.into(), name }
    }

    fn matches(&self, cluster: &Registration) -> bool {
        match self.name.as_str() {
            "" => !self.server.is_empty() && cluster.has_server(&self.server),
            name => cluster.field("name") == name || cluster.server() == name,
        }
    }
}

/// The request is about one cluster.
pub trait NamesCluster {
    fn target(&self) -> Target;
}

impl NamesCluster for Query {
    fn target(&self) -> Target {
        Target::new(self.id.as_ref(), &self.server, &self.name)
    }
}

impl NamesCluster for UpdateRequest {
    fn target(&self) -> Target {
        Target::new(self.id.as_ref(), self.cluster.str_at("/server"), self.cluster.str_at("/name"))
    }
}

/// Every cluster, with the hub's own if it is a destination. Of several for one URL, the one that counts comes first.
pub fn all(world: &World) -> Vec<Registration> {
    let mut clusters = world.registrations.to_vec();
    if !clusters.iter().any(|cluster| cluster.id() == IN_CLUSTER && !cluster.is_alias() && !cluster.is_discovered()) {
        clusters.push(Registration::in_cluster());
    }
    if !world.settings.in_force.allows_in_cluster() {
        clusters.retain(|cluster| cluster.id() != IN_CLUSTER);
    }
    clusters.sort_by_key(|cluster| (cluster.is_alias(), cluster.is_discovered()));
    clusters
}

/// An absent cluster is refused like a forbidden one.
fn find(call: &Call, action: &str, target: &Target) -> Result<Registration> {
    let meant = all(&call.world).into_iter().filter(|cluster| target.matches(cluster));
    meant.min_by_key(|cluster| !call.may(CLUSTERS, action, &cluster.rbac_name())).ok_or_else(Error::denied)
}

pub fn need(call: &Call, action: &'static str, request: &impl NamesCluster) -> Result<Need> {
    Ok(Need::Permission(CLUSTERS, action, find(call, action, &request.target())?.rbac_name()))
}

pub fn visible(call: &Call) -> Vec<Registration> {
    all(&call.world).into_iter().filter(|cluster| call.may(CLUSTERS, "get", &cluster.rbac_name())).collect()
}

pub async fn list(call: Call, request: Query) -> Result<Value> {
    let target = request.target();
    let is_filtered = !target.server.is_empty() || !target.name.is_empty();
    let keep = move |cluster: &Registration| !is_filtered || target.matches(cluster);
    let clusters = call.compute(move |call| Ok(visible(call).into_iter().filter(keep).collect())).await?;
    Ok(json!({"metadata": {}, "items": show(&call, clusters).await?}))
}

pub async fn get(call: Call, request: Query) -> Result<Value> {
    show_one(&call, find(&call, "get", &request.target())?).await
}

async fn show_one(call: &Call, cluster: Registration) -> Result<Value> {
    Ok(show(call, vec![cluster]).await?.pop().unwrap_or_default())
}

async fn show(call: &Call, clusters: Vec<Registration>) -> Result<Vec<Value>> {
    states::refresh(&call.api, &clusters).await;
    call.compute(move |call| {
        let (counts, holders) = (count_applications(call), call.api.shards.holders());
        let with_state = |cluster: &Registration| {
            let (mut shown, mut info) = (cluster.show(), call.api.cluster_states.info(cluster, &holders));
            info["applicationsCount"] = counts.get(&cluster.id()).copied().unwrap_or_default().into();
            // Older clients read these two.
            shown["connectionState"] = info["connectionState"].clone();
            shown["serverVersion"] = info["serverVersion"].clone();
            shown["info"] = info;
            shown
        };
        Ok(clusters.iter().map(with_state).collect())
    })
    .await
}

/// Counts the Applications that the caller may get, by their cluster's id.
fn count_applications(call: &Call) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for app in call.api.applications.page(&[], "", usize::MAX, |_| true).iter().filter(|app| call.may_get(app)) {
        if let Ok(cluster) = call.world.clusters.resolve(&app.row.server, &app.row.cluster_name) {
            *counts.entry(cluster.id.clone()).or_default() += 1;
        }
    }
    counts
}

fn sent(call: &Call, request: &CreateRequest) -> Result<Registration> {
    let mut cluster = Registration::at(request.cluster.str_at("/server"));
    cluster.take(&request.cluster, &FIELDS)?;
    // In the policy, the address `a/b` would pass for project a's.
    let address = url::Url::parse(cluster.field("server")).ok();
    if !address.is_some_and(|address| ["https", "http", "spoke"].contains(&address.scheme()) && address.has_host()) {
        return Err(Error::invalid("a cluster's server must be a URL, such as https://staging.example.com:6443"));
    }
    if cluster.id() == IN_CLUSTER && !call.world.settings.in_force.allows_in_cluster() {
        return Err(Error::invalid("cannot register cluster: in-cluster has been disabled in argocd-cm"));
    }
    Ok(cluster)
}

pub fn need_create(call: &Call, request: &CreateRequest) -> Result<Need> {
    let cluster = sent(call, request)?;
    check_project(&cluster)?;
    Ok(Need::Permission(CLUSTERS, "create", cluster.rbac_name()))
}

fn check_project(cluster: &Registration) -> Result<()> {
    match cluster.field("project") {
        "" => Ok(()),
        project => hub::check_name("project", project),
    }
}

pub async fn create(call: Call, request: CreateRequest) -> Result<Value> {
    let mut cluster = sent(&call, &request)?;
    let mut same_address = all(&call.world).into_iter().filter(|other| other.has_server(cluster.field("server")));
    let mut existing = same_address.next();
    // With the hub's own cluster for its project's, a tenant could deploy anywhere on the hub, as Swell.
    let is_alias = existing.as_ref().is_some_and(|own| {
        own.id() == IN_CLUSTER
            && !cluster.field("project").is_empty()
            && !call.may(CLUSTERS, "update", &own.rbac_name())
    });
    if is_alias {
        existing = same_address.find(|other| other.is_alias() && other.field("project") == cluster.field("project"));
        cluster.labels.insert(ALIAS_LABEL.into(), "true".into());
    }
    if let Some(existing) = &existing {
        let is_same = existing.show() == cluster.show() && existing.config() == cluster.config();
        // Without this check, a repeated create could confirm a guess at another's password.
        if !(is_alias && is_same) {
            call.require(CLUSTERS, "update", &existing.rbac_name())?;
        }
        if !is_same && !request.upsert && !existing.secret.is_empty() {
            return Err(Error::invalid("existing cluster spec is different, use upsert flag to force update"));
        }
        // Its Secret may have more, such as a spoke's key.
        cluster = existing.clone();
        cluster.data.remove("config");
        cluster.take(&request.cluster, &FIELDS)?;
    }
    check_allowed(&call, existing.as_ref(), &cluster)?;
    states::check(&call, &cluster).await?;
    let stored = store(&call, existing.as_ref(), cluster).await?;
    show_one(&call, stored).await
}

/// Credentials are never shown, so those that are not sent stay, and the address cannot change under them.
pub async fn update(call: Call, request: UpdateRequest) -> Result<Value> {
    let existing = find(&call, "update", &request.target())?;
    let server = request.cluster.str_at("/server");
    if !server.is_empty() && !existing.has_server(server) {
        return Err(Error::invalid("the address cannot be changed: add the new one, and remove the old"));
    }
    let named: Vec<_> = request.updated_fields.iter().flat_map(|fields| fields.split(',')).collect();
    let mut cluster = existing.clone();
    cluster.take(&request.cluster, if named.is_empty() { &FIELDS[..] } else { &named[..] })?;
    check_project(&cluster)?;
    call.require(CLUSTERS, "update", &cluster.rbac_name())?;
    check_allowed(&call, Some(&existing), &cluster)?;
    // A cluster that is down can still be renamed, labelled or paused.
    if cluster.config() != existing.config() {
        states::check(&call, &cluster).await?;
    }
    let stored = store(&call, Some(&existing), cluster).await?;
    show_one(&call, stored).await
}

/// Refuses what a project's own cluster cannot have.
fn check_allowed(call: &Call, before: Option<&Registration>, cluster: &Registration) -> Result<()> {
    if cluster.is_alias() && !cluster.is_only_a_name() {
        let message = "permission denied: all projects share the hub's own cluster, so a project can only give it a \
            name: leave out its config, namespaces, labels and annotations";
        return Err(Error::new(Code::PermissionDenied, message));
    }
    let config = cluster.config();
    if config.get("execProviderConfig").is_none() || before.is_some_and(|before| before.config() == config) {
        return Ok(());
    }
    if !cluster.field("project").is_empty() {
        return Err(Error::invalid(
            "execProviderConfig runs a program inside Swell, so a project's own cluster cannot have one",
        ));
    }
    call.require(CLUSTERS, if before.is_some() { "update" } else { "create" }, &cluster.server())
}

/// Writes the Secret, unless it has changed since `before` was authorised.
async fn store(call: &Call, before: Option<&Registration>, mut cluster: Registration) -> Result<Registration> {
    let before = before.filter(|before| !before.secret.is_empty());
    if before.is_none() {
        let alias = if cluster.is_alias() { format!(" {}", cluster.field("project")) } else { String::new() };
        let identity = format!("{}{alias}", cluster.field("server"));
        cluster.secret = format!("cluster-{:016x}", Digest::of_bytes(identity).short());
    }
    hub::edit(&call.api.hub, &Resource::secrets(), (&call.world.namespace, &cluster.secret), |object| {
        let stored = (!object.is_null()).then(|| Registration::of(object));
        if stored.as_ref() != before && stored.as_ref() != Some(&cluster) {
            let message = format!("the Secret {} has just changed, or is in the way: try again", cluster.secret);
            return Err(Error::new(Code::Aborted, message));
        }
        object["data"] =
            cluster.data.iter().map(|(key, value)| (key.clone(), Value::from(BASE64_STANDARD.encode(value)))).collect();
        object["metadata"]["labels"] = json!(cluster.labels);
        object["metadata"]["annotations"] = json!(cluster.annotations);
        Ok(())
    })
    .await?;
    call.api.settle(|world| world.registrations.contains(&cluster)).await;
    Ok(cluster)
}

pub async fn delete(call: Call, request: Query) -> Result<Value> {
    let cluster = find(&call, "delete", &request.target())?;
    if cluster.secret.is_empty() {
        return Err(Error::invalid("in-cluster is Swell's own cluster, and has no Secret to remove"));
    }
    call.api.hub.client.delete(&Resource::secrets(), (&call.world.namespace, &cluster.secret), &json!({})).await?;
    call.api.settle(|world| !world.registrations.contains(&cluster)).await;
    Ok(json!({}))
}

/// A shard that sees the annotation change connects to the cluster anew, and lists it again.
pub async fn invalidate_cache(call: Call, request: Query) -> Result<Value> {
    let existing = find(&call, "update", &request.target())?;
    check_own_connection(&existing)?;
    let mut cluster = existing.clone();
    cluster.annotations.insert(REFRESH.into(), Timestamp::now().to_string());
    let stored = store(&call, Some(&existing), cluster).await?;
    call.api.cluster_states.forget(&stored);
    show_one(&call, stored).await
}

/// Refuses a cluster whose Secret is not what its shard connects by.
fn check_own_connection(cluster: &Registration) -> Result<()> {
    if cluster.is_alias() {
        return Err(Error::precondition("this is only a project's name for in-cluster: ask for in-cluster itself"));
    }
    if cluster.is_spoke() {
        return Err(Error::precondition(
            "a spoke serves this cluster: restart it to drop its cache, or use `swell spoke add --replace` for new credentials",
        ));
    }
    Ok(())
}
