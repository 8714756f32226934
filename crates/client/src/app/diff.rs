//! `diff` and `manifests`.

use anyhow::Result;
use serde_json::Value;
use swell_manifest::{Object, yaml};

use super::{APPS, Name, Refresh, Revisions};
use crate::{
    Exit,
    connection::Connection,
    output::{Output, cells, field_change},
    usage,
};

/// These are the arguments of `swell app diff`.
#[derive(clap::Args)]
pub struct Diff {
    #[command(flatten)]
    name: Name,
    #[command(flatten)]
    refresh: Refresh,
    #[command(flatten)]
    revisions: Revisions,
    /// With false, exit with 0 even if there is a difference
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set)]
    exit_code: bool,
    /// The exit code for a difference
    #[arg(long, default_value_t = 1)]
    diff_exit_code: u8,
    /// Accepted for scripts written for argocd: the API server is always the judge
    #[arg(long)]
    server_side_diff: bool,
    #[command(flatten)]
    output: Output,
}

/// Empty for an object that is absent.
fn as_yaml(json: &Value) -> String {
    let object = json.as_str().and_then(|json| serde_json::from_str::<Value>(json).ok()).filter(Value::is_object);
    object.map(|object| yaml::write(&object)).unwrap_or_default()
}

impl Diff {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let name = self.name.full();
        self.refresh.get(api, &name).await?;
        let is_of_target = self.revisions.revision.is_none() && self.revisions.revisions.is_empty();
        if is_of_target && !self.refresh.refresh && !self.refresh.hard_refresh {
            super::freshness::catch_up(api, &name).await?;
        }
        let mut items = self.revisions.add_to(api.get(&[APPS, &name, "managed-resources"])).items().await?;
        items.retain(|item| item["modified"] == true && item["hook"] != true);
        if !self.output.document(&items.as_slice().into()) {
            items.iter().for_each(print_difference);
        }
        if items.is_empty() || !self.exit_code { Ok(()) } else { Err(Exit(self.diff_exit_code, String::new()).into()) }
    }
}

fn print_difference(item: &Value) {
    let [group, kind, namespace, name, refusal] = cells(item, ["/group", "/kind", "/namespace", "/name", "/refusal"]);
    say!("\n===== {group}/{kind} {namespace}/{name} ======");
    if !refusal.is_empty() {
        say!("! the API server would refuse it: {refusal}");
    }
    if item["liveState"] != "null" && item["targetState"] != "null" && !item.list_at("/changes").is_empty() {
        return item.list_at("/changes").iter().for_each(|change| say!("~ {}", field_change(change)));
    }
    let first = |keys: [&str; 2]| {
        keys.into_iter().map(|key| as_yaml(&item[key])).find(|text| !text.is_empty()).unwrap_or_default()
    };
    let (live, wanted) = (first(["normalizedLiveState", "liveState"]), first(["predictedLiveState", "targetState"]));
    say!("{}", similar::TextDiff::from_lines(&live, &wanted).unified_diff().to_string().trim_end());
}

/// These are the arguments of `swell app manifests`.
#[derive(clap::Args)]
pub struct Manifests {
    #[command(flatten)]
    name: Name,
    #[arg(long, default_value = "git", value_parser = ["git", "live"])]
    source: String,
    #[command(flatten)]
    revisions: Revisions,
}

impl Manifests {
    pub async fn run(self, api: &Connection) -> Result<()> {
        let name = self.name.full();
        let manifests = if self.source == "git" {
            self.revisions.add_to(api.get(&[APPS, &name, "manifests"])).send().await?.list_at("/manifests").to_vec()
        } else if self.revisions.revision.is_none() && self.revisions.revisions.is_empty() {
            api.get(&[APPS, &name, "managed-resources"])
                .items()
                .await?
                .iter()
                .map(|item| item["liveState"].clone())
                .collect()
        } else {
            return Err(usage("live objects have no revision"));
        };
        manifests
            .iter()
            .map(as_yaml)
            .filter(|text| !text.is_empty())
            .for_each(|text| say!("---\n{}", text.trim_end_matches('\n')));
        Ok(())
    }
}
