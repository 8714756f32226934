//! Git repositories: a bare, shallow clone of each, kept by the `git` program.

mod attributes;
mod clone;
mod commit;
mod metrics;
mod objects;
mod refs;

pub use clone::{BareClone, Clones, Commit};
pub use refs::{Refs, Tag, is_abbreviated_commit, is_commit};
use swell_access::git as command;
