//! The events and calls between services, generated from proto/.

// The shape of generated enums is not ours to choose.
#![allow(clippy::large_enum_variant)]

mod live;
mod reasons;

include!(concat!(env!("OUT_DIR"), "/swell.v1.rs"));
