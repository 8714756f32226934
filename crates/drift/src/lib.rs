//! Decides whether a live object differs from the desired one.
//!
//! The API server is the judge: an object is in sync when applying it would change nothing. This
//! crate prepares the question, and reads the answer.

pub mod client_side;
pub mod fields;
mod fingerprint;
pub mod ignore;
mod normalize;
pub mod ownership;
mod verdict;

pub use fingerprint::fingerprint;
pub use normalize::{drop_refused_nulls, is_built_in, normalize};
pub use swell_mask::states as mask;
pub use verdict::{Comparer, Prediction};
