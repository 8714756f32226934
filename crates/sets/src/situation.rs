//! What planning starts from, and the changes that it can ask for.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;
use swell_api::{Destination, Operation};

use crate::LiveApplication;

/// A situation is the hub as it is now, as far as a set's plan depends on it.
pub struct Situation<'a> {
    /// The set's object as it is now, for its annotations, finalizers and status.
    pub object: &'a Value,
    /// Every Application of the namespace, by name.
    pub live: &'a BTreeMap<String, Arc<LiveApplication>>,
    pub is_registered: &'a dyn Fn(&Destination) -> bool,
    /// Writes that the API server refused last time, by Application.
    pub refusals: &'a BTreeMap<String, String>,
    pub now: Timestamp,
}

/// A change is one write to one Application.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Create(Value),
    /// New values for whole fields, by JSON pointer.
    Update(Vec<(&'static str, Value)>),
    Sync(Box<Operation>),
    /// Writes this owner reference again, unchanged, so that the API server records it as the set's own.
    Claim(Value),
    Delete,
}
