//! A fetched commit, as a tree of files.

use std::sync::Arc;

use bytes::Bytes;
use swell_render::{Entry, Id, Kind, Listing, Result, Snapshot};

use super::{
    attributes::{self, Rules},
    clone::Commit,
};

/// Follows the object in every id of a repository with LFS on, where the same blob reads as other bytes.
const LFS_MARK: &str = "+lfs";
/// In place of a folder's rules: no attribute applies below it.
const AS_STORED: &str = "stored";
const LFS_POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/";
const MAX_LFS_POINTER_LENGTH: usize = 1024;
const MAX_DESCRIPTION_LENGTH: usize = 16 << 10;
const ID_BYTES: usize = 20;

impl PartialEq for Commit {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Commit {
    /// Its author, time and message. Blocks.
    pub fn describe(&self) -> Result<swell_proto::Commit> {
        let object = self.clone.object(&self.id)?;
        let text = String::from_utf8_lossy(&object[..object.len().min(MAX_DESCRIPTION_LENGTH)]);
        let (headers, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        // `author Name <address> SECONDS ZONE`
        let mut author =
            headers.lines().find_map(|line| line.strip_prefix("author ")).unwrap_or_default().rsplitn(3, ' ');
        let time = author.nth(1).and_then(|seconds| seconds.parse().ok()).unwrap_or_default();
        let author = author.next().unwrap_or_default().to_owned();
        Ok(swell_proto::Commit { author, time, message: message.trim().to_owned(), ..Default::default() })
    }

    fn mark(&self) -> &'static str {
        if self.remote.access.is_set("enableLfs") { LFS_MARK } else { "" }
    }
}

/// An id is Git's object, then [`LFS_MARK`], and after a space what else decides the bytes: a folder's [`Rules`], or
/// a file's attributes.
fn split_id(id: &str) -> (&str, &str) {
    let (object, note) = id.split_once(' ').unwrap_or((id, ""));
    (object.trim_end_matches(LFS_MARK), note)
}

impl Snapshot for Commit {
    fn root(&self) -> Id {
        format!("{}{}", self.tree, self.mark()).into()
    }

    fn list(&self, folder: &Id) -> Result<Arc<Listing>> {
        self.clone.listings.get_or_make(folder, || {
            let (object, note) = split_id(folder);
            let mut listing = parse_tree(&self.clone.object(object)?);
            let rules = if note == AS_STORED { Rules::default() } else { Rules::read(note).with_own(&listing) };
            let is_file = |entry: &Entry| matches!(entry.kind, Kind::File | Kind::Executable);
            let files: Vec<_> = listing.iter().filter(|(_, it)| is_file(it)).map(|(name, _)| name.as_str()).collect();
            let mut conversions = rules.conversions(&self.clone, &files)?.into_iter();

            for (name, entry) in &mut listing {
                let note = match entry.kind {
                    Kind::Submodule => continue,
                    Kind::Link => None,
                    Kind::Folder if note == AS_STORED => Some(AS_STORED.to_owned()),
                    Kind::Folder => rules.below(name).map(|rules| rules.to_string()),
                    Kind::File | Kind::Executable => conversions.next().flatten(),
                };
                let note = note.map(|note| format!(" {note}")).unwrap_or_default();
                entry.id = format!("{}{}{note}", entry.id, self.mark()).into();
            }
            let bytes = listing.iter().map(|(name, entry)| 150 + name.len() + entry.id.len()).sum::<usize>();
            Ok((Arc::new(listing), 600 + bytes))
        })
    }

    fn read(&self, file: &Id) -> Result<Bytes> {
        let (object, attributes) = split_id(file);
        let content = self.clone.object(object)?;
        let may_be_pointer = file[object.len()..].starts_with(LFS_MARK) && content.len() <= MAX_LFS_POINTER_LENGTH;
        if may_be_pointer && content.starts_with(LFS_POINTER_START) {
            return Ok(self.clone.large_file(&self.remote, &content)?.into());
        }
        if attributes.is_empty() {
            return Ok(content.into());
        }
        Ok(attributes::convert(&self.clone, object, attributes)?.into())
    }

    fn without_attributes(self: Arc<Self>) -> Option<Arc<dyn Snapshot>> {
        Some(Arc::new(Stored(self)))
    }
}

/// A commit whose files read as they are stored.
struct Stored(Arc<Commit>);

impl Snapshot for Stored {
    fn root(&self) -> Id {
        format!("{} {AS_STORED}", self.0.root()).into()
    }

    fn list(&self, folder: &Id) -> Result<Arc<Listing>> {
        self.0.list(folder)
    }

    fn read(&self, file: &Id) -> Result<Bytes> {
        self.0.read(file)
    }
}

/// Each entry is `<mode> <name>\0<id>`. Names that `git checkout` would refuse are left out.
fn parse_tree(mut tree: &[u8]) -> Listing {
    let mut entries = Vec::new();
    while let Some(end) = tree.iter().position(|byte| *byte == 0)
        && let Some((id, rest)) = tree[end + 1..].split_at_checked(ID_BYTES)
    {
        let head = String::from_utf8_lossy(&tree[..end]);
        tree = rest;
        let Some((mode, name)) = head.split_once(' ') else { continue };
        if matches!(name, "" | "." | "..") || name.contains('/') || name.eq_ignore_ascii_case(".git") {
            continue;
        }
        let kind = match mode.trim_start_matches('0') {
            "40000" => Kind::Folder,
            "120000" => Kind::Link,
            "160000" => Kind::Submodule,
            "100755" => Kind::Executable,
            _ => Kind::File,
        };
        entries.push((name.to_owned(), Entry { kind, id: hex::encode(id).into() }));
    }
    entries.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_would_leave_the_folder_are_dropped() {
        let entry = |head: &str| [head.as_bytes(), &[0], &[0xab; ID_BYTES]].concat();
        let tree = ["40000 ..", "100644 a/../../b", "40000 .GIT", "100755 run me"].map(entry).concat();
        let expected = ("run me".to_owned(), Entry { kind: Kind::Executable, id: "ab".repeat(ID_BYTES).into() });
        assert_eq!(parse_tree(&tree), Listing::from([expected]));
    }
}
