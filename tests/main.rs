//! The end-to-end tests, by what the user sees. They are one binary, so that they share one control plane.

pub mod world;

mod api;
mod bounds;
mod demo;
mod drift;
mod fleet;
mod flux;
mod guarantees;
mod handover;
mod health;
mod hydrator;
mod inputs;
mod install;
mod manual;
mod notifications;
mod order;
mod paging;
mod profiles;
mod project;
mod releases;
mod restrictions;
mod running;
mod sets;
mod sources;
mod switching;
mod sync;
mod tenancy;
mod traces;
mod upgrade;
mod watching;
mod webhooks;
mod yaml;
