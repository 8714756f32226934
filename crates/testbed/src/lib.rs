//! Real servers on loopback for the demo, the tests and the benchmarks. Only the kubelet is simulated.
//!
//! Every call blocks. The servers that live in this process run on a runtime of the test bed's own,
//! so they work the same from a plain thread and from an async test.

mod admission;
mod api;
mod audit;
mod bucket;
mod cluster;
mod daemon;
mod files;
mod git;
mod http;
mod installation;
mod kubelet;
mod nats;
mod otlp;
mod pki;
mod port;
mod proxy;
mod registry;
mod runtime;
mod scratch;
mod sidecar;
mod signer;

pub use admission::{AdmissionServer, Verdict};
pub use api::{Api, ApiError};
pub use audit::{AuditEntry, AuditLog};
pub use bucket::BucketServer;
pub use cluster::{Cluster, ClusterOptions};
pub use daemon::Daemon;
pub use files::{Chart, FileRequest, FileServer};
pub use git::{Change, GitRequest, GitServer, Repository, SshServer, git};
pub use http::{HttpServer, Reply, ServerOptions, Tls, get, post};
pub use installation::{Installation, InstallationOptions, Layout};
pub use kubelet::{Kubelet, POD_ANNOTATION};
pub use nats::Nats;
pub use otlp::{OtlpReceiver, Span};
pub use pki::{Authority, Identity};
pub use port::Port;
pub use proxy::Proxy;
pub use registry::{Registry, RegistryAuth};
pub use runtime::{TIMEOUT, block_on, wait_for};
pub use scratch::Scratch;
pub use sidecar::{PluginDefinition, PluginSidecar};
pub use signer::Signer;
pub use swell_tools::{Signal, Tool};

#[cfg(test)]
mod tests;
