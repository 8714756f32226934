//! Flux's objects, run by Swell.
