//! How services reach each other over NATS: events, manifest bundles, the work queue and questions.
//!
//! JetStream can lose acknowledged writes, so nothing here is truth. Publishers keep their latest
//! levels in an [`Outbox`] and send them again after every reconnection; subscribers get a full
//! replay at the same moments.

mod admission;
mod bundles;
mod connection;
mod credentials;
mod envelope;
mod freshness;
mod hydrator;
mod outbox;
mod presence;
mod query;
pub mod queue;
mod resync;
pub mod stage;
mod stall;
mod streams;
mod subscription;

pub use admission::SpokeAdmitter;
pub use bundles::{Bundle, BundleError, Bundles};
pub use connection::{Bus, Options};
pub use freshness::{FreshnessQuestion, NoRepoWatcher};
pub use outbox::Outbox;
pub use presence::Heard;
pub use query::{Answers, Asker, Question};
pub use resync::ResyncRequest;
pub use stage::{Address, Stage};
pub use stall::{Stall, StallCause};
pub use subscription::{Subscription, Update};
