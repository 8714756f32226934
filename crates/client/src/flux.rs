//! `swell flux`.

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};
use swell_manifest::Object;

use crate::{
    Exit, Options,
    connection::Connection,
    output::{Output, cells, seconds, table, title},
    why,
};

const KINDS: [&str; 9] = [
    "Kustomization",
    "HelmRelease",
    "GitRepository",
    "OCIRepository",
    "HelmRepository",
    "HelmChart",
    "Bucket",
    "ExternalArtifact",
    "Alert",
];

/// These subcommands of `swell flux` call a gateway.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists Flux's objects, the most urgent first
    List {
        /// Only this kind, such as Kustomization or hr
        kind: Option<String>,
        /// Only this namespace [default: all]
        #[arg(short, long)]
        namespace: Option<String>,
        /// Only objects with these labels
        #[arg(short = 'l', long)]
        selector: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Says why an object is not ready, what it reads and applies, and what reads it
    Get {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        output: Output,
    },
    /// Asks for a reconciliation now, and waits until the object is ready
    Reconcile {
        #[command(flatten)]
        target: Target,
        /// Fetch its source first
        #[arg(long)]
        with_source: bool,
        /// Install or upgrade a HelmRelease even if nothing has changed
        #[arg(long)]
        force: bool,
        /// Forget a HelmRelease's failures, so that it is tried again
        #[arg(long)]
        reset: bool,
        #[command(flatten)]
        wait: Wait,
    },
    /// Stops reconciling an object
    Suspend(Target),
    /// Reconciles an object again, and waits until it is ready
    Resume {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        wait: Wait,
    },
}

/// These arguments name one Flux object.
#[derive(clap::Args)]
pub struct Target {
    /// Such as Kustomization, ks, HelmRelease, hr or GitRepository
    kind: String,
    name: String,
    #[arg(short, long, default_value = "flux-system")]
    namespace: String,
}

/// These flags say whether to wait for a Flux object, and how long.
#[derive(clap::Args)]
pub struct Wait {
    /// Do not wait
    #[arg(long)]
    r#async: bool,
    /// Give up waiting after this long
    #[arg(long, default_value = "5m", value_parser = seconds, value_name = "DURATION")]
    timeout: u64,
}

pub fn run(command: Command, options: &Options) -> ExitCode {
    crate::finish(async { command.run(&options.connect().await?).await })
}

impl Command {
    async fn run(self, api: &Connection) -> Result<()> {
        match self {
            Self::List { kind, namespace, selector, output } => {
                let kinds = kind.as_deref().map_or(KINDS.into(), |kind| vec![kind]);
                let project = namespace.map(|namespace| format!("flux.{namespace}"));
                let request = || api.get(&["fleet"]).with_all("kind", &kinds).with_all("project", &project);
                let (_, rows) = api.pages(|| request().with_all("selector", &selector)).await?;
                output.list(&rows, ["NAME", "NAMESPACE", "KIND", "STATE", "REVISION", "CAUSE"], |row| {
                    let [name, namespace, kind, state, cause] =
                        cells(row, ["/name", "/appNamespace", "/kind", "/state", "/cause/cause"]);
                    [name, namespace, kind, state, abbreviated(row.str_at("/revision")), cause]
                });
            }
            Self::Get { target, output } => {
                let page = api.get(&target.path(&[], &[])).send().await?;
                if !output.document(&page) {
                    show(&page);
                }
            }
            Self::Reconcile { target, with_source, force, reset, wait } => {
                let body = json!({"withSource": with_source, "force": force, "reset": reset});
                let asked = api.post(&target.path(&[], &["reconcile"]), &body).send().await?;
                say!("{} has been asked to reconcile", title(&asked));
                wait.run(api, &target, &asked).await?;
            }
            Self::Suspend(target) => {
                say!("{} is suspended", title(&api.post(&target.path(&[], &["suspend"]), &json!({})).send().await?));
            }
            Self::Resume { target, wait } => {
                let resumed = api.post(&target.path(&[], &["resume"]), &json!({})).send().await?;
                say!("{} is resumed", title(&resumed));
                wait.run(api, &target, &resumed).await?;
            }
        }
        Ok(())
    }
}

impl Target {
    fn path<'a>(&'a self, before: &[&'a str], after: &[&'a str]) -> Vec<&'a str> {
        [before, &["flux", &self.kind, &self.namespace, &self.name], after].concat()
    }
}

impl Wait {
    /// As with `flux`, a failure that will be retried is waited out.
    async fn run(&self, api: &Connection, target: &Target, written: &Value) -> Result<()> {
        if self.r#async {
            return Ok(());
        }
        let (name, version) = (title(written), written.str_at("/resourceVersion").parse().unwrap_or(0));
        let mut last = String::new();
        let follow = async {
            let mut pages = api.get(&target.path(&["stream"], &[])).stream().await?;
            while let Some(page) = pages.next().await? {
                let message = page.str_at("/message");
                match page.str_at("/progress") {
                    // Another gateway may not have seen the write yet.
                    _ if page["object"].version_number() < version => {}
                    "ready" => {
                        say!(
                            "{name} is ready{}",
                            page["revision"].as_str().map_or(String::new(), |at| format!(" at {at}"))
                        );
                        return Ok(());
                    }
                    "stalled" => bail!(Exit(1, format!("{name} has failed, and is not tried again: {message}"))),
                    "retrying" if message != last => {
                        say!("{name} has failed, and is tried again: {message}");
                        last = message.into();
                    }
                    _ => {}
                }
            }
            Err(anyhow!("the gateway ended the stream"))
        };
        let patience = if self.timeout == 0 { Duration::MAX } else { Duration::from_secs(self.timeout) };
        let Target { kind, namespace, name: own } = target;
        tokio::time::timeout(patience, follow).await.map_err(|_| {
            anyhow!("{name} is not ready after {} s: see `swell flux get {kind} {own} -n {namespace}`", self.timeout)
        })?
    }
}

/// Such as `main@sha1:4f2c9a1b`.
fn abbreviated(revision: &str) -> String {
    revision.rsplit_once(':').map_or(revision.into(), |(start, digest)| format!("{start}:{digest:.8}"))
}

fn show(page: &Value) {
    why::show(page, &title(page));
    if let Some(application) = page["application"].as_str() {
        say!("\nSwell runs it as the Application {application}.");
    }
    let mut depths = Vec::new();
    let mut rows = Vec::new();
    for node in page.list_at("/tree") {
        let depth = node["parent"].as_u64().and_then(|parent| depths.get(parent as usize)).map_or(0, |depth| depth + 1);
        depths.push(depth);
        let [relation, state] = cells(node, ["/relation", "/state"]);
        rows.push([relation, format!("{}{}", "  ".repeat(depth), title(node)), state]);
    }
    let consumer = |other: &Value| ["consumer".into(), title(other), other.str_at("/state").into()];
    rows.extend(page.list_at("/consumedBy").iter().map(consumer));
    if !rows.is_empty() {
        say!("");
        table(["RELATION", "OBJECT", "STATE"], rows);
    }
}
