//! What a hydrated commit holds, and whether there is one to make.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use swell_manifest::{Object, yaml};
use swell_template::Engine;

use crate::{Member, Metadata, commands};

/// The note on a hydrated branch's newest commit names the dry commit that it was last found to match.
pub const NOTES_REF: &str = "refs/notes/hydrator.metadata";

const MANIFEST: &str = "manifest.yaml";
const METADATA: &str = "hydrator.metadata";
const README: &str = "README.md";
const ATTRIBUTES: &str = ".gitattributes";
const MESSAGE_TEMPLATE: &str = "sourceHydrator.commitMessageTemplate";
const README_TEMPLATE: &str = "sourceHydrator.readmeMessageTemplate";

/// Holds the keys of `argocd-cm` that shape a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Style {
    pub author: Author,
    message_template: String,
    readme_template: String,
}

/// Names who makes the commits. Neither field holds what would end it early in a commit's header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Author {
    pub name: String,
    pub email: String,
}

impl Style {
    pub fn read(config: &BTreeMap<String, String>) -> Self {
        let text = |key: &str| config.get(key).cloned().unwrap_or_default();
        let identity = |key: &str, default: &str| {
            let value = text(key).replace(|letter: char| letter.is_control() || "<>".contains(letter), "");
            if value.trim().is_empty() { default.to_owned() } else { value.trim().to_owned() }
        };
        // Branch rules and filters may name Argo CD's author.
        let author = Author {
            name: identity("commit.author.name", "Argo CD"),
            email: identity("commit.author.email", "argo-cd@example.com"),
        };
        Self { author, message_template: text(MESSAGE_TEMPLATE), readme_template: text(README_TEMPLATE) }
    }
}

/// Holds one Application's render, which goes into its folder of the branch.
#[derive(Clone, Debug)]
pub struct Folder {
    pub member: Member,
    pub manifests: Vec<Value>,
    /// The tool that made them: `Helm`, `Kustomize`, `Directory` or `Plugin`.
    pub source_type: String,
    /// Equal inputs give other manifests each time, as with a random password.
    pub is_unstable: bool,
    /// Describes a file that seems to hold objects that the render lacks.
    pub damage: Option<String>,
}

/// Holds the files to add or replace, by path. No file is ever removed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub message: String,
    pub files: BTreeMap<String, String>,
}

/// Says why renders make no commit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommitError {
    #[error("{key} in argocd-cm: {error}")]
    Template { key: &'static str, error: swell_template::Error },
    #[error("{MESSAGE_TEMPLATE} in argocd-cm gives an empty message")]
    EmptyMessage,
    #[error("syncSource.path leads through {path}, which is a file of the branch: choose another folder")]
    NotAFolder { uid: String, path: String },
    #[error("{object} would leave the manifests while {damage}: mend or remove that file")]
    Damaged { uid: String, object: String, damage: String },
}

impl CommitError {
    /// The uid of the Application that is at fault, if one is.
    pub fn culprit(&self) -> Option<&str> {
        match self {
            Self::NotAFolder { uid, .. } | Self::Damaged { uid, .. } => Some(uid),
            Self::Template { .. } | Self::EmptyMessage => None,
        }
    }
}

/// A folder's path, and those of the folders above it.
fn ancestors(folder: &str) -> impl Iterator<Item = &str> {
    folder.match_indices('/').map(|(end, _)| &folder[..end]).chain([folder])
}

/// The paths of the branch whose files [`plan`] must be given.
pub fn paths_to_read(folders: &[Folder]) -> BTreeSet<String> {
    let mut paths = BTreeSet::from([ATTRIBUTES.to_owned()]);
    for path in folders.iter().map(|folder| folder.member.spec.folder()) {
        paths.extend(ancestors(&path).map(String::from));
        paths.insert(format!("{path}/{MANIFEST}"));
    }
    paths
}

/// `None` if the branch has all these manifests already. `existing` holds those of [`paths_to_read`] that are files.
pub fn plan(
    folders: &[Folder],
    existing: &BTreeMap<String, Vec<u8>>,
    dry: &Metadata,
    style: &Style,
) -> Result<Option<Commit>, CommitError> {
    let mut files = BTreeMap::new();
    for folder in folders {
        if !folder.differs_from(existing, &dry.dry_sha)? {
            continue;
        }
        let (path, commands) = (folder.member.spec.folder(), commands::of(&folder.member, &folder.source_type));
        let documents: Vec<_> = folder.manifests.iter().map(yaml::write).collect();
        files.insert(format!("{path}/{MANIFEST}"), documents.join("---\n"));
        let described = Metadata { commands, ..dry.clone() };
        files.insert(format!("{path}/{README}"), readme(&folder.member, &described, style)?);
        let Metadata { repository, dry_sha, commands, .. } = described;
        let own = Metadata { repository, dry_sha, commands, ..Metadata::default() };
        files.insert(format!("{path}/{METADATA}"), own.to_file());
    }
    if files.is_empty() {
        return Ok(None);
    }
    files.insert(METADATA.into(), dry.to_file());
    files.extend(attributes(existing.get(ATTRIBUTES)).map(|text| (ATTRIBUTES.to_owned(), text)));
    Ok(Some(Commit { message: message(dry, style)?, files }))
}

impl Folder {
    /// It compares objects and not text, so that a file that another program has laid out is no change.
    fn differs_from(&self, existing: &BTreeMap<String, Vec<u8>>, dry_commit: &str) -> Result<bool, CommitError> {
        let (path, uid) = (self.member.spec.folder(), self.member.uid.clone());
        let is_file = |path: &&str| existing.contains_key(*path) || [METADATA, ATTRIBUTES].contains(path);
        if let Some(file) = ancestors(&path).find(is_file) {
            return Err(CommitError::NotAFolder { uid, path: file.to_owned() });
        }
        let Some(Ok(documents)) = existing.get(&format!("{path}/{MANIFEST}")).map(|text| yaml::read_documents(text))
        else {
            return Ok(true);
        };
        // Rendering the same commit again must not rotate a password.
        if self.is_unstable && self.member.was_hydrated_from(dry_commit) {
            return Ok(false);
        }
        let before: Vec<_> = documents.into_iter().map(|it| it.value).filter(|value| !value.is_null()).collect();
        if let Some(damage) = &self.damage {
            let kept: BTreeSet<_> = self.manifests.iter().map(identity).collect();
            if let Some(lost) = before.iter().find(|object| !kept.contains(&identity(object))) {
                let object = format!("{} {}", lost.kind(), lost.name());
                return Err(CommitError::Damaged { uid, object, damage: damage.clone() });
            }
        }
        Ok(before != self.manifests)
    }
}

fn identity(object: &Value) -> [&str; 4] {
    [object.group(), object.kind(), object.namespace(), object.name()]
}

/// Git hosts fold files that are marked as generated away in a review. `None` if the marks are there.
fn attributes(existing: Option<&Vec<u8>>) -> Option<String> {
    let mut lines: Vec<_> = match existing {
        Some(text) => str::from_utf8(text).ok()?.lines().map(String::from).collect(),
        None => Vec::new(),
    };
    let count = lines.len();
    for line in [README, METADATA].map(|name| format!("**/{name} linguist-generated=true")) {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    (lines.len() > count).then(|| lines.join("\n") + "\n")
}

fn render(key: &'static str, template: &str, data: &Value) -> Result<String, CommitError> {
    let rendered = Engine::default().parse(template).and_then(|template| template.render(data));
    rendered.map_err(|error| CommitError::Template { key, error })
}

fn message(dry: &Metadata, style: &Style) -> Result<String, CommitError> {
    let text = if style.message_template.trim().is_empty() {
        let authors = dry.references.iter().map(|reference| &reference.commit.author).chain([&dry.author]);
        let trailers: Vec<_> =
            authors.filter(|author| !author.is_empty()).map(|author| format!("Co-authored-by: {author}")).collect();
        format!("{:.7}: {}\n\n{}\n\n{}", dry.dry_sha, dry.subject, dry.body, trailers.join("\n"))
    } else {
        render(MESSAGE_TEMPLATE, &style.message_template, &json!({"metadata": dry}))?
    };
    // As `git commit` does, it drops spaces at the ends of lines, and repeated empty lines.
    let mut lines: Vec<_> = text.trim().lines().map(str::trim_end).collect();
    lines.dedup_by(|one, other| one.is_empty() && other.is_empty());
    if lines.is_empty() { Err(CommitError::EmptyMessage) } else { Ok(lines.join("\n") + "\n") }
}

fn readme(member: &Member, dry: &Metadata, style: &Style) -> Result<String, CommitError> {
    if !style.readme_template.trim().is_empty() {
        return render(README_TEMPLATE, &style.readme_template, &dry.for_readme());
    }
    let mut steps = vec![
        format!("git clone {} dry && cd dry", commands::quote(&dry.repository)),
        format!("git checkout {}", dry.dry_sha),
        format!("cd {}", commands::quote(&member.spec.dry().path)),
    ];
    steps.extend_from_slice(&dry.commands);
    let steps: String = steps.iter().flat_map(|step| step.lines()).flat_map(|line| ["    ", line, "\n"]).collect();
    Ok(format!(
        "# Hydrated manifests\n\n`{MANIFEST}` is generated, and the next hydration overwrites it. It comes from:\n\n{steps}"
    ))
}
