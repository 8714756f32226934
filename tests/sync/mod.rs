//! The life of a sync.

mod automatic;
mod bad_input;
mod deletion;
mod fields;
mod hooks;
mod operations;
mod options;
mod ownership;
mod takeover;
