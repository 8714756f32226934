//! Real manifests: folders of a local repository, each as an Application, served from the local Git server.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_testbed::Api;

use crate::{
    bench::{Bench, application, describe},
    measure::{Calls, Memory},
};

/// Holds the flags of the command `converge`.
#[derive(clap::Args)]
pub struct ConvergeOptions {
    /// A Git repository on this machine. Its HEAD is deployed; remote charts and bases in it are fetched
    repository: PathBuf,

    /// Folders in it. Each goes to a namespace named after it
    #[arg(required = true)]
    paths: Vec<String>,

    /// Also list the objects in the order that they were created
    #[arg(long, env = "SWELL_LOADTEST_ORDER")]
    order: bool,
}

pub fn run(options: &ConvergeOptions, binary: &Path) -> Result<()> {
    let bench = Bench::start(binary)?;
    let not_git = || format!("cannot copy the Git repository {}", options.repository.display());
    let repository = bench.git.import("manifests", &options.repository).with_context(not_git)?;
    let commit = repository.git(&["rev-parse", "HEAD"])?;
    let applications: Vec<_> =
        options.paths.iter().map(|path| application(&name_for(path), &repository, path)).collect();
    for kind in ["Service", "Ingress", "PersistentVolumeClaim"] {
        provide(&bench.cluster.api, kind)?;
    }

    let (start, start_time) = (Instant::now(), Timestamp::now());
    bench.create(&applications)?;
    let converged = bench.converged(applications.len(), &commit)?;
    println!("Converged at {commit} in {:.2?}", start.elapsed());
    let user = &bench.swell.options.user;
    let creations =
        bench.cluster.audit.entries(|entry| entry.user == *user && entry.is_write() && entry.code == 201)?;
    for (name, application) in &converged {
        println!("  {}", describe(application));
        for entry in creations.iter().filter(|entry| options.order && entry.namespace == *name) {
            println!(
                "    {:>6} ms  {}/{}",
                start_time.duration_until(entry.received).as_millis(),
                entry.resource,
                entry.name
            );
        }
    }
    println!("\n{}\n{}", Memory::of(&bench.swell)?, Calls::since(&bench, start_time)?);
    Ok(())
}

/// A DNS label from the end of a path, which is where paths differ.
fn name_for(path: &str) -> String {
    let name = path.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = name[name.len().saturating_sub(50)..].trim_matches('-');
    (if name.is_empty() { "root" } else { name }).into()
}

/// Stands in for a cloud, which would give load balancers an address and claims a volume.
fn provide(api: &Api, kind: &'static str) -> Result<()> {
    let (api, events) = (api.clone(), api.watch(kind, "")?);
    std::thread::spawn(move || {
        for event in events.into_iter().filter(|event| event["type"] == "ADDED") {
            let object = &event["object"];
            let status: Value = match kind {
                "Service" if object["spec"]["type"] != "LoadBalancer" => continue,
                "PersistentVolumeClaim" => json!({ "phase": "Bound" }),
                _ => json!({ "loadBalancer": { "ingress": [{ "hostname": "localhost" }] } }),
            };
            if let Err(error) = api.patch_status(kind, object.namespace(), object.name(), &status) {
                eprintln!("cannot provide for {kind} {}: {error:#}", object.name());
            }
        }
    });
    Ok(())
}
