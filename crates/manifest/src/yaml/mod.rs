//! Reads YAML and JSON as kubectl does, and writes YAML that every reader agrees on.
//!
//! kubectl speaks a dialect of YAML 1.1 and then passes the result through JSON: `yes` is true,
//! `0644` is 420, `1.0` is 1, and the key `on` is `"true"`. A repository must mean the same to
//! Swell, so scalars and merges are resolved here, over a parser that only reports syntax.
//!
//! Where kubectl would silently drop documents (lone carriage returns as line ends, a document
//! that follows `...`) they are read.

mod json;
mod read;
mod respell;
mod scalar;
mod tape;
#[cfg(test)]
mod tests;
mod text;
mod write;

use serde_json::Value;

use text::Text;
pub use text::{decode, decode_strict};
pub use write::write;

/// The longest input. Bundles of CRDs, the largest real files, reach tens of megabytes.
pub const MAX_BYTES: usize = 128 << 20;
/// The most keys, values and collections in one input. CRDs have one for every 40 bytes or so.
pub const MAX_NODES: usize = 10_000_000;
/// The most nodes that the aliases of one input may stand for. kubectl stops near the same figure.
pub const MAX_ALIASED_NODES: usize = 1_200_000;
/// The most text that the aliases of one input may stand for.
pub const MAX_ALIASED_BYTES: usize = 64 << 20;
/// The deepest nesting. The deepest CRDs stay under 60, and serde_json reads back at most 128.
pub const MAX_DEPTH: usize = 120;

/// One document of a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// The line on which its content starts, counted from 1.
    pub line: usize,
    pub value: Value,
}

/// Why an input cannot be read. The message never quotes the input, which may be a Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
    /// Its aliases expand past the limits or without end, so no other YAML reader may be given the input either.
    pub is_alias_bomb: bool,
}

impl Error {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into(), is_alias_bomb: false }
    }

    fn alias_bomb(line: usize, message: impl Into<String>) -> Self {
        Self { is_alias_bomb: true, ..Self::new(line, message) }
    }

    fn too_deep(line: usize) -> Self {
        Self::new(line, format!("nested more than {MAX_DEPTH} levels deep"))
    }

    fn too_many_nodes(line: usize) -> Self {
        Self::new(line, format!("more than {MAX_NODES} keys and values; split the file"))
    }
}

/// Reads a file of manifests: YAML documents, or JSON values one after another.
///
/// Empty documents are dropped. A `List` stays one document; see [`crate::expand_lists`].
pub fn read_documents(bytes: &[u8]) -> Result<Vec<Document>, Error> {
    read_file(bytes, &mut tape::Spent::default())
}

/// A quota says how much a caller takes from one input.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    /// Documents that are maps, and the maps in a document that is a list or in its `items`. Reading stops at twice
    /// this number, which only bounds the memory: the caller counts what it gets.
    pub objects: usize,
    /// Keys, values and collections.
    pub values: usize,
}

/// This error says which part of a [`Quota`] an input has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OverQuota {
    #[error("too many objects")]
    Objects,
    #[error("too many keys and values")]
    Values,
}

/// Like [`read_documents`], but stops as soon as the input is past the quota, before the rest takes any memory.
pub fn read_within(bytes: &[u8], quota: Quota) -> Result<Result<Vec<Document>, Error>, OverQuota> {
    let mut spent = tape::Spent::default();
    spent.quota = Some(quota);
    let documents = read_file(bytes, &mut spent);
    spent.over_quota().map_or(Ok(documents), Err)
}

fn read_file(bytes: &[u8], spent: &mut tape::Spent) -> Result<Vec<Document>, Error> {
    let mut text = Text::prepare(bytes)?;
    // kubectl reads by lines, so a block scalar on an unfinished last line gains its line end.
    if !text.content.ends_with('\n') {
        text.content.to_mut().push('\n');
    }
    read_text(&text, spent)
}

/// Reads a file or setting that holds a single document. An empty one is `Null`.
pub fn read_one(bytes: &[u8]) -> Result<Value, Error> {
    let mut documents = read_text(&Text::prepare(bytes)?, &mut tape::Spent::default())?.into_iter();
    let first = documents.next().map_or(Value::Null, |document| document.value);
    match documents.next() {
        None => Ok(first),
        Some(second) => Err(Error::new(second.line, "a second document, where only one is expected")),
    }
}

fn read_text(text: &Text, spent: &mut tape::Spent) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    let rest = json::read_leading(&text.content, spent, &mut documents)?;
    read::read(rest.text, rest.line, spent, &mut documents)?;
    documents.retain(|document| !document.value.is_null());
    text.check(&documents)?;
    Ok(documents)
}
