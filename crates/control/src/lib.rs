//! The controller's decisions: intents from Applications, and status from reports.
//!
//! [`Controller::step`] is the one entry point. It takes an [`Event`] and the time, and emits [`Effect`]s. It does no
//! I/O and reads no clock, so the service and the simulation run the same code.

mod application;
mod controller;
mod findings;
mod fold;
mod invalid;
mod join;
mod limits;
mod liveness;
mod order;
mod outlook;
mod pauses;
mod protocol;
mod queue;
mod runner;
mod size;
mod world;

pub use application::Application;
pub use controller::{Controller, Mode};
pub use findings::{Finding, Findings, Outcome};
pub use invalid::{InvalidApplication, SpecError};
pub use liveness::BusHealth;
pub use pauses::FIELD_MANAGER;
pub use protocol::{AppAddress, Effect, Event, Measurement, Now, WriteError};
pub use runner::Runner;
pub use world::{Cluster, ClusterKind, DestinationError, Destinations, HubOnly, Projects, SHARD_PARAMETERS, World};
