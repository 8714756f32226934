//! Runs `gpg` on a keyring of its own.

use std::{
    env, io,
    io::Write,
    process::{Output, Stdio},
    time::Duration,
};

use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::{PublicKey, Signature, listing};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Whoever puts a key into the keyring has decided to trust it, so there is no web of trust.
const OPTIONS: [&str; 8] = [
    "--batch",
    "--no-options",
    "--no-autostart",
    "--no-permission-warning",
    "--no-auto-key-retrieve",
    "--disable-dirmngr",
    "--lock-never",
    "--trust-model=always",
];

/// Says why `gpg` gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run gpg, which must be installed and on PATH: {0}")]
    Io(#[from] io::Error),
    #[error("gpg was stopped at the limit of {} s", TIMEOUT.as_secs())]
    Timeout,
    #[error("gpg failed: {0}")]
    Failed(String),
    /// Trying again does not help.
    #[error("the data holds no GnuPG public key: export one with `gpg --armor --export KEY_ID`")]
    NoKey,
    /// Trying again does not help.
    #[error("the data holds a private key: export the public one with `gpg --armor --export KEY_ID`")]
    PrivateKey,
}

/// A keyring holds public keys, and is removed when it is dropped.
pub struct Keyring {
    home: TempDir,
}

impl Keyring {
    pub fn new() -> Result<Self, Error> {
        Ok(Self { home: tempfile::Builder::new().prefix("swell-gpg-").tempdir()? })
    }

    /// Adds all the keys in `data`, which may be armoured or not.
    pub async fn import(&mut self, data: &[u8]) -> Result<(), Error> {
        let output = self.run(&["--status-fd=1", "--import"], data).await?;
        let status = String::from_utf8_lossy(&output.stdout);
        let counts = status.lines().find_map(|line| line.strip_prefix("[GNUPG:] IMPORT_RES "));
        // The tenth count is that of the private keys that were read.
        if counts.and_then(|counts| counts.split(' ').nth(9)).is_some_and(|count| count != "0") {
            return Err(Error::PrivateKey);
        }
        if status.lines().any(|line| line.starts_with("[GNUPG:] IMPORT_OK ")) { Ok(()) } else { Err(Error::NoKey) }
    }

    pub async fn list(&self) -> Result<Vec<PublicKey>, Error> {
        Ok(listing::parse(&self.text(&["--with-colons", "--list-keys"]).await?))
    }

    /// Returns one key, armoured.
    pub async fn export(&self, key: &PublicKey) -> Result<String, Error> {
        self.text(&["--armor", "--export", "--", &key.fingerprint]).await
    }

    /// Checks a detached signature of `payload`.
    pub async fn verify(&self, payload: &[u8], signature: &[u8]) -> Result<Signature, Error> {
        let mut file = tempfile::NamedTempFile::new_in(self.home.path())?;
        file.write_all(signature)?;
        let path = file.path().to_string_lossy();
        let output = self.run(&["--status-fd=1", "--verify", "--", &path, "-"], payload).await?;
        Ok(Signature::from_status(&String::from_utf8_lossy(&output.stdout), output.status.success()))
    }

    async fn text(&self, arguments: &[&str]) -> Result<String, Error> {
        let output = self.run(arguments, &[]).await?;
        if !output.status.success() {
            return Err(Error::Failed(String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ")));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Fails if `gpg` does not end by itself.
    async fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Output, Error> {
        let mut command = Command::new("gpg");
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.arg("--homedir").arg(self.home.path()).args(OPTIONS).args(arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn()?;
        let stdin = child.stdin.take();
        let write = async {
            if let Some(mut stdin) = stdin {
                // It stops reading at data that it does not understand.
                let _ = stdin.write_all(input).await;
            }
        };
        let finish = async { tokio::join!(write, child.wait_with_output()).1 };
        let output = tokio::time::timeout(TIMEOUT, finish).await.map_err(|_| Error::Timeout)??;
        if output.status.code().is_none() { Err(Error::Failed(output.status.to_string())) } else { Ok(output) }
    }
}
