//! The Applications and Flux's objects, most urgent first, with the counts behind each filter and the causes that they share.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use swell_diagnosis::{Severity, State};
use swell_policy::{Selector, normalize_url};

use super::{Count, Member, members::RowDetails, page};
use crate::{
    error::{Error, Result},
    handlers::flux::kind_named,
    requests::swell::FleetQuery,
    row::{Cause, Source},
};

const FACETS: [&str; 9] =
    ["kind", "state", "sync", "health", "project", "cluster", "namespace", "automation", "lifecycle"];
/// The rest of a facet's values can still be filtered by.
const MAX_VALUES: usize = 50;
const MAX_CAUSES: usize = 20;

/// This is one page of the fleet.
#[derive(Serialize, JsonSchema)]
pub struct Fleet<'a> {
    total: usize,
    matching: usize,
    items: Vec<FleetRow<'a>>,
    /// The commonest values of each filter.
    facets: BTreeMap<&'static str, Vec<Count>>,
    causes: Vec<SharedCause<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct FleetRow<'a> {
    /// Application, or one of Flux's kinds.
    kind: &'a str,
    name: &'a str,
    state: &'a str,
    sync: &'a str,
    health: &'a str,
    project: &'a str,
    cluster: &'a str,
    namespace: &'a str,
    automation: &'a str,
    lifecycle: &'a str,
    sources: &'a [Source],
    set: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<&'a Cause>,
    #[serde(flatten)]
    details: RowDetails,
}

#[derive(Serialize, JsonSchema)]
struct SharedCause<'a> {
    #[serde(flatten)]
    cause: &'a Cause,
    count: usize,
    examples: Vec<&'a str>,
}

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

    fn show(&self) -> FleetRow<'_> {
        let [kind, state, sync, health, project, cluster, namespace, automation, lifecycle] = self.facets();
        FleetRow {
            kind,
            name: self.name,
            state,
            sync,
            health,
            project,
            cluster,
            namespace,
            automation,
            lifecycle,
            sources: &self.row.sources,
            set: &self.row.set,
            cause: self.row.causes.first(),
            details: self.details(),
        }
    }
}

/// Returns the values that were chosen for each of [`FACETS`].
fn chosen(query: &FleetQuery) -> [Vec<&str>; FACETS.len()] {
    let FleetQuery { kind, state, sync, health, project, cluster, namespace, automation, lifecycle, .. } = query;
    [kind, state, sync, health, project, cluster, namespace, automation, lifecycle]
        .map(|values| values.iter().map(String::as_str).collect())
}

pub fn view(query: &FleetQuery, mut members: Vec<Member>) -> Result<Value> {
    let (total, selector) = (members.len(), Selector::parse(&query.selector).map_err(Error::invalid)?);
    let (search, repo) = (query.search.trim().to_lowercase(), normalize_url(&query.repo));
    let (set, cause) = (query.set.as_str(), query.cause.as_str());
    members.retain(|member| {
        selector.matches(&member.labels)
            && member.mentions(&search)
            && (repo.is_empty() || member.row.sources.iter().any(|source| normalize_url(&source.repo) == repo))
            && (set.is_empty() || *member.row.set == *set)
            && (cause.is_empty() || member.row.causes.iter().any(|own| own.id == cause))
    });

    // A facet is counted under every filter but its own, so that a count is what a click would add.
    let mut chosen = chosen(query);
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
    Ok(json!(Fleet {
        total,
        matching: matching.len(),
        items: page(&matching, query.offset, query.limit)?.iter().map(|member| member.show()).collect(),
        facets: FACETS.into_iter().zip(facets).collect(),
        causes: causes(&matching),
    }))
}

fn commonest(counts: HashMap<&str, usize>, chosen: &[&str]) -> Vec<Count> {
    let mut counts: Vec<_> = counts.into_iter().filter(|(value, _)| !value.is_empty()).collect();
    if counts.len() > MAX_VALUES {
        counts.select_nth_unstable_by_key(MAX_VALUES, |&(value, count)| {
            (!chosen.contains(&value), Reverse(count), value)
        });
        counts.truncate(MAX_VALUES);
    }
    counts.sort_unstable();
    counts.into_iter().map(|(value, count)| Count { value: value.into(), count }).collect()
}

/// Lists each cause once, however many Applications it holds up.
fn causes<'a>(members: &[&'a Member]) -> Vec<SharedCause<'a>> {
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
    groups.into_iter().take(MAX_CAUSES).map(|(cause, count, examples)| SharedCause { cause, count, examples }).collect()
}
