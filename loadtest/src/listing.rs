//! What a page of a filtered list of Applications costs, in a small fleet and in a large one.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::Value;
use swell_manifest::Object;
use swell_testbed::{Layout, block_on, wait_for};

use crate::{
    bench::{Bench, application},
    measure::{judge, median},
};

const PAGE: usize = 50;
const REQUESTS: usize = 200;
const TARGET: f64 = 2.0;

/// A tenth of the fleet, and a group that is as large in any fleet and spread evenly over it.
const FILTERS: [&str; 2] = ["selector=team%3D3", "selector=canary&projects=default"];

/// Holds the flags of the command `listing`.
#[derive(clap::Args)]
pub struct ListingOptions {
    #[arg(long, default_value_t = 1000)]
    small: usize,
    #[arg(long, default_value_t = 10_000)]
    large: usize,
}

pub fn run(options: &ListingOptions, binary: &Path) -> Result<()> {
    ensure!(
        10 * PAGE <= options.small && options.small < options.large,
        "--small must be from {} to below --large",
        10 * PAGE
    );
    let bench = Bench::start_as(binary, Layout::Up)?;
    let (url, token) = (bench.swell.url()?, bench.swell.admin_token(&bench.cluster)?);
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let list = |query: &str| {
        let request = http.get(format!("{url}/api/v1/applications?{query}")).bearer_auth(&token);
        block_on(async move { request.send().await?.error_for_status()?.bytes().await })
    };
    let count = |body: &[u8]| anyhow::Ok(serde_json::from_slice::<Value>(body)?.list_at("/items").len());

    // Names in a scrambled order, so that the later Applications fall between the first ones.
    let repository = bench.git.create("fleet")?;
    let make = |number: usize| {
        let mut app = application(&format!("app-{:05}-{number}", number * 7919 % 100_000), &repository, ".");
        app.set_annotation("argocd.argoproj.io/skip-reconcile", "true");
        app.set_label("team", (number % 10).to_string());
        if number < 10 * PAGE && number.is_multiple_of(10) {
            app.set_label("canary", "true");
        }
        app
    };
    let mut medians = Vec::new();
    for (from, size) in [(0, options.small), (options.small, options.large)] {
        bench.create(&(from..size).map(make).collect::<Vec<_>>())?;
        wait_for("the gateway's cache", || Ok((count(&list("fields=items.metadata.name")?)? == size).then_some(())))?;
        let start = jiff::Timestamp::now();
        for filter in FILTERS {
            let mut times = Vec::new();
            for _ in 0..REQUESTS {
                let begun = Instant::now();
                let page = list(&format!("{filter}&limit={PAGE}"))?;
                times.push(begun.elapsed());
                ensure!(count(&page)? == PAGE, "the page of {filter} is not full");
            }
            let time = median(times);
            println!("{size} Applications, {filter}: median {time:.2?} for a page of {PAGE}");
            medians.push(time);
        }
        let is_call = |entry: &swell_testbed::AuditEntry| {
            entry.user == bench.swell.options.user
                && entry.received >= start
                && entry.group == "argoproj.io"
                && entry.verb != "watch"
        };
        let calls = bench.cluster.audit.entries(is_call)?.len();
        println!("{size} Applications: {calls} calls to the API server for Argo CD's kinds");
        ensure!(calls == 0, "lists must make no call to the API server");
    }
    let (small, large) = medians.split_at(FILTERS.len());
    let ratio =
        large.iter().zip(small).map(|(large, small)| Duration::div_duration_f64(*large, *small)).fold(0.0, f64::max);
    ensure!(judge("A page, large against small", ratio, TARGET, "x"), "a page costs too much in the large fleet");
    Ok(())
}
