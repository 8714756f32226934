//! `swell render`: what the services would render, with no cluster and no bus.

pub mod local;

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{StreamExt, stream};
use serde_json::Value;
use swell_api::{ApplicationSpec, source::ApplicationSource};
use swell_manifest::{Object, ObjectKey, yaml};
use swell_render::{
    Application, Cause, Contents, Facts, Origins, Plan, Planner, Runner, Settings, UnstableFields, without_userinfo,
};
use swell_repo_watcher::Fetcher;

use self::local::{Local, Mapping};
use crate::signals::StopSignals;

/// Holds the arguments of `swell render`.
#[derive(clap::Args)]
pub struct RenderOptions {
    /// A source's folder, or a file of Applications
    #[arg(value_name = "PATH")]
    path: PathBuf,

    /// A folder that stands for a repository. Those of the checkout that holds PATH are known
    #[arg(long = "repo", env = "SWELL_REPO", value_name = "URL=DIR")]
    repos: Vec<Mapping>,

    /// Also render the Applications that are among the manifests, and theirs
    #[arg(long, short, env = "SWELL_RECURSIVE")]
    recursive: bool,

    /// YAML documents, or one JSON array
    #[arg(long, short, env = "SWELL_OUTPUT", default_value = "yaml")]
    output: Format,

    /// Download the public repositories, charts and files that no --repo covers
    #[arg(long, env = "SWELL_FETCH")]
    fetch: bool,

    /// The argocd-cm ConfigMap, for build options, plugins and mirrors
    #[arg(long, env = "SWELL_SETTINGS", value_name = "FILE")]
    settings: Option<PathBuf>,

    /// A config management plugin's plugin.yaml
    #[arg(long = "plugin", env = "SWELL_PLUGIN", value_name = "FILE")]
    plugins: Vec<PathBuf>,

    /// For a folder: the Application's name, and so the Helm release's [default: the folder's]
    #[arg(long, env = "SWELL_APP_NAME")]
    name: Option<String>,

    /// For a folder: the destination's namespace
    #[arg(long, env = "SWELL_APP_NAMESPACE", default_value = "default")]
    namespace: String,

    /// The Kubernetes version that charts see [default: Helm's own]
    #[arg(long, env = "SWELL_KUBE_VERSION", value_name = "VERSION")]
    kube_version: Option<String>,

    /// APIs that charts see besides Helm's own, as GROUP/VERSION or GROUP/VERSION/KIND
    #[arg(long, env = "SWELL_API_VERSIONS", value_delimiter = ',', value_name = "API")]
    api_versions: Vec<String>,

    #[command(flatten)]
    tools: swell_render::Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

/// An app-of-apps can make up new names for ever.
const DEEPEST_NESTING: usize = 32;

struct Offline {
    mappings: Vec<Mapping>,
    facts: Facts,
    settings: Settings,
    planner: Planner,
    runner: Runner,
    fetcher: Option<Fetcher>,
}

pub async fn run(options: RenderOptions) -> Result<()> {
    // Tools run in process groups of their own, which only dropping the render ends.
    let mut signals = StopSignals::listen()?;
    tokio::select! {
        result = render(options) => result,
        () = signals.next() => bail!("interrupted"),
    }
}

async fn render(options: RenderOptions) -> Result<()> {
    let path = fs::canonicalize(&options.path).with_context(|| options.path.display().to_string())?;
    let downloads = tempfile::tempdir().context("cannot make a temporary folder")?;
    let offline = Offline::new(&options, &path, downloads.path())?;

    let (mut manifests, mut pending) = (Vec::new(), Vec::new());
    if path.is_dir() {
        manifests = offline.folder(&path, &options).await?;
        pending.extend(manifests.iter().filter(|object| options.recursive && is_application(object)).cloned());
    } else {
        let name = options.path.display().to_string();
        let objects = swell_render::read_manifests(&name, &fs::read(&path).context(name.clone())?)?;
        pending.extend(objects.iter().filter(|object| is_application(object)).cloned());
        let found = objects
            .first()
            .map_or("nothing".into(), |first| format!("a {:?} of {}", first.kind(), first.api_version()));
        ensure!(!pending.is_empty(), "{name} holds {found}: give a file of Applications, or a source's folder");
    }

    let mut seen = HashSet::new();
    let mut failures = Vec::new();
    for depth in 0.. {
        // One that manages itself is among its own manifests.
        pending.retain(|application| seen.insert((application.name().to_owned(), application["spec"].to_string())));
        if pending.is_empty() {
            break;
        }
        ensure!(depth < DEEPEST_NESTING, "Applications are nested more than {DEEPEST_NESTING} deep");
        let at_once = std::thread::available_parallelism().map_or(2, usize::from);
        let renders = stream::iter(std::mem::take(&mut pending)).map(|application| offline.application(application));
        for result in renders.buffered(at_once).collect::<Vec<_>>().await {
            let objects = result.unwrap_or_else(|error| {
                failures.push(format!("{error:#}"));
                Vec::new()
            });
            pending.extend(objects.iter().filter(|object| options.recursive && is_application(object)).cloned());
            manifests.extend(objects);
        }
    }
    for set in manifests.iter().filter(|object| options.recursive && object.kind() == "ApplicationSet") {
        warn(set.name(), "the Applications of an ApplicationSet are not rendered");
    }
    // Half an answer, piped on, could be taken for the whole.
    if !failures.is_empty() {
        bail!("{}", failures.join("\nswell: "));
    }
    print(&manifests, options.output)
}

impl Offline {
    fn new(options: &RenderOptions, path: &Path, downloads: &Path) -> Result<Self> {
        let data = options.settings.as_deref().map(read_settings).transpose()?.unwrap_or_default();
        let mut settings = Settings::from_config_map(&data);
        ensure!(settings.problems.is_empty(), "{}", settings.problems.join("; "));
        for file in &options.plugins {
            let name = || file.display().to_string();
            settings.add_plugin(&fs::read(file).with_context(name)?).with_context(name)?;
        }
        let own = local::checkout_of(path).map(local::remotes_of).unwrap_or_default();
        Ok(Self {
            mappings: options.repos.iter().cloned().chain(own).collect(),
            facts: Facts {
                kube_version: options.kube_version.clone().unwrap_or_default(),
                api_versions: options.api_versions.clone().into(),
            },
            settings,
            planner: Planner::default(),
            runner: Runner::new(options.tools.clone(), std::env::temp_dir()),
            fetcher: options.fetch.then(|| Fetcher::new(downloads, &data)).transpose()?,
        })
    }

    async fn folder(&self, folder: &Path, options: &RenderOptions) -> Result<Vec<Value>> {
        let name = options.name.clone().unwrap_or_else(|| release_name(folder));
        let mapped = options.repos.iter().filter(|mapping| folder.starts_with(&mapping.folder));
        let mapped = mapped.max_by_key(|mapping| mapping.folder.as_os_str().len());
        let known_root = mapped.map(|mapping| mapping.folder.as_path()).or(local::checkout_of(folder));
        let mut root = known_root.unwrap_or(folder);
        loop {
            let known = self.mappings.iter().find(|mapping| mapping.folder == root);
            let url = known.map_or_else(|| root.display().to_string(), |mapping| mapping.url.clone());
            let path = folder.strip_prefix(root)?.to_str().context("the path is not UTF-8")?.to_owned();
            let application = Application {
                name: name.clone(),
                instance_name: name.clone(),
                project: "default".into(),
                destination_namespace: options.namespace.clone(),
                sources: vec![ApplicationSource { repo_url: url.clone(), path, ..Default::default() }],
                generate_paths: String::new(),
            };
            let mappings = [&[Mapping { url, folder: root.to_owned() }], self.mappings.as_slice()].concat();
            let plan = self.plan(&application, &mappings).await;
            // Outside any repository, the root is as far up as the source's bases lie.
            let climbs =
                known_root.is_none() && plan.outcome.as_ref().is_err_and(|error| error.cause == Cause::Outside);
            match root.parent().filter(|parent| climbs && parent.parent().is_some()) {
                Some(parent) => root = parent,
                None => {
                    let rendered = self.carry_out(&application, plan).await;
                    return rendered.map_err(|error| match error.to_string() {
                        text if known_root.is_none() && text.contains("the repository") => {
                            anyhow!("{text} (the folder is in no Git checkout: name its repository's root with --repo URL=DIR)")
                        }
                        _ => error,
                    });
                }
            }
        }
    }

    async fn application(&self, object: Value) -> Result<Vec<Value>> {
        let name = object.name();
        let render = async {
            let (spec, unknown): (ApplicationSpec, _) =
                swell_api::read("spec", &object["spec"]).map_err(|error| anyhow!(error))?;
            unknown.iter().for_each(|problem| warn(name, &format!("unknown field {problem}")));
            let application = Application {
                name: name.to_owned(),
                instance_name: name.to_owned(),
                project: spec.project.clone(),
                destination_namespace: spec.destination.namespace.clone(),
                sources: match &spec.source_hydrator {
                    Some(hydration) => vec![hydration.dry().normalized()],
                    None => spec.all_sources().to_vec(),
                },
                generate_paths: String::new(),
            };
            self.carry_out(&application, self.plan(&application, &self.mappings).await).await
        };
        render.await.with_context(|| format!("Application {name}"))
    }

    async fn plan(&self, application: &Application, mappings: &[Mapping]) -> Plan {
        let plan = |network: Option<&dyn Origins>| {
            self.planner.plan(application, &self.settings, &Local { mappings, facts: &self.facts, network })
        };
        match &self.fetcher {
            Some(fetcher) => fetcher.settle(application, |network| plan(Some(network))).await,
            None => plan(None),
        }
    }

    async fn carry_out(&self, application: &Application, plan: Plan) -> Result<Vec<Value>> {
        let shown = |error: swell_render::Error| anyhow!(without_userinfo(&error.message));
        let mut manifests: Vec<Value> = Vec::new();
        let mut budget = self.runner.output_budget();
        for step in plan.outcome.map_err(shown)?.into_iter().flatten() {
            let contents = Arc::new(Contents::read(&step).map_err(shown)?);
            let rendered = self.runner.run(&step.recipe, &contents).await.map_err(shown)?;
            budget.add(&rendered.manifests).map_err(shown)?;
            let unstable = (!rendered.unstable.is_empty()).then(|| UnstableFields::describe(&rendered.unstable));
            step.warnings
                .iter()
                .chain(&rendered.warnings)
                .chain(&unstable)
                .for_each(|warning| warn(&application.name, warning));

            // A later source's object replaces an earlier one's.
            let key = |object: &Value| {
                let key = ObjectKey::of(object);
                if key.namespace.is_empty() {
                    ObjectKey { namespace: application.destination_namespace.clone(), ..key }
                } else {
                    key
                }
            };
            let replaced: HashSet<_> =
                rendered.manifests.iter().filter(|object| !object.name().is_empty()).map(key).collect();
            manifests.retain(|object| !replaced.contains(&key(object)));
            manifests.extend(rendered.manifests);
        }
        Ok(manifests)
    }
}

fn is_application(object: &Value) -> bool {
    (object.group(), object.kind()) == ("argoproj.io", "Application")
}

/// A folder's name, made into one that Helm accepts.
fn release_name(folder: &Path) -> String {
    const MAX_LENGTH: usize = 53;
    let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<_> =
        name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = if words.is_empty() { "app".into() } else { words.join("-") };
    name[..name.len().min(MAX_LENGTH)].trim_end_matches('-').to_owned()
}

fn read_settings(file: &Path) -> Result<BTreeMap<String, String>> {
    let read = || {
        let documents = yaml::read_documents(&fs::read(file)?)?;
        let found = documents.into_iter().map(|document| document.value).find(|object| object.name() == "argocd-cm");
        let data: Option<_> = serde_json::from_value(found.context("it holds no ConfigMap argocd-cm")?["data"].take())?;
        anyhow::Ok(data.unwrap_or_default())
    };
    read().with_context(|| file.display().to_string())
}

fn warn(application: &str, warning: &str) {
    eprintln!("swell: warning: {application}: {warning}");
}

fn print(manifests: &[Value], format: Format) -> Result<()> {
    let text = match format {
        Format::Yaml => manifests.iter().map(yaml::write).collect::<Vec<_>>().join("---\n"),
        Format::Json => serde_json::to_string_pretty(manifests)? + "\n",
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
