//! The inputs of [`crate::settle`].

use serde_json::Value;
use swell_manifest::ObjectKey;

use crate::{Field, Regenerate};

/// Pairs one of an Application's manifests with its generated fields and its live object.
pub struct Subject<'a> {
    pub key: &'a ObjectKey,
    /// Normalised, with the values that the render drew.
    pub manifest: &'a Value,
    pub fields: &'a [Field],
    /// Null if the object does not exist. `None` if it was not read.
    pub live: Option<&'a Value>,
    pub is_hook: bool,
    /// Its live values must not be copied into anything but a Secret.
    pub is_confidential: bool,
}

/// Holds the settings that apply to all subjects.
pub struct Request<'a> {
    pub regenerate: &'a Regenerate,
    /// Names the render.
    pub revision: &'a str,
    /// Gives a manifest the live values of the fields that `ignoreDifferences` names.
    pub keep_ignored: &'a dyn Fn(&ObjectKey, &mut Value, &Value),
}
