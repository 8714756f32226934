//! The Applications and Flux's objects, most urgent first, with the counts behind each filter and the causes that they share.

use std::{cmp::Reverse, collections::HashMap};

use serde_json::{Map, Value, json};
use swell_diagnosis::{Severity, State};
use swell_policy::Selector;
use swell_policy::normalize_url;

use super::{Member, page};
use crate::{
    call::Call,
    error::{Error, Result},
    handlers::flux::kind_named,
    row::Cause,
};

const FACETS: [&str; 9] =
    ["kind", "state", "sync", "health", "project", "cluster", "namespace", "automation", "lifecycle"];
/// The rest of a facet's values can still be filtered by.
const MAX_VALUES: usize = 50;
const MAX_CAUSES: usize = 20;

impl Member<'_> {
    /// A terminating Application's last sync and health no longer count.
    fn facets(&self) -> [&str; FACETS.len()] {
        let (row, state) = (&self.row, self.row.state.name());
        let [sync, health, lifecycle] = match row.state {
            State::Terminating => ["", "", "terminating"],
            _ => [&*row.sync, &*row.health, "active"],
        };
        [self.kind, state, sync, health, &self.project, &self.cluster, &row.namespace, row.automation.name(), lifecycle]
    }

    fn mentions(&self, text: &str) -> bool {
        let has = |field: &str| field.to_lowercase().contains(text);
        self.name.contains(text) || self.row.sources.iter().any(|source| has(&source.repo) || has(&source.path))
    }

    fn show(&self) -> Value {
        let mut shown: Value = FACETS.into_iter().zip(self.facets()).collect();
        let common = json!({"name": self.name, "sources": self.row.sources, "set": self.row.set, "cause": self.row.causes.first()});
        json_patch::merge(&mut shown, &common);
        json_patch::merge(&mut shown, &self.details());
        shown
    }
}

pub fn view(call: &Call, mut members: Vec<Member>) -> Result<Value> {
    let (total, selector) = (members.len(), Selector::parse(call.text("selector")).map_err(Error::invalid)?);
    let (search, repo) = (call.text("search").trim().to_lowercase(), normalize_url(call.text("repo")));
    let (set, cause) = (call.text("set"), call.text("cause"));
    members.retain(|member| {
        selector.matches(&member.labels)
            && member.mentions(&search)
            && (repo.is_empty() || member.row.sources.iter().any(|source| normalize_url(&source.repo) == repo))
            && (set.is_empty() || *member.row.set == *set)
            && (cause.is_empty() || member.row.causes.iter().any(|own| own.id == cause))
    });

    // A facet is counted under every filter but its own, so that a count is what a click would add.
    let mut chosen = FACETS.map(|facet| call.texts(facet));
    chosen[0].iter_mut().for_each(|kind| *kind = kind_named(kind).map_or(*kind, |known| known.kind));
    let mut counts =
        chosen.clone().map(|values| values.into_iter().map(|value| (value, 0)).collect::<HashMap<_, usize>>());
    let mut matching = Vec::new();
    for member in &members {
        let values = member.facets();
        let mut misses =
            (0..FACETS.len()).filter(|&facet| !chosen[facet].is_empty() && !chosen[facet].contains(&values[facet]));
        let counted = match (misses.next(), misses.next()) {
            (None, _) => {
                matching.push(member);
                0..FACETS.len()
            }
            (Some(only), None) => only..only + 1,
            _ => continue,
        };
        counted.for_each(|facet| *counts[facet].entry(values[facet]).or_default() += 1);
    }
    matching.sort_by_key(|member| (member.row.state, Reverse(member.row.causes.first().map(|cause| cause.severity))));

    let facets = counts.into_iter().zip(chosen).map(|(counts, chosen)| commonest(counts, &chosen));
    Ok(json!({
        "total": total,
        "matching": matching.len(),
        "items": page(call, &matching)?.iter().map(|member| member.show()).collect::<Value>(),
        "facets": FACETS.into_iter().map(String::from).zip(facets).collect::<Map<_, _>>(),
        "causes": causes(&matching),
    }))
}

fn commonest(counts: HashMap<&str, usize>, chosen: &[&str]) -> Value {
    let mut counts: Vec<_> = counts.into_iter().filter(|(value, _)| !value.is_empty()).collect();
    if counts.len() > MAX_VALUES {
        counts.select_nth_unstable_by_key(MAX_VALUES, |&(value, count)| {
            (!chosen.contains(&value), Reverse(count), value)
        });
        counts.truncate(MAX_VALUES);
    }
    counts.sort_unstable();
    counts.into_iter().map(|(value, count)| json!({"value": value, "count": count})).collect()
}

/// Each once, however many Applications it holds up.
fn causes(members: &[&Member]) -> Value {
    let mut groups = HashMap::<&str, (&Cause, usize, Vec<&str>)>::new();
    for member in members {
        for cause in member.row.causes.iter().filter(|cause| cause.severity > Severity::Info) {
            let (gravest, count, examples) = groups.entry(&cause.id).or_insert((cause, 0, Vec::new()));
            *gravest = std::cmp::max_by_key(*gravest, cause, |cause| cause.severity);
            *count += 1;
            examples.extend((examples.len() < 5).then_some(member.name));
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_unstable_by_key(|(cause, count, _)| (Reverse((cause.severity, *count)), &cause.cause));
    let show = |(cause, count, examples): (&Cause, usize, Vec<&str>)| {
        let mut shown = json!(cause);
        (shown["count"], shown["examples"]) = (count.into(), examples.into());
        shown
    };
    groups.into_iter().take(MAX_CAUSES).map(show).collect()
}
