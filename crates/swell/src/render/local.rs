//! Folders that stand in for repositories.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    str::FromStr,
    sync::Arc,
};

use swell_manifest::{Object, yaml};
use swell_registry::Constraint;
use swell_render::{Blob, Checkout, Error, Facts, Folder, Origins, Result};

/// `URL=DIR`.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub url: String,
    pub folder: PathBuf,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (url, folder) = text.split_once('=').filter(|(url, _)| !url.is_empty()).ok_or("expected URL=DIR")?;
        let folder = fs::canonicalize(folder).map_err(|error| format!("{folder}: {error}"))?;
        if !folder.is_dir() {
            return Err(format!("{} is not a folder", folder.display()));
        }
        if folder.join("HEAD").is_file() && folder.join("objects").is_dir() {
            return Err(format!("{} is a bare repository: give a checkout of it", folder.display()));
        }
        Ok(Self { url: url.to_owned(), folder })
    }
}

/// Resolves sources to local folders, or over the network where that is allowed.
pub struct Local<'a> {
    pub mappings: &'a [Mapping],
    pub facts: &'a Facts,
    /// For what no mapping covers.
    pub network: Option<&'a dyn Origins>,
}

impl Local<'_> {
    fn folder(&self, url: &str) -> Option<&Path> {
        let comparable =
            |url: &str| swell_policy::normalize_url(url.trim_start_matches("oci://").trim_end_matches('/'));
        self.mappings
            .iter()
            .find(|mapping| comparable(&mapping.url) == comparable(url))
            .map(|mapping| mapping.folder.as_path())
    }

    fn network(&self, url: &str) -> Result<&dyn Origins> {
        let unmapped =
            || Error::input(format!("{url} is not on this machine: add --repo {url}=DIR, or --fetch to download it"));
        self.network.ok_or_else(unmapped)
    }
}

impl Origins for Local<'_> {
    /// A folder's files count as they are, committed or not, whatever the revision asked for.
    fn git(&self, url: &str, revision: &str, tag_prefix: &str) -> Result<Checkout> {
        let Some(folder) = self.folder(url) else { return self.network(url)?.git(url, revision, tag_prefix) };
        let revision = head(folder).unwrap_or_else(|| if revision.is_empty() { "HEAD" } else { revision }.to_owned());
        Ok(Checkout { revision, files: Arc::new(Folder::new(folder.to_owned())) })
    }

    fn artifact(&self, url: &str, revision: &str) -> Result<Checkout> {
        let Some(folder) = self.folder(url) else { return self.network(url)?.artifact(url, revision) };
        Ok(Checkout { revision: revision.to_owned(), files: Arc::new(Folder::new(folder.to_owned())) })
    }

    /// The folder holds packed charts, or charts' folders, or is the chart.
    fn chart(&self, repository: &str, name: &str, version: &str, pass_credentials: bool) -> Result<Checkout> {
        let Some(folder) = self.folder(repository) else {
            return self.network(repository)?.chart(repository, name, version, pass_credentials);
        };
        let files: Vec<_> =
            fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        let packed = files.iter().filter_map(|file| file.strip_prefix(name)?.strip_prefix('-')?.strip_suffix(".tgz"));
        let range = Constraint::parse(if version.is_empty() { "*" } else { version })
            .map_err(|error| Error::input(error.to_string()))?;
        if let Some(found) = range.highest(packed) {
            let archive = fs::read(folder.join(format!("{name}-{found}.tgz")))?;
            return Ok(Checkout {
                revision: found.to_owned(),
                files: Arc::new(Folder::unpack(&archive, true, &std::env::temp_dir())?),
            });
        }
        for chart in [folder.join(name), folder.to_owned()] {
            let definition =
                fs::read(chart.join("Chart.yaml")).ok().and_then(|text| yaml::read_one(&text).ok()).unwrap_or_default();
            if definition["name"] == name {
                return Ok(Checkout {
                    revision: definition.str_at("/version").to_owned(),
                    files: Arc::new(Folder::new(chart)),
                });
            }
        }
        Err(Error::input(format!("{} has no chart {name} at version {version}", folder.display())))
    }

    /// A mapping covers every URL below its own.
    fn download(&self, url: &str) -> Result<Blob> {
        let address = url.split(['?', '#']).next().unwrap_or(url);
        let below = |mapping: &'_ Mapping| {
            let rest = address.strip_prefix(mapping.url.trim_end_matches('/'))?.strip_prefix('/')?;
            (!rest.split('/').any(|part| matches!(part, "" | ".."))).then(|| mapping.folder.join(rest))
        };
        match self.mappings.iter().find_map(below) {
            Some(file) => fs::read(&file).map(Blob::of).map_err(|error| Error::from(error).within(file.display())),
            None => self.network(url)?.download(url),
        }
    }

    fn facts(&self) -> Result<Facts> {
        Ok(self.facts.clone())
    }
}

/// The root of the Git checkout that holds a path.
pub fn checkout_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// Each of a checkout's remotes, mapped to it.
pub fn remotes_of(checkout: &Path) -> Vec<Mapping> {
    let listing = git(checkout, &["config", "--local", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
    let urls = listing.lines().filter_map(|line| line.split_once(' '));
    urls.map(|(_, url)| Mapping { url: url.to_owned(), folder: checkout.to_owned() }).collect()
}

fn head(folder: &Path) -> Option<String> {
    git(checkout_of(folder)?, &["rev-parse", "--verify", "HEAD"])
}

fn git(checkout: &Path, arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").arg("-C").arg(checkout).args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
