//! What every service runs with: its context, its readiness, and gRPC to the other services.

mod context;
pub mod rpc;

pub use context::{Context, Readiness, Ready};
