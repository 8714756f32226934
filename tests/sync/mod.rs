//! The life of a sync.

mod access;
mod automatic;
mod bad_input;
mod deletion;
mod fields;
mod gate;
mod hooks;
mod operations;
mod options;
mod ownership;
mod reasons;
mod recovery;
mod requests;
mod results;
mod stopping;
mod takeover;
mod unwatched;
