//! Judges the health of Kubernetes objects.
//!
//! [`Checks::assess`] asks a user's script first, then the rules for Kubernetes' own kinds.

mod builtin;
mod checks;
mod condition;
mod lua;
mod scripts;
mod status;
#[cfg(test)]
mod testing;

pub use checks::Checks;
pub use condition::may_be_stale;
pub use status::{Health, Status};
