//! The gateway's writes to the hub.

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use swell_cluster::{Data, Hub, Resource, WriteOptions};
use swell_manifest::Object;

use crate::error::{Code, Error, Result};

pub const WRITES: WriteOptions = WriteOptions { dry_run: false, strict: false, manager: Some("argocd-server") };

/// The controller writes a syncing Application's status many times a second.
const MAX_ATTEMPTS: usize = 30;

/// Reads an object, changes it, and writes it unless someone else has meanwhile; then it starts again.
/// An absent object is null, and is created if `change` makes something of it.
pub async fn edit(
    hub: &Hub,
    resource: &Resource,
    (namespace, name): (&str, &str),
    change: impl Fn(&mut Value) -> Result<()>,
) -> Result<Value> {
    for _ in 0..MAX_ATTEMPTS {
        let before = hub.client.get(resource, namespace, name).await?.unwrap_or_default();
        let mut object = before.clone();
        change(&mut object)?;
        if object == before {
            return Ok(without_managed_fields(object));
        }
        object["apiVersion"] = resource.api_version().into();
        object["kind"] = resource.kind.as_str().into();
        object["metadata"]["namespace"] = namespace.into();
        object["metadata"]["name"] = name.into();
        let written = match before {
            Value::Null => hub.client.create(resource, &object, WRITES).await,
            _ => hub.client.replace(resource, &object, WRITES).await,
        };
        match written {
            Err(error) if error.is_conflict() => {}
            written => return Ok(without_managed_fields(written?)),
        }
    }
    Err(Error::new(Code::Aborted, format!("{name} keeps changing: try again")))
}

/// The keys that `change` leaves alone keep their bytes, which need not be text.
pub async fn edit_secret(hub: &Hub, name: &str, change: impl Fn(&mut Data) -> Result<()>) -> Result<()> {
    let secrets = Resource::secrets();
    let edited = edit(hub, &secrets, (&hub.namespace, name), |secret| {
        let decode =
            |value: &Value| Some(String::from_utf8_lossy(&BASE64_STANDARD.decode(value.as_str()?).ok()?).into_owned());
        let entries = secret.get("data").and_then(Value::as_object).into_iter().flatten();
        let before: Data = entries.filter_map(|(key, value)| Some((key.clone(), decode(value)?))).collect();
        let mut data = before.clone();
        change(&mut data)?;
        for (key, value) in data.iter().filter(|(key, value)| before.get(*key) != Some(value)) {
            secret["data"][key] = BASE64_STANDARD.encode(value).into();
        }
        Ok(())
    });
    edited.await.map(drop)
}

/// Deletes the very object that was authorised, and not a later one of its name.
pub async fn delete(hub: &Hub, resource: &Resource, object: &Value) -> Result<()> {
    let options = json!({"preconditions": {"uid": object.uid()}});
    Ok(hub.client.delete(resource, (object.namespace(), object.name()), &options).await.map(drop)?)
}

pub fn without_managed_fields(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    object
}

/// Copies what a user may set: never the status, an operation or owners. Says whether anything differed.
/// With `merge`, labels and annotations that are not sent stay. `sent` must have passed [`check_metadata`].
pub fn take_over(object: &mut Value, sent: &Value, merge: bool) -> bool {
    let before = object.clone();
    object["spec"] = sent["spec"].clone();
    for key in ["labels", "annotations", "finalizers"] {
        match (&sent["metadata"][key], &mut object["metadata"]) {
            (Value::Object(entries), metadata) if merge => {
                entries.iter().for_each(|(name, value)| metadata[key][name] = value.clone())
            }
            (Value::Null, Value::Object(metadata)) if !merge => {
                metadata.remove(key);
            }
            (Value::Null, _) => {}
            (value, metadata) => metadata[key] = value.clone(),
        }
    }
    *object != before
}

/// Refuses metadata of the wrong shape, before anything is copied from it.
pub fn check_metadata(sent: &Value) -> Result<()> {
    let metadata = &sent["metadata"];
    // The API server reads a null as empty text.
    let is_text = |value: &Value| value.is_string() || value.is_null();
    let is_map = |value: &Value| value.as_object().is_some_and(|entries| entries.values().all(is_text));
    let is_list = |value: &Value| value.as_array().is_some_and(|items| items.iter().all(Value::is_string));
    for key in ["labels", "annotations"] {
        if !metadata[key].is_null() && !is_map(&metadata[key]) {
            return Err(Error::invalid(format!("metadata.{key} must be an object whose values are text")));
        }
    }
    if !metadata["finalizers"].is_null() && !is_list(&metadata["finalizers"]) {
        return Err(Error::invalid("metadata.finalizers must be a list of names"));
    }
    Ok(())
}

/// Says what a `create` came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Created,
    Updated,
    Unchanged,
}

/// `create` for a kind with a spec: repeating it succeeds, and changing the object needs `upsert` and `may_update`.
pub async fn create_or_update(
    hub: &Hub,
    resource: &Resource,
    namespace: &str,
    sent: &Value,
    upsert: bool,
    may_update: impl Fn(&Value) -> Result<()>,
) -> Result<(Value, Outcome)> {
    check_metadata(sent)?;
    let outcome = Mutex::new(Outcome::Unchanged);
    let stored = edit(hub, resource, (namespace, sent.name()), |object| {
        let existing = object.clone();
        let differs = take_over(object, sent, true);
        *outcome.lock() = match existing {
            Value::Null => Outcome::Created,
            _ if !differs => Outcome::Unchanged,
            _ if upsert => may_update(&existing).map(|()| Outcome::Updated)?,
            _ => return Err(needs_upsert(resource)),
        };
        Ok(())
    });
    Ok((stored.await?, outcome.into_inner()))
}

/// Clients match on these sentences, which differ by kind.
fn needs_upsert(resource: &Resource) -> Error {
    let start = match resource.kind.as_str() {
        "Application" => "existing application spec is different,".into(),
        "AppProject" => "existing project spec is different;".into(),
        kind => format!("existing {kind} spec is different,"),
    };
    Error::invalid(format!("{start} use upsert flag to force update"))
}

/// Names go into paths and policy objects, where a `/` or `..` would mean something else.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    if name.len() <= 253
        && name.bytes().all(is_allowed)
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
    {
        return Ok(());
    }
    Err(Error::invalid(format!("the {what} {name:?} must be 1 to 253 lower-case letters, digits, dashes and dots")))
}

/// Reads a spec that a user sent, refusing fields that would be dropped or ignored.
pub fn read_spec<T: serde::de::DeserializeOwned>(object: &Value) -> Result<T> {
    if !object["spec"].is_object() {
        return Err(Error::invalid("spec must be an object"));
    }
    match swell_api::read("spec", &object["spec"]).map_err(Error::invalid)? {
        (spec, unknown) if unknown.is_empty() => Ok(spec),
        (_, unknown) => Err(Error::invalid(format!("{} is not a field that Swell knows", unknown.join(", ")))),
    }
}
