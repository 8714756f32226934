//! `swell plan`.

use anyhow::Result;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use swell_manifest::Object;
use swell_policy::normalize_url;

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

/// These are the arguments of `swell plan`.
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
        let mut sets = api.get(&["applicationsets"]).with("selector", &self.selector).items().await?;
        sets.retain(|set| may_read(&set["spec"]["generators"], &repo));
        if apps.is_empty() && sets.is_empty() {
            return Err(usage(format!(
                "no Application that you may see reads {repo}: give --repo as the Applications spell it"
            )));
        }
        let (set_plans, plans) = (
            self.affected(&api, "applicationsets", &sets, &repo).await,
            self.affected(&api, "applications", &apps, &repo).await,
        );
        match self.output {
            Format::Json => {
                let (revision, examined) = (&self.revision, apps.len());
                say!(
                    "{:#}",
                    json!({"revision": revision, "examined": examined, "applications": plans, "sets": set_plans})
                )
            }
            format => say!("{}", report(&set_plans, &plans, apps.len(), format == Format::Markdown)),
        }
        match set_plans.iter().chain(&plans).filter(|plan| plan["error"].is_string()).count() {
            0 => Ok(()),
            failed => Err(Exit(1, format!("{failed} of them cannot be planned for")).into()),
        }
    }

    async fn affected(&self, api: &Connection, resource: &str, objects: &[Value], repo: &str) -> Vec<Value> {
        let plans = stream::iter(objects).map(|object| self.plan(api, resource, object, repo)).buffered(AT_ONCE);
        plans.filter(|plan| std::future::ready(plan["affected"] == true)).collect().await
    }

    async fn plan(&self, api: &Connection, resource: &str, app: &Value, repo: &str) -> Value {
        let name = qualified_name(app);
        let request = api
            .get(&[resource, &name, "plan"])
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

/// Within a matrix, the URL may be a template.
fn may_read(generators: &Value, repo: &str) -> bool {
    generators.as_array().into_iter().flatten().any(|generator| {
        let url = generator.str_at("/git/repoURL");
        url.contains("{{")
            || normalize_url(url) == normalize_url(repo)
            || ["matrix", "merge"].iter().any(|kind| may_read(&generator[kind]["generators"], repo))
    })
}

fn steps(plan: &Value) -> Vec<String> {
    let mut lines: Vec<_> = plan.str_at("/error").lines().map(|line| format!("! {line}")).collect();
    let mut last = String::new();
    for step in plan.list_at("/steps") {
        let wave = format!("# {}, wave {}", step.str_at("/phase"), step["wave"]);
        if wave != last && step["phase"] != "Generate" {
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

fn report(sets: &[Value], plans: &[Value], examined: usize, markdown: bool) -> String {
    let mut text = String::new();
    let owner = |plan: &Value| plan["set"].as_str().map(|set| format!(" (of the set {set})")).unwrap_or_default();
    let of_sets = sets.iter().map(|plan| (plan, " (ApplicationSet)".to_owned()));
    for (plan, set) in of_sets.chain(plans.iter().map(|plan| (plan, owner(plan)))) {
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
        sets.iter().chain(plans).flat_map(|plan| plan.list_at("/steps")).filter(|step| step["action"] == action).count()
    };
    let and_sets = match sets.len() {
        0 => String::new(),
        1 => " and 1 set".into(),
        more => format!(" and {more} sets"),
    };
    text + &format!(
        "{} of {examined} Applications{and_sets} affected: {} to create, {} to change, {} to prune.",
        plans.len(),
        count("create"),
        count("change"),
        count("prune")
    )
}
