//! Turns a source's files into manifests, in two steps.
//!
//! A [`Planner`] reads an Application's sources and writes a [`Recipe`] for each: the files that
//! the render may read, by content id, and the tool's arguments. A [`Runner`] lays exactly those
//! files in a scratch folder and runs the tool there. A recipe's digest is therefore a sound cache
//! key: what was not hashed cannot be read.

mod cache;
mod error;
mod finish;
pub mod jsonnet;
mod manifests;
mod origins;
mod output;
mod path;
mod plan;
pub mod process;
mod recipe;
mod run;
mod settings;
mod snapshot;
mod sops;

pub use cache::Cache;
pub use error::{Cause, Error, Result};
pub use manifests::read_manifests;
pub use origins::{Checkout, Facts, Origin, Origins};
pub use output::OutputBudget;
pub use plan::{Application, Plan, Planner, Step, details, selection::Selection};
pub use recipe::Recipe;
pub use run::{Contents, Delegate, Files, Options, PassedOver, Rendered, Runner, SidecarInput, UnstableFields};
pub use settings::Settings;
pub use snapshot::{Blob, Entry, Folder, Id, Kind, Listing, MAX_INPUT_BYTES, Memory, Snapshot};
pub use swell_mask::without_logins as without_userinfo;

#[cfg(test)]
mod tests;
