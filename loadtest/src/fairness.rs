//! What one tenant's backlog of slow renders or slow syncs adds to another tenant's commit.

use std::{
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use swell_testbed::{AdmissionServer, InstallationOptions, Repository, Scratch, TIMEOUT, Tool, Verdict, wait_for};

use crate::{
    bench::{Bench, HUB_NAMESPACE, application},
    measure::{judge, median},
    workload::object,
};

/// What makes a job slow. It is below the three seconds after which a render stops holding its seat.
const DELAY: Duration = Duration::from_secs(2);
const COMMITS: usize = 9;
const CROWD: &str = "crowd";

/// Holds the flags of the command `fairness`.
#[derive(clap::Args)]
pub struct FairnessOptions {
    /// How many slow jobs the first tenant has
    #[arg(long, env = "SWELL_LOADTEST_APPLICATIONS", default_value_t = 500)]
    applications: usize,
}

pub fn run(options: &FairnessOptions, binary: &Path) -> Result<()> {
    let (renders, syncs) = (slow_renders(options.applications, binary)?, slow_syncs(options.applications, binary)?);
    ensure!(renders && syncs, "a target was missed");
    Ok(())
}

fn slow_renders(count: usize, binary: &Path) -> Result<bool> {
    let folder = Scratch::new("slow-helm")?;
    let (helm, tally, seconds) = (Tool::HELM.ensure()?, folder.write("tally", "")?, DELAY.as_secs());
    // Each render adds its milliseconds to the tally.
    let script = format!(
        r#"#!/bin/sh
        case " $* " in *' template '*) ;; *) exec {helm:?} "$@" ;; esac
        start=$(date +%s%3N)
        sleep {seconds} && {helm:?} "$@" && echo $(($(date +%s%3N) - start)) >>{tally:?}"#
    );
    let wrapper = folder.write("helm", script)?;
    std::fs::set_permissions(&wrapper, std::fs::Permissions::from_mode(0o755))?;
    let mut options = InstallationOptions::new(binary, Bench::SEPARATE);
    options.env.push(("SWELL_HELM".into(), wrapper.display().to_string()));
    let bench = Bench::start_with(options)?;

    let repository = bench.git.create(CROWD)?;
    repository.commit([
        ("Chart.yaml", "{apiVersion: v2, name: slow, version: 1.0.0}"),
        ("templates/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}}"),
    ])?;
    let crowd: Vec<_> = (0..count).map(|index| member(index, &repository, ".")).collect();
    let times = || {
        let lines = std::fs::read_to_string(&tally).unwrap_or_default();
        lines.lines().filter_map(|line| line.parse().ok()).map(Duration::from_millis).collect()
    };
    compare(&bench, "renders", &crowd, times)
}

fn slow_syncs(count: usize, binary: &Path) -> Result<bool> {
    let bench = Bench::start(binary)?;
    let writes = Arc::new(AtomicUsize::new(0));
    let counter = writes.clone();
    let server = AdmissionServer::start(move |request| {
        std::thread::sleep(DELAY);
        counter.fetch_add(usize::from(request["dryRun"] != true), Ordering::Relaxed);
        Verdict::Allow
    })?;
    let webhook = json!({
        "name": "slow.testbed.swell.cd",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": server.client_config(),
        "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"] }],
        "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": CROWD } },
    });
    let webhooks = json!({ "webhooks": [webhook] });
    let configuration = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "slow", webhooks);
    bench.cluster.api.create("", &configuration)?;

    let repository = bench.git.create(CROWD)?;
    let file =
        |index| (format!("{index}/a.json"), object("v1", "ConfigMap", &format!("c{index}"), json!({})).to_string());
    repository.commit((0..count).map(file))?;
    let crowd: Vec<_> = (0..count).map(|index| member(index, &repository, &index.to_string())).collect();
    compare(&bench, "syncs", &crowd, || vec![DELAY; writes.load(Ordering::Relaxed)])
}

fn member(index: usize, repository: &Repository, path: &str) -> Value {
    let mut app = application(&format!("{CROWD}-{index}"), repository, path);
    app["spec"]["project"] = CROWD.into();
    app["spec"]["destination"]["namespace"] = CROWD.into();
    app["spec"]["syncPolicy"]["syncOptions"] = json!([]);
    app
}

/// `jobs` gives the time of each of the crowd's jobs that has ended.
fn compare(bench: &Bench, what: &str, crowd: &[Value], jobs: impl Fn() -> Vec<Duration>) -> Result<bool> {
    let api = &bench.cluster.api;
    let everywhere = json!({ "sourceRepos": ["*"], "destinations": [{ "server": "*", "namespace": "*" }] });
    api.create(HUB_NAMESPACE, &object("argoproj.io/v1alpha1", "AppProject", CROWD, json!({ "spec": everywhere })))?;
    api.create("", &object("v1", "Namespace", CROWD, json!({})))?;

    // Kustomize, so that it needs the same render workers as the crowd.
    let quiet = bench.git.create("quiet")?;
    let commit = |value: &str| {
        let settings = object("v1", "ConfigMap", "settings", json!({ "data": { "value": value } }));
        quiet.commit([("kustomization.yaml", "resources: [a.json]".to_owned()), ("a.json", settings.to_string())])
    };
    let first = commit("first")?;
    bench.create(&[application("quiet", &quiet, ".")])?;
    bench.converged(1, &first)?;
    let events = api.watch("ConfigMap", "quiet")?;
    let deliver = |value: String| {
        commit(&value)?;
        let start = Instant::now();
        bench.announce(&quiet, &[])?;
        while events.recv_timeout(TIMEOUT)?["object"]["data"]["value"] != value {}
        anyhow::Ok(start.elapsed())
    };
    let series = |name: &str| (0..COMMITS).map(|index| deliver(format!("{name}-{index}"))).collect::<Result<Vec<_>>>();

    let alone = median(series("alone")?);
    bench.create(crowd)?;
    wait_for("the crowd's jobs", || Ok((jobs().len() >= 4).then_some(())))?;
    let crowded = series("crowded")?;
    ensure!(jobs().len() < crowd.len() * 9 / 10, "the crowd was nearly done before the commits were");
    let job = median(jobs());

    let worst = crowded.iter().max().copied().unwrap_or_default();
    println!(
        "Push to apply: {alone:.0?} alone; beside {} {what} of {job:.2?} each, median {:.2?} and worst {worst:.2?}",
        crowd.len(),
        median(crowded)
    );
    Ok(judge(&format!("Added by slow {what}"), worst.saturating_sub(alone).div_duration_f64(job), 1.0, " jobs"))
}
