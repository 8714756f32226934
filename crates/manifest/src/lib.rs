//! Kubernetes manifests: reading, writing, identity and digests.
//!
//! An object is a plain [`serde_json::Value`], whose maps are sorted by key.

mod digest;
mod key;
mod object;
pub mod yaml;

pub use digest::Digest;
pub use key::ObjectKey;
pub use object::{Object, expand_lists, split_api_version};
