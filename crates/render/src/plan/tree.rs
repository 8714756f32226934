//! Finds files in a checkout, through symbolic links and submodules, and never outside it.

use std::{cell::Cell, rc::Rc, sync::Arc};

use globset::GlobBuilder;

use super::{exclusions::Exclusions, submodule};
use crate::{Blob, Entry, Error, Id, Kind, Listing, Memory, Origins, Result, Snapshot, path};

/// As on Linux.
const MAX_LINKS: usize = 40;
/// Links and repeated trees can describe billions of files in a few bytes.
const MAX_ENTRIES: usize = 500_000;
const MAX_FOLDER_DEPTH: usize = 128;

/// A tree finds and walks one checkout's files.
#[derive(Clone)]
pub struct Tree<'a> {
    origins: &'a dyn Origins,
    pub root: Node,
    /// Where its files lie in the scratch folder.
    pub place: String,
    entries_walked: Rc<Cell<usize>>,
    exclusions: Option<Rc<Exclusions<'a>>>,
    /// A submodule is an empty folder, as in a checkout without them.
    pub skips_submodules: bool,
}

/// A file or a folder.
#[derive(Clone)]
pub struct Node {
    /// From the tree's root, through no link.
    pub path: String,
    pub kind: Kind,
    pub id: Id,
    repository: Rc<Repository>,
}

/// The tree's own repository, or a submodule.
struct Repository {
    url: String,
    path: String,
    files: Arc<dyn Snapshot>,
}

/// The path of a link, and of what it finally leads to.
pub type Link = (String, String);

impl Node {
    fn root_of(url: &str, path: &str, files: Arc<dyn Snapshot>) -> Self {
        let id = files.root();
        let repository = Rc::new(Repository { url: url.to_owned(), path: path.to_owned(), files });
        Self { path: path.to_owned(), kind: Kind::Folder, id, repository }
    }

    pub fn is_folder(&self) -> bool {
        self.kind == Kind::Folder
    }

    pub fn blob(&self) -> Blob {
        Blob { id: self.id.clone(), snapshot: self.repository.files.clone() }
    }

    pub fn list(&self) -> Result<Arc<Listing>> {
        self.repository.files.list(&self.id)
    }
}

impl<'a> Tree<'a> {
    pub fn new(origins: &'a dyn Origins, url: &str, files: Arc<dyn Snapshot>, place: impl Into<String>) -> Self {
        Self {
            origins,
            root: Node::root_of(url, "", files),
            place: place.into(),
            entries_walked: Rc::default(),
            exclusions: None,
            skips_submodules: false,
        }
    }

    /// The tree without the files that Flux would leave out of a source with this `spec.ignore`.
    pub fn ignoring(self, ignore: &str) -> Self {
        let whole = self.clone();
        let find_file = Box::new(move |path: &str| Ok(whole.find_file(path)?.map(|file| file.blob())));
        Self { exclusions: Some(Rc::new(Exclusions::new(find_file, ignore))), ..self }
    }

    fn hides(&self, node: &Node) -> Result<bool> {
        match &self.exclusions {
            Some(rules) if !node.is_folder() => rules.cover(&node.path),
            _ => Ok(false),
        }
    }

    /// Where a path of this tree lies in the scratch folder.
    pub fn scratch_path(&self, path: &str) -> String {
        path::child(&self.place, path)
    }

    pub fn find(&self, path: &str) -> Result<Option<Node>> {
        self.find_through(path, &mut Vec::new())
    }

    pub fn find_file(&self, path: &str) -> Result<Option<Node>> {
        Ok(self.find(path)?.filter(|node| !node.is_folder()))
    }

    pub fn find_folder(&self, path: &str) -> Result<Option<Node>> {
        Ok(self.find(path)?.filter(Node::is_folder))
    }

    /// Also reports the links on the way.
    pub fn find_through(&self, path: &str, links: &mut Vec<Link>) -> Result<Option<Node>> {
        let mut trail = vec![self.root.clone()];
        let mut links_left = MAX_LINKS;
        Ok(if self.descend(&mut trail, path, "", links, &mut links_left)? { trail.pop() } else { None })
    }

    fn descend(
        &self,
        trail: &mut Vec<Node>,
        path: &str,
        via_link: &str,
        links: &mut Vec<Link>,
        links_left: &mut usize,
    ) -> Result<bool> {
        let escapes = || Error::input(format!("the symbolic link {via_link} leads outside the repository"));
        if path.starts_with('/') {
            return Err(escapes());
        }
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            let folder = trail.last().ok_or_else(escapes)?;
            if !folder.is_folder() {
                return Ok(false);
            }
            if name == ".." {
                trail.pop();
                trail.last().ok_or_else(escapes)?;
                continue;
            }
            let listing = folder.list()?;
            let Some(entry) = listing.get(name) else { return Ok(false) };
            let node = self.open(folder, name, entry)?;
            if self.hides(&node)? {
                return Ok(false);
            }
            if node.kind != Kind::Link {
                trail.push(node);
                continue;
            }
            *links_left = links_left.checked_sub(1).ok_or_else(|| circular(&node.path))?;
            let target = String::from_utf8_lossy(&node.blob().read()?).into_owned();
            if !self.descend(trail, &target, &node.path, links, links_left)? {
                return Ok(false);
            }
            links.extend(trail.last().map(|target| (node.path, target.path.clone())));
        }
        Ok(true)
    }

    /// An entry of a folder. A submodule becomes a folder, and a link stays a link.
    pub fn open(&self, folder: &Node, name: &str, entry: &Entry) -> Result<Node> {
        let path = path::child(&folder.path, name);
        if entry.kind != Kind::Submodule {
            return Ok(Node { path, kind: entry.kind, id: entry.id.clone(), repository: folder.repository.clone() });
        }
        if self.skips_submodules {
            return Ok(Node::root_of("", &path, Arc::new(Memory::default())));
        }
        let (owner, whole) = (&folder.repository, Self { exclusions: None, ..self.clone() });
        let declarations = match whole.find_file(&path::child(&owner.path, ".gitmodules"))? {
            Some(file) => file.blob().read()?,
            None => Default::default(),
        };
        let inner = path[owner.path.len()..].trim_start_matches('/');
        let url = submodule::url(&String::from_utf8_lossy(&declarations), inner, &owner.url)
            .ok_or_else(|| Error::input(format!("{path} is a submodule that .gitmodules gives no URL for")))?;
        let checkout =
            self.origins.git(&url, &entry.id, "").map_err(|error| error.within(format!("submodule {path}")))?;
        Ok(Node::root_of(&url, &path, checkout.files))
    }

    /// What is below a folder, in order of name, with paths from that folder. Links are not followed.
    /// `wanted` is asked about each path, and told whether it is a folder, before it is opened.
    pub fn walk(&self, folder: &Node, wanted: &dyn Fn(&str, bool) -> bool) -> Result<Vec<(String, Node)>> {
        let mut found = Vec::new();
        self.walk_into(folder, "", false, wanted, &mut found)?;
        Ok(found)
    }

    /// As [`Self::walk`], but a link stands for its target, and one without a target for nothing.
    pub fn walk_following(&self, folder: &Node, wanted: &dyn Fn(&str, bool) -> bool) -> Result<Vec<(String, Node)>> {
        let mut found = Vec::new();
        self.walk_into(folder, "", true, wanted, &mut found)?;
        Ok(found)
    }

    fn walk_into(
        &self,
        folder: &Node,
        prefix: &str,
        follow: bool,
        wanted: &dyn Fn(&str, bool) -> bool,
        found: &mut Vec<(String, Node)>,
    ) -> Result<()> {
        if prefix.matches('/').count() > MAX_FOLDER_DEPTH {
            let place = &folder.path;
            return Err(Error::input(format!(
                "{place} is over {MAX_FOLDER_DEPTH} folders deep: do links form a circle?"
            )));
        }
        let listing = folder.list()?;
        self.entries_walked.set(self.entries_walked.get() + listing.len());
        if self.entries_walked.get() > MAX_ENTRIES {
            return Err(Error::input(format!("the source has more than {MAX_ENTRIES} files")));
        }
        for (name, entry) in listing.iter() {
            let relative = path::child(prefix, name);
            if !wanted(&relative, matches!(entry.kind, Kind::Folder | Kind::Submodule)) {
                continue;
            }
            let mut node = self.open(folder, name, entry)?;
            if follow && node.kind == Kind::Link {
                let Some(target) = self.find(&node.path)? else { continue };
                node = target;
            }
            if node.is_folder() {
                self.walk_into(&node, &relative, follow, wanted, found)?;
            } else if !self.hides(&node)? {
                found.push((relative, node));
            }
        }
        Ok(())
    }

    /// The paths of the files that a pattern matches. `*` stops at `/`; `**` does not.
    pub fn glob(&self, pattern: &str) -> Result<Vec<String>> {
        let matcher = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build();
        let matcher = matcher.map_err(|error| Error::input(error.to_string()))?.compile_matcher();
        let start = path::parent(&pattern[..pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len())]);
        let Some(folder) = self.find_folder(start)? else { return Ok(Vec::new()) };
        let depth = if pattern.contains("**") { usize::MAX } else { pattern.matches('/').count() };
        let found = self.walk(&folder, &|relative, is_folder| {
            let path = path::child(start, relative);
            if is_folder { path.matches('/').count() < depth } else { matcher.is_match(path) }
        })?;
        Ok(found.into_iter().map(|(relative, _)| path::child(start, &relative)).collect())
    }
}

pub fn is_glob(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

fn circular(path: &str) -> Error {
    Error::input(format!("the symbolic link {path} leads round in a circle"))
}
