//! How services reach each other: JetStream events, manifest bundles and gRPC.
//!
//! JetStream can lose acknowledged writes, so nothing here is truth. Publishers keep their latest
//! levels in an [`Outbox`] and send them again after every reconnection; subscribers get a full
//! replay at the same moments.

mod backoff;
mod bundles;
mod confirmation;
mod connection;
mod context;
mod envelope;
mod freshness;
mod keys;
mod outbox;
mod presence;
mod query;
pub mod queue;
pub mod rpc;
pub mod spokes;
pub mod stage;
mod stall;
mod subscription;
mod tls;

pub use backoff::Backoff;
pub use bundles::{Bundle, BundleError, Bundles};
pub use confirmation::ResyncRequest;
pub use connection::{Bus, Options};
pub use context::{Context, Readiness, Ready};
pub use freshness::{FreshnessQuestion, NoRepoWatcher};
pub use keys::Key;
pub use outbox::Outbox;
pub use presence::Heard;
pub use query::{Answers, Asker, Question};
pub use stage::{Address, Stage};
pub use stall::{Stall, StallCause};
pub use subscription::{Subscription, Update};
