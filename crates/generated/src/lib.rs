//! Keeps a chart's random passwords and certificates from changing with every render.
//!
//! The renderer runs such a chart twice, and [`find`] marks the *holes* in each field: the text on which the two
//! renders differ. The planner reads the live objects, and [`settle`] keeps each live value that still fits the text
//! around the holes. Nothing is stored, so the first day after a takeover is like any other.

mod counterpart;
mod encoding;
mod field;
mod find;
mod fit;
mod hashes;
mod holes;
mod outcome;
mod pem;
mod pods;
mod request;
mod settle;
#[cfg(test)]
mod tests;
mod ties;

pub use field::Field;
pub use find::{Varying, find};
pub use outcome::{Conflict, Expiry, Outcome, Place, Regenerate};
pub use pods::is_configuration;
pub use request::{Request, Subject};
pub use settle::{Error, MAX_HOLES, settle};
