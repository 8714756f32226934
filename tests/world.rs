//! The harness. Every helper blocks, and panics with the reason when it cannot do its job.
//!
//! ```ignore
//! let case = Case::new();
//! case.commit_objects([config_map("settings", "one"), deployment("web", "web:1").wave(1)]);
//! case.create_app(json!({ "spec": { "syncPolicy": { "automated": { "selfHeal": false } } } }));
//! case.synced();
//! assert_eq!(case.get("ConfigMap", "settings")["data"]["value"], "one");
//! ```

mod add_ons;
mod application;
mod cluster;
mod inputs;
mod manifests;
mod operations;
mod setup;
mod webhook;

use std::{fmt::Debug, sync::Arc, sync::atomic::AtomicUsize, sync::atomic::Ordering};

pub use add_ons::*;
pub use application::{REFRESH, condition, health, phase, sync};
pub use cluster::{Entries, HAND};
pub use inputs::inputs_secret;
pub use manifests::*;
pub use operations::*;
pub use serde_json::{Value, json};
pub use setup::{BINARY, Private, World, start_cluster};
pub use swell_manifest::Object;
pub use swell_testbed::{AuditEntry, Change, Cluster, GitRequest, Installation, Repository, Signal, Verdict};
pub use webhook::Webhook;

/// Chooses every process of a Swell.
pub const ALL: &str = Installation::ALL;

/// One test's corner of a [`World`]: a repository, an Application and a namespace, all called `name`.
/// Only the repository exists at first.
pub struct Case {
    pub name: String,
    pub repo: Repository,
    /// Where the helpers for objects, Pods and the audit log look: the hub, unless [`Case::on`] said otherwise.
    pub cluster: Arc<Cluster>,
    pub world: Arc<World>,
}

impl Case {
    /// On the `swell up` that most tests share. A test that stops Swell or changes settings needs [`Private`].
    #[expect(clippy::new_without_default, reason = "it may start a cluster")]
    pub fn new() -> Self {
        Self::within(World::shared())
    }

    /// A further repository, Application and namespace on the same Swell.
    pub fn sibling(&self) -> Self {
        Self::within(self.world.clone())
    }

    /// Points the helpers at another cluster. Telling Swell about it is up to the test.
    pub fn on(mut self, cluster: &Arc<Cluster>) -> Self {
        self.cluster = cluster.clone();
        self
    }

    fn within(world: Arc<World>) -> Self {
        let name = unique_name();
        Self { repo: setup::git_server().create(&name).unwrap(), cluster: world.hub.clone(), name, world }
    }

    /// Swell's processes, to stop, kill, signal, wipe or launch.
    pub fn swell(&self) -> &Installation {
        &self.world.swell
    }

    /// Kills the chosen processes if they run, starts them, and waits until they are ready.
    #[track_caller]
    pub fn restart(&self, which: &str) {
        self.swell().kill(which).unwrap();
        self.swell().launch(which).unwrap();
        self.swell().wait_until_ready(which).unwrap();
    }

    /// All that the chosen processes have logged, one JSON object a line.
    #[track_caller]
    pub fn log(&self, which: &str) -> String {
        self.swell().daemons(which).unwrap().iter().map(|daemon| daemon.log()).collect()
    }

    /// Reads a value until `accept` likes it, and returns it. Shows the last one and Swell's log if it never does.
    #[track_caller]
    pub fn eventually<T: Debug>(&self, what: &str, mut read: impl FnMut() -> T, accept: impl Fn(&T) -> bool) -> T {
        let mut last = None;
        let accepted = swell_testbed::wait_for(what, || {
            self.swell().check_alive()?;
            last = Some(read());
            Ok(last.take_if(|value| accept(value)))
        });
        match accepted {
            Ok(value) => value,
            Err(error) => panic!("{error:#}\n\nThe last value:\n{last:?}\n\n{}", self.log_tail()),
        }
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl FnMut() -> bool) {
        self.eventually(what, holds, |holds| *holds);
    }

    /// The last lines about this case, or for a Swell of its own, the last of all.
    fn log_tail(&self) -> String {
        const LINES: usize = 40;
        let mut tail = String::new();
        for daemon in self.swell().daemons(ALL).unwrap() {
            let log = daemon.log();
            let is_relevant =
                |line: &&str| self.world.is_private || line.contains(&self.name) || !line.contains(r#""INFO""#);
            let lines: Vec<_> = log.lines().filter(is_relevant).collect();
            tail +=
                &format!("The log of {}:\n{}\n", daemon.name(), lines[lines.len().saturating_sub(LINES)..].join("\n"));
        }
        tail
    }
}

impl Drop for Case {
    /// Spares the shared Swell from serving finished tests. Namespaces stay: emptying one is dear.
    fn drop(&mut self) {
        if !self.world.is_private && !std::thread::panicking() {
            let path =
                format!("/apis/argoproj.io/v1alpha1/namespaces/{}/applications/{}", self.hub_namespace(), self.name);
            let _ = self.world.hub.api.request("DELETE", &path, None);
        }
    }
}

/// A DNS label of at most 32 characters that starts like the running test's name and is no other's prefix.
pub fn unique_name() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("test").rsplit("::").next().unwrap_or_default().replace('_', "-");
    format!("{}-{:03}", test[..test.len().min(28)].trim_end_matches('-'), COUNT.fetch_add(1, Ordering::Relaxed))
}
