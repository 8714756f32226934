//! What an ApplicationSet generates, and what must change to make it so.
//!
//! [`generate`] turns a set and the answers to its [`Question`]s into Applications. [`plan`] compares
//! those with the live ones. Neither does any I/O.

mod application;
mod budget;
mod deletion;
mod generation;
mod generators;
mod inputs;
mod live;
mod params;
mod plan;
mod preview;
mod rollout;
mod selector;
mod set;
mod settings;
mod situation;
mod status;
mod step;
mod syntax;
#[cfg(test)]
mod tests;

pub use generation::{Generation, generate};
pub use inputs::{Answer, Cluster, GitQuestion, Inputs, Provider, PullRequest, Question, Repository, Unknown};
pub use live::LiveApplication;
pub use plan::{Plan, plan};
pub use preview::{Preview, preview};
pub use selector::{InvalidSelector, Selector};
pub use set::Set;
pub use settings::Settings;
pub use situation::{Change, Situation};
