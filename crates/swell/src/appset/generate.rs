//! `swell appset generate`: the generator service's decisions, over local files.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use swell_api::Destination;
use swell_manifest::{Object, expand_lists, yaml};
use swell_render::{Facts, Selection};
use swell_sets::{Answer, Cluster, GitQuestion, Inputs, Question, Set, Settings, Unknown};

use crate::render::local::{self, Local, Mapping};

/// Holds the arguments of `swell appset generate`.
#[derive(clap::Args)]
#[group(id = "generate")]
pub struct GenerateOptions {
    /// YAML or JSON with one or more ApplicationSets; - is standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,

    /// A folder that stands for a repository. Those of the checkout that holds FILE are known
    #[arg(long = "repo", env = "SWELL_REPO", value_name = "URL=DIR")]
    repos: Vec<Mapping>,

    /// A file of the hub's objects: cluster Secrets, argocd-cm, argocd-cmd-params-cm. FILE may hold them too
    #[arg(long = "hub", env = "SWELL_HUB_OBJECTS", value_name = "FILE")]
    hub: Vec<PathBuf>,

    #[arg(long, short, env = "SWELL_OUTPUT", default_value = "wide")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A table
    Wide,
    /// One array
    Json,
    Yaml,
}

pub fn run(options: GenerateOptions) -> Result<()> {
    let mut objects = read(&options.file)?;
    let is_set = |object: &&Value| object.kind() == "ApplicationSet";
    let sets: Vec<_> = objects.iter().filter(is_set).cloned().collect();
    let kinds: BTreeSet<_> = objects.iter().map(Object::kind).filter(|kind| !kind.is_empty()).collect();
    ensure!(
        !sets.is_empty(),
        "{} holds no object of kind ApplicationSet; its kinds are {kinds:?}",
        options.file.display()
    );
    for file in &options.hub {
        objects.extend(read(file)?);
    }
    let config_map = |name: &str| {
        let found = objects.iter().find(|object| object.kind() == "ConfigMap" && object.name() == name);
        let data = found.and_then(|found| found["data"].as_object()).into_iter().flatten();
        data.map(|(key, value)| (key.clone(), value.as_str().map_or_else(|| value.to_string(), String::from))).collect()
    };
    let settings = Settings::new(&config_map("argocd-cm"), &config_map("argocd-cmd-params-cm"));
    let mut secrets: Vec<_> =
        objects.iter().filter(|object| object.label("argocd.argoproj.io/secret-type") == Some("cluster")).collect();
    secrets.sort_by_key(|secret| secret.name());
    let own = fs::canonicalize(&options.file).ok().and_then(|file| local::checkout_of(&file).map(local::remotes_of));
    let inputs = Offline {
        clusters: secrets.into_iter().map(cluster).collect(),
        mappings: [options.repos, own.unwrap_or_default()].concat(),
    };

    let (mut applications, mut failures) = (Vec::new(), Vec::new());
    for object in &sets {
        let set = Set::read(object, &settings);
        let generation = swell_sets::generate(&set, &inputs).context("a generator gave no answer")?;
        generation
            .warnings
            .iter()
            .for_each(|warning| eprintln!("swell: warning: ApplicationSet {}: {warning}", set.name));
        failures.extend(generation.errors().map(|error| format!("ApplicationSet {}: {error}", set.name)));
        applications.extend(generation.manifests());
    }
    // After a failure, an empty list would look like an answer.
    if failures.is_empty() || !applications.is_empty() {
        print(&applications, options.output)?;
    }
    ensure!(failures.is_empty(), "some Applications could not be generated:\n{}", failures.join("\n"));
    Ok(())
}

fn read(file: &Path) -> Result<Vec<Value>> {
    let mut piped = Vec::new();
    let bytes = if file == "-" { io::stdin().read_to_end(&mut piped).map(|_| piped) } else { fs::read(file) };
    let documents = yaml::read_documents(&bytes.with_context(|| format!("cannot read {}", file.display()))?);
    let documents = documents.map_err(|error| anyhow!("{}: {error}", file.display()))?;
    Ok(documents.into_iter().flat_map(|document| expand_lists(document.value)).collect())
}

fn cluster(secret: &Value) -> Cluster {
    Cluster::of_secret(secret, |key| {
        let decoded = || String::from_utf8(STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
        secret["stringData"][key].as_str().map(String::from).or_else(decoded).unwrap_or_default()
    })
}

struct Offline {
    clusters: Vec<Cluster>,
    mappings: Vec<Mapping>,
}

impl Inputs for Offline {
    fn clusters(&self) -> &[Cluster] {
        &self.clusters
    }

    fn answer(&self, question: &Question) -> Result<Arc<Answer>, Unknown> {
        let Question::Git(GitQuestion {
            repository,
            revision,
            wants_files,
            include,
            exclude,
            prefixes,
            depth,
            skips_submodules,
            ..
        }) = question
        else {
            return Err(
                "this generator asks a server, so it cannot run offline: put a list generator in its place".into()
            );
        };
        let selection = Selection {
            repository,
            revision,
            wants_files: *wants_files,
            include,
            exclude,
            prefixes,
            depth: *depth,
            skips_submodules: *skips_submodules,
        };
        let found = selection.find(&Local { mappings: &self.mappings, facts: &Facts::default(), network: None });
        let (_, paths) = found.map_err(|error| error.message.replace(", or --fetch to download it", ""))?;
        Ok(Arc::new(Answer::Paths(paths.into_iter().map(|(path, content)| (path, content.into())).collect())))
    }

    /// Which projects and clusters exist is the hub's to know.
    fn objection(&self, _: &str, _: &Destination) -> Option<String> {
        None
    }
}

fn print(applications: &[Value], format: Format) -> Result<()> {
    let text = match format {
        Format::Json => format!("{:#}\n", Value::from(applications)),
        Format::Yaml => applications.iter().map(yaml::write).collect::<Vec<_>>().join("---\n"),
        Format::Wide => table(applications),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn table(applications: &[Value]) -> String {
    let mut rows = vec![["NAME", "CLUSTER", "NAMESPACE", "PROJECT", "REPO", "PATH", "TARGET"].map(String::from)];
    for application in applications {
        let (spec, destination) = (&application["spec"], &application["spec"]["destination"]);
        let source = spec["sources"].get(0).unwrap_or(&spec["source"]);
        rows.push([
            application.name().to_owned(),
            [destination.str_at("/server"), destination.str_at("/name")].concat(),
            destination.str_at("/namespace").to_owned(),
            spec.str_at("/project").to_owned(),
            source.str_at("/repoURL").to_owned(),
            [source.str_at("/path"), source.str_at("/chart")].concat(),
            source.str_at("/targetRevision").to_owned(),
        ]);
    }
    let widths: [_; 7] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; 7]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}
