//! The preconditions that make a write fail unless its object is as it was last seen.
//!
//! A Lease alone does not stop a process that is paused between checking it and writing.

use serde_json::Value;

/// An object's identity and version.
#[derive(Clone, Copy, Debug)]
pub struct Version<'a> {
    pub uid: &'a str,
    pub resource_version: &'a str,
}

impl<'a> From<&'a crate::Live> for Version<'a> {
    fn from(live: &'a crate::Live) -> Self {
        Self { uid: &live.uid, resource_version: &live.version }
    }
}

impl<'a> From<&'a Value> for Version<'a> {
    fn from(object: &'a Value) -> Self {
        use swell_manifest::Object;
        Self { uid: object.uid(), resource_version: object.resource_version() }
    }
}

/// Without the uid, an apply would create the object again if it has been deleted.
pub fn if_unchanged<'a>(mut body: Value, seen: impl Into<Version<'a>>) -> Value {
    let seen = seen.into();
    body["metadata"]["uid"] = seen.uid.into();
    body["metadata"]["resourceVersion"] = seen.resource_version.into();
    body
}

/// No object has this version, and an apply that finds none by this name ignores it.
pub fn if_absent(mut body: Value) -> Value {
    body["metadata"]["resourceVersion"] = "1".into();
    body
}
