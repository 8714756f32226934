//! The routes of clusters, repositories and credential templates, which differ only by their [`Kind`].

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use swell_api::names::SECRET_TYPE;
use swell_cluster::{Resource, Secret};
use swell_manifest::Digest;

use super::kinds::{Kind, field, without_password};
use crate::{
    call::{Call, Need},
    error::{Error, Result},
    hub,
};

fn rbac_name<K: Kind>(secret: &Secret) -> String {
    let address = without_password(field(secret, K::ADDRESS));
    match field(secret, "project") {
        "" => address,
        project => format!("{project}/{address}"),
    }
}

/// Absent is forbidden. One repository may be registered for several projects; the one for all comes first.
fn find<K: Kind>(call: &Call) -> Result<Secret> {
    let meant = K::all(&call.world).into_iter().filter(|secret| K::is_meant(call, secret));
    meant.min_by_key(|secret| field(secret, "project").len()).ok_or_else(Error::denied)
}

pub fn need<K: Kind>(call: &Call, action: &str) -> Result<Option<Need>> {
    Ok(Some(Need::new(K::RESOURCE, action, rbac_name::<K>(&find::<K>(call)?))))
}

fn sent<K: Kind>(call: &Call) -> Result<Secret> {
    let mut secret = K::to_secret(K::sent(call))?;
    let (address, project) = (field(&secret, K::ADDRESS), field(&secret, "project"));
    if address.is_empty() {
        return Err(Error::invalid(format!("the {} needs an address", K::SECRET_TYPE)));
    }
    // In the policy, the address `a/b` would pass for project a's.
    if project.is_empty() && address.split_once('/').is_some_and(|(first, _)| call.world.projects.contains_key(first)) {
        return Err(Error::invalid("the address starts with a project's name: give it a scheme"));
    }
    if !project.is_empty() {
        hub::check_name("project", project)?;
    }
    secret.labels.insert(SECRET_TYPE.into(), K::SECRET_TYPE.into());
    Ok(secret)
}

pub fn need_create<K: Kind>(call: &Call) -> Result<Option<Need>> {
    Ok(Some(Need::new(K::RESOURCE, "create", rbac_name::<K>(&sent::<K>(call)?))))
}

pub fn visible<K: Kind>(call: &Call) -> Vec<Secret> {
    K::all(&call.world).into_iter().filter(|secret| call.may(K::RESOURCE, "get", &rbac_name::<K>(secret))).collect()
}

pub async fn list<K: Kind>(call: Call) -> Result<Value> {
    let is_filtered = ["server", "name", "id", "repo", "url"].iter().any(|field| call.request.get(field).is_some());
    let mut secrets = visible::<K>(&call);
    secrets.retain(|secret| !is_filtered || K::is_meant(&call, secret));
    Ok(json!({"metadata": {}, "items": secrets.iter().map(K::show).collect::<Vec<_>>()}))
}

pub async fn get<K: Kind>(call: Call) -> Result<Value> {
    Ok(K::show(&find::<K>(&call)?))
}

async fn store<K: Kind>(call: &Call, mut secret: Secret, existing: Option<&Secret>) -> Result<Value> {
    let derived = || format!("{}-{:016x}", K::SECRET_TYPE, Digest::of_bytes(K::identity(&secret).as_bytes()).short());
    secret.name =
        existing.map(|existing| existing.name.clone()).filter(|name| !name.is_empty()).unwrap_or_else(derived);
    hub::edit(&call.api.hub, &Resource::secrets(), (&call.world.namespace, &secret.name), |object| {
        if existing.is_none() && !object.is_null() {
            return Err(Error::precondition(format!("the Secret {} is in the way", secret.name)));
        }
        object["data"] =
            secret.data.iter().map(|(key, value)| (key.clone(), Value::from(BASE64_STANDARD.encode(value)))).collect();
        object["metadata"]["labels"] = json!(secret.labels);
        if let Some(annotations) = K::sent(call).get("annotations") {
            object["metadata"]["annotations"] = annotations.clone();
        }
        Ok(())
    })
    .await?;
    call.api.settle(|world| world.registered.contains(&secret)).await;
    Ok(K::show(&secret))
}

pub async fn create<K: Kind>(call: Call) -> Result<Value> {
    let secret = sent::<K>(&call)?;
    let existing = K::all(&call.world).into_iter().find(|existing| K::identity(existing) == K::identity(&secret));
    if let Some(existing) = &existing {
        // Else a repeat could confirm a guess at another's password.
        call.require(K::RESOURCE, "update", &rbac_name::<K>(existing))?;
        if !call.flag("upsert") && !existing.name.is_empty() && existing.data != secret.data {
            return Err(Error::invalid(format!(
                "existing {} spec is different, use upsert flag to force update",
                K::SECRET_TYPE
            )));
        }
    }
    store::<K>(&call, secret, existing.as_ref()).await
}

/// Credentials are never shown, so those that are not sent stay, and the address cannot change under them.
pub async fn update<K: Kind>(call: Call) -> Result<Value> {
    const SHOWN: [&str; 8] =
        ["name", "project", "namespaces", "clusterResources", "type", "insecure", "enableLfs", "enableOCI"];
    let (existing, only) = (find::<K>(&call)?, call.texts("updatedFields"));
    let (sent, mut secret) = (K::to_secret(K::sent(&call))?, existing.clone());
    if !["", &without_password(field(&existing, K::ADDRESS))]
        .contains(&without_password(field(&sent, K::ADDRESS)).as_str())
    {
        return Err(Error::invalid("the address cannot be changed: add the new one, and remove the old"));
    }
    let is_updated = |key: &str| key != K::ADDRESS && (only.is_empty() || only.contains(&key));
    secret.data.retain(|key, _| !(SHOWN.contains(&key.as_str()) && is_updated(key)));
    // Argo CD's client sends back the empty config that it was shown.
    let is_blank = |key: &str, value: &str| key == "config" && ["{}", r#"{"tlsClientConfig":{}}"#].contains(&value);
    secret.data.extend(sent.data.into_iter().filter(|(key, value)| is_updated(key) && !is_blank(key, value)));
    if K::RESOURCE == "clusters" && is_updated("labels") {
        secret.labels = sent.labels;
    }
    secret.labels.insert(SECRET_TYPE.into(), K::SECRET_TYPE.into());
    let gains_program = field(&secret, "config") != field(&existing, "config")
        && K::sent(&call).pointer("/config/execProviderConfig").is_some();
    if gains_program {
        call.require(K::RESOURCE, "update", field(&secret, K::ADDRESS))?;
    }
    call.require(K::RESOURCE, "update", &rbac_name::<K>(&secret))?;
    store::<K>(&call, secret, Some(&existing)).await
}

pub async fn delete<K: Kind>(call: Call) -> Result<Value> {
    let secret = find::<K>(&call)?;
    if secret.name.is_empty() {
        return Err(Error::invalid("in-cluster is Swell's own cluster, and has no Secret to remove"));
    }
    call.api.hub.client.delete(&Resource::secrets(), (&call.world.namespace, &secret.name), &json!({})).await?;
    call.api.settle(|world| !world.registered.contains(&secret)).await;
    Ok(json!({}))
}
