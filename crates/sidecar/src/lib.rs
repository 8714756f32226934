//! Calls config management plugins that run in sidecars, as `argocd-cmp-server`.
//!
//! Each listens on `NAME.sock` in one folder. It is sent an archive of the repository, and shares no other file with
//! the caller.

mod archive;
mod client;

/// The messages, and both ends of the service.
pub mod protocol {
    include!(concat!(env!("OUT_DIR"), "/plugin.rs"));
}

pub use archive::{Archive, ArchiveBuilder};
pub use client::{Error, Sidecar, Source, sidecars_in, socket_folder};
