//! The folder in which a tool runs.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs, io,
    io::Write,
    os::unix::fs::{OpenOptionsExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use tempfile::TempDir;

use super::Contents;
use crate::{
    Error, Result,
    recipe::{File, REPOSITORY},
};

/// Removed when dropped.
pub struct Scratch {
    _folder: TempDir,
    pub path: PathBuf,
    in_memory: Vec<fs::File>,
}

impl Scratch {
    /// Blocks. Helm cannot read UTF-16, in which Windows PowerShell saves files: `yaml_as_utf8` converts it.
    pub fn lay(parent: &Path, files: &BTreeMap<String, File>, contents: &Contents, yaml_as_utf8: bool) -> Result<Self> {
        let failed = |error: io::Error| Error::from(error).within("cannot write to the scratch folder");
        let private = fs::Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("swell-render-").permissions(private).tempdir_in(parent).map_err(failed)?;
        // Kustomize compares real paths.
        let scratch =
            Self { path: folder.path().canonicalize().map_err(failed)?, _folder: folder, in_memory: Vec::new() };

        // Links come last, so that nothing is written through one.
        let (links, others): (Vec<_>, Vec<_>) = files.iter().partition(|(_, file)| matches!(file, File::Link(_)));
        for (path, file) in others.into_iter().chain(links) {
            let target = scratch.locate(path)?;
            fs::create_dir_all(target.parent().unwrap_or(&scratch.path)).map_err(failed)?;
            let written = match file {
                File::Folder => fs::create_dir_all(&target),
                File::Plain(id) => write(&target, &for_tool(path, contents.get(id)?, yaml_as_utf8), 0o644),
                File::Executable(id) => write(&target, &for_tool(path, contents.get(id)?, yaml_as_utf8), 0o755),
                // Inside a chart, a copy of what it leads to is there already.
                File::Link(_) if target.exists() => Ok(()),
                File::Link(to) => symlink(scratch.locate(to)?, &target),
            };
            written.map_err(|error| failed(error).within(path))?;
        }
        Ok(scratch)
    }

    /// Puts content at a path, in place of any file there. On Linux it never reaches the disk: the path is a link to
    /// memory, which Kustomize follows only without its load restrictor. Blocks.
    pub fn hold_in_memory(&mut self, path: &str, content: &[u8]) -> Result<()> {
        let target = self.locate(path)?;
        let _ = fs::remove_file(&target);
        let mut file = create_in_memory(&target)?;
        file.write_all(content)?;
        self.in_memory.push(file);
        Ok(())
    }

    pub fn locate(&self, path: &str) -> Result<PathBuf> {
        if path.split('/').any(|part| matches!(part, "" | "." | "..")) {
            return Err(Error::input(format!("{path:?} is not a plain path")));
        }
        Ok(self.path.join(path))
    }

    /// Gives the paths in a tool's message as the user knows them.
    pub fn tidy(&self, message: &str) -> String {
        let root = self.path.display();
        let message = message.replace(&format!("{root}/{REPOSITORY}/"), "").replace(&format!("{root}/"), "");
        message.replace(&format!(" {REPOSITORY}/"), " ")
    }
}

#[cfg(target_os = "linux")]
fn create_in_memory(path: &Path) -> io::Result<fs::File> {
    use std::os::fd::AsRawFd;

    use nix::sys::memfd::{MFdFlags, memfd_create};

    let file = memfd_create("swell", MFdFlags::MFD_CLOEXEC)?;
    symlink(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()), path)?;
    Ok(file.into())
}

#[cfg(not(target_os = "linux"))]
fn create_in_memory(path: &Path) -> io::Result<fs::File> {
    fs::File::create_new(path)
}

/// A file that does not decode stays as it is, so that the tool reports it if it reads it as text.
fn for_tool<'a>(path: &str, content: &'a [u8], yaml_as_utf8: bool) -> Cow<'a, [u8]> {
    let is_converted = yaml_as_utf8 && [".yaml", ".yml", ".tpl"].iter().any(|end| path.ends_with(end));
    if is_converted && let Ok(text) = swell_manifest::yaml::decode_strict(content) {
        return text.into_owned().into_bytes().into();
    }
    content.into()
}

fn write(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    fs::OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?.write_all(content)
}
