//! Lists, stores, deletes and tries the write Secrets for the gateway, which has authorised the user and never reads them.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::{Stream, StreamExt};
use serde_json::{Value, json};
use swell_api::names::{SECRET_TYPE, WRITE_SECRET_TYPES};
use swell_bus::Question;
use swell_cluster::{ApiError, Data, Resource, Secret, WriteOptions};
use swell_manifest::Object;
use swell_proto::{Answer, WriteSecret, query, write_secret_question::Verb};
use swell_service::rpc;
use tonic::Status;

use crate::{Shared, push};

const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("swell-hydrator") };
/// The keys that are known to hold no credential, once a URL's login is taken out.
const SHOWN: [&str; 6] = ["url", "type", "name", "project", "username", "insecure"];

/// The gateway bounds how many questions each client has open.
pub async fn serve(shared: &Arc<Shared>, questions: impl Stream<Item = Question>) {
    questions.for_each_concurrent(None, |question| answer(shared, question)).await;
}

async fn answer(shared: &Shared, question: Question) {
    let verb = match question.query.question {
        Some(query::Question::WriteSecret(asked)) => asked.verb,
        _ => None,
    };
    let work = async {
        match verb.ok_or_else(|| Status::unimplemented("the hydrator does not know that question"))? {
            Verb::List(secret_type) => list(shared, &secret_type).await,
            Verb::Store(secret) => store(shared, secret).await.map(|shown| vec![shown]),
            Verb::Delete(name) => delete(shared, &name).await.map(|()| Vec::new()),
            Verb::Check(secret) => check(shared, secret).await.map(|()| Vec::new()),
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = question.asker.keep_waiting() => return,
    };
    // Sending fails only if the asker has gone.
    let _ = match outcome {
        Ok(write_secrets) => question.asker.answer(&Answer { write_secrets, ..Answer::default() }).await,
        Err(status) => question.asker.finish(Err(status)).await,
    };
}

fn refusal(error: ApiError) -> Status {
    Status::new(rpc::code_of_http(error.code()), error.to_string())
}

fn check_type(secret_type: &str) -> Result<(), Status> {
    if WRITE_SECRET_TYPES.contains(&secret_type) {
        return Ok(());
    }
    Err(Status::failed_precondition("the Secret is not one of the hydrator's"))
}

fn show(secret: &Value) -> WriteSecret {
    let entry = |key: &str| {
        let value = String::from_utf8(STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()?;
        Some((key.to_owned(), swell_mask::without_logins(value.trim())))
    };
    WriteSecret {
        name: secret.name().into(),
        secret_type: secret.label(SECRET_TYPE).unwrap_or_default().into(),
        data: SHOWN.into_iter().filter_map(entry).collect(),
    }
}

/// It asks the hub and not the watch, so that a caller sees what it has just stored.
async fn list(shared: &Shared, secret_type: &str) -> Result<Vec<WriteSecret>, Status> {
    check_type(secret_type)?;
    let path = Resource::secrets().collection_path(&shared.hub.namespace);
    let path = format!("{path}?labelSelector={SECRET_TYPE}%3D{secret_type}");
    let listed = shared.hub.client.read(&path, "application/json").await.map_err(refusal)?;
    Ok(listed.list_at("/items").iter().map(show).collect())
}

/// A Secret of any other type is refused.
async fn get(shared: &Shared, name: &str) -> Result<Option<Value>, Status> {
    let secret = shared.hub.client.get(&Resource::secrets(), &shared.hub.namespace, name).await.map_err(refusal)?;
    if let Some(secret) = &secret {
        check_type(secret.label(SECRET_TYPE).unwrap_or_default())?;
    }
    Ok(secret)
}

async fn store(shared: &Shared, WriteSecret { name, secret_type, data }: WriteSecret) -> Result<WriteSecret, Status> {
    check_type(&secret_type)?;
    let data: Value = data.into_iter().map(|(key, value)| (key, STANDARD.encode(value))).collect();
    let (client, secrets) = (&shared.hub.client, Resource::secrets());
    let stored = match get(shared, &name).await? {
        Some(mut secret) => {
            secret["data"] = data;
            client.replace(&secrets, &secret, WRITES).await
        }
        None => {
            let metadata =
                json!({"namespace": shared.hub.namespace, "name": name, "labels": {SECRET_TYPE: secret_type}});
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
            client.create(&secrets, &secret, WRITES).await
        }
    };
    Ok(show(&stored.map_err(refusal)?))
}

async fn delete(shared: &Shared, name: &str) -> Result<(), Status> {
    let Some(secret) = get(shared, name).await? else { return Ok(()) };
    let options = json!({"preconditions": {"uid": secret.uid()}});
    let deleted = shared.hub.client.delete(&Resource::secrets(), (&shared.hub.namespace, name), &options).await;
    deleted.map(drop).map_err(refusal)
}

/// Stored credentials are never mixed with what a caller sends, such as a proxy of its own.
async fn check(shared: &Shared, WriteSecret { data, .. }: WriteSecret) -> Result<(), Status> {
    let [url, project] = ["url", "project"].map(|key| data.get(key).cloned().unwrap_or_default());
    let labels = Data::from([(SECRET_TYPE.into(), WRITE_SECRET_TYPES[0].into())]);
    let config = shared.config.borrow().clone();
    let sent = config.credentials_in(&[Secret { name: String::new(), labels, data }]);
    let credentials = if sent.access(&url, &project).has_credentials() { sent } else { config.credentials() };
    let remote =
        push::remote(&credentials, &url, &project).map_err(|error| Status::invalid_argument(error.to_string()))?;
    push::check(shared, &remote).await.map_err(|error| Status::invalid_argument(error.to_string()))
}
