//! A fetched commit, as a tree of files.

use std::sync::Arc;

use bytes::Bytes;
use swell_render::{Entry, Id, Kind, Listing, Result, Snapshot};

use super::clone::BareClone;
use crate::remote::Remote;

/// Ends every id in a repository with LFS on, where the same blob reads as other bytes.
const LFS_MARK: &str = "+lfs";
const LFS_POINTER_START: &[u8] = b"version https://git-lfs.github.com/spec/";
const LONGEST_LFS_POINTER: usize = 1024;
const LONGEST_DESCRIPTION: usize = 16 << 10;
const ID_BYTES: usize = 20;

pub struct Commit {
    pub id: String,
    pub(super) tree: String,
    pub(super) remote: Remote,
    pub(super) clone: Arc<BareClone>,
}

impl PartialEq for Commit {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Commit {
    /// Its author, time and message. Blocks.
    pub fn describe(&self) -> Result<swell_proto::Commit> {
        let object = self.clone.object(&self.id)?;
        let text = String::from_utf8_lossy(&object[..object.len().min(LONGEST_DESCRIPTION)]);
        let (headers, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        // `author Name <address> SECONDS ZONE`
        let mut author =
            headers.lines().find_map(|line| line.strip_prefix("author ")).unwrap_or_default().rsplitn(3, ' ');
        let time = author.nth(1).and_then(|seconds| seconds.parse().ok()).unwrap_or_default();
        let author = author.next().unwrap_or_default().to_owned();
        Ok(swell_proto::Commit { author, time, message: message.trim().to_owned(), tags: Vec::new() })
    }

    fn mark(&self) -> &'static str {
        if self.remote.access.is_set("enableLfs") { LFS_MARK } else { "" }
    }
}

impl Snapshot for Commit {
    fn root(&self) -> Id {
        format!("{}{}", self.tree, self.mark()).into()
    }

    fn list(&self, folder: &Id) -> Result<Arc<Listing>> {
        self.clone.listings.get_or_make(folder, || {
            let tree = self.clone.object(folder.trim_end_matches(LFS_MARK))?;
            Ok((Arc::new(parse_tree(&tree, self.mark())), 600 + tree.len() * 5))
        })
    }

    fn read(&self, file: &Id) -> Result<Bytes> {
        let content = self.clone.object(file.trim_end_matches(LFS_MARK))?;
        if file.ends_with(LFS_MARK) && content.len() <= LONGEST_LFS_POINTER && content.starts_with(LFS_POINTER_START) {
            return Ok(self.clone.large_file(&self.remote, &content)?.into());
        }
        Ok(content.into())
    }
}

/// Each entry is `<mode> <name>\0<id>`. Names that `git checkout` would refuse are left out.
fn parse_tree(mut tree: &[u8], mark: &str) -> Listing {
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
        let id = hex::encode(id) + if kind == Kind::Submodule { "" } else { mark };
        entries.push((name.to_owned(), Entry { kind, id: id.into() }));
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
        assert_eq!(parse_tree(&tree, ""), Listing::from([expected]));
    }
}
