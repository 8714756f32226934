//! Judges the health of Kubernetes objects.
//!
//! [`Checks::assess`] asks a user's script first, then the rules for Kubernetes' own kinds, then
//! those for operators' kinds. [`Checks::actions`] lists what a user can do to an object.

mod actions;
mod builtin;
mod checks;
mod condition;
mod kstatus;
mod lua;
mod operators;
mod scripts;
mod status;
#[cfg(test)]
mod testing;

pub use actions::{Action, ActionError, Change, Parameter};
pub use checks::{Checks, ScriptFolder};
pub use condition::may_be_stale;
pub use kstatus::kstatus;
pub use lua::{ScriptError, evaluate};
pub use status::{Health, InvalidStatus, Status};
