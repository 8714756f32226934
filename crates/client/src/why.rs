//! `swell why`.

use anyhow::Result;
use serde_json::Value;
use swell_manifest::Object;

use crate::{
    Exit, Options,
    app::qualify,
    output::{Output, title},
};

/// These are the arguments of `swell why`.
#[derive(clap::Args)]
pub struct Why {
    /// NAME or NAMESPACE/NAME [default: the causes across all Applications, each once]
    #[arg(value_name = "APP")]
    app: Option<String>,
    /// The Application's own namespace [default: the hub's]
    #[arg(short = 'N', long)]
    app_namespace: Option<String>,
    /// Without APP: only Applications with these labels
    #[arg(short = 'l', long, conflicts_with = "app")]
    selector: Option<String>,
    /// Without APP: only these projects
    #[arg(short, long, conflicts_with = "app")]
    project: Vec<String>,
    /// Apply the first finding's fix, if it has a safe one
    #[arg(long, requires = "app")]
    fix: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    options: Options,
}

impl Why {
    pub async fn run(self) -> Result<()> {
        let api = self.options.connect().await?;
        let Some(name) = self.app.as_ref().map(|name| qualify(name, self.app_namespace.as_deref())) else {
            let request = api.get(&["fleet"]).with_all("selector", &self.selector).with_all("project", &self.project);
            let fleet = request.with("limit", 1).send().await?;
            if !self.output.document(&fleet["causes"]) {
                show_fleet(&fleet);
            }
            return Ok(());
        };
        let diagnosis = api.get(&["applications", &name, "diagnosis"]).send().await?;
        if !self.output.document(&diagnosis) {
            show(&diagnosis, &name);
        }
        if self.fix {
            let fix = diagnosis.pointer("/findings/0/fix").filter(|fix| fix.is_object());
            let fix = fix.ok_or_else(|| Exit(1, "there is no safe fix: see the next step".into()))?;
            api.post(&["applications", &name, "sync"], &fix["sync"]).send().await?;
            eprintln!("Started: {}. `swell app wait {name}` follows it.", fix.str_at("/label"));
        }
        Ok(())
    }
}

fn headline(finding: &Value) {
    say!("\n{:<9} {}", finding.str_at("/severity").to_uppercase(), finding.str_at("/cause"));
}

fn detail<'a>(label: &str, texts: impl IntoIterator<Item = &'a str>) {
    for (index, line) in texts.into_iter().flat_map(str::lines).enumerate() {
        say!("  {:<9} {line}", if index == 0 { label } else { "" });
    }
}

fn texts<'a>(finding: &'a Value, pointer: &str) -> impl Iterator<Item = &'a str> {
    finding.list_at(pointer).iter().filter_map(Value::as_str)
}

pub fn show(diagnosis: &Value, name: &str) {
    let findings = diagnosis.list_at("/findings");
    say!("{name}: {}{}", diagnosis.str_at("/state"), if findings.is_empty() { ". Nothing is wrong." } else { "" });
    for (index, finding) in findings.iter().enumerate() {
        headline(finding);
        detail("Object", finding["object"].is_object().then(|| title(&finding["object"])).as_deref());
        detail("Field", [finding.str_at("/field")]);
        detail("Evidence", texts(finding, "/evidence"));
        let more = finding.int_at("/moreSymptoms").filter(|more| *more > 0).map(|more| format!("and {more} more"));
        detail("Symptoms", texts(finding, "/symptoms").chain(more.as_deref()));
        detail("Next", [finding.str_at("/nextStep")]);
        let fix = if index == 0 { finding["fix"]["label"].as_str() } else { None };
        detail("Fix", fix.map(|label| format!("{label}: swell why {name} --fix")).as_deref());
    }
    if let Some(gap) = diagnosis["gap"].as_str() {
        say!("\nThis comes from its status alone. {gap}.");
    }
}

fn show_fleet(fleet: &Value) {
    let states =
        fleet.list_at("/facets/state").iter().map(|state| format!("{} {}", state["count"], state.str_at("/value")));
    let has_flux = fleet.list_at("/facets/kind").iter().any(|kind| kind["value"] != "Application");
    let what = if has_flux { "Applications and Flux objects" } else { "Applications" };
    say!("{} {what}: {}", fleet["matching"], states.collect::<Vec<_>>().join(", "));
    for cause in fleet.list_at("/causes") {
        headline(cause);
        let mut names: Vec<_> = texts(cause, "/examples").map(String::from).collect();
        let others = cause.int_at("/count").unwrap_or(0) - names.len() as i64;
        names.extend((others > 0).then(|| format!("and {others} more")));
        detail("Affects", [names.join(", ").as_str()]);
        detail("Next", [cause.str_at("/nextStep")]);
    }
}
