//! Collects the files of a scratch folder.

use std::collections::{BTreeMap, HashMap};

use super::tree::{Node, Tree};
use crate::{Blob, Id, Kind, Result, path, recipe::File};

/// A layout collects the files that a render gets, by their paths in the scratch folder.
#[derive(Default)]
pub struct Layout {
    pub files: BTreeMap<String, File>,
    pub contents: HashMap<Id, Blob>,
    /// About files that were left out.
    pub warnings: Vec<String>,
    /// Any sidecar with discovery rules may claim the source.
    pub is_discovered: bool,
}

impl Layout {
    /// Lays a file, or a folder without its content, at a path from the scratch folder.
    pub fn add(&mut self, at: String, node: &Node) {
        let file = match node.kind {
            Kind::Folder => File::Folder,
            Kind::Executable => File::Executable(node.id.clone()),
            _ => File::Plain(node.id.clone()),
        };
        if !node.is_folder() {
            self.contents.insert(node.id.clone(), node.blob());
        }
        // What was rewritten stays so.
        self.files.entry(at).or_insert(file);
    }

    /// Lays content that is not in the repository, or is there in another form.
    pub fn put(&mut self, at: String, blob: Blob) {
        self.files.insert(at, File::Plain(blob.id.clone()));
        self.contents.insert(blob.id.clone(), blob);
    }

    /// Lays what a path leads to where it really is, with the links on the way.
    pub fn add_with_links(&mut self, tree: &Tree, path: &str) -> Result<Option<Node>> {
        let mut links = Vec::new();
        let Some(node) = tree.find_through(path, &mut links)? else { return Ok(None) };
        for (link, target) in links {
            self.files.entry(tree.scratch_path(&link)).or_insert(File::Link(tree.scratch_path(&target)));
        }
        self.add(tree.scratch_path(&node.path), &node);
        Ok(Some(node))
    }

    /// Lays a whole tree, for a tool whose inputs cannot be known.
    pub fn add_everything(&mut self, tree: &Tree) -> Result<()> {
        self.add_all_but(tree, &|_| false)
    }

    /// The same without the files and folders whose paths `is_excluded` accepts.
    pub fn add_all_but(&mut self, tree: &Tree, is_excluded: &dyn Fn(&str) -> bool) -> Result<()> {
        for (relative, node) in tree.walk(&tree.root, &|path, _| !is_excluded(path))? {
            match node.kind {
                Kind::Link => drop(self.add_with_links(tree, &relative)?),
                _ => self.add(path::child(&tree.place, &relative), &node),
            }
        }
        Ok(())
    }
}
