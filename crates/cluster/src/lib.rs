//! Connections to the hub and to target clusters. Objects are plain JSON.

mod client;
mod clusters;
mod discovery;
mod error;
mod hub;
pub mod lease;
mod measure;
pub mod pauses;
mod resource;
mod settings;
mod stale;
mod store;
mod watch;

pub use client::{Client, Patch, WriteOptions};
pub use clusters::{
    ALIAS_LABEL, ClusterEntry, Clusters, Connections, DestinationError, IN_CLUSTER, REVOKED, SPOKE_KEY,
};
pub use discovery::{ApiResource, Discovery};
pub use error::{Answer, ApiError, StatusCause};
pub use hub::{Data, Hub, IN_CLUSTER_SERVER, Secret, Watched, loaded};
pub use lease::Lease;
pub use resource::Resource;
pub use stale::{STALE_AFTER, StaleWatch, StaleWatches};
pub use store::{Contents, Store};
pub use watch::{Change, Selection};
