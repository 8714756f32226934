//! Paths inside a repository: text with `/`, from the root, which is the empty path.

use crate::{Cause, Error, Result};

/// Joins without looking at any file, as Helm, Kustomize and Jsonnet do. A leading `/` is the root.
pub fn join(folder: &str, relative: &str) -> Result<String> {
    let start = if relative.starts_with('/') { "" } else { folder };
    let mut parts = Vec::new();
    for part in start.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.pop().is_some() => {}
            ".." => {
                return Err(Error {
                    cause: Cause::Outside,
                    ..Error::input(format!("{relative} is outside the repository"))
                });
            }
            name => parts.push(name),
        }
    }
    Ok(parts.join("/"))
}

pub fn child(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() { format!("{folder}{name}") } else { format!("{folder}/{name}") }
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The way from one folder to a path, both from the same root.
pub fn between(folder: &str, path: &str) -> String {
    format!("{}{path}", "../".repeat(folder.split('/').count()))
}
