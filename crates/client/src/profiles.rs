//! `swell profiles`.

use anyhow::Result;
use serde_json::Value;
use swell_manifest::Object;

use crate::{
    Options,
    output::{Output, cells},
    usage,
};

/// These are the arguments of `swell profiles`.
#[derive(clap::Args)]
pub struct Profiles {
    /// NAME of a ClusterProfile or NAMESPACE/NAME of a Profile, to list its clusters [default: list the profiles]
    profile: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    options: Options,
}

impl Profiles {
    pub async fn run(self) -> Result<()> {
        let api = self.options.connect().await?;
        let (grid, clusters) = match &self.profile {
            Some(profile) => api.pages(|| api.get(&["profiles"]).with("profile", profile)).await?,
            None => (api.get(&["profiles"]).with("limit", 1).send().await?, Vec::new()),
        };
        if let Some(gap) = grid["gap"].as_str() {
            eprintln!("{gap}");
        }
        match &self.profile {
            None => self.output.list(grid.list_at("/profiles"), ["NAME", "KIND", "CLUSTERS", "PROBLEM"], |profile| {
                let count = |state: &Value| format!("{} {}", state["count"], state.str_at("/value"));
                let [name, kind, problem] = cells(profile, ["/id", "/kind", "/problem"]);
                [name, kind, profile.list_at("/states").iter().map(count).collect::<Vec<_>>().join(", "), problem]
            }),
            Some(name) if grid.list_at("/profiles").is_empty() => {
                return Err(usage(format!("there is no profile {name} that you may see: `swell profiles` lists them")));
            }
            Some(name) => {
                self.output.list(&clusters, ["CLUSTER", "NAMESPACE", "TYPE", "STATE", "MESSAGE"], |cluster| {
                    let [own, namespace, kind] = cells(cluster, ["/name", "/namespace", "/type"]);
                    let [state, message] = cells(&cluster["cells"][name], ["/state", "/message"]);
                    [own, namespace, kind, state, message]
                })
            }
        }
        Ok(())
    }
}
