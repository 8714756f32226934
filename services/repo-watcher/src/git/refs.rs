//! What a repository's refs point at, and which one a revision means.

use std::collections::BTreeMap;

/// Commits by full name.
#[derive(Debug, PartialEq, Eq)]
pub struct Refs(BTreeMap<String, String>);

impl Refs {
    /// Reads the output of `git ls-remote`.
    pub fn parse(listing: &str) -> Self {
        let lines = listing.lines().filter_map(|line| line.split_once('\t')).filter(|(id, _)| is_commit(id));
        // An annotated tag is followed by its commit, which replaces it.
        Self(lines.map(|(id, name)| (name.trim_end_matches("^{}").to_owned(), id.to_owned())).collect())
    }

    /// Whether a full name is well formed, and neither a branch's nor a tag's.
    pub fn is_other(name: &str) -> bool {
        name.matches('/').count() > 1
            && !name.starts_with("refs/heads/")
            && !name.starts_with("refs/tags/")
            && !name.contains(|letter: char| letter.is_control() || " ~^:?*[\\".contains(letter))
    }

    /// The ref's full name, and its commit.
    pub fn resolve(&self, revision: &str, tag_prefix: &str) -> Option<(&str, &str)> {
        let revision = if revision.is_empty() { "HEAD" } else { revision };
        let names = [
            format!("refs/heads/{revision}"),
            format!("refs/tags/{tag_prefix}{revision}"),
            format!("refs/tags/{revision}"),
            format!("refs/{revision}"),
        ];
        let exact = self.0.get_key_value(revision);
        let (name, commit) = exact.or_else(|| names.iter().find_map(|name| self.0.get_key_value(name)))?;
        Some((name, commit))
    }
}

pub fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && is_abbreviated_commit(revision)
}

pub fn is_abbreviated_commit(revision: &str) -> bool {
    (7..=40).contains(&revision.len()) && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}
