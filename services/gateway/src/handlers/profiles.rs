//! The grid of profiles by clusters. It is counted over all clusters, and sent a page of them at a time.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use swell_api::foreign::{CLUSTER_PROFILE, CLUSTER_SUMMARY, PROFILE};
use swell_diagnosis::{
    flux::condition,
    profile::{Standing, wait_of},
};
use swell_manifest::Object;

use super::{fleet::page, polling, schemas::Feature};
use crate::{
    call::Call,
    error::{Error, Result},
    foreign::{PROFILE_KINDS, Snapshot},
    reply::Stream,
    requests::swell::GridQuery,
};

const APPLICATIONS: &str = "swell.cd/applications";
const STATES: [&str; 6] = ["Failed", "Removing", "Waiting", "Provisioning", "Pending", "Provisioned"];

/// The namespace, which is empty for a ClusterProfile, and the name.
type ProfileKey<'a> = (&'a str, &'a str);
/// The name, the namespace and the type.
type ClusterKey<'a> = [&'a str; 3];
type Cells<'a> = BTreeMap<ProfileKey<'a>, (Standing, Option<&'a Value>)>;

#[derive(Default)]
struct Standings<'a> {
    /// A profile that has been deleted stays for as long as its summaries do.
    profiles: BTreeMap<ProfileKey<'a>, Option<&'a Value>>,
    clusters: BTreeMap<ClusterKey<'a>, Cells<'a>>,
}

/// This is one page of the grid.
#[derive(Serialize, JsonSchema)]
pub struct Grid<'a> {
    total: usize,
    matching: usize,
    profiles: Vec<GridColumn<'a>>,
    states: Vec<StandingCount>,
    items: Vec<GridRow<'a>>,
    /// This names a kind that Swell cannot watch.
    gap: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GridColumn<'a> {
    id: String,
    kind: &'a str,
    /// This is null once the profile has been deleted.
    sync_mode: Option<&'a str>,
    depends_on: Vec<&'a str>,
    problem: Option<&'a str>,
    states: Vec<StandingCount>,
}

#[derive(Serialize, JsonSchema)]
struct GridRow<'a> {
    r#type: &'a str,
    namespace: &'a str,
    name: &'a str,
    /// By the profile's id.
    cells: BTreeMap<String, GridCell<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct GridCell<'a> {
    state: Standing,
    message: Option<&'a str>,
    #[schemars(with = "Vec<Feature>")]
    features: &'a [Value],
    applications: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct StandingCount {
    value: Standing,
    count: usize,
}

pub async fn get(call: Call, query: GridQuery) -> Result<Value> {
    let snapshot = call.api.foreign.snapshot().await;
    call.compute(move |call| show(call, &query, &snapshot)).await
}

pub async fn watch(call: Call, query: GridQuery) -> Result<Stream> {
    polling::watch(call, move |call| get(call, query.clone())).await
}

fn id_of((namespace, name): ProfileKey) -> String {
    if namespace.is_empty() { name.into() } else { format!("{namespace}/{name}") }
}

/// The owner comes first, since a label cannot hold a long name.
fn profile_of(summary: &Value) -> Option<ProfileKey<'_>> {
    let named = |kind: &str, label: &str| {
        let owner = summary.list_at("/metadata/ownerReferences").iter().find(|owner| owner["kind"] == kind);
        owner.map(|owner| owner.str_at("/name")).or_else(|| summary.label(label))
    };
    let of_cluster_profile = named("ClusterProfile", "projectsveltos.io/cluster-profile-name").map(|name| ("", name));
    of_cluster_profile.or_else(|| Some((summary.namespace(), named("Profile", "projectsveltos.io/profile-name")?)))
}

fn gather<'a>(call: &Call, chosen: &[String], snapshot: &'a Snapshot) -> Standings<'a> {
    let (mut grid, mut verdicts) = (Standings::default(), BTreeMap::new());
    let mut is_shown = |key @ (namespace, name): ProfileKey<'a>| {
        *verdicts.entry(key).or_insert_with(|| {
            let project = if namespace.is_empty() { "profiles".into() } else { format!("profiles.{namespace}") };
            (chosen.is_empty() || chosen.contains(&id_of(key)))
                && call.may("applications", "get", &format!("{project}/{name}"))
        })
    };
    for profile in snapshot.all(CLUSTER_PROFILE).chain(snapshot.all(PROFILE)) {
        let key = (profile.namespace(), profile.name());
        if !is_shown(key) {
            continue;
        }
        grid.profiles.insert(key, Some(profile));
        for matched in profile.list_at("/status/matchingClusters") {
            let kind = match matched.str_at("/kind") {
                "Cluster" => "Capi",
                "SveltosCluster" => "Sveltos",
                _ => "Argo",
            };
            let cluster = [matched.str_at("/name"), matched.str_at("/namespace"), kind];
            grid.clusters.entry(cluster).or_default().insert(key, (Standing::Pending, None));
        }
    }
    for summary in snapshot.all(CLUSTER_SUMMARY) {
        let Some(key) = profile_of(summary).filter(|key| is_shown(*key)) else { continue };
        let cluster = ["/spec/clusterName", "/spec/clusterNamespace", "/spec/clusterType"].map(|at| summary.str_at(at));
        grid.profiles.entry(key).or_default();
        grid.clusters.entry(cluster).or_default().insert(key, (Standing::of(summary), Some(summary)));
    }
    grid
}

fn show<'a>(call: &Call, query: &GridQuery, snapshot: &'a Snapshot) -> Result<Value> {
    let (states, search) = (&query.state, query.search.trim().to_lowercase());
    if let Some(unknown) = states.iter().find(|state| !STATES.contains(&state.as_str())) {
        return Err(Error::invalid(format!("the state {unknown:?} is none of {}", STATES.join(", "))));
    }
    let grid = gather(call, &query.profile, snapshot);
    let mut rows: Vec<_> = grid.clusters.iter().collect();
    rows.retain(|([name, namespace, _], _)| format!("{namespace}/{name}").to_lowercase().contains(&search));

    let (mut totals, mut counts) = (BTreeMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
    for (profile, (standing, _)) in rows.iter().flat_map(|(_, cells)| *cells) {
        *totals.entry(*standing).or_default() += 1;
        *counts.entry(profile).or_default().entry(*standing).or_default() += 1;
    }
    let chosen: Vec<_> =
        totals.keys().filter(|standing| states.iter().any(|state| json!(standing) == *state)).collect();
    rows.retain(|(_, cells)| states.is_empty() || cells.values().any(|(standing, _)| chosen.contains(&standing)));
    rows.sort_by_cached_key(|(_, cells)| cells.values().map(|(standing, _)| *standing).min());

    let column = |(key, profile): (&ProfileKey<'a>, &Option<&'a Value>)| GridColumn {
        id: id_of(*key),
        kind: if key.0.is_empty() { CLUSTER_PROFILE.kind } else { PROFILE.kind },
        sync_mode: profile.map(|profile| profile["spec"]["syncMode"].as_str().unwrap_or("Continuous")),
        depends_on: profile.iter().flat_map(|it| it.list_at("/spec/dependsOn")).filter_map(Value::as_str).collect(),
        problem: profile.and_then(problem_of),
        states: counts.get(key).map_or_else(Vec::new, show_counts),
    };
    let row = |([name, namespace, kind], cells): &(&ClusterKey<'a>, &Cells<'a>)| {
        let cells = cells.iter().map(|(key, (standing, summary))| (id_of(*key), show_cell(call, *standing, *summary)));
        GridRow { r#type: kind, namespace, name, cells: cells.collect() }
    };
    Ok(json!(Grid {
        total: grid.clusters.len(),
        matching: rows.len(),
        profiles: grid.profiles.iter().map(column).collect(),
        states: show_counts(&totals),
        items: page(&rows, query.offset, query.limit)?.iter().map(row).collect(),
        gap: PROFILE_KINDS.into_iter().find_map(|kind| snapshot.gap(kind)),
    }))
}

fn show_counts(counts: &BTreeMap<Standing, usize>) -> Vec<StandingCount> {
    counts.iter().map(|(&value, &count)| StandingCount { value, count }).collect()
}

/// Swell says it in a condition, and Sveltos in a field.
fn problem_of(profile: &Value) -> Option<&str> {
    let ready = Some(condition(profile, "Ready")).filter(|ready| ready["status"] == "False");
    ready.map(|ready| ready.str_at("/message")).or(profile["status"]["failureMessage"].as_str())
}

fn show_cell<'a>(call: &Call, standing: Standing, summary: Option<&'a Value>) -> GridCell<'a> {
    let summary = summary.unwrap_or(&Value::Null);
    let names = summary.annotation(APPLICATIONS).unwrap_or_default().split(',');
    let applications = names.filter_map(|name| call.api.applications.get(&call.world.namespace, name.trim()));
    let applications = applications.filter(|app| call.may_get(app));
    let features = summary.list_at("/status/featureSummaries");
    let mut failures = features.iter().chain([&summary["status"]]).map(|holder| holder.str_at("/failureMessage"));
    GridCell {
        state: standing,
        message: failures.find(|message| !message.is_empty()).or(wait_of(summary)),
        features,
        applications: applications.map(|app| format!("{}/{}", app.namespace, app.name)).collect(),
    }
}
