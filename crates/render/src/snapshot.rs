//! Trees of files that do not change: a commit, an unpacked chart, a download.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use swell_manifest::Digest;
use swell_registry::UnpackLimits;

use crate::{Error, Result, path};

/// The most bytes that one render may read, and so the largest file.
pub const MAX_INPUT_BYTES: usize = 512 << 20;

const UPLOAD_LIMITS: UnpackLimits = UnpackLimits { bytes: 100 << 20, entries: 50_000 };

/// Names content: wherever two ids are equal, so are the bytes.
pub type Id = Arc<str>;

/// A listing holds a folder's entries, by name.
pub type Listing = BTreeMap<String, Entry>;

/// An entry is one child of a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub kind: Kind,
    pub id: Id,
}

/// A kind says what an entry is, as a Git mode does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    /// Its content is its target.
    Link,
    Folder,
    /// Its id is a commit of another repository.
    Submodule,
}

/// Calls may block.
pub trait Snapshot: Send + Sync {
    fn root(&self) -> Id;
    fn list(&self, folder: &Id) -> Result<Arc<Listing>>;
    fn read(&self, file: &Id) -> Result<Bytes>;

    /// For a commit: its files without the conversions that `.gitattributes` asks of a checkout.
    fn without_attributes(self: Arc<Self>) -> Option<Arc<dyn Snapshot>> {
        None
    }

    /// What it was unpacked from, if anything.
    fn archive(&self) -> Option<&Archive> {
        None
    }
}

/// A chart or an OCI layer that has been unpacked.
pub struct Archive {
    /// Of its files together.
    pub bytes: u64,
    /// Empty unless it is a layer.
    pub media_type: String,
}

/// A file's content, not read yet.
#[derive(Clone)]
pub struct Blob {
    pub id: Id,
    pub snapshot: Arc<dyn Snapshot>,
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Blob {
    pub fn of(content: impl Into<Bytes>) -> Self {
        let mut memory = Memory::default();
        Self { id: memory.store(content.into()), snapshot: Arc::new(memory) }
    }

    pub fn read(&self) -> Result<Bytes> {
        self.snapshot.read(&self.id)
    }
}

/// A folder on disk that nobody writes to meanwhile.
pub struct Folder {
    path: PathBuf,
    name: String,
    archive: Option<Archive>,
    _temporary: Option<tempfile::TempDir>,
}

impl PartialEq for Folder {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self {
            name: Digest::of_bytes(path.as_os_str().as_encoded_bytes()).to_string(),
            path,
            archive: None,
            _temporary: None,
        }
    }

    /// Unpacks a tar archive into a temporary folder, which goes with the snapshot. Blocks.
    pub fn unpack(archive: &[u8], is_chart: bool, parent: &Path) -> Result<Self> {
        let temporary = tempfile::tempdir_in(parent)?;
        let mut path = temporary.path().join("files");
        swell_registry::unpack(archive, &path, Default::default()).map_err(|error| Error::input(error.to_string()))?;
        let bytes = size_of_files(&path)?;
        if is_chart {
            let is_folder = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
            let folders = fs::read_dir(&path)?.flatten().filter(is_folder).map(|entry| entry.path());
            let chart = folders.filter(|folder| folder.join("Chart.yaml").exists()).min();
            path = chart.ok_or_else(|| Error::input("the archive holds no chart"))?;
        }
        Ok(Self {
            path,
            name: Digest::of_parts([archive, &[u8::from(is_chart)]]).to_string(),
            archive: Some(Archive { bytes, media_type: String::new() }),
            _temporary: Some(temporary),
        })
    }

    /// The same for files that a user has sent to be rendered once. Blocks.
    pub fn of_upload(archive: &[u8], parent: &Path) -> Result<Self> {
        let temporary = tempfile::tempdir_in(parent)?;
        let path = temporary.path().join("files");
        swell_registry::unpack(archive, &path, UPLOAD_LIMITS).map_err(|error| Error::input(error.to_string()))?;
        Ok(Self { path, name: Digest::of_bytes(archive).to_string(), archive: None, _temporary: Some(temporary) })
    }

    /// Notes the media type of the layer that it was unpacked from.
    pub fn of_layer(mut self, media_type: String) -> Self {
        self.archive = self.archive.take().map(|archive| Archive { media_type, ..archive });
        self
    }

    fn locate<'a>(&self, id: &'a Id) -> (PathBuf, &'a str) {
        let relative = id.split_once('/').map_or("", |(_, relative)| relative);
        (self.path.join(relative), relative)
    }
}

fn size_of_files(folder: &Path) -> std::io::Result<u64> {
    let (mut bytes, mut pending) = (0, vec![folder.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            match entry.metadata()? {
                metadata if metadata.is_dir() => pending.push(entry.path()),
                metadata => bytes += metadata.len(),
            }
        }
    }
    Ok(bytes)
}

impl Snapshot for Folder {
    fn archive(&self) -> Option<&Archive> {
        self.archive.as_ref()
    }

    fn root(&self) -> Id {
        self.name.as_str().into()
    }

    fn list(&self, folder: &Id) -> Result<Arc<Listing>> {
        let (path, relative) = self.locate(folder);
        let failed = |error| Error::from(error).within(format!("cannot list {relative}"));
        let mut listing = Listing::new();
        for entry in fs::read_dir(path).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            // An entry can vanish from a folder, such as /tmp, that is only on the way to a source.
            let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata()) else { continue };
            let kind = match metadata.file_type() {
                _ if name == ".git" => continue,
                kind if kind.is_symlink() => Kind::Link,
                kind if kind.is_dir() => Kind::Folder,
                kind if !kind.is_file() => continue,
                _ if metadata.permissions().mode() & 0o100 != 0 => Kind::Executable,
                _ => Kind::File,
            };
            listing.insert(name.clone(), Entry { kind, id: path::child(folder, &name).into() });
        }
        Ok(Arc::new(listing))
    }

    fn read(&self, file: &Id) -> Result<Bytes> {
        let (path, relative) = self.locate(file);
        let failed = |error| Error::from(error).within(format!("cannot read {relative}"));
        let metadata = fs::symlink_metadata(&path).map_err(failed)?;
        if metadata.is_symlink() {
            return Ok(fs::read_link(path).map_err(failed)?.into_os_string().into_vec().into());
        }
        if metadata.len() > MAX_INPUT_BYTES as u64 {
            return Err(Error::input(format!("{relative} is larger than {} MiB", MAX_INPUT_BYTES >> 20)));
        }
        Ok(fs::read(path).map_err(failed)?.into())
    }
}

/// Files held in memory.
#[derive(Default, PartialEq)]
pub struct Memory {
    folders: HashMap<Id, Listing>,
    files: HashMap<Id, Bytes>,
}

impl Memory {
    /// For paths that no file system has checked.
    pub fn of_files<'a>(files: impl Iterator<Item = (&'a str, impl Into<Bytes>)>) -> Result<Self> {
        let files: BTreeMap<_, _> = files.collect();
        for name in files.keys() {
            if name.split('/').any(|part| matches!(part, "" | "." | "..") || part.contains('\0')) {
                return Err(Error::input(format!("{name:?} is not a plain path")));
            }
            if let Some(folder) = name.match_indices('/').map(|(at, _)| &name[..at]).find(|at| files.contains_key(at)) {
                return Err(Error::input(format!("{folder} is both a file and a folder")));
            }
        }
        let mut memory = Self::default();
        files.into_iter().for_each(|(path, content)| memory.insert(path, Kind::File, content));
        Ok(memory)
    }

    pub fn insert(&mut self, path: &str, kind: Kind, content: impl Into<Bytes>) {
        let mut entry = Entry { kind, id: self.store(content.into()) };
        let mut at = path;
        while !at.is_empty() {
            let parent: Id = path::parent(at).into();
            self.folders.entry(parent.clone()).or_default().insert(path::file_name(at).to_owned(), entry);
            entry = Entry { kind: Kind::Folder, id: parent };
            at = path::parent(at);
        }
    }

    fn store(&mut self, content: Bytes) -> Id {
        let id: Id = Digest::of_bytes(&content).to_string().into();
        self.files.insert(id.clone(), content);
        id
    }
}

impl Snapshot for Memory {
    fn root(&self) -> Id {
        "".into()
    }

    fn list(&self, folder: &Id) -> Result<Arc<Listing>> {
        Ok(Arc::new(self.folders.get(folder).cloned().unwrap_or_default()))
    }

    fn read(&self, file: &Id) -> Result<Bytes> {
        self.files.get(file).cloned().ok_or_else(|| Error::transient(format!("no content has the id {file}")))
    }
}
