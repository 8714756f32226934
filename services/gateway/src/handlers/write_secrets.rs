//! The repositories and credential templates that the hydrator pushes with.
//!
//! The gateway authorises, and the hydrator keeps the Secrets: no stored write credential ever comes here.

use serde_json::{Value, json};
use swell_api::{hydrator, names::WRITE_SECRET_TYPES};
use swell_cluster::Data;
use swell_manifest::Digest;
use swell_policy::normalize_url;
use swell_proto::{WriteSecret, write_secret_question::Verb};

use super::{
    kinds::{Kind, Repositories, without_password},
    repositories::connection::described,
    shard,
};
use crate::{
    access::Need,
    call::{Call, or},
    error::{Code, Error, Result},
    hub,
    requests::{repocreds, repository},
};

const RESOURCE: &str = "write-repositories";
const REPOSITORY: &str = WRITE_SECRET_TYPES[0];
const TEMPLATE: &str = WRITE_SECRET_TYPES[1];
const CREDENTIALS: [&str; 5] = ["password", "bearerToken", "sshPrivateKey", "tlsClientCertKey", "githubAppPrivateKey"];

/// Every request comes down to the Secret that it names or describes.
pub trait Request {
    fn secret(&self) -> Result<WriteSecret>;

    /// Whether a create may replace what exists.
    fn upserts(&self) -> bool {
        false
    }

    /// Whether a create tries the credentials first.
    fn validates(&self) -> bool {
        false
    }
}

/// `address` is the one in the request's path, if it has one.
fn secret(secret_type: &str, address: &str, sent: &Value) -> Result<WriteSecret> {
    let mut data = Repositories::to_secret(sent)?.data;
    if !address.is_empty() {
        if data.get("url").is_some_and(|url| !is_same_url(url, address)) {
            return Err(Error::invalid("the address cannot be changed: add the new one, and remove the old"));
        }
        data.entry("url".into()).or_insert_with(|| address.to_owned());
    }
    Ok(WriteSecret { name: String::new(), secret_type: secret_type.into(), data })
}

impl Request for repository::Query {
    fn secret(&self) -> Result<WriteSecret> {
        secret(REPOSITORY, &self.repo, &json!({"project": self.app_project}))
    }
}

impl Request for repository::CreateRequest {
    fn secret(&self) -> Result<WriteSecret> {
        secret(REPOSITORY, "", &self.repo)
    }

    fn upserts(&self) -> bool {
        self.upsert
    }

    fn validates(&self) -> bool {
        self.validate != Some(false)
    }
}

impl Request for repository::UpdateRequest {
    fn secret(&self) -> Result<WriteSecret> {
        secret(REPOSITORY, &self.repo, &self.repository)
    }
}

impl Request for repository::AccessQuery {
    fn secret(&self) -> Result<WriteSecret> {
        secret(REPOSITORY, "", &described(self))
    }
}

impl Request for repocreds::Query {
    fn secret(&self) -> Result<WriteSecret> {
        secret(TEMPLATE, &self.url, &Value::Null)
    }
}

impl Request for repocreds::CreateRequest {
    fn secret(&self) -> Result<WriteSecret> {
        secret(TEMPLATE, "", &self.creds)
    }

    fn upserts(&self) -> bool {
        self.upsert
    }
}

impl Request for repocreds::UpdateRequest {
    fn secret(&self) -> Result<WriteSecret> {
        secret(TEMPLATE, &self.url, &self.creds)
    }
}

fn field<'a>(secret: &'a WriteSecret, key: &str) -> &'a str {
    secret.data.get(key).map_or("", |value| value.trim())
}

fn is_same_url(one: &str, other: &str) -> bool {
    normalize_url(&without_password(one)) == normalize_url(&without_password(other))
}

fn rbac_name(secret: &WriteSecret) -> String {
    let address = without_password(field(secret, "url"));
    match field(secret, "project") {
        "" => address,
        project => format!("{project}/{address}"),
    }
}

/// A project's own Secret is meant only if the request names the project.
pub fn need(action: &'static str, request: &impl Request) -> Result<Need> {
    let secret = request.secret()?;
    let (address, project) = (field(&secret, "url"), field(&secret, "project"));
    // In the policy, the address `a/b` would pass for project a's.
    if !address.split('/').next().is_some_and(|first| first.contains([':', '@'])) {
        return Err(Error::invalid("the address must be a Git URL, such as https://host/path or git@host:path"));
    }
    if !project.is_empty() {
        hub::check_name("project", project)?;
    }
    Ok(Need::Permission(RESOURCE, action, rbac_name(&secret)))
}

async fn ask(call: &Call, verb: Verb) -> Result<Vec<WriteSecret>> {
    if call.world.parameter(hydrator::ENABLED) != "true" {
        let message = format!("hydrator is disabled: set {} to \"true\" in argocd-cmd-params-cm", hydrator::ENABLED);
        return Err(Error::new(Code::Unimplemented, message));
    }
    let _permit = call.client.questions.acquire().await;
    call.api.context.bus.ask_hydrator(verb).await.map_err(shard::refusal)
}

/// The stored Secret may spell its address otherwise than the request, so the right is checked for it too.
async fn find(call: &Call, action: &str, wanted: &WriteSecret) -> Result<Option<WriteSecret>> {
    let is_meant = |secret: &WriteSecret| {
        is_same_url(field(secret, "url"), field(wanted, "url")) && field(secret, "project") == field(wanted, "project")
    };
    let found = ask(call, Verb::List(wanted.secret_type.clone())).await?.into_iter().find(is_meant);
    if let Some(found) = &found {
        call.require(RESOURCE, action, &rbac_name(found))?;
    }
    Ok(found)
}

async fn existing(call: &Call, action: &str, wanted: &WriteSecret) -> Result<WriteSecret> {
    let absent = || Error::not_found(format!("there is no {} Secret for {}", wanted.secret_type, rbac_name(wanted)));
    find(call, action, wanted).await?.ok_or_else(absent)
}

fn show(secret: &WriteSecret) -> Value {
    let address = if secret.secret_type == REPOSITORY { "repo" } else { "url" };
    let mut shown = json!({address: field(secret, "url"), "type": or(field(secret, "type"), "git")});
    for key in ["name", "project", "username"].into_iter().filter(|key| !field(secret, key).is_empty()) {
        shown[key] = field(secret, key).into();
    }
    if field(secret, "insecure") == "true" {
        shown["insecure"] = true.into();
    }
    shown
}

pub async fn list(call: Call, request: impl Request) -> Result<Value> {
    let secrets = ask(&call, Verb::List(request.secret()?.secret_type)).await?;
    let visible = secrets.iter().filter(|secret| call.may(RESOURCE, "get", &rbac_name(secret)));
    Ok(json!({"metadata": {}, "items": visible.map(show).collect::<Vec<_>>()}))
}

pub async fn get(call: Call, request: repository::Query) -> Result<Value> {
    let found = existing(&call, "get", &request.secret()?).await?;
    let data = Data::from(["url", "project"].map(|key| (key.to_owned(), field(&found, key).to_owned())));
    let (status, message) = match ask(&call, Verb::Check(WriteSecret { data, ..WriteSecret::default() })).await {
        Ok(_) => ("Successful", String::new()),
        Err(error) => ("Failed", error.message),
    };
    let mut shown = show(&found);
    shown["connectionState"] = json!({"status": status, "message": message, "attemptedAt": jiff::Timestamp::now()});
    Ok(shown)
}

/// A Secret is always stored whole. One that kept or inherited credentials could send them to a proxy of the caller's.
fn complete(request: &impl Request) -> Result<WriteSecret> {
    let secret = request.secret()?;
    if CREDENTIALS.iter().all(|key| field(&secret, key).is_empty()) {
        return Err(Error::invalid(format!("missing credentials in request: send one of {}", CREDENTIALS.join(", "))));
    }
    Ok(secret)
}

async fn store(call: &Call, secret: WriteSecret) -> Result<Value> {
    Ok(ask(call, Verb::Store(secret)).await?.first().map(show).unwrap_or_default())
}

pub async fn create(call: Call, request: impl Request) -> Result<Value> {
    let (mut secret, upserts, validates) = (complete(&request)?, request.upserts(), request.validates());
    secret.name = match find(&call, if upserts { "update" } else { "create" }, &secret).await? {
        Some(found) if upserts => found.name,
        Some(_) => {
            let message =
                format!("existing {} spec may be different, use upsert flag to force update", secret.secret_type);
            return Err(Error::invalid(message));
        }
        None => {
            let identity = [normalize_url(&without_password(field(&secret, "url"))), field(&secret, "project").into()];
            format!("{}-{:016x}", secret.secret_type, Digest::of_bytes(identity.join(" ")).short())
        }
    };
    if validates {
        ask(&call, Verb::Check(secret.clone())).await?;
    }
    store(&call, secret).await
}

pub async fn update(call: Call, request: impl Request) -> Result<Value> {
    let secret = complete(&request)?;
    let name = existing(&call, "update", &secret).await?.name;
    store(&call, WriteSecret { name, ..secret }).await
}

pub async fn delete(call: Call, request: impl Request) -> Result<Value> {
    let wanted = request.secret()?;
    let name = existing(&call, "delete", &wanted).await?.name;
    ask(&call, Verb::Delete(name)).await.map(|_| json!({}))
}

pub async fn validate(call: Call, request: repository::AccessQuery) -> Result<Value> {
    ask(&call, Verb::Check(request.secret()?)).await.map(|_| json!({}))
}
