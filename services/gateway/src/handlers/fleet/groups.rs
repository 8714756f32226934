//! Sources, projects, sets and clusters, each with the states of its Applications.
//!
//! One that the caller may not get is listed by name alone, and only if an Application that it may get names it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use swell_api::Destination;
use swell_diagnosis::State;
use swell_manifest::Object;
use swell_policy::normalize_url;

use super::{Count, Member, page};
use crate::{
    call::Call,
    error::Result,
    handlers::{
        clusters,
        kinds::{Repositories, field, without_password},
        registered::visible,
    },
    requests::swell::FleetQuery,
};

/// This is one page of groups.
#[derive(Serialize, JsonSchema)]
pub struct Groups {
    total: usize,
    matching: usize,
    items: Vec<Group>,
}

#[derive(Serialize, JsonSchema)]
struct Group {
    name: String,
    /// This is null for one that the caller may not get.
    details: Option<GroupDetails>,
    applications: usize,
    states: Vec<Count>,
}

/// Each view gives the fields that apply to it.
#[derive(Clone, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GroupDetails {
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    registered: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    targets: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_repos: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Vec<Destination>>")]
    destinations: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    windows: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generators: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    strategy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spoke: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shard: Option<String>,
}

#[derive(Default)]
struct Tally {
    name: String,
    details: Option<GroupDetails>,
    states: BTreeMap<State, usize>,
}

/// This holds all groups of one view, by their keys.
#[derive(Default)]
pub struct Tallies(BTreeMap<String, Tally>);

impl Tallies {
    fn named(&mut self, key: &str, name: &str) -> &mut Tally {
        self.0.entry(key.into()).or_insert_with(|| Tally { name: name.into(), ..Tally::default() })
    }

    fn details(&mut self, key: &str, name: &str) -> &mut GroupDetails {
        self.named(key, name).details.get_or_insert_default()
    }

    fn count(&mut self, key: &str, name: &str, member: &Member) {
        *self.named(key, name).states.entry(member.row.state).or_default() += 1;
    }

    pub fn show(self, query: &FleetQuery) -> Result<Groups> {
        let (total, search) = (self.0.len(), query.search.trim().to_lowercase());
        let mut groups: Vec<_> =
            self.0.into_values().filter(|group| group.name.to_lowercase().contains(&search)).collect();
        groups.sort_by_key(|group| {
            let is_fine = group.details.as_ref().is_none_or(|details| details.problem.is_none());
            (is_fine, group.states.keys().next().copied().unwrap_or(State::Synced))
        });
        let show = |Tally { name, details, states }: &Tally| Group {
            name: name.clone(),
            details: details.clone(),
            applications: states.values().sum(),
            states: states.iter().map(|(state, &count)| Count { value: state.name().into(), count }).collect(),
        };
        let items = page(&groups, query.offset, query.limit)?.iter().map(show).collect();
        Ok(Groups { total, matching: groups.len(), items })
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

pub fn sources(call: &Call, members: &[Member]) -> Tallies {
    let (mut groups, mut targets) = (Tallies::default(), BTreeMap::<String, BTreeSet<&str>>::new());
    for member in members {
        let mut seen = BTreeSet::new();
        for source in &member.row.sources {
            let key = normalize_url(&source.repo);
            targets.entry(key.clone()).or_default().extend(Some(&*source.target).filter(|target| !target.is_empty()));
            if seen.insert(key.clone()) {
                groups.count(&key, &source.repo, member);
            }
        }
    }
    for secret in visible::<Repositories>(call) {
        let url = without_password(field(&secret, "url"));
        groups.details(&normalize_url(&url), &url).registered = Some(true);
    }
    for (key, targets) in targets {
        groups.details(&key, "").targets = Some(targets.into_iter().take(10).map(String::from).collect());
    }
    groups
}

pub fn projects(call: &Call, members: &[Member]) -> Tallies {
    let mut groups = Tallies::default();
    members.iter().for_each(|member| groups.count(&member.project, &member.project, member));
    for (name, project) in call.world.projects.iter().filter(|(name, _)| call.may("projects", "get", name)) {
        let spec = call.world.rules_of(name).ok().flatten().unwrap_or(&project.spec);
        let details = groups.details(name, name);
        details.description = text(&project.object["spec"]["description"]);
        details.source_repos = Some(spec.source_repos.clone());
        details.destinations = Some(project.object.list_at("/spec/destinations").to_vec());
        details.windows = Some(spec.sync_windows.len());
    }
    groups
}

pub fn sets(call: &Call, members: &[Member], sets: &[Value]) -> Tallies {
    let mut groups = Tallies::default();
    for member in members.iter().filter(|member| !member.row.set.is_empty()) {
        groups.count(&member.row.set, &member.row.set, member);
    }
    for set in sets.iter().filter(|set| call.may("applicationsets", "get", &call.rbac_name_of_set(set))) {
        let is_problem = |condition: &&Value| {
            condition["status"] == "True" && ["ErrorOccurred", "DeletionHeld"].contains(&condition.str_at("/type"))
        };
        let kinds =
            set.list_at("/spec/generators").iter().filter_map(Value::as_object).flat_map(|generator| generator.keys());
        let details = groups.details(set.name(), set.name());
        details.generators = Some(kinds.filter(|kind| *kind != "selector").cloned().collect());
        details.strategy = text(&set["spec"]["strategy"]["type"]);
        details.problem = set.list_at("/status/conditions").iter().find(is_problem).and_then(|it| text(&it["message"]));
    }
    groups
}

pub fn clusters(call: &Call, members: &[Member]) -> Tallies {
    let (mut groups, holders) = (Tallies::default(), call.api.shards.holders());
    for member in members {
        groups.count(&member.cluster, &member.cluster, member);
    }
    for registered in clusters::visible(call) {
        let Ok(cluster) = call.world.clusters.resolve(registered.field("server"), "") else { continue };
        let name = if cluster.name.is_empty() { &cluster.server } else { &cluster.name };
        let details = groups.details(name, name);
        details.server = Some(without_password(&cluster.server));
        details.spoke = Some(cluster.spoke.is_some());
        details.shard = holders.get(&cluster.id).cloned();
    }
    for member in members {
        if let Some(cause) = member.row.causes.iter().find(|cause| cause.code.starts_with("cluster-")) {
            groups.details(&member.cluster, &member.cluster).problem = Some(cause.cause.clone());
        }
    }
    groups
}
