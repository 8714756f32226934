//! What lets shards in other clusters onto the hub's NATS, each for its own cluster only.
//!
//! NATS runs in operator mode, with keys and certificates that are all derived from `SWELL_SECRET`, so
//! there is nothing else to keep. Its configuration admits the hub's services and no spoke. Spokes are
//! admitted by a list that the [`Doorkeeper`] sends and NATS holds only in memory: after a restart or a
//! wipe, a revoked spoke finds the door shut, not open.

mod credentials;
mod doorkeeper;
mod operator;

pub use credentials::SpokeCredentials;
pub use doorkeeper::Doorkeeper;
pub use operator::{Admission, Operator};

pub use crate::tls::ServerIdentity;
