//! How services reach each other over NATS: events, manifest bundles, the work queue and questions.
//!
//! JetStream can lose acknowledged writes, so nothing here is truth. Publishers keep their latest
//! levels in an [`Outbox`] and send them again after every reconnection; subscribers get a full
//! replay at the same moments.

mod admission;
mod bundles;
mod confirmation;
mod connection;
mod context;
mod envelope;
mod freshness;
mod outbox;
mod presence;
mod query;
pub mod queue;
pub mod stage;
mod stall;
mod subscription;

pub use admission::SpokeAdmitter;
pub use bundles::{Bundle, BundleError, Bundles};
pub use confirmation::ResyncRequest;
pub use connection::{Bus, Options};
pub use context::{Context, Readiness, Ready};
pub use freshness::{FreshnessQuestion, NoRepoWatcher};
pub use outbox::Outbox;
pub use presence::Heard;
pub use query::{Answers, Asker, Question};
pub use stage::{Address, Stage};
pub use stall::{Stall, StallCause};
pub use subscription::{Subscription, Update};
pub use swell_util::Backoff;

pub mod spokes {
    pub use swell_credentials::Admission;
}
