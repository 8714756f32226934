//! Packs a repository's files as a sidecar takes them.

use std::io;

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

/// Holds a gzipped tar archive. A clone shares its memory.
#[derive(Clone)]
pub struct Archive {
    pub(crate) data: Bytes,
    pub(crate) checksum: String,
}

/// Makes an [`Archive`]. Paths are from the repository's root. Its methods are work for the CPU.
pub struct ArchiveBuilder(tar::Builder<GzEncoder<Vec<u8>>>);

impl Default for ArchiveBuilder {
    fn default() -> Self {
        Self(tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast())))
    }
}

impl ArchiveBuilder {
    pub fn folder(&mut self, path: &str) -> io::Result<()> {
        self.0.append_data(&mut header(EntryType::Directory, 0o755, 0), path, io::empty())
    }

    /// The sidecar keeps the mode only if its plugin has `preserveFileMode`.
    pub fn file(&mut self, path: &str, content: &[u8], is_executable: bool) -> io::Result<()> {
        let mode = if is_executable { 0o755 } else { 0o644 };
        self.0.append_data(&mut header(EntryType::Regular, mode, content.len()), path, content)
    }

    /// Links must be added last, so that nothing is unpacked through one.
    pub fn link(&mut self, path: &str, target: &str) -> io::Result<()> {
        // The sidecar makes the folders of a file, but not those of a link.
        if let Some((folder, _)) = path.rsplit_once('/') {
            self.folder(folder)?;
        }
        let relative = format!("{}{target}", "../".repeat(path.matches('/').count()));
        let relative = if relative.is_empty() { "." } else { &relative };
        self.0.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, relative)
    }

    pub fn finish(self) -> io::Result<Archive> {
        let data = self.0.into_inner()?.finish()?;
        Ok(Archive { checksum: hex::encode(Sha256::digest(&data)), data: data.into() })
    }
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header
}
