//! Keeps an Application's prepared manifests compressed, and reads single ones back.

use std::{
    fmt,
    io::{Read, Write},
    sync::Arc,
};

use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use serde_json::Value;

/// How much JSON is compressed together. Less compresses worse, and more makes a single read slower.
const CHUNK_BYTES: usize = 64 << 10;

/// `Manifests` holds the bodies of [`Targets`](crate::Targets), under the same indexes. A clone shares its memory.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Manifests {
    chunks: Arc<[Chunk]>,
}

/// A chunk holds consecutive manifests as deflated JSON, one on each line.
#[derive(Clone, PartialEq, Eq)]
struct Chunk {
    /// The index after that of its last manifest.
    end: usize,
    /// The size of its JSON.
    bytes: usize,
    deflated: Arc<[u8]>,
}

impl Chunk {
    fn pack(lines: &[String], end: usize) -> Self {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        let deflated = encoder.write_all(lines.join("\n").as_bytes()).and_then(|()| encoder.finish());
        let bytes = lines.iter().map(String::len).sum();
        Self { end, bytes, deflated: deflated.expect("writing to memory cannot fail").into() }
    }

    fn unpack(&self) -> Vec<String> {
        let mut text = String::new();
        DeflateDecoder::new(&*self.deflated).read_to_string(&mut text).expect("a chunk holds deflated text");
        text.split('\n').map(String::from).collect()
    }
}

impl Manifests {
    /// No manifest may be nested deeper than the JSON parser reads, which `Targets::prepare` checks.
    pub(crate) fn pack(manifests: impl IntoIterator<Item = Value>) -> Self {
        let mut chunks = Vec::new();
        let mut lines = Vec::new();
        let (mut bytes, mut count) = (0, 0);
        for manifest in manifests {
            let line = manifest.to_string();
            // A large manifest gets a chunk of its own, so that reading its neighbours does not unpack it.
            if bytes + line.len() > CHUNK_BYTES && !lines.is_empty() {
                chunks.push(Chunk::pack(&lines, count));
                lines.clear();
                bytes = 0;
            }
            bytes += line.len();
            count += 1;
            lines.push(line);
        }
        if !lines.is_empty() {
            chunks.push(Chunk::pack(&lines, count));
        }
        Self { chunks: chunks.into() }
    }

    pub fn len(&self) -> usize {
        self.chunks.last().map_or(0, |chunk| chunk.end)
    }

    /// Returns whether reading all of them takes more than a few milliseconds.
    pub fn is_large(&self) -> bool {
        self.len() > 200 || self.chunks.iter().map(|chunk| chunk.bytes).sum::<usize>() > 8 * CHUNK_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Returns a reader, which unpacks each chunk once if it is asked for ascending indexes.
    pub fn reader(&self) -> ManifestReader<'_> {
        ManifestReader { manifests: self, first: 0, lines: Vec::new() }
    }

    /// Returns every manifest, in order.
    pub fn iter(&self) -> impl Iterator<Item = Value> {
        let mut reader = self.reader();
        (0..self.len()).map(move |index| reader.get(index))
    }

    /// Returns a copy with other values at these indexes. It shares the chunks that hold none of them.
    pub fn with(&self, replacements: impl IntoIterator<Item = (usize, Value)>) -> Self {
        let mut replacements = Vec::from_iter(replacements);
        replacements.sort_by_key(|(index, _)| *index);
        let mut chunks = self.chunks.to_vec();
        for group in replacements.chunk_by(|(a, _), (b, _)| self.chunk_of(*a) == self.chunk_of(*b)) {
            let chunk = &mut chunks[self.chunk_of(group[0].0)];
            let mut lines = chunk.unpack();
            let first = chunk.end - lines.len();
            for (index, manifest) in group {
                lines[index - first] = manifest.to_string();
            }
            *chunk = Chunk::pack(&lines, chunk.end);
        }
        Self { chunks: chunks.into() }
    }

    fn chunk_of(&self, index: usize) -> usize {
        self.chunks.partition_point(|chunk| chunk.end <= index)
    }
}

/// The bodies hold Secrets' values, so only their number is shown.
impl fmt::Debug for Manifests {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} manifests", self.len())
    }
}

/// A `ManifestReader` reads [`Manifests`] by index, and keeps the chunk that it unpacked last.
pub struct ManifestReader<'a> {
    manifests: &'a Manifests,
    /// The index of the first of `lines`.
    first: usize,
    lines: Vec<String>,
}

impl ManifestReader<'_> {
    /// Panics if there is no such index, as a slice does.
    pub fn get(&mut self, index: usize) -> Value {
        if !(self.first..self.first + self.lines.len()).contains(&index) {
            let chunk = &self.manifests.chunks[self.manifests.chunk_of(index)];
            self.lines = chunk.unpack();
            self.first = chunk.end - self.lines.len();
        }
        serde_json::from_str(&self.lines[index - self.first]).expect("a chunk holds JSON")
    }
}

#[cfg(test)]
impl Manifests {
    /// Returns a copy that panics when a manifest is read from another chunk than that of `index`.
    pub(crate) fn readable_only_near(&self, index: usize) -> Self {
        let broken = |chunk: &Chunk| Chunk::pack(&["not JSON".to_owned()], chunk.end);
        let mut chunks: Vec<_> = self.chunks.iter().map(broken).collect();
        chunks[self.chunk_of(index)] = self.chunks[self.chunk_of(index)].clone();
        Self { chunks: chunks.into() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn bodies() -> Vec<Value> {
        let body = |index| json!({"index": index, "text": "line\n".repeat(if index == 700 { 50_000 } else { 40 })});
        (0..1000).map(body).collect()
    }

    #[test]
    fn manifests_come_back_in_any_order() {
        let bodies = bodies();
        let manifests = Manifests::pack(bodies.clone());
        assert_eq!(Vec::from_iter(manifests.iter()), bodies);
        let mut reader = manifests.reader();
        for index in [999, 0, 700, 699, 701, 1] {
            assert_eq!(reader.get(index), bodies[index]);
        }
        assert_eq!(manifests.chunks[manifests.chunk_of(700)].unpack().len(), 1);
        assert_eq!(Manifests::pack([]).iter().count(), 0);
    }

    #[test]
    fn a_replacement_changes_only_its_own_chunk_of_the_copy() {
        let mut bodies = bodies();
        let original = Manifests::pack(bodies.clone());
        let changed = original.with([(999, json!("last")), (3, json!("one")), (4, json!("two"))]);
        assert_eq!(Vec::from_iter(original.iter()), bodies);
        bodies[3] = json!("one");
        bodies[4] = json!("two");
        bodies[999] = json!("last");
        assert_eq!(Vec::from_iter(changed.iter()), bodies);
        let pairs = original.chunks.iter().zip(changed.chunks.iter());
        assert_eq!(pairs.filter(|(old, new)| !Arc::ptr_eq(&old.deflated, &new.deflated)).count(), 2);
    }
}
