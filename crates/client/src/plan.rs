//! `swell plan`.

use anyhow::Result;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use swell_manifest::Object;

use crate::{
    Exit, Options,
    app::qualified_name,
    connection::Connection,
    output::{field_change, title},
    usage,
};

const AT_ONCE: usize = 8;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(clap::Args)]
pub struct Plan {
    /// The branch or commit to be merged
    #[arg(long, env = "SWELL_REVISION")]
    revision: String,
    /// The repository [default: the origin of the checkout that you are in]
    #[arg(long, env = "SWELL_REPO", value_name = "URL")]
    repo: Option<String>,
    /// The branch that it is merged into. Sources that follow it or HEAD are planned for
    #[arg(long, env = "SWELL_BASE", default_value = "main")]
    base: String,
    /// Only Applications with these labels
    #[arg(short = 'l', long, default_value = "")]
    selector: String,
    #[arg(short, long, default_value = "text")]
    output: Format,
    #[command(flatten)]
    options: Options,
}

fn origin() -> Result<String> {
    let output = std::process::Command::new("git")
        .args(["remote", "get-url", "origin"])
        .output()
        .ok()
        .filter(|output| output.status.success());
    let url = String::from_utf8_lossy(&output.ok_or_else(|| usage("name the repository with --repo"))?.stdout)
        .trim()
        .to_owned();
    // A CI job's checkout has its token there.
    let bare = url
        .split_once("://")
        .filter(|(scheme, _)| scheme.starts_with("http"))
        .and_then(|(scheme, rest)| Some(format!("{scheme}://{}", rest.rsplit_once('@')?.1)));
    Ok(bare.unwrap_or(url))
}

impl Plan {
    pub async fn run(self) -> Result<()> {
        let (api, repo) = (self.options.connect().await?, self.repo.clone().map_or_else(origin, Ok)?);
        let apps = api
            .get(&["applications"])
            .with("repo", &repo)
            .with("selector", &self.selector)
            .with("fields", "items.metadata")
            .items()
            .await?;
        if apps.is_empty() {
            return Err(usage(format!(
                "no Application that you may see reads {repo}: give --repo as the Applications spell it"
            )));
        }
        let mut plans: Vec<_> =
            stream::iter(&apps).map(|app| self.plan(&api, app, &repo)).buffered(AT_ONCE).collect().await;
        plans.retain(|plan| plan["affected"] == true);
        match self.output {
            Format::Json => {
                say!("{:#}", json!({"revision": self.revision, "examined": apps.len(), "applications": plans}))
            }
            format => say!("{}", report(&plans, apps.len(), format == Format::Markdown)),
        }
        match plans.iter().filter(|plan| plan["error"].is_string()).count() {
            0 => Ok(()),
            failed => Err(Exit(1, format!("{failed} of the Applications cannot be planned for")).into()),
        }
    }

    async fn plan(&self, api: &Connection, app: &Value, repo: &str) -> Value {
        let name = qualified_name(app);
        let request = api
            .get(&["applications", &name, "plan"])
            .with("revision", &self.revision)
            .with("repo", repo)
            .with("base", &self.base);
        let mut plan =
            request.send().await.unwrap_or_else(|error| json!({"affected": true, "error": format!("{error:#}")}));
        let mut owners = app.list_at("/metadata/ownerReferences").iter();
        (plan["name"], plan["set"]) =
            (name.into(), json!(owners.find(|owner| owner["kind"] == "ApplicationSet").map(|owner| &owner["name"])));
        plan
    }
}

fn steps(plan: &Value) -> Vec<String> {
    let mut lines: Vec<_> = plan.str_at("/error").lines().map(|line| format!("! {line}")).collect();
    let mut last = String::new();
    for step in plan.list_at("/steps") {
        let wave = format!("# {}, wave {}", step.str_at("/phase"), step["wave"]);
        if wave != last {
            lines.push(wave.clone());
            last = wave;
        }
        let sign = match step.str_at("/action") {
            "create" => '+',
            "prune" => '-',
            "change" => '~',
            _ => ' ',
        };
        let note = Some(step.str_at("/note"))
            .filter(|note| !note.is_empty())
            .map(|note| format!(": {note}"))
            .unwrap_or_default();
        lines.push(format!("{sign} {} {}{note}", step.str_at("/action"), title(step)));
        lines.extend(step.list_at("/changes").iter().map(|change| format!("      {}", field_change(change))));
    }
    lines
}

fn report(plans: &[Value], examined: usize, markdown: bool) -> String {
    let mut text = String::new();
    for plan in plans {
        let set = plan["set"].as_str().map(|set| format!(" (of the set {set})")).unwrap_or_default();
        let (name, steps) = (plan.str_at("/name"), steps(plan).join("\n"));
        // Longer than any run of backticks in the manifests.
        let fence =
            "`".repeat(steps.split(|character| character != '`').map(str::len).max().unwrap_or_default().max(2) + 1);
        text += &if markdown {
            format!("### {name}{set}\n\n{fence}diff\n{steps}\n{fence}\n\n")
        } else {
            format!("{name}{set}\n{steps}\n\n")
        };
    }
    let count = |action: &str| {
        plans.iter().flat_map(|plan| plan.list_at("/steps")).filter(|step| step["action"] == action).count()
    };
    text + &format!(
        "{} of {examined} Applications affected: {} to create, {} to change, {} to prune.",
        plans.len(),
        count("create"),
        count("change"),
        count("prune")
    )
}
