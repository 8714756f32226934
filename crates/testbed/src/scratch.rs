use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use swell_tools::Tether;

/// A private temporary folder that is removed even if this process is killed, or never drops it.
///
/// With `SWELL_TESTBED_KEEP` set it stays, with its logs.
pub struct Scratch {
    path: PathBuf,
    _remover: Option<Tether>,
}

impl Scratch {
    pub fn new(purpose: &str) -> Result<Self> {
        Self::within(&std::env::temp_dir(), purpose)
    }

    pub fn within(parent: &Path, purpose: &str) -> Result<Self> {
        use std::os::unix::fs::PermissionsExt;
        let mut builder = tempfile::Builder::new();
        let prefix = format!("swell-{purpose}-");
        builder.prefix(&prefix).permissions(std::fs::Permissions::from_mode(0o700));
        let path = builder.tempdir_in(parent).context("cannot make a temporary folder")?.keep();
        let keep = std::env::var_os("SWELL_TESTBED_KEEP").is_some();
        // A server that is being killed at the same moment may still add a file.
        let script = r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;
        let remover = (!keep).then(|| Tether::new(script, &path)).transpose()?;
        Ok(Self { path, _remover: remover })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    /// Writes a file, making its folders, and returns its path.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&self.path))?;
        std::fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
