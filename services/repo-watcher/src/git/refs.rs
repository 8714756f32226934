//! What a repository's refs point at, and which one a revision means.

use std::collections::BTreeMap;

use swell_registry::Constraint;

/// Maps a repository's refs to their commits.
#[derive(Debug, PartialEq, Eq)]
pub struct Refs {
    /// By full name.
    commits: BTreeMap<String, String>,
    /// The objects of the annotated tags, by full name.
    tag_objects: BTreeMap<String, String>,
    /// The branch that HEAD stands for; empty if the host does not say.
    pub default_branch: String,
}

/// Names an annotated tag.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tag {
    /// Without `refs/tags/`.
    pub name: String,
    /// Of the tag's own object.
    pub id: String,
}

impl Refs {
    /// Reads the output of `git ls-remote --symref`.
    pub fn parse(listing: &str) -> Self {
        let lines = listing.lines().filter_map(|line| line.split_once('\t')).filter(|(id, _)| is_commit(id));
        let (mut commits, mut tag_objects) = (BTreeMap::new(), BTreeMap::new());
        for (id, listed) in lines {
            // An annotated tag is followed by its commit, which replaces it.
            let name = listed.trim_end_matches("^{}");
            if let Some(tag) = commits.insert(name.to_owned(), id.to_owned())
                && name != listed
            {
                tag_objects.insert(name.to_owned(), tag);
            }
        }
        let head = listing.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"));
        Self { commits, tag_objects, default_branch: head.unwrap_or_default().to_owned() }
    }

    /// Whether a full name is well formed, and neither a branch's nor a tag's.
    pub fn is_other(name: &str) -> bool {
        name.matches('/').count() > 1
            && !name.starts_with("refs/heads/")
            && !name.starts_with("refs/tags/")
            && !name.contains(|letter: char| letter.is_control() || " ~^:?*[\\".contains(letter))
    }

    /// A branch's or a tag's own name; any other in full.
    pub fn short_name(name: &str) -> &str {
        name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/tags/")).unwrap_or(name)
    }

    /// The names that start with a prefix such as `refs/tags/`, without it.
    pub fn names_below(&self, prefix: &str) -> Vec<String> {
        self.commits.keys().filter_map(|name| Some(name.strip_prefix(prefix)?.to_owned())).collect()
    }

    pub fn tags_of(&self, commit: &str) -> Vec<String> {
        let pointing = self.commits.iter().filter(|(_, id)| *id == commit);
        pointing.filter_map(|(name, _)| Some(name.strip_prefix("refs/tags/")?.to_owned())).collect()
    }

    /// The annotated tag of this full name, if it is one.
    pub fn annotated_tag(&self, name: &str) -> Option<Tag> {
        Some(Tag { name: Self::short_name(name).to_owned(), id: self.tag_objects.get(name)?.clone() })
    }

    pub fn annotated_tags_of(&self, commit: &str) -> Vec<Tag> {
        self.commits.iter().filter(|(_, id)| *id == commit).filter_map(|(name, _)| self.annotated_tag(name)).collect()
    }

    /// The ref's full name, and its commit.
    pub fn resolve(&self, revision: &str, tag_prefix: &str) -> Option<(&str, &str)> {
        let revision = if revision.is_empty() { "HEAD" } else { revision };
        // As in Argo CD, a range is tried first: `1.x` is the highest such tag before it is a branch.
        let prefix = format!("refs/tags/{tag_prefix}");
        let tags = self.commits.keys().filter_map(|name| name.strip_prefix(&prefix));
        let highest = Constraint::range(revision).and_then(|range| range.highest(tags));
        let names = [
            highest.map(|tag| format!("{prefix}{tag}")).unwrap_or_default(),
            format!("refs/heads/{revision}"),
            format!("{prefix}{revision}"),
            format!("refs/tags/{revision}"),
            format!("refs/{revision}"),
        ];
        let exact = self.commits.get_key_value(revision);
        let (name, commit) = exact.or_else(|| names.iter().find_map(|name| self.commits.get_key_value(name)))?;
        Some((name, commit))
    }
}

pub fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && is_abbreviated_commit(revision)
}

pub fn is_abbreviated_commit(revision: &str) -> bool {
    (7..=40).contains(&revision.len()) && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}
