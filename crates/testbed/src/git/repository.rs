use super::{Backend, GitRequest, lfs};
use anyhow::{Context, Result, ensure};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

/// A bare repository on a [`GitServer`](crate::GitServer). Commits are made in it directly, not pushed.
#[derive(Clone)]
pub struct Repository {
    name: String,
    url: String,
    backend: Arc<Backend>,
}

/// What a commit does to a path.
#[derive(Clone, Debug)]
pub enum Change {
    File(Vec<u8>),
    Executable(Vec<u8>),
    /// A file kept in LFS. The commit needs a `.gitattributes` that says so.
    LargeFile(Vec<u8>),
    Symlink(String),
    /// A submodule at this commit. The commit needs a `.gitmodules` that gives its URL.
    Submodule(String),
    /// Removes a file or a whole folder.
    Remove,
}

const AUTHOR: (&str, &str) = ("Swell test bed", "testbed@localhost");

impl Repository {
    pub(super) fn new(name: &str, url: String, backend: Arc<Backend>) -> Self {
        Self { name: name.into(), url, backend }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn path(&self) -> PathBuf {
        self.backend.path_of(&self.name)
    }

    /// Adds or replaces files on `main`, and returns the commit's id.
    pub fn commit<P: AsRef<str>, C: AsRef<[u8]>>(&self, files: impl IntoIterator<Item = (P, C)>) -> Result<String> {
        let changes = files.into_iter().map(|(path, content)| (path, Change::File(content.as_ref().into())));
        self.commit_to("main", changes)
    }

    /// Commits to any branch. A new one starts from `main`.
    pub fn commit_to<P: AsRef<str>>(
        &self,
        branch: &str,
        changes: impl IntoIterator<Item = (P, Change)>,
    ) -> Result<String> {
        let (name, email) = AUTHOR;
        let mut script = Vec::new();
        writeln!(script, "commit refs/heads/{branch}\nmark :1\ncommitter {name} <{email}> now")?;
        write_data(&mut script, b"Update the manifests\n")?;
        let tip = |branch| self.git(&["rev-parse", "--verify", &format!("refs/heads/{branch}")]);
        if let Ok(parent) = tip(branch).or_else(|_| tip("main")) {
            writeln!(script, "from {parent}")?;
        }
        for (path, change) in changes {
            let path = path.as_ref().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let (mode, content) = match change {
                Change::File(content) => ("100644", content),
                Change::Executable(content) => ("100755", content),
                Change::LargeFile(content) => ("100644", lfs::store(&self.path(), &content)?.into()),
                Change::Symlink(target) => ("120000", target.into()),
                Change::Submodule(commit) => {
                    writeln!(script, "M 160000 {commit} \"{path}\"")?;
                    continue;
                }
                Change::Remove => {
                    writeln!(script, "D \"{path}\"")?;
                    continue;
                }
            };
            writeln!(script, "M {mode} inline \"{path}\"")?;
            write_data(&mut script, &content)?;
        }
        writeln!(script, "\nget-mark :1")?;

        let output =
            feed(git().current_dir(self.path()).args(["fast-import", "--quiet", "--date-format=now"]), &script)?;
        ensure!(output.status.success(), "cannot commit: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }

    /// Runs git in the repository, to tag, move or delete a branch, or look around.
    pub fn git(&self, arguments: &[&str]) -> Result<String> {
        swell_tools::output(git().current_dir(self.path()).args(arguments))
    }

    /// Leaves every request for this repository unanswered until [`resume`](Self::resume).
    pub fn hang(&self) {
        self.backend.hanging.lock().insert(self.name.clone());
    }

    pub fn resume(&self) {
        self.backend.hanging.lock().remove(&self.name);
        self.backend.resumed.notify_all();
    }

    /// How many such requests the server has had for this repository.
    pub fn count(&self, kind: GitRequest) -> usize {
        self.backend.requests.lock().iter().filter(|(name, seen)| *name == self.name && *seen == kind).count()
    }
}

fn write_data(script: &mut Vec<u8>, content: &[u8]) -> std::io::Result<()> {
    writeln!(script, "data {}", content.len())?;
    script.write_all(content)?;
    writeln!(script)
}

/// A git command that the user's own settings and environment cannot affect.
pub fn git() -> Command {
    let (name, email) = AUTHOR;
    let mut command = Command::new("git");
    command.env_clear().env("PATH", swell_tools::search_path()).envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_AUTHOR_NAME", name),
        ("GIT_AUTHOR_EMAIL", email),
        ("GIT_COMMITTER_NAME", name),
        ("GIT_COMMITTER_EMAIL", email),
    ]);
    command
}

pub(super) fn feed(command: &mut Command, input: &[u8]) -> Result<Output> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take().context("git has no standard input")?;
    std::thread::scope(|scope| {
        // If git stops reading, its output says why.
        scope.spawn(move || stdin.write_all(input));
        Ok(child.wait_with_output()?)
    })
}
