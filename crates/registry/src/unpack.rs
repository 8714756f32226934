//! Unpacks an archive from a stranger so that nothing is written, or can later be read, outside its folder.

use std::{
    cell::Cell,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{OpenOptionsExt, symlink},
    path::{Component, Path, PathBuf},
};

use flate2::read::MultiGzDecoder;
use tar::EntryType;

use crate::{
    Error,
    ErrorKind::{Invalid, TooLarge, Unavailable},
    Result,
};

/// Bounds what one archive may unpack to.
#[derive(Clone, Copy, Debug)]
pub struct UnpackLimits {
    pub bytes: u64,
    pub entries: usize,
}

impl Default for UnpackLimits {
    /// The size is Argo CD's limit.
    fn default() -> Self {
        Self { bytes: 1 << 30, entries: 100_000 }
    }
}

/// Long names and extended headers are read into memory whole, so what precedes an entry has a limit of its own.
const HEADER_BYTES: u64 = 64 << 10;
/// As in Linux.
const MAX_LINK_HOPS: usize = 40;

/// Unpacks a tar archive, gzipped or not, into a folder that is empty or absent. On failure it is absent. Blocks.
pub fn unpack(archive: &[u8], folder: &Path, limits: UnpackLimits) -> Result<()> {
    let is_empty = fs::create_dir_all(folder).and_then(|()| Ok(fs::read_dir(folder)?.next().is_none()));
    if !is_empty.map_err(|error| Unavailable.because(format!("cannot make {}: {error}", folder.display())))? {
        return Err(Unavailable.because(format!("cannot unpack into {}: it is not empty", folder.display())));
    }
    // Links come last, so that no file is ever written through one.
    let result = write_files(archive, folder, limits).and_then(|links| make_links(folder, &links));
    result.inspect_err(|_| drop(fs::remove_dir_all(folder)))
}

struct Link {
    path: PathBuf,
    target: PathBuf,
}

fn write_files(archive: &[u8], folder: &Path, limits: UnpackLimits) -> Result<Vec<Link>> {
    let is_gzip = archive.starts_with(&[0x1f, 0x8b]);
    let tar: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(archive)) } else { Box::new(archive) };
    let allowance = Cell::new(HEADER_BYTES);
    let mut tar = tar::Archive::new(Metered { inner: tar, allowance: &allowance });
    // The parser's own message may quote the bytes, which could be anything.
    let damaged = |_| Invalid.because("the archive is damaged, or is not a tar or tar.gz file");

    let (mut links, mut total) = (Vec::new(), 0_u64);
    let mut count_bytes = |size: u64| {
        total = total.saturating_add(size);
        let too_large = || TooLarge.because(format!("the archive unpacks to over the limit of {} bytes", limits.bytes));
        (total <= limits.bytes).then_some(()).ok_or_else(too_large)
    };
    for (index, entry) in tar.entries().map_err(damaged)?.enumerate() {
        let mut entry = entry.map_err(damaged)?;
        if index >= limits.entries {
            return Err(TooLarge.because(format!("the archive has over the limit of {} entries", limits.entries)));
        }
        count_bytes(entry.size())?;
        allowance.set(entry.size() + HEADER_BYTES);
        let path = inside(&entry.path().map_err(damaged)?)?;
        let target = entry.link_name().map_err(damaged)?.unwrap_or_default().into_owned();
        let failed = |error| cannot_write(&path, error);
        match entry.header().entry_type() {
            EntryType::XGlobalHeader => {}
            EntryType::Directory => fs::create_dir_all(folder.join(&path)).map_err(failed)?,
            EntryType::Symlink => links.push(Link { path, target }),
            EntryType::Regular | EntryType::Continuous => {
                let is_executable = entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0);
                let written = create(folder, &path, is_executable).and_then(|mut file| io::copy(&mut entry, &mut file));
                if written.map_err(failed)? != entry.size() {
                    return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
                }
            }
            // A hard link costs no disk, but whoever reads the folder pays for it in full.
            EntryType::Link => {
                let original = folder.join(inside(&target)?);
                count_bytes(fs::metadata(&original).map_err(failed)?.len())?;
                make_parent(folder, &path)
                    .and_then(|()| fs::hard_link(original, folder.join(&path)))
                    .map_err(failed)?;
            }
            _ => return Err(Invalid.because(format!("{path:?} in the archive is not a file, a folder or a link"))),
        }
        io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
        allowance.set(HEADER_BYTES);
    }
    // The checksum of a gzip stream is at its very end, after tar's padding.
    allowance.set(limits.bytes.max(HEADER_BYTES));
    io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(damaged)?;
    Ok(links)
}

fn make_parent(folder: &Path, path: &Path) -> io::Result<()> {
    fs::create_dir_all(folder.join(path.parent().unwrap_or(Path::new(""))))
}

fn create(folder: &Path, path: &Path, is_executable: bool) -> io::Result<File> {
    make_parent(folder, path)?;
    let mode = if is_executable { 0o755 } else { 0o644 };
    File::options().write(true).create(true).truncate(true).mode(mode).open(folder.join(path))
}

fn cannot_write(path: &Path, error: io::Error) -> Error {
    use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    let is_ours = matches!(error.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem | PermissionDenied);
    (if is_ours { Unavailable } else { Invalid }).because(format!("cannot unpack {path:?}: {error}"))
}

fn inside(path: &Path) -> Result<PathBuf> {
    let names =
        path.components().filter(|component| *component != Component::CurDir).map(|component| match component {
            Component::Normal(name) => Ok(name),
            _ => Err(Invalid.because(format!("{path:?} in the archive leaves its folder"))),
        });
    names.collect()
}

fn make_links(folder: &Path, links: &[Link]) -> Result<()> {
    for Link { path, target } in links {
        if path.ancestors().skip(1).any(|parent| parent != "" && folder.join(parent).is_symlink()) {
            return Err(Invalid.because(format!("the link {path:?} in the archive lies behind another link")));
        }
        let made = make_parent(folder, path).and_then(|()| symlink(target, folder.join(path)));
        made.map_err(|error| cannot_write(path, error))?;
    }
    // Only with all links in place can it be known where each one leads.
    match links.iter().find(|link| follow(folder, PathBuf::new(), &link.path, &mut 0).is_none()) {
        Some(Link { path, .. }) => {
            Err(Invalid.because(format!("the link {path:?} in the archive leaves its folder or goes in a circle")))
        }
        None => Ok(()),
    }
}

/// Where `path` leads from `position`, as the kernel would walk it. `None` if any step leaves the folder.
fn follow(folder: &Path, mut position: PathBuf, path: &Path, hops: &mut usize) -> Option<PathBuf> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => position.pop().then_some(())?,
            Component::Normal(name) => match fs::read_link(folder.join(&position).join(name)) {
                Ok(_) if *hops == MAX_LINK_HOPS => return None,
                Ok(target) => {
                    *hops += 1;
                    position = follow(folder, position, &target, hops)?;
                }
                Err(error) if is_no_link(&error) => position.push(name),
                // Such as a path too long for us, which the kernel could still walk in steps.
                Err(_) => return None,
            },
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(position)
}

fn is_no_link(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Fails once more than the allowance has been read.
struct Metered<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.allowance.set(self.allowance.get().checked_sub(count as u64).ok_or(io::ErrorKind::InvalidData)?);
        Ok(count)
    }
}
