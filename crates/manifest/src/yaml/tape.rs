//! A document as a flat list of nodes, in which an alias is only a position.
//!
//! It is measured while it is recorded and values are built afterwards, so an alias bomb is
//! refused before any of it is expanded.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{
    Document, Error, MAX_ALIASED_BYTES, MAX_ALIASED_NODES, MAX_DEPTH, MAX_NODES, OverQuota, Quota, scalar::Scalar,
};

/// What an input has used of its limits, over all its documents.
#[derive(Clone, Copy, Default)]
pub(super) struct Spent {
    pub nodes: usize,
    aliased_nodes: usize,
    aliased_bytes: usize,
    objects: usize,
    /// The last scalar at the top of the document was the key `items`.
    pub is_in_items: bool,
    pub quota: Option<Quota>,
}

impl Spent {
    /// Counts a map that opens within so many collections, if objects are found there.
    pub fn count_map(&mut self, depth: usize, is_in_list: bool) {
        if depth == 0 || (is_in_list && (depth == 1 || (depth == 2 && self.is_in_items))) {
            self.objects += 1;
        }
    }

    pub fn check(&self, line: usize) -> Result<(), Error> {
        if self.nodes > MAX_NODES {
            return Err(Error::too_many_nodes(line));
        }
        self.over_quota().map_or(Ok(()), |over| Err(Error::new(line, over.to_string())))
    }

    pub fn over_quota(&self) -> Option<OverQuota> {
        let quota = self.quota?;
        // A List has been counted as well as its items, so the exact count is left to the caller.
        if self.objects > quota.objects.saturating_mul(2) {
            return Some(OverQuota::Objects);
        }
        (self.nodes + self.aliased_nodes > quota.values).then_some(OverQuota::Values)
    }
}

pub(super) enum Node<'a> {
    Scalar(Scalar<'a>),
    /// `<<`, which is special only as a key.
    Merge,
    /// The position on the tape of the node that it stands for.
    Alias(usize),
    Sequence,
    Mapping,
    End,
}

/// The extent of a node with its aliases expanded.
#[derive(Clone, Copy)]
struct Size {
    nodes: usize,
    bytes: usize,
    depth: usize,
}

#[derive(Clone, Copy)]
struct Measured {
    position: usize,
    /// Zero for a node without an anchor.
    anchor: usize,
    size: Size,
}

#[derive(Default)]
pub(super) struct Tape<'a> {
    nodes: Vec<(Node<'a>, usize)>,
    open: Vec<Measured>,
    anchors: HashMap<usize, Measured>,
}

/// Recording.
impl<'a> Tape<'a> {
    /// How many collections are open.
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    pub fn is_in_list(&self) -> bool {
        self.open.last().is_some_and(|open| matches!(self.nodes[open.position].0, Node::Sequence))
    }

    pub fn scalar(&mut self, node: Node<'a>, bytes: usize, anchor: usize, line: usize) {
        let size = Size { nodes: 1, bytes, depth: 0 };
        self.finish(Measured { position: self.nodes.len(), anchor, size });
        self.nodes.push((node, line));
    }

    pub fn open(&mut self, node: Node<'a>, anchor: usize, line: usize) -> Result<(), Error> {
        if self.open.len() >= MAX_DEPTH {
            return Err(Error::too_deep(line));
        }
        let size = Size { nodes: 1, bytes: 0, depth: 1 };
        self.open.push(Measured { position: self.nodes.len(), anchor, size });
        self.nodes.push((node, line));
        Ok(())
    }

    pub fn close(&mut self, line: usize) {
        if let Some(collection) = self.open.pop() {
            self.finish(collection);
            self.nodes.push((Node::End, line));
        }
    }

    pub fn alias(&mut self, anchor: usize, line: usize, spent: &mut Spent) -> Result<(), Error> {
        let Some(&target) = self.anchors.get(&anchor) else {
            return Err(Error::alias_bomb(line, "an alias inside the value that it stands for"));
        };
        spent.aliased_nodes += target.size.nodes;
        spent.aliased_bytes += target.size.bytes;
        if spent.aliased_nodes > MAX_ALIASED_NODES || spent.aliased_bytes > MAX_ALIASED_BYTES {
            let mebibytes = MAX_ALIASED_BYTES >> 20;
            return Err(Error::alias_bomb(
                line,
                format!("aliases expand to more than {MAX_ALIASED_NODES} values or {mebibytes} MiB"),
            ));
        }
        if self.open.len() + target.size.depth > MAX_DEPTH {
            return Err(Error::too_deep(line));
        }
        self.finish(target);
        self.nodes.push((Node::Alias(target.position), line));
        Ok(())
    }

    fn finish(&mut self, node: Measured) {
        if node.anchor != 0 {
            self.anchors.insert(node.anchor, node);
        }
        if let Some(Measured { size, .. }) = self.open.last_mut() {
            size.nodes += node.size.nodes;
            size.bytes += node.size.bytes;
            size.depth = size.depth.max(node.size.depth + 1);
        }
    }
}

/// Building. Each method reads the node at `cursor` and moves past it.
impl<'a> Tape<'a> {
    pub fn into_document(self) -> Result<Option<Document>, Error> {
        let Some(&(_, line)) = self.nodes.first() else {
            return Ok(None);
        };
        Ok(Some(Document { line, value: self.value(&mut 0)? }))
    }

    fn next(&self, cursor: &mut usize) -> (&Node<'a>, usize) {
        let (node, line) = &self.nodes[*cursor];
        *cursor += 1;
        (node, *line)
    }

    /// Steps over the end of a collection, if that comes next.
    fn ends(&self, cursor: &mut usize) -> bool {
        let ends = matches!(self.nodes[*cursor].0, Node::End);
        // Adding the bool as a number is what Rust 1.95 miscompiles: see `.cargo/rustc`.
        if ends {
            *cursor += 1;
        }
        ends
    }

    fn value(&self, cursor: &mut usize) -> Result<Value, Error> {
        match self.next(cursor) {
            (Node::Scalar(scalar), line) => scalar.to_value().map_err(|message| Error::new(line, message)),
            (Node::Merge, _) => Ok("<<".into()),
            (&Node::Alias(mut position), _) => self.value(&mut position),
            (Node::Sequence, _) => {
                let mut items = Vec::new();
                while !self.ends(cursor) {
                    items.push(self.value(cursor)?);
                }
                Ok(Value::Array(items))
            }
            (Node::Mapping, _) => self.mapping(cursor).map(Value::Object),
            (Node::End, line) => Err(Error::new(line, "a key has no value")),
        }
    }

    /// Whatever comes later wins, be it a repeated key or a merge after the key that it repeats.
    fn mapping(&self, cursor: &mut usize) -> Result<Map<String, Value>, Error> {
        let mut fields = Map::new();
        while !self.ends(cursor) {
            if let (Node::Merge, line) = self.nodes[*cursor] {
                *cursor += 1;
                self.merge(cursor, line, &mut fields)?;
            } else {
                fields.insert(self.key(cursor)?, self.value(cursor)?);
            }
        }
        Ok(fields)
    }

    fn key(&self, cursor: &mut usize) -> Result<String, Error> {
        match self.next(cursor) {
            (Node::Scalar(scalar), line) => scalar.to_key().map_err(|message| Error::new(line, message)),
            (Node::Merge, _) => Ok("<<".to_owned()),
            (&Node::Alias(mut position), _) => self.key(&mut position),
            (_, line) => {
                Err(Error::new(line, "a key is a map or a list; if this is a {{ template }}, render it or quote it"))
            }
        }
    }

    fn merge(&self, cursor: &mut usize, line: usize, fields: &mut Map<String, Value>) -> Result<(), Error> {
        let written_as_list = matches!(self.nodes[*cursor].0, Node::Sequence);
        let sources = match self.value(cursor)? {
            Value::Array(sources) if written_as_list => sources,
            source => vec![source],
        };
        // Within one merge, the first map of the list wins.
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else {
                return Err(Error::new(line, "<< takes a map or a list of maps"));
            };
            fields.extend(source);
        }
        Ok(())
    }
}
