//! Argo CD's objects, annotations and settings, as Rust types.

#[macro_use]
mod macros;

mod application;
mod crd;
pub mod foreign;
pub mod generators;
pub mod handover;
pub mod inputs;
mod migration;
pub mod names;
mod operation;
mod project;
mod reading;
mod reasons;
mod record;
pub mod set;
pub mod source;
mod status;
pub mod switching;
mod time;

pub use application::*;
pub use crd::{OWN_CRD_LABEL, crds};
pub use operation::*;
pub use project::*;
pub use reading::{ReadError, closest, read, suggest};
pub use reasons::*;
pub use status::*;
pub use time::{InvalidDuration, Time, parse_duration};
