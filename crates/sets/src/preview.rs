//! What a generation would do to the live Applications, for people to read.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::Value;
use swell_drift::fields::{FieldChange, diff};

use crate::{Change, Generation, LiveApplication, Set, Settings, Situation, generation::manifest, plan, status::HELD};

/// A preview says what a set would do to one Application.
pub struct Preview {
    pub application: String,
    /// `create`, `change` or `prune`.
    pub action: &'static str,
    /// It would wait for confirmation.
    pub is_held: bool,
    pub changes: Vec<FieldChange>,
}

pub fn preview(
    object: &Value,
    settings: &Settings,
    generation: &Generation,
    live: &BTreeMap<String, Arc<LiveApplication>>,
    now: Timestamp,
) -> Vec<Preview> {
    let situation = Situation { object, live, is_registered: &|_| true, refusals: &BTreeMap::new(), now };
    let plan_with = |settings: &Settings| plan(&Set::read(object, settings), generation, &situation);
    let is_held = plan_with(settings).status.conditions.iter().any(|condition| condition.r#type == HELD);
    let changes = plan_with(&Settings { hold_mass_deletions: false, ..settings.clone() }).changes;
    let describe = |(application, change): (String, Change)| {
        let (action, changes) = match change {
            Change::Create(_) => ("create", Vec::new()),
            Change::Delete => ("prune", Vec::new()),
            Change::Update(fields) => ("change", differences(live.get(&application)?, fields)),
            Change::Sync(_) | Change::Claim(_) => return None,
        };
        Some(Preview { application, action, is_held: is_held && action == "prune", changes })
    };
    changes.into_iter().filter_map(describe).collect()
}

fn differences(live: &LiveApplication, fields: Vec<(&str, Value)>) -> Vec<FieldChange> {
    let before = manifest(&live.content);
    let mut after = before.clone();
    for (pointer, value) in fields {
        *pointer.split('/').skip(1).fold(&mut after, |parent, name| &mut parent[name]) = value;
    }
    diff(&before, &after, &[])
}
