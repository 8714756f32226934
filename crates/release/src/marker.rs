//! The Secret that stands for a release among an Application's manifests.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use swell_api::inputs::Release;
use swell_manifest::{Digest, Object, ObjectKey};

use crate::{
    InvalidRelease,
    encoding::{pack, unpack},
};

const PREFIX: &str = "swell.release.v1.";
const HISTORY: &str = "swell.cd/history";
const MAX_NAME_LENGTH: usize = 53;
/// A Secret's megabyte in base64, less room for what a record adds.
const MAX_BYTES: usize = ((1 << 20) - 2048) / 3 * 4;

/// The name of the marker of a release, in its storage namespace.
pub fn name(release: &str) -> String {
    format!("{PREFIX}{release}")
}

/// The release that the object with this key is the marker of.
pub fn release_of(key: &ObjectKey) -> Option<&str> {
    let is_secret = key.group.is_empty() && key.kind == "Secret";
    key.name.strip_prefix(PREFIX).filter(|name| is_secret && is_release_name(name))
}

pub fn check_release_name(name: &str) -> Result<(), InvalidRelease> {
    if !is_release_name(name) {
        return Err(InvalidRelease::Name(name.into()));
    }
    Ok(())
}

/// Helm's rule. It also makes the name safe in a path and in a label selector.
fn is_release_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= MAX_NAME_LENGTH && name.split('.').all(is_label)
}

pub(crate) fn write(body: &Value, namespace: &str, release: &Release) -> Result<Value, InvalidRelease> {
    let (release_name, packed) = (body.str_at("/name"), pack(body));
    if packed.len() > MAX_BYTES {
        return Err(InvalidRelease::TooLarge(release_name.into()));
    }
    // Apart from the manifests, so that it still shows a change where those hold random values and are not compared.
    let inputs = Digest::of_json(&json!([body["chart"], body["config"], body["namespace"], release.salt]));
    Ok(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "type": "swell.cd/release.v1",
        "metadata": {"name": name(release_name), "namespace": namespace, "annotations": {HISTORY: release.history.to_string()}},
        "data": {"release": packed, "inputs": STANDARD.encode(inputs.to_string())},
    }))
}

/// A marker's content. It may be hand-made, so the name and place of the records come from its key alone.
pub struct Marker {
    pub(crate) name: String,
    pub(crate) storage_namespace: String,
    /// Helm's record, without `version` and `info`.
    pub(crate) body: Value,
    pub(crate) history: usize,
    /// A digest of the chart, the values, the salt and the owner.
    pub(crate) inputs: String,
    /// A digest of those and the manifests.
    pub(crate) content: String,
}

impl Marker {
    /// `owner` is the Application that deploys it. A release that changes hands is upgraded once.
    pub fn read(manifest: &Value, owner: &str) -> Result<Self, InvalidRelease> {
        let key = ObjectKey::of(manifest);
        let body = unpack(manifest.str_at("/data/release"));
        let Some(body) = body.filter(|body| release_of(&key).is_some_and(|name| body["name"] == name)) else {
            return Err(InvalidRelease::ReservedName { key, prefix: PREFIX });
        };
        let inputs = Digest::of_parts([manifest.str_at("/data/inputs"), owner]).to_string();
        Ok(Self {
            name: body.str_at("/name").into(),
            storage_namespace: key.namespace,
            history: manifest.annotation(HISTORY).and_then(|count| count.parse().ok()).unwrap_or(0),
            content: Digest::of_parts([&inputs, &body.to_string()]).to_string(),
            inputs,
            body,
        })
    }
}
