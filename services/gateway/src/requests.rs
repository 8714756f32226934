//! The requests of the API, which the build script generates from `proto/argocd`.
//!
//! Each package is a module, and each message a struct. `application::ApplicationService::Sync` names the request of
//! that method, so a route whose handler takes another does not compile. A whole object, such as an Application, stays
//! JSON, and is null if it was not sent.

// Argo CD's clients send some fields that Swell has no use for.
#![allow(dead_code)]

include!(concat!(env!("OUT_DIR"), "/requests.rs"));
