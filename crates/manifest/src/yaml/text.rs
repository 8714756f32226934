//! From the bytes that an editor saved to the text that the parsers see.

use std::borrow::Cow;

use super::{Error, MAX_BYTES};

/// Decodes UTF-8 or UTF-16 and drops a byte order mark.
///
/// As in kubectl, bytes that encode nothing become U+FFFD, so a Latin-1 comment does no harm.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    match bytes {
        [0xEF, 0xBB, 0xBF, rest @ ..] => String::from_utf8_lossy(rest),
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // YAML has no NUL, so one next to the first character is UTF-16 without its mark.
        [1..=0x7F, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=0x7F, ..] => utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Cow<'static, str> {
    let (pairs, odd_byte) = bytes.as_chunks();
    char::decode_utf16(pairs.iter().copied().map(unit))
        .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
        .chain(odd_byte.first().map(|_| char::REPLACEMENT_CHARACTER))
        .collect()
}

/// Decodes `bytes`, and makes every line end a line feed.
pub(super) fn prepare(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::new(1, format!("larger than {} MiB; split the file", MAX_BYTES >> 20)));
    }
    let text = decode(bytes);
    if text.contains('\r') {
        return Ok(text.replace("\r\n", "\n").replace('\r', "\n").into());
    }
    Ok(text)
}

pub(super) fn count_line_ends(text: &str) -> usize {
    text.bytes().filter(|byte| *byte == b'\n').count()
}

/// Whether YAML lets a character appear unescaped.
pub(super) fn is_printable(character: char) -> bool {
    matches!(character, '\t' | '\n' | ' '..='~' | '\u{85}' | '\u{A0}'..='\u{FFFD}' | '\u{10000}'..)
}
