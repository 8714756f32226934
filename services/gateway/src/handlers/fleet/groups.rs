//! Sources, projects, sets and clusters, each with the states of its Applications.
//!
//! One that the caller may not get is listed by name alone, and only if an Application that it may get names it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use swell_diagnosis::State;
use swell_manifest::Object;
use swell_policy::normalize_url;

use super::{Member, page};
use crate::{
    call::Call,
    error::Result,
    handlers::{
        kinds::{Clusters, Repositories, field, without_password},
        registered::visible,
        sets::rbac_name,
    },
};

#[derive(Default)]
struct Group {
    name: String,
    details: Value,
    states: BTreeMap<State, usize>,
}

#[derive(Default)]
struct Groups(BTreeMap<String, Group>);

impl Groups {
    fn named(&mut self, key: &str, name: &str) -> &mut Group {
        self.0.entry(key.into()).or_insert_with(|| Group { name: name.into(), ..Group::default() })
    }

    fn count(&mut self, key: &str, name: &str, member: &Member) {
        *self.named(key, name).states.entry(member.row.state).or_default() += 1;
    }

    fn show(self, call: &Call) -> Result<Value> {
        let (total, search) = (self.0.len(), call.text("search").trim().to_lowercase());
        let mut groups: Vec<_> =
            self.0.into_values().filter(|group| group.name.to_lowercase().contains(&search)).collect();
        groups.sort_by_key(|group| {
            (group.details["problem"].is_null(), group.states.keys().next().copied().unwrap_or(State::Synced))
        });
        let show = |Group { name, details, states }: &Group| {
            let counts: Vec<_> = states.iter().map(|(state, count)| json!({"value": state, "count": count})).collect();
            json!({"name": name, "details": details, "applications": states.values().sum::<usize>(), "states": counts})
        };
        Ok(
            json!({"total": total, "matching": groups.len(), "items": page(call, &groups)?.iter().map(show).collect::<Value>()}),
        )
    }
}

pub fn sources(call: &Call, members: &[Member]) -> Result<Value> {
    let (mut groups, mut targets) = (Groups::default(), BTreeMap::<String, BTreeSet<&str>>::new());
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
        groups.named(&normalize_url(&url), &url).details["registered"] = true.into();
    }
    for (key, targets) in targets {
        groups.named(&key, "").details["targets"] = targets.into_iter().take(10).collect();
    }
    groups.show(call)
}

pub fn projects(call: &Call, members: &[Member]) -> Result<Value> {
    let mut groups = Groups::default();
    members.iter().for_each(|member| groups.count(&member.project, &member.project, member));
    for (name, project) in call.world.projects.iter().filter(|(name, _)| call.may("projects", "get", name)) {
        let spec = call.world.rules_of(name).ok().flatten().unwrap_or(&project.spec);
        groups.named(name, name).details = json!({
            "description": project.object["spec"]["description"],
            "sourceRepos": spec.source_repos,
            "destinations": project.object.list_at("/spec/destinations"),
            "windows": spec.sync_windows.len(),
        });
    }
    groups.show(call)
}

pub fn sets(call: &Call, members: &[Member], sets: &[Value]) -> Result<Value> {
    let mut groups = Groups::default();
    for member in members.iter().filter(|member| !member.row.set.is_empty()) {
        groups.count(&member.row.set, &member.row.set, member);
    }
    for set in sets.iter().filter(|set| call.may("applicationsets", "get", &rbac_name(call, set))) {
        let is_problem = |condition: &&Value| {
            condition["status"] == "True" && ["ErrorOccurred", "DeletionHeld"].contains(&condition.str_at("/type"))
        };
        let kinds =
            set.list_at("/spec/generators").iter().filter_map(Value::as_object).flat_map(|generator| generator.keys());
        groups.named(set.name(), set.name()).details = json!({
            "generators": kinds.filter(|kind| *kind != "selector").collect::<Vec<_>>(),
            "strategy": set["spec"]["strategy"]["type"],
            "problem": set.list_at("/status/conditions").iter().find(is_problem).map(|condition| &condition["message"]),
        });
    }
    groups.show(call)
}

pub fn clusters(call: &Call, members: &[Member]) -> Result<Value> {
    let (mut groups, holders) = (Groups::default(), call.api.shards.holders());
    for member in members {
        groups.count(&member.cluster, &member.cluster, member);
    }
    for secret in visible::<Clusters>(call) {
        let Ok(cluster) = call.world.clusters.resolve(field(&secret, "server"), "") else { continue };
        let name = if cluster.name.is_empty() { &cluster.server } else { &cluster.name };
        groups.named(name, name).details = json!({"server": without_password(&cluster.server), "spoke": cluster.spoke.is_some(), "shard": holders.get(&cluster.id)});
    }
    for member in members {
        if let Some(cause) = member.row.causes.iter().find(|cause| cause.code.starts_with("cluster-")) {
            groups.named(&member.cluster, &member.cluster).details["problem"] = cause.cause.as_str().into();
        }
    }
    groups.show(call)
}
