//! The health-assessor's memory for each object that it watches.
//!
//! A deployed object costs it a record, an entry under its owner, and an entry for the manifest that
//! names it. Syncing would only add minutes of the API server's time, so the objects are made directly,
//! with tracking ids, and the manifests name as many others, which no dry run is spent on.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use swell_manifest::Object;

use crate::{
    bench::{Bench, application, in_parallel},
    measure::{Memory, judge},
    workload::object,
};

const MAX_BYTES: f64 = 2000.0;
const PER_APPLICATION: usize = 100;
const ASSESSOR: &str = "health-assessor-0";

/// Holds the flags of the command `watching`.
#[derive(clap::Args)]
pub struct WatchingOptions {
    /// How many objects, 100 to an Application
    #[arg(long, env = "SWELL_LOADTEST_OBJECTS", default_value = "100000")]
    objects: usize,
}

fn config_map(name: &str) -> Value {
    object("v1", "ConfigMap", name, json!({ "data": { "config": "option = value\n".repeat(20) } }))
}

pub fn run(options: &WatchingOptions, binary: &Path) -> Result<()> {
    let bench = Bench::start(binary)?;
    let apps: Vec<_> =
        (0..options.objects.div_ceil(PER_APPLICATION)).map(|index| format!("service-{index:04}")).collect();
    let members = |app: &str, role: &str| {
        (0..PER_APPLICATION).map(|index| format!("{app}-{role}-{index:03}")).collect::<Vec<_>>()
    };
    let tracked: Vec<_> =
        apps.iter().flat_map(|app| members(app, "settings").into_iter().map(move |name| (app, name))).collect();
    in_parallel(&tracked, |(app, name)| {
        let mut object = config_map(name);
        object.set_annotation("argocd.argoproj.io/tracking-id", format!("{app}:/ConfigMap:default/{name}"));
        bench.cluster.api.create("default", &object).map(drop)
    })?;

    let repository = bench.git.create("fleet")?;
    let file = |app: &String| {
        (
            format!("{app}/objects.json"),
            members(app, "wanted").iter().map(|name| format!("{}\n", config_map(name))).collect::<String>(),
        )
    };
    repository.commit(apps.iter().map(file))?;
    let manual = |app: &String| {
        let mut application = application(app, &repository, app);
        (application["spec"]["syncPolicy"], application["spec"]["destination"]["namespace"]) =
            (json!({}), "default".into());
        application
    };
    let before = Memory::of(&bench.swell)?.resident(ASSESSOR);
    bench.create(&apps.iter().map(manual).collect::<Vec<_>>())?;
    bench.until(apps.len(), |app| app.list_at("/status/resources").len() == 2 * PER_APPLICATION)?;

    let memory = Memory::of(&bench.swell)?;
    println!("{} objects in {} Applications\n\n{memory}", tracked.len(), apps.len());
    let bytes = (memory.resident(ASSESSOR) - before) * 1e6 / tracked.len() as f64;
    ensure!(
        judge("Growth of the health-assessor's peak, for each object", bytes, MAX_BYTES, " bytes"),
        "a target was missed"
    );
    Ok(())
}
