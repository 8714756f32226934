//! How fast a chain of Kustomizations or profiles advances, and how often one chart is rendered for many clusters.
//!
//! The clusters are one API server behind as many loopback proxies, each found through a SveltosCluster.

use std::{
    collections::BTreeSet,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::{Chart, FileServer, Proxy, ServerOptions, TIMEOUT, wait_for};

use crate::{
    bench::{Bench, HUB_NAMESPACE},
    measure::{Memory, judge, median},
    workload::{deployment, is_available, object},
};

const LINKS: usize = 8;
const MAX_RATIO: f64 = 2.0;
const SVELTOS: &str = "config.projectsveltos.io/v1beta1";
const HERE: &str = "default";
/// Clusters are added in steps, or their first listings would swamp the one API server behind them all.
const STEP: usize = 10;

/// Holds the flags of the command `addons`.
#[derive(clap::Args)]
pub struct AddonsOptions {
    /// How many clusters get the chart
    #[arg(long, env = "SWELL_LOADTEST_CLUSTERS", default_value = "100")]
    clusters: usize,
    /// How often each chain is timed
    #[arg(long, env = "SWELL_LOADTEST_RUNS", default_value = "5")]
    runs: usize,
}

pub fn run(options: &AddonsOptions, binary: &Path) -> Result<()> {
    ensure!(options.clusters > 0 && options.runs > 0, "--clusters and --runs must be at least 1");
    let bench = Bench::start(binary)?;
    let settings = json!({ "data": { "swell.flux.enabled": "true", "swell.profiles.enabled": "true" } });
    bench.cluster.api.apply("loadtest", HUB_NAMESPACE, &object("v1", "ConfigMap", "argocd-cm", settings))?;
    let met =
        [kustomizations(&bench, options.runs)?, profiles(&bench, options.runs)?, one_chart(&bench, options.clusters)?];
    ensure!(met == [true; 3], "a target was missed");
    Ok(())
}

fn names(runs: usize) -> impl Iterator<Item = String> {
    let links = |run| {
        ["alone", "chain"].into_iter().flat_map(move |side| (0..LINKS).map(move |link| format!("{side}-{run}-{link}")))
    };
    (0..=runs).flat_map(links)
}

fn kustomizations(bench: &Bench, runs: usize) -> Result<bool> {
    let repository = bench.git.create("chain")?;
    repository.commit(
        names(runs).map(|name| (format!("{name}/web.json"), deployment(&format!("flux-{name}")).to_string())),
    )?;
    let spec = json!({ "spec": { "url": repository.url(), "ref": { "branch": "main" }, "interval": "1h" } });
    bench.cluster.api.create(HERE, &object("source.toolkit.fluxcd.io/v1", "GitRepository", "chain", spec))?;
    chain(bench, "Kustomization", runs, |name, after| {
        let spec = json!({
            "sourceRef": { "kind": "GitRepository", "name": "chain" },
            "path": name,
            "targetNamespace": HERE,
            "interval": "1h",
            "prune": true,
            "wait": true,
            "dependsOn": Vec::from_iter(after.map(|name| json!({ "name": name }))),
        });
        object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, json!({ "spec": spec }))
    })
}

fn profiles(bench: &Bench, runs: usize) -> Result<bool> {
    let (api, proxy) = (&bench.cluster.api, Proxy::start(bench.cluster.url())?);
    add_cluster(bench, "chain", "chain", &proxy)?;
    for name in names(runs) {
        let data = json!({ "data": { "web.json": deployment(&format!("profile-{name}")).to_string() } });
        api.create(HERE, &object("v1", "ConfigMap", &name, data))?;
    }
    let is_met = chain(bench, "Profile", runs, |name, after| {
        let script = "function evaluate() return {healthy = obj.status.availableReplicas == 1} end";
        let spec = json!({
            "clusterSelector": { "matchLabels": { "use": "chain" } },
            "policyRefs": [{ "kind": "ConfigMap", "name": name }],
            "validateHealths": [{
                "name": "available", "featureID": "Resources", "group": "apps", "version": "v1", "kind": "Deployment", "script": script,
                "labelFilters": [{ "key": "link", "operation": "Equal", "value": name }],
            }],
            "extraLabels": { "link": name },
            "dependsOn": Vec::from_iter(after),
        });
        object(SVELTOS, "Profile", name, json!({ "spec": spec }))
    })?;
    api.delete("SveltosCluster", HERE, "chain")?;
    wait_for("the cluster's summaries to go", || Ok(api.list("ClusterSummary", HERE)?.is_empty().then_some(())))?;
    Ok(is_met)
}

/// Each link deploys a Deployment and waits for it. `link` makes one from its name and the one that it follows.
fn chain(bench: &Bench, kind: &str, runs: usize, link: impl Fn(&str, Option<&str>) -> Value) -> Result<bool> {
    let api = &bench.cluster.api;
    let time = |kind: &str, first: &Value, last: &str, is_done: &dyn Fn(&Value) -> bool| {
        let events = api.watch(kind, HERE)?;
        let start = Instant::now();
        api.create(HERE, first)?;
        loop {
            let seen = &events.recv_timeout(TIMEOUT)?["object"];
            if seen.name() == last && is_done(seen) {
                return anyhow::Ok(start.elapsed());
            }
        }
    };
    let (mut direct, mut alone, mut chained) = (Vec::new(), Vec::new(), Vec::new());
    // The first run fills caches and is dropped.
    for run in 0..=runs {
        let name = |side: &str, link: usize| format!("{side}-{run}-{link}");
        let by_hand = |index| {
            let name = name(&kind.to_lowercase(), index);
            time("Deployment", &deployment(&name), &name, &is_available)
        };
        direct.push((0..LINKS).map(by_hand).sum::<Result<Duration>>()?);
        let step = |index| time(kind, &link(&name("alone", index), None), &name("alone", index), &is_ready);
        alone.push((0..LINKS).map(step).sum::<Result<Duration>>()?);
        for index in 1..LINKS {
            let waiting = api.create(HERE, &link(&name("chain", index), Some(&name("chain", index - 1))))?;
            let has_status = |seen: &Value| !seen.list_at("/status/conditions").is_empty();
            let seen = wait_for("a link to wait", || Ok(api.get(kind, HERE, waiting.name())?.filter(has_status)))?;
            ensure!(!is_ready(&seen), "{} did not wait for its dependency", seen.name());
        }
        chained.push(time(kind, &link(&name("chain", 0), None), &name("chain", LINKS - 1), &is_ready)?);
    }
    let [direct, alone, chained] = [direct, alone, chained].map(|mut all| median(all.split_off(1)));
    println!(
        "{LINKS} {kind}s: {chained:.2?} as a chain, {alone:.2?} each alone; their Deployments made directly, {direct:.2?}"
    );
    Ok(judge("The chain, against the sum of its steps", chained.div_duration_f64(alone), MAX_RATIO, "x"))
}

fn is_ready(object: &Value) -> bool {
    object
        .list_at("/status/conditions")
        .iter()
        .any(|one| one["type"] == "Ready" && one["status"] == "True" && !one.str_at("/message").starts_with("0 of 0"))
}

fn add_cluster(bench: &Bench, name: &str, purpose: &str, proxy: &Proxy) -> Result<()> {
    let (api, cluster) = (&bench.cluster.api, &bench.cluster);
    let kubeconfig = std::fs::read_to_string(cluster.admin_kubeconfig(&bench.swell.options.user)?)?;
    let data = json!({ "stringData": { "value": kubeconfig.replace(cluster.url(), &format!("https://{}", proxy.address())) } });
    api.create(HERE, &object("v1", "Secret", &format!("{name}-sveltos-kubeconfig"), data))?;
    let mut registration = object("lib.projectsveltos.io/v1beta1", "SveltosCluster", name, json!({ "spec": {} }));
    registration.set_label("use", purpose);
    api.create(HERE, &registration).map(drop)
}

/// Behind the proxies all clusters would share one release, so each is only compared. The render is the same.
fn one_chart(bench: &Bench, clusters: usize) -> Result<bool> {
    let (api, charts) = (&bench.cluster.api, FileServer::start(ServerOptions::default())?);
    charts.publish(&Chart::package(
        "agent",
        "1.0.0",
        &[("templates/web.yaml", &deployment("{{ .Values.name }}").to_string())],
    )?)?;
    let chart = json!({
        "repositoryURL": charts.http.url(), "chartName": "agent", "chartVersion": "1.0.0",
        "releaseName": "agent", "releaseNamespace": HERE, "values": "name: agent",
    });
    let spec = json!({ "clusterSelector": { "matchLabels": { "use": "chart" } }, "syncMode": "DryRun", "helmCharts": [chart] });
    api.create("", &object(SVELTOS, "ClusterProfile", "agent", json!({ "spec": spec })))?;
    let proxies = (0..clusters).map(|_| Proxy::start(bench.cluster.url())).collect::<Result<Vec<_>>>()?;
    for (index, proxy) in proxies.iter().enumerate() {
        add_cluster(bench, &format!("edge-{index}"), "chart", proxy)?;
        if (index + 1) % STEP == 0 || index + 1 == clusters {
            let would_install = |report: &&Value| report["status"]["releaseReports"][0]["action"] == "Install";
            wait_for("the reports", || {
                Ok((api.list("ClusterReport", HERE)?.iter().filter(would_install).count() > index).then_some(()))
            })?;
        }
    }
    let applications = api.list("Application", HUB_NAMESPACE)?;
    let of_chart = applications.iter().filter(|application| application.name().starts_with("agent-"));
    let servers: BTreeSet<_> = of_chart.map(|application| application.str_at("/spec/destination/server")).collect();
    ensure!(servers.len() == clusters, "only {} clusters have the chart", servers.len());
    let logs: String = bench.swell.daemons("renderer")?.iter().map(|daemon| daemon.log()).collect();
    let lines = logs.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let renders =
        lines.filter(|line| line["message"] == "rendered" && line.str_at("/application").starts_with("agent-")).count();
    ensure!(renders > 0, "the renderers' logs show no render");
    println!("\n{}", Memory::of(&bench.swell)?);
    Ok(judge(&format!("Renders of one chart for {clusters} clusters"), renders as f64, 1.0, ""))
}
