//! The state directory: caches that can be rebuilt, and the secret that `swell up` generates.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};

/// Held for as long as the process runs, since the stores inside allow one user.
pub struct StateDir {
    pub path: PathBuf,
    _lock: File,
}

impl StateDir {
    pub fn claim(path: &Path) -> Result<Self> {
        let unusable = || format!("cannot write to {}: choose another --state-dir", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(unusable)?;
        let lock = File::create(path.join("lock")).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: fs::canonicalize(path)?, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("another swell is using {}: give each process its own --state-dir", path.display())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(unusable),
        }
    }

    /// The secret of earlier runs, so that what they sealed can still be read, or else a new one.
    pub fn secret(&self) -> Result<String> {
        self.kept_token("secret")
    }

    /// What a Lease calls this process. A restart keeps it, and so gets its Leases back at once: the lock shows that
    /// the earlier process has ended. The inode tells a copy of the folder from the original.
    pub fn identity(&self) -> Result<String> {
        // Unlike the secret, a damaged one is simply replaced.
        let path = self.path.join("identity");
        if fs::read(&path).is_ok_and(|token| !token.iter().all(u8::is_ascii_hexdigit)) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        // On a full disk it lasts for this run only, and the next waits for its Leases.
        let token = self.kept_token("identity").inspect_err(|error| tracing::warn!("{error:#}"));
        let (host, token) = (nix::unistd::gethostname()?, token.unwrap_or_else(|_| random_token()));
        Ok(format!("{}_{token:.12}_{}", host.display(), fs::metadata(&self.path)?.ino()))
    }

    fn kept_token(&self, name: &str) -> Result<String> {
        let path = self.path.join(name);
        match fs::read_to_string(&path) {
            Ok(secret) if !secret.trim().is_empty() => Ok(secret.trim().to_owned()),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(error).with_context(|| format!("cannot read {}", path.display()))
            }
            _ => {
                let secret = random_token();
                self.write_private(name, &secret)?;
                Ok(secret)
            }
        }
    }

    pub fn write_private(&self, name: &str, content: &str) -> Result<PathBuf> {
        write_private(&self.path, name, content)
    }
}

/// Replaces a file in one step with one that only this user can read.
pub fn write_private(folder: &Path, name: &str, content: &str) -> Result<PathBuf> {
    let (path, draft) = (folder.join(name), folder.join(format!("{name}.new")));
    let write = || {
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(content.as_bytes())?;
        fs::rename(&draft, &path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

pub fn random_token() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

#[test]
fn an_identity_is_kept_unless_it_is_damaged_or_cannot_be_written() {
    let folder = swell_testbed::Scratch::new("state").unwrap();
    let state = StateDir::claim(folder.path()).unwrap();
    let first = state.identity().unwrap();
    assert_eq!(state.identity().unwrap(), first);
    folder.write("identity", b"\xFF\x00").unwrap();
    assert_ne!(state.identity().unwrap(), first);

    // It cannot be written while a folder has its draft's name.
    folder.write("identity", "").unwrap();
    folder.write("identity.new/file", "").unwrap();
    assert_ne!(state.identity().unwrap(), state.identity().unwrap());
}
