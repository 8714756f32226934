//! Compiles Flux's objects and Sveltos's profiles to Applications, and the Applications' status back.
//!
//! Each object is a [`Unit`]. One [`Pass`] over it reads a [`World`] and lists the [`Write`]s that are due. A pass keeps
//! nothing: all that must be remembered is in the hub's objects, so a restart is just another pass.

mod application;
mod conditions;
mod credentials;
mod fields;
mod flux;
mod json;
mod owner;
mod pass;
mod profiles;
mod progress;
mod releases;
mod unit;
mod units;
mod world;

#[cfg(test)]
mod tests;

pub use pass::{Pass, Stop, Write};
pub use unit::Unit;
pub use units::{abandon, reconcile, units};
pub use world::{Filter, Objects, Question, Unknown, World, key_of};
