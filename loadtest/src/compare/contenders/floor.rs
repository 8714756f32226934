//! The fetches, renders and applies that any tool must make, done directly. It is told what a commit changed.

use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use swell_manifest::{Object, yaml};
use swell_testbed::{Api, Cluster, Daemon, Scratch, Tool, git};
use swell_tools::output;

use super::{Contender, USER};
use crate::{
    bench::{in_parallel, until},
    compare::fleet::{App, CHART, Fleet, Push, SETTINGS, Source},
    workload::is_available,
};

/// Does the least work that any tool must do, as a lower bound.
pub struct Floor {
    clusters: Vec<Api>,
    checkout: Scratch,
}

impl Floor {
    pub fn start(clusters: &[Cluster]) -> Result<Self> {
        let clusters = clusters.iter().map(|cluster| cluster.admin_api(USER)).collect::<Result<Vec<_>>>()?;
        // Connecting and discovery are done before the clock starts, as they are for the others.
        clusters.iter().try_for_each(|api| api.get("Namespace", "", "default").map(drop))?;
        let floor = Self { clusters, checkout: Scratch::new("floor")? };
        floor.run(git().args(["init", "--quiet"]))?;
        Ok(floor)
    }

    fn run(&self, command: &mut Command) -> Result<String> {
        output(command.current_dir(self.checkout.path()))
    }

    /// Into a ref, so that the next fetch brings only what is new.
    fn fetch(&self, fleet: &Fleet, paths: &[String]) -> Result<()> {
        self.run(git().args(["fetch", "--quiet", "--depth=1", fleet.repository.url(), "+main:refs/fetched"]))?;
        self.run(git().args(["checkout", "--quiet", "refs/fetched", "--"]).args(paths)).map(drop)
    }

    fn render(&self, app: &App) -> Result<Vec<Value>> {
        let texts = match app.source {
            Source::Plain => {
                let files = self.checkout.join(app.folder()).read_dir()?;
                files.map(|file| std::fs::read_to_string(file?.path())).collect::<Result<_, _>>()?
            }
            Source::Kustomize => {
                vec![self.run(Command::new(Tool::KUSTOMIZE.ensure()?).args(["build", &app.folder()]))?]
            }
            Source::Helm => {
                let arguments = ["template", &app.name, CHART, "--values", &app.values_file()];
                vec![self.run(Command::new(Tool::HELM.ensure()?).args(arguments))?, app.namespace().to_string()]
            }
        };
        let mut objects = Vec::new();
        for text in texts {
            objects.extend(yaml::read_documents(text.as_bytes())?.into_iter().map(|document| document.value));
        }
        objects.sort_by_key(|object| object.kind() != "Namespace");
        Ok(objects)
    }

    fn apply(&self, app: &App, is_wanted: impl Fn(&Value) -> bool) -> Result<()> {
        let mut objects = self.render(app)?.into_iter().filter(is_wanted);
        objects.try_for_each(|object| self.clusters[app.cluster].apply(USER, "", &object).map(drop))
    }
}

impl Contender for Floor {
    fn deploy(&self, fleet: &Fleet) -> Result<()> {
        self.fetch(fleet, &[".".into()])?;
        in_parallel(&fleet.apps, |app| self.apply(app, |_| true))
    }

    fn announce(&self, fleet: &Fleet, push: &Push) -> Result<()> {
        self.fetch(fleet, &push.files)?;
        in_parallel(&push.changed, |index| self.apply(&fleet.apps[*index], |object| object.name() == SETTINGS))
    }

    fn converged(&self, fleet: &Fleet) -> Result<()> {
        self.clusters.iter().enumerate().try_for_each(|(index, api)| {
            let count = fleet.apps.iter().filter(|app| app.cluster == index).count();
            let is_done = |deployment: &Value| deployment.namespace() == deployment.name() && is_available(deployment);
            until(api, ("Deployment", ""), count, &[], is_done, |deployment| deployment.name().into()).map(drop)
        })
    }

    fn ask_for_refresh(&self, _: &Fleet) -> Result<()> {
        anyhow::bail!("the floor compares nothing")
    }

    fn services(&self) -> Vec<&Daemon> {
        Vec::new()
    }

    fn store(&self) -> Option<&Daemon> {
        None
    }
}
