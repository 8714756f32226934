//! Reads GnuPG public keys, and checks signatures with them, by running `gpg`.
//!
//! A [`Keyring`] is a temporary folder. It knows nothing of the machine's keys or settings, starts no agent, and asks
//! no key server.

mod keyring;
mod listing;
mod signature;

pub use keyring::{Error, Keyring};
pub use listing::{PublicKey, key_id};
pub use signature::{Signature, Validity};

/// The ConfigMap that holds the keys, each under its ID.
pub const CONFIG_MAP: &str = "argocd-gpg-keys-cm";
