//! The routes of repositories and credential templates, which differ only by their [`Kind`].

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use swell_api::names::SECRET_TYPE;
use swell_cluster::{Data, Resource, Secret};
use swell_manifest::{Digest, Object};

use super::kinds::{Kind, Repositories, Target, Templates, field, updated, without_password};
use crate::{
    access::Need,
    call::{Call, or},
    error::{Error, Result},
    hub,
    requests::{repocreds, repository},
};

/// These are the parts that the two kinds' requests have in common.
#[derive(Default)]
pub struct Asked<'a> {
    target: Target<'a>,
    /// The object in a create or an update.
    sent: Option<&'a Value>,
    upsert: bool,
}

impl Asked<'_> {
    fn sent(&self) -> &Value {
        self.sent.unwrap_or(&Value::Null)
    }
}

/// The request is about one [`Kind`].
pub trait Request {
    type Kind: Kind;

    fn asked(&self) -> Asked<'_>;
}

macro_rules! requests {
    ($($kind:ty, $request:ty: |$it:ident| { $($field:ident: $value:expr),* })*) => {$(
        impl Request for $request {
            type Kind = $kind;

            fn asked(&self) -> Asked<'_> {
                let $it = self;
                Asked { $($field: $value,)* ..Asked::default() }
            }
        }
    )*};
}

requests! {
    Repositories, repository::Query: |it| { target: url_target(&it.repo, &it.app_project) }
    Repositories, repository::CreateRequest: |it| { sent: Some(&it.repo), upsert: it.upsert }
    Repositories, repository::UpdateRequest: |it| {
        target: url_target(or(&it.repo, it.repository.str_at("/repo")), it.repository.str_at("/project")),
        sent: Some(&it.repository)
    }
    Templates, repocreds::Query: |it| { target: url_target(&it.url, "") }
    Templates, repocreds::CreateRequest: |it| { sent: Some(&it.creds), upsert: it.upsert }
    Templates, repocreds::UpdateRequest: |it| {
        target: url_target(or(&it.url, it.creds.str_at("/url")), ""),
        sent: Some(&it.creds)
    }
}

fn url_target<'a>(address: &'a str, project: &'a str) -> Target<'a> {
    Target { address, project }
}

fn rbac_name<K: Kind>(secret: &Secret) -> String {
    let address = without_password(field(secret, K::ADDRESS));
    match field(secret, "project") {
        "" => address,
        project => format!("{project}/{address}"),
    }
}

/// An absent Secret is refused like a forbidden one. Of several for one repository, that of the project which the
/// request names comes first, then that for all projects, then the only one that the caller sees.
pub fn find<K: Kind>(call: &Call, asked: &Asked) -> Result<Secret> {
    let mut meant: Vec<_> = K::secrets(&call.world).filter(|secret| K::is_meant(&asked.target, secret)).collect();
    let is_hidden = |secret: &Secret| !call.may(K::RESOURCE, "get", &rbac_name::<K>(secret));
    meant.sort_by_cached_key(|secret| (is_hidden(secret), !field(secret, "project").is_empty()));
    if let [first, second, ..] = &meant[..]
        && !["", field(second, "project")].contains(&field(first, "project"))
        && !is_hidden(second)
    {
        return Err(Error::invalid(format!("several projects have this {}: name one", K::SECRET_TYPE)));
    }
    meant.into_iter().next().cloned().ok_or_else(Error::denied)
}

pub fn need<K: Kind>(call: &Call, action: &'static str, request: &impl Request<Kind = K>) -> Result<Need> {
    Ok(Need::Permission(K::RESOURCE, action, rbac_name::<K>(&find::<K>(call, &request.asked())?)))
}

/// In the policy, the address `a/b` would pass for project a's.
pub fn check_address(call: &Call, address: &str) -> Result<()> {
    if address.split_once('/').is_some_and(|(first, _)| call.world.projects.contains_key(first)) {
        return Err(Error::invalid("the address starts with a project's name: give it a scheme"));
    }
    Ok(())
}

fn sent<K: Kind>(call: &Call, sent: &Value) -> Result<Secret> {
    let mut secret = K::to_secret(sent)?;
    let (address, project) = (field(&secret, K::ADDRESS), field(&secret, "project"));
    if address.is_empty() {
        return Err(Error::invalid(format!("the {} needs an address", K::SECRET_TYPE)));
    }
    if project.is_empty() {
        check_address(call, address)?;
    } else {
        hub::check_name("project", project)?;
    }
    secret.labels.insert(SECRET_TYPE.into(), K::SECRET_TYPE.into());
    Ok(secret)
}

pub fn need_create<K: Kind>(call: &Call, request: &impl Request<Kind = K>) -> Result<Need> {
    need_to_add::<K>(call, request.asked().sent())
}

pub fn need_to_add<K: Kind>(call: &Call, object: &Value) -> Result<Need> {
    Ok(Need::Permission(K::RESOURCE, "create", rbac_name::<K>(&sent::<K>(call, object)?)))
}

pub fn visible<K: Kind>(call: &Call) -> Vec<Secret> {
    K::secrets(&call.world).filter(|secret| call.may(K::RESOURCE, "get", &rbac_name::<K>(secret))).cloned().collect()
}

/// Those that the request asks for and the caller may get, by project and address.
pub fn listed<K: Kind>(call: &Call, request: &impl Request<Kind = K>) -> Vec<Secret> {
    let target = request.asked().target;
    let mut secrets = visible::<K>(call);
    secrets.retain(|secret| target.address.is_empty() || K::is_meant(&target, secret));
    secrets.sort_by_cached_key(|secret| (field(secret, "project").to_owned(), field(secret, K::ADDRESS).to_owned()));
    secrets
}

pub async fn list<K: Kind>(call: Call, request: impl Request<Kind = K> + Send + 'static) -> Result<Value> {
    let show = move |call: &Call| listed(call, &request).iter().map(K::show).collect::<Value>();
    call.compute(move |call| Ok(json!({"metadata": {}, "items": show(call)}))).await
}

async fn store<K: Kind>(call: &Call, mut secret: Secret, existing: Option<&Secret>) -> Result<Value> {
    let derived = || format!("{}-{:016x}", K::SECRET_TYPE, Digest::of_bytes(K::identity(&secret).as_bytes()).short());
    secret.name = existing.map_or_else(derived, |existing| existing.name.clone());
    hub::edit(&call.api.hub, &Resource::secrets(), (&call.world.namespace, &secret.name), |object| {
        if existing.is_none() && !object.is_null() {
            return Err(Error::precondition(format!("the Secret {} is in the way", secret.name)));
        }
        object["data"] =
            secret.data.iter().map(|(key, value)| (key.clone(), Value::from(BASE64_STANDARD.encode(value)))).collect();
        object["metadata"]["labels"] = json!(secret.labels);
        Ok(())
    })
    .await?;
    call.api.settle(|world| world.registered.contains(&secret)).await;
    Ok(K::show(&secret))
}

fn with_defaults(secret: &Secret) -> Data {
    let mut data = secret.data.clone();
    data.entry("type".into()).or_insert_with(|| "git".into());
    data
}

pub async fn create<K: Kind>(call: Call, request: impl Request<Kind = K>) -> Result<Value> {
    let asked = request.asked();
    let secret = sent::<K>(&call, asked.sent())?;
    let existing = K::secrets(&call.world).find(|existing| K::identity(existing) == K::identity(&secret));
    if let Some(existing) = existing {
        // Without this check, a repeated create could confirm a guess at another's password.
        call.require(K::RESOURCE, "update", &rbac_name::<K>(existing))?;
        if !asked.upsert && with_defaults(existing) != with_defaults(&secret) {
            return Err(Error::invalid(format!(
                "existing {} spec is different, use upsert flag to force update",
                K::SECRET_TYPE
            )));
        }
    }
    store::<K>(&call, secret, existing).await
}

/// The address cannot change, since credentials may stay.
pub async fn update<K: Kind>(call: Call, request: impl Request<Kind = K>) -> Result<Value> {
    let asked = request.asked();
    let (existing, sent) = (find::<K>(&call, &asked)?, K::to_secret(asked.sent())?);
    let address = field(&sent, K::ADDRESS);
    if !address.is_empty() && !K::is_meant(&url_target(address, ""), &existing) {
        return Err(Error::invalid("the address cannot be changed: add the new one, and remove the old"));
    }
    let secret = Secret { data: updated(&existing, asked.sent()), ..existing.clone() };
    call.require(K::RESOURCE, "update", &rbac_name::<K>(&secret))?;
    store::<K>(&call, secret, Some(&existing)).await
}

pub async fn delete<K: Kind>(call: Call, request: impl Request<Kind = K>) -> Result<Value> {
    let secret = find::<K>(&call, &request.asked())?;
    call.api.hub.client.delete(&Resource::secrets(), (&call.world.namespace, &secret.name), &json!({})).await?;
    call.api.settle(|world| !world.registered.contains(&secret)).await;
    Ok(json!({}))
}
