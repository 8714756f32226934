//! What a project allows, and when.

mod glob;
mod project;
pub mod rbac;
mod repositories;
mod selector;
mod windows;

pub use glob::glob_matches;
pub use project::{Target, destination_allowed, is_orphan_ignored, namespace_listed, object_allowed, service_account};
pub use repositories::{branches, follows, normalize_url, repository_allowed};
pub use selector::Selector;
pub use windows::{Windows, window_applies};
