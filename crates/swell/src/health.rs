//! `swell health`: judges objects in files, with no cluster.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use swell_health::{Checks, Health, ScriptFolder};
use swell_manifest::{Object, ObjectKey, expand_lists, yaml};

/// Holds the arguments of `swell health`.
#[derive(clap::Args)]
#[group(id = "health")]
pub struct HealthOptions {
    /// YAML or JSON files of objects with their status, as `kubectl get -o yaml` prints them; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A folder of Lua checks, each in GROUP/KIND/health.lua
    #[arg(long, env = "SWELL_CHECKS", value_name = "DIR")]
    checks: Option<PathBuf>,
    /// A file that holds the ConfigMap argocd-cm, whose checks and health settings apply, and win over --checks
    #[arg(long, env = "SWELL_SETTINGS", value_name = "FILE")]
    settings: Option<PathBuf>,
    #[arg(short, long, env = "SWELL_OUTPUT", value_enum, default_value_t = Format::Table)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    /// One array, with an entry for each object in order
    Json,
    Yaml,
}

/// Holds the flag with which the health-assessor gets a folder of scripts.
#[derive(clap::Args)]
pub struct FolderOptions {
    /// A folder of Lua checks and actions in Argo CD's layout, read at the start. Those in argocd-cm win over it
    #[arg(long, env = "SWELL_CHECKS", value_name = "DIR")]
    checks: Option<PathBuf>,
}

impl FolderOptions {
    pub fn read(&self) -> Result<ScriptFolder> {
        let (folder, problems) = read_folder(self.checks.as_deref())?;
        for problem in problems {
            tracing::warn!(service = "health-assessor", "{problem}");
        }
        Ok(folder)
    }
}

fn read_folder(dir: Option<&Path>) -> Result<(ScriptFolder, Vec<String>)> {
    let Some(dir) = dir else { return Ok(Default::default()) };
    ensure!(dir.is_dir(), "--checks {}: there is no such folder", dir.display());
    std::fs::read_dir(dir).with_context(|| format!("--checks {}", dir.display()))?;
    Ok(ScriptFolder::read(dir))
}

pub fn run(options: HealthOptions) -> Result<()> {
    let (folder, mut problems) = read_folder(options.checks.as_deref())?;
    let (checks, of_settings) =
        options.settings.as_deref().map(checks_from_config_map).transpose()?.unwrap_or_default();
    let checks = checks.with_folder(folder);
    problems.extend(of_settings);
    for problem in problems {
        eprintln!("swell: warning: {problem}");
    }
    let mut verdicts = Vec::new();
    for file in &options.files {
        verdicts.extend(read_objects(file)?.iter().map(|object| (ObjectKey::of(object), checks.assess(object))));
    }
    let entries = || verdicts.iter().map(|(key, health)| entry(key, health.as_ref())).collect::<Value>();
    let text = match options.output {
        Format::Table => table(&verdicts),
        Format::Json => format!("{:#}\n", entries()),
        Format::Yaml => yaml::write(&entries()),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

fn read_objects(path: &Path) -> Result<Vec<Value>> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
    let input: Box<dyn Read> =
        if is_stdin { Box::new(io::stdin()) } else { Box::new(File::open(path).context(name.clone())?) };
    let mut bytes = Vec::new();
    input.take(yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes).context(name.clone())?;

    let mut objects = Vec::new();
    for document in yaml::read_documents(&bytes).context(name.clone())? {
        // `swell render -o json` prints a bare array.
        let items = match document.value {
            Value::Array(items) => items,
            single => vec![single],
        };
        for object in items.into_iter().flat_map(expand_lists) {
            if object.api_version().is_empty() || object.kind().is_empty() {
                bail!("{name}: line {}: not a Kubernetes object, which has an apiVersion and a kind", document.line);
            }
            objects.push(object);
        }
    }
    Ok(objects)
}

fn checks_from_config_map(file: &Path) -> Result<(Checks, Vec<String>)> {
    let objects = read_objects(file)?;
    let config_map = objects.iter().find(|object| (object.kind(), object.name()) == ("ConfigMap", "argocd-cm"));
    let data = &config_map.with_context(|| format!("{}: holds no ConfigMap called argocd-cm", file.display()))?["data"];
    let text = |(key, value): (&String, &Value)| {
        let text =
            value.as_str().with_context(|| format!("{}: the value of {key} must be text; quote it", file.display()))?;
        Ok((key.clone(), text.to_owned()))
    };
    Ok(Checks::from_settings(&data.as_object().into_iter().flatten().map(text).collect::<Result<_>>()?))
}

fn entry(key: &ObjectKey, health: Option<&Health>) -> Value {
    let mut entry = json!(key);
    entry["status"] = json!(health.map(|health| health.status));
    entry["message"] = health.map_or("", |health| &health.message).into();
    entry
}

fn table(verdicts: &[(ObjectKey, Option<Health>)]) -> String {
    let row = |(key, health): &(ObjectKey, Option<Health>)| match health {
        Some(health) => (key.to_string(), health.status.as_str(), health.message.replace(char::is_control, " ")),
        None => (key.to_string(), "-", String::new()),
    };
    let rows: Vec<_> =
        [("OBJECT".to_owned(), "HEALTH", "MESSAGE".to_owned())].into_iter().chain(verdicts.iter().map(row)).collect();
    let width = rows.iter().map(|(object, ..)| object.chars().count()).max().unwrap_or(0);
    let line = |(object, status, message): &(String, &str, String)| {
        format!("{object:width$}  {status:11}  {message}").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
