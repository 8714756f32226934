//! Reads Helm's records.

use std::{cmp::Reverse, collections::BTreeMap};

use serde_json::{Value, json};
use swell_manifest::{Digest, Object, ObjectKey, expand_lists, yaml};

use crate::encoding::unpack;

pub(crate) const TYPE: &str = "helm.sh/release.v1";
/// Ends the description of our records. Helm would copy a label to its own next revision.
pub(crate) const SIGNATURE: &str = " by Swell";

/// One revision of a release.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub version: i64,
    /// Such as `deployed`, `superseded`, `failed` or `pending-upgrade`.
    pub status: String,
    pub chart: String,
    pub chart_version: String,
    pub app_version: String,
    /// In RFC 3339, as is `last_deployed`.
    pub first_deployed: String,
    pub last_deployed: String,
    /// `sha256:…`, of the values.
    pub config_digest: String,
    /// `sha256:…`, of what the revision deployed. It stays the same when the status changes.
    pub digest: String,
    /// Swell wrote it.
    pub is_ours: bool,
    /// The labels of the record's Secret.
    pub labels: BTreeMap<String, String>,
    /// Each is `<namespace>_<name>_<group>_<kind>`, in the release's namespace where the manifest names none.
    pub objects: Vec<String>,
}

/// The label selector for the Secrets of a release.
pub fn selector(release: &str) -> String {
    format!("owner=helm,name={release}")
}

pub(crate) fn secret_name(release: &str, version: i64) -> String {
    format!("sh.helm.release.v1.{release}.v{version}")
}

/// `None` for a Secret that only has a record's labels.
pub(crate) fn version_of(secret: &Value) -> Option<i64> {
    let version = secret.label("version")?.parse::<i32>().ok()?.into();
    (secret["type"] == TYPE && secret.name() == secret_name(secret.label("name")?, version)).then_some(version)
}

pub(crate) fn body_of(secret: &Value) -> Option<Value> {
    unpack(secret.str_at("/data/release")).filter(|body| body["info"].is_object())
}

pub(crate) fn is_ours(body: &Value) -> bool {
    body.str_at("/info/description").ends_with(SIGNATURE)
}

/// Newest first. A Secret that cannot be read is left out, as Helm leaves it out.
pub fn records(secrets: &[Value]) -> Vec<Record> {
    let mut records: Vec<_> = secrets.iter().filter_map(record).collect();
    records.sort_by_key(|record| Reverse(record.version));
    records
}

fn record(secret: &Value) -> Option<Record> {
    let (version, body) = (version_of(secret)?, body_of(secret)?);
    let text = |pointer| body.str_at(pointer).to_owned();
    let values = body.get("config").filter(|values| values.as_object().is_some_and(|values| !values.is_empty()));
    let deployed = json!([version, text("/name"), text("/namespace"), text("/manifest"), values]);
    Some(Record {
        version,
        status: text("/info/status"),
        chart: text("/chart/metadata/name"),
        chart_version: text("/chart/metadata/version"),
        app_version: text("/chart/metadata/appVersion"),
        first_deployed: text("/info/first_deployed"),
        last_deployed: text("/info/last_deployed"),
        config_digest: format!("sha256:{}", Digest::of_bytes(values.map(yaml::write).unwrap_or_default())),
        digest: format!("sha256:{}", Digest::of_json(&deployed)),
        is_ours: is_ours(&body),
        labels: serde_json::from_value(secret["metadata"]["labels"].clone()).unwrap_or_default(),
        objects: objects(&body),
    })
}

fn objects(body: &Value) -> Vec<String> {
    let documents = yaml::read_documents(body.str_at("/manifest").as_bytes()).unwrap_or_default();
    let entry = |ObjectKey { group, kind, namespace, name }| {
        let namespace = if namespace.is_empty() { body.str_at("/namespace") } else { &namespace };
        format!("{namespace}_{name}_{group}_{kind}")
    };
    let keys = documents.into_iter().flat_map(|document| expand_lists(document.value)).map(|one| ObjectKey::of(&one));
    keys.filter(|key| !key.name.is_empty()).map(entry).collect()
}
