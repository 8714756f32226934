//! What HelmReleases and profiles' charts have in common.

use std::sync::Arc;

use serde_json::{Value, json};
use swell_api::{inputs::Inheritance, names};
use swell_manifest::{Object, yaml};

use crate::{
    Filter, Objects, Pass, Stop,
    application::Compiled,
    json::{is_on, words},
    pass::Result,
    world::SECRET,
};

/// Newest first.
pub fn records(pass: &Pass, server: &str, namespace: &str, release: &str) -> Result<Vec<Arc<Value>>> {
    let secrets = Objects::of(SECRET).on(server).within(namespace).labelled("owner", "helm").labelled("name", release);
    let mut records = pass.list(secrets, Filter::All)?;
    records.retain(|record| record["snapshot"].is_object());
    records.sort_by_key(|record| std::cmp::Reverse(record.int_at("/snapshot/version")));
    Ok(records)
}

pub fn is_ours(record: &Value) -> bool {
    is_on(record, "/isOurs")
}

pub fn is_unfinished(record: &Value) -> bool {
    let status = record.str_at("/snapshot/status");
    status.starts_with("pending-") || status == "uninstalling"
}

/// What another's revision deployed, and ours does not, is pruned as an upgrade would.
pub fn inherit(compiled: &mut Compiled, record: &Value, release: &str) {
    let marks = [(swell_release::RELEASE_NAME, release), (swell_release::RELEASE_NAMESPACE, &compiled.namespace)];
    let inheritance = Inheritance {
        objects: words(record.list_at("/objects")).map(String::from).collect(),
        marks: marks.map(|(key, value)| (key.into(), value.into())).into(),
    };
    compiled.annotate(names::INHERITS, json!(inheritance));
}

/// Helm's rule, checked here because the name goes into a label selector.
pub fn check_name(release: &str) -> Result {
    swell_release::marker::check_release_name(release).map_err(|error| Stop::invalid(error.to_string()))
}

/// The kinds that Helm waits for.
pub fn is_awaited(resource: &Value, with_jobs: bool) -> bool {
    match (resource.str_at("/group"), resource.kind()) {
        ("apps", _) | ("", "Pod" | "PersistentVolumeClaim" | "Service" | "ReplicationController") => true,
        ("batch", "Job") => with_jobs,
        _ => false,
    }
}

pub fn read_values(text: &str) -> Result<Value> {
    let failed = |why: String| Stop::failed("ValuesError", why);
    let documents = yaml::read_documents(text.as_bytes()).map_err(|error| failed(error.to_string()))?;
    match documents.into_iter().next().map(|document| document.value) {
        None | Some(Value::Null) => Ok(json!({})),
        Some(values @ Value::Object(_)) => Ok(values),
        Some(_) => Err(failed("values must be a map".into())),
    }
}
