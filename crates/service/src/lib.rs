//! What every service runs with: its context, its readiness, and gRPC to the other services.

pub mod rpc;

pub use swell_bus::{Context, Readiness, Ready};
