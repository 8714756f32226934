//! What a checkout does to a file because of `.gitattributes`: `eol=crlf`, `ident` and `working-tree-encoding`.
//!
//! Git itself reads the rules and converts the bytes, in a work tree that holds nothing but those rules.

use std::{fmt, fs, path::Path};

use swell_render::{Kind, Listing, Result};

use super::clone::BareClone;

const FILE: &str = ".gitattributes";
const ATTRIBUTES: [&str; 5] = ["text", "crlf", "eol", "ident", "working-tree-encoding"];
/// Rules without any of these words, such as `* text=auto eol=lf`, leave every file as it is stored.
const CONVERTING_WORDS: [&str; 3] = ["=crlf", "ident", "working-tree-encoding"];

/// The rules that hold in a folder. It is a part of the folder's id, since one tree reads differently under others.
#[derive(Clone, Default)]
pub struct Rules {
    /// The blob of `.gitattributes`, or nothing, for each folder on the way down from the first that has one.
    files: Vec<String>,
    /// The names of the folders after that first one.
    path: Vec<String>,
}

impl Rules {
    /// Reads what [`fmt::Display`] wrote.
    pub fn read(text: &str) -> Self {
        let Some((files, path)) = text.split_once(':') else { return Self::default() };
        Self { files: files.split(',').map(String::from).collect(), path: path.split('/').map(String::from).collect() }
    }

    /// Adds the folder's own rules to those that it inherits.
    pub fn with_own(mut self, folder: &Listing) -> Self {
        let own = folder.get(FILE).filter(|entry| matches!(entry.kind, Kind::File | Kind::Executable));
        if own.is_some() || !self.files.is_empty() {
            self.files.push(own.map_or_else(String::new, |entry| entry.id.to_string()));
        }
        self
    }

    /// What a subfolder inherits. `None` if there are no rules.
    pub fn below(&self, name: &str) -> Option<Self> {
        let path = self.path.iter().cloned().chain([name.to_owned()]).collect();
        (!self.files.is_empty()).then(|| Self { files: self.files.clone(), path })
    }

    /// For each of the folder's files, its attributes if a checkout converts it. Blocks.
    pub fn conversions(&self, clone: &BareClone, names: &[&str]) -> Result<Vec<Option<String>>> {
        let read = |id: &String| if id.is_empty() { Ok(Vec::new()) } else { clone.object(id) };
        let texts = self.files.iter().map(read).collect::<Result<Vec<_>>>()?;
        let may_convert = |text: &Vec<u8>| {
            let text = String::from_utf8_lossy(text);
            CONVERTING_WORDS.iter().any(|word| text.contains(word))
        };
        if names.is_empty() || !texts.iter().any(may_convert) {
            return Ok(vec![None; names.len()]);
        }
        let tree = tempfile::tempdir()?;
        for (depth, text) in texts.iter().enumerate().filter(|(_, text)| !text.is_empty()) {
            lay(&tree.path().join(self.path[..depth].join("/")), text)?;
        }
        let folder: String = self.path.iter().map(|name| format!("{name}/")).collect();
        let paths: String = names.iter().map(|name| format!("./{folder}{name}\0")).collect();
        let arguments = [&["check-attr", "-z", "--stdin"], &ATTRIBUTES[..]].concat();
        let answer = clone.in_work_tree(tree.path(), &arguments, paths.as_bytes())?;

        // A path, an attribute and its state, for each attribute of each path.
        let answer = String::from_utf8_lossy(&answer);
        let states: Vec<_> = answer.split('\0').skip(2).step_by(3).collect();
        Ok(states.chunks_exact(ATTRIBUTES.len()).map(conversion).collect())
    }
}

impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.files.join(","), self.path.join("/"))
    }
}

/// `states` are those of [`ATTRIBUTES`]. The result is spelled as in a rule.
fn conversion(states: &[&str]) -> Option<String> {
    let [_, _, eol, ident, encoding] = *states else { return None };
    let converts = eol == "crlf" || ident == "set" || !["unspecified", "unset", "set"].contains(&encoding);
    let spell = |(name, state): (&str, &&str)| match *state {
        "unspecified" => None,
        "set" => Some(name.to_owned()),
        "unset" => Some(format!("-{name}")),
        value => Some(format!("{name}={value}")),
    };
    converts.then(|| ATTRIBUTES.into_iter().zip(states).filter_map(spell).collect::<Vec<_>>().join(" "))
}

/// A blob as a checkout writes it under these attributes. Blocks.
pub fn convert(clone: &BareClone, blob: &str, attributes: &str) -> Result<Vec<u8>> {
    let tree = tempfile::tempdir()?;
    lay(tree.path(), format!("file {attributes}\n").as_bytes())?;
    clone.in_work_tree(tree.path(), &["cat-file", "--filters", "--path=file", blob], &[])
}

fn lay(folder: &Path, rules: &[u8]) -> Result<()> {
    fs::create_dir_all(folder)?;
    Ok(fs::write(folder.join(FILE), rules)?)
}
