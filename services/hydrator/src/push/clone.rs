//! A bare, shallow clone that lasts for one push. Nothing is checked out, so no link or hook in a branch has any effect.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use swell_access::{
    LISTING_TIMEOUT, Remote,
    git::{self, Connection},
};
use swell_hydration::{Author, Commit, NOTES_REF};
use tempfile::TempDir;

use super::{PushError, TIMEOUT};
use crate::Shared;

/// Holds the clone's folder, which goes when this is dropped.
pub struct ScratchClone<'a> {
    folder: TempDir,
    remote: &'a Remote,
    app_token: Option<String>,
}

fn text(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim().to_owned()
}

/// Reads lines of a commit, a tab and a ref.
fn refs(output: &[u8]) -> BTreeMap<String, String> {
    let entry = |line: &str| line.split_once('\t').map(|(commit, name)| (name.to_owned(), commit.to_owned()));
    text(output).lines().filter_map(entry).collect()
}

impl<'a> ScratchClone<'a> {
    pub async fn new(shared: &Shared, remote: &'a Remote) -> Result<Self, PushError> {
        let failed = |error| PushError::of_git(remote, error);
        let folder = tempfile::tempdir_in(&shared.scratch).map_err(|error| failed(error.into()))?;
        let app_token = shared.app_tokens.of(remote).await.map_err(failed)?;
        let clone = Self { folder, remote, app_token };
        clone.local(&["init", "--quiet", "--bare", "--template="], &[]).await?;
        Ok(clone)
    }

    async fn local(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, PushError> {
        let mut command = git::local(self.folder.path());
        command.args(arguments);
        git::run(command, input, TIMEOUT).await.map_err(|error| PushError::of_git(self.remote, error))
    }

    async fn online(&self, arguments: &[&str], refs: &[String], time: Duration) -> Result<Vec<u8>, PushError> {
        let failed = |error| PushError::of_git(self.remote, error);
        let mut connection =
            Connection::new(self.folder.path(), self.remote, self.app_token.as_deref()).map_err(failed)?;
        connection.set("advice.pushUpdateRejected", "false");
        connection.set("maintenance.auto", "false");
        connection.command.args(arguments).arg("origin").args(refs);
        connection.run(time, &[]).await.map_err(failed)
    }

    /// Fetches the newest commit of each of these refs that exists, and returns those commits by ref.
    pub async fn fetch(&self, wanted: &[&str]) -> Result<BTreeMap<String, String>, PushError> {
        let names: Vec<_> = wanted.iter().map(ToString::to_string).collect();
        let listed = refs(&self.online(&["ls-remote"], &names, LISTING_TIMEOUT).await?);
        let existing = listed.keys().filter(|name| names.contains(name));
        let specs: Vec<_> = existing.map(|name| format!("+{name}:{name}")).collect();
        if specs.is_empty() {
            return Ok(BTreeMap::new());
        }
        self.online(&["fetch", "--quiet", "--depth=1", "--no-tags", "--update-head-ok"], &specs, TIMEOUT).await?;
        Ok(refs(&self.local(&["for-each-ref", "--format=%(objectname)%09%(refname)"], &[]).await?))
    }

    /// Those of the paths that are files in the commit, with their contents.
    pub async fn read_files(
        &self,
        commit: &str,
        paths: &BTreeSet<String>,
    ) -> Result<BTreeMap<String, Vec<u8>>, PushError> {
        let names: String = paths.iter().flat_map(|path| [commit, ":", path, "\n"]).collect();
        let output = self.local(&["cat-file", "--batch=%(objecttype) %(objectsize)"], names.as_bytes()).await?;
        let (mut rest, mut files) = (output.as_slice(), BTreeMap::new());
        for path in paths {
            let Some(end) = rest.iter().position(|byte| *byte == b'\n') else { break };
            let header = text(&rest[..end]);
            rest = &rest[end + 1..];
            // The header of a path that does not exist ends in "missing", and no content follows it.
            if let Some((kind, size)) = header.rsplit_once(' ')
                && let Ok(size) = size.parse::<usize>()
                && let Some((content, after)) = rest.split_at_checked(size + 1)
            {
                rest = after;
                if kind == "blob" {
                    files.insert(path.clone(), content[..size].to_vec());
                }
            }
        }
        Ok(files)
    }

    /// Makes a commit on a ref of the clone, and returns it.
    pub async fn commit(
        &self,
        branch: &str,
        parent: Option<&str>,
        commit: &Commit,
        Author { name, email }: &Author,
    ) -> Result<String, PushError> {
        let data = |content: &str| format!("data {}\n{content}\n", content.len());
        let mut script = format!("commit {branch}\nmark :1\ncommitter {name} <{email}> now\n{}", data(&commit.message));
        script.extend(parent.map(|parent| format!("from {parent}\n")));
        for (path, content) in &commit.files {
            let path = path.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            script += &format!("M 100644 inline \"{path}\"\n{}", data(content));
        }
        script += "\nget-mark :1\n";
        Ok(text(&self.local(&["fast-import", "--quiet", "--date-format=now"], script.as_bytes()).await?))
    }

    /// Returns whether the commit had another note, or none.
    pub async fn set_note(&self, commit: &str, note: &str, author: &Author) -> Result<bool, PushError> {
        let known = self.local(&["notes", "--ref", NOTES_REF, "show", commit], &[]).await;
        if known.is_ok_and(|known| text(&known) == note) {
            return Ok(false);
        }
        let (name, email) = (format!("user.name={}", author.name), format!("user.email={}", author.email));
        self.local(&["-c", &name, "-c", &email, "notes", "--ref", NOTES_REF, "add", "-f", "-m", note, commit], &[])
            .await?;
        Ok(true)
    }

    /// Each update is `SOURCE:REF`.
    pub async fn push(&self, updates: &[String]) -> Result<(), PushError> {
        self.online(&["push", "--quiet"], updates, TIMEOUT).await.map(drop)
    }

    /// A server checks the right to push before it lists its refs for one.
    pub async fn pretend_to_push(&self) -> Result<(), PushError> {
        let nothing = [":refs/heads/swell-access-check".to_owned()];
        self.online(&["push", "--quiet", "--dry-run"], &nothing, LISTING_TIMEOUT).await.map(drop)
    }
}
