//! Everything that is derived from `SWELL_SECRET`: keys, certificates, NATS's accounts and spokes' credentials.
//!
//! There is nothing else to keep. NATS runs in operator mode, and its configuration admits the hub's services and no
//! spoke. A spoke gets in only while its [`Admission`] is on the list that the controller sends.

mod keys;
mod operator;
mod spoke;
mod tls;

pub use keys::Key;
pub use operator::{Admission, Operator};
pub use spoke::SpokeCredentials;
pub use tls::{Authority, ServerIdentity};
