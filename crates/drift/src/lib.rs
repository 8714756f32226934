//! Decides whether a live object differs from the desired one.

pub mod fields;
pub mod ignore;
