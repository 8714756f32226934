//! The folders or files of a repository that the generator asks for.

use std::cell::RefCell;

use bytes::Bytes;
use regex::RegexSet;
use swell_api::source::ApplicationSource;

use super::tree::Tree;
use crate::{Error, Kind, Origins, Result};

/// Of all chosen files together. Each usually describes one Application in a kilobyte.
const MAX_BYTES: usize = 64 << 20;

/// A selection says which files or folders of a repository a generator wants.
pub struct Selection<'a> {
    pub repository: &'a str,
    pub revision: &'a str,
    pub wants_files: bool,
    /// Regular expressions.
    pub include: &'a [String],
    pub exclude: &'a [String],
    /// Every match starts with one of these.
    pub prefixes: &'a [String],
    /// No match has more names in its path; 0 if there is no such bound.
    pub depth: u32,
    pub skips_submodules: bool,
}

impl Selection<'_> {
    /// The commit, and the matches in order of path, each with its content, which is empty for a folder.
    pub fn find(&self, origins: &dyn Origins) -> Result<(String, Vec<(String, Bytes)>)> {
        let compile = |patterns| {
            RegexSet::new(patterns).map_err(|error| Error::input(format!("a path's pattern is not valid: {error}")))
        };
        let (include, exclude) = (compile(self.include)?, compile(self.exclude)?);
        let (repo_url, target_revision) = (self.repository.into(), self.revision.into());
        let checkout = super::resolve(&ApplicationSource { repo_url, target_revision, ..Default::default() }, origins)?;
        let mut tree = Tree::new(origins, self.repository, checkout.files, "");
        tree.skips_submodules = self.skips_submodules;

        let folders = RefCell::new(Vec::new());
        let files = tree.walk(&tree.root, &|path, is_folder| {
            let is_chosen = is_folder != self.wants_files && include.is_match(path) && !exclude.is_match(path);
            if is_folder && is_chosen {
                folders.borrow_mut().push((path.to_owned(), Bytes::new()));
            }
            if is_folder { self.may_hold_matches(path) } else { is_chosen }
        })?;

        let (mut found, mut bytes) = (folders.into_inner(), 0);
        for (path, node) in files {
            let file = if node.kind == Kind::Link { tree.find_file(&path)? } else { Some(node) };
            let content = file.ok_or_else(|| Error::input(format!("{path} is a link to no file")))?.blob().read()?;
            bytes += content.len();
            if bytes > MAX_BYTES {
                return Err(Error::input(format!(
                    "the files hold more than {} MiB: narrow the pattern",
                    MAX_BYTES >> 20
                )));
            }
            found.push((path, content));
        }
        found.sort_by(|(left, _), (right, _)| left.cmp(right));
        Ok((checkout.revision, found))
    }

    fn may_hold_matches(&self, folder: &str) -> bool {
        let inside = format!("{folder}/");
        (self.depth == 0 || folder.split('/').count() < self.depth as usize)
            && self.prefixes.iter().any(|prefix| prefix.starts_with(&inside) || inside.starts_with(prefix))
    }
}
