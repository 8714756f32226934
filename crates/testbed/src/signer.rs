//! A person with a GnuPG key, who signs commits and tags.

use std::process::Command;

use anyhow::{Context, Result};
use swell_tools::{output, search_path};

use crate::{Repository, Scratch, git};

/// Holds a new key in a keyring of its own.
pub struct Signer {
    pub key_id: String,
    /// Armoured.
    pub public_key: String,
    home: Scratch,
}

impl Signer {
    pub fn new(name: &str) -> Result<Self> {
        let mut signer = Self { key_id: String::new(), public_key: String::new(), home: Scratch::new("gpg")? };
        let user = format!("{name} <{name}@swell.test>");
        signer.gpg(&["--passphrase=", "--quick-generate-key", &user, "ed25519", "sign", "never"])?;
        let listing = signer.gpg(&["--with-colons", "--list-keys"])?;
        let id = listing.lines().find_map(|line| line.strip_prefix("pub:")?.split(':').nth(3));
        signer.key_id = id.context("gpg lists no key")?.to_owned();
        signer.public_key = signer.gpg(&["--armor", "--export"])?;
        Ok(signer)
    }

    pub fn private_key(&self) -> Result<String> {
        self.gpg(&["--armor", "--export-secret-keys"])
    }

    /// Replaces the last commit of `main` by a signed one with this message, and returns its id.
    pub fn sign_head(&self, repository: &Repository, message: &str) -> Result<String> {
        let (parents, key) = (repository.git(&["rev-parse", "main^@"])?, format!("--gpg-sign={}", self.key_id));
        let mut arguments = vec!["commit-tree", &key, "-m", message, "main^{tree}"];
        arguments.extend(parents.lines().flat_map(|parent| ["-p", parent]));
        let commit = self.git(repository, &arguments)?;
        repository.git(&["update-ref", "refs/heads/main", &commit])?;
        Ok(commit)
    }

    /// Puts a signed tag on the last commit of `main`.
    pub fn tag(&self, repository: &Repository, name: &str) -> Result<()> {
        self.git(repository, &["tag", "--local-user", &self.key_id, "-m", name, name, "main"]).map(drop)
    }

    fn git(&self, repository: &Repository, arguments: &[&str]) -> Result<String> {
        output(git().current_dir(repository.path()).env("GNUPGHOME", self.home.path()).args(arguments))
    }

    fn gpg(&self, arguments: &[&str]) -> Result<String> {
        output(self.command("gpg").arg("--batch").args(arguments))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", search_path()).env("GNUPGHOME", self.home.path());
        command
    }
}

impl Drop for Signer {
    /// Ends the agent of this keyring. It would also end by itself, once its folder is gone.
    fn drop(&mut self) {
        let _ = output(self.command("gpgconf").args(["--kill", "gpg-agent"]));
    }
}
