//! Argo CD's objects, annotations and settings, as Rust types.

pub mod source;
