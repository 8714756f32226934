//! From the bytes that an editor saved to the text that the parsers see.

use std::borrow::Cow;

use super::{Document, Error, MAX_BYTES};

const HOW_TO_SAVE: &str = "save the file as UTF-8, or as UTF-16 with a byte order mark";

/// Decodes UTF-8, or UTF-16 with a byte order mark, and drops the mark. Malformed bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    Text::decode(bytes).content
}

/// Decodes like [`decode`], but fails at malformed bytes.
pub fn decode_strict(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let text = Text::decode(bytes);
    if text.is_malformed { Err(text.malformed_from(1)) } else { Ok(text.content) }
}

/// A decoded file.
pub(super) struct Text<'a> {
    pub content: Cow<'a, str>,
    /// Some bytes encoded nothing, and `content` has U+FFFD in their place.
    is_malformed: bool,
}

impl<'a> Text<'a> {
    fn decode(bytes: &'a [u8]) -> Self {
        let (content, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        Self { content, is_malformed }
    }

    /// Decodes `bytes`, and makes every line end a line feed.
    pub fn prepare(bytes: &'a [u8]) -> Result<Self, Error> {
        if bytes.len() > MAX_BYTES {
            return Err(Error::new(1, format!("larger than {} MiB; split the file", MAX_BYTES >> 20)));
        }
        let mut text = Self::decode(bytes);
        if let Some(at) = text.content.find('\0') {
            let line = 1 + count_line_ends(&text.content[..at]);
            return Err(Error::new(line, format!("a NUL byte; {HOW_TO_SAVE}")));
        }
        if text.content.contains('\r') {
            text.content = text.content.replace("\r\n", "\n").replace('\r', "\n").into();
        }
        Ok(text)
    }

    /// Fails if malformed bytes ended up in a key or a value. In a comment they do no harm.
    pub fn check(&self, documents: &[Document]) -> Result<(), Error> {
        if !self.is_malformed {
            return Ok(());
        }
        match documents.iter().find(|document| document.value.to_string().contains(char::REPLACEMENT_CHARACTER)) {
            Some(document) => Err(self.malformed_from(document.line)),
            None => Ok(()),
        }
    }

    /// The error for the first malformed bytes on or after a line.
    fn malformed_from(&self, first_line: usize) -> Error {
        let mut lines = (1..).zip(self.content.lines()).skip(first_line.saturating_sub(1));
        let found = lines.find(|(_, line)| line.contains(char::REPLACEMENT_CHARACTER));
        Error::new(found.map_or(first_line, |(number, _)| number), format!("bytes that are not UTF-8; {HOW_TO_SAVE}"))
    }
}

pub(super) fn count_line_ends(text: &str) -> usize {
    text.bytes().filter(|byte| *byte == b'\n').count()
}

/// Whether YAML lets a character appear unescaped.
pub(super) fn is_printable(character: char) -> bool {
    matches!(character, '\t' | '\n' | ' '..='~' | '\u{85}' | '\u{A0}'..='\u{FFFD}' | '\u{10000}'..)
}
