//! Writes block YAML, quoting whatever any reader might take for something else.

use std::borrow::Cow;

use serde_json::Value;

use super::{scalar::Scalar, text::is_printable};

/// Parsers look at most 1,024 characters ahead for the colon after a key.
const MAX_SIMPLE_KEY_LENGTH: usize = 1000;

/// Writes one document, without a leading `---`, ending in a line feed.
pub fn write(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0);
    out
}

/// Writes a node whose first line is already indented.
fn node(out: &mut String, value: &Value, indent: usize) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (index, (key, value)) in fields.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                field(out, key, value, indent);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                node(out, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && fits_a_block(text) => block(out, text, indent),
        Value::String(text) => {
            out.push_str(&inline(text));
            out.push('\n');
        }
        other => {
            out.push_str(&other.to_string());
            out.push('\n');
        }
    }
}

fn field(out: &mut String, key: &str, value: &Value, indent: usize) {
    let key = inline(key);
    if key.len() > MAX_SIMPLE_KEY_LENGTH {
        out.push_str("? ");
        out.push_str(&key);
        out.push('\n');
        pad(out, indent);
    } else {
        out.push_str(&key);
    }
    out.push(':');
    let own_lines = match value {
        Value::Object(fields) if !fields.is_empty() => Some(indent + 2),
        Value::Array(items) if !items.is_empty() => Some(indent),
        _ => None,
    };
    if let Some(indent) = own_lines {
        out.push('\n');
        pad(out, indent);
    } else {
        out.push(' ');
    }
    node(out, value, own_lines.unwrap_or(indent + 2));
}

fn pad(out: &mut String, width: usize) {
    out.extend(std::iter::repeat_n(' ', width));
}

/// Leading and trailing space would need indicators, and tools that trim documents would lose it.
fn fits_a_block(text: &str) -> bool {
    let body = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n')
        && !body.is_empty()
        && body.trim() == body
        && text.chars().all(|character| matches!(character, '\n' | '\t') || needs_no_escape(character))
}

fn block(out: &mut String, text: &str, indent: usize) {
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    for line in text.lines() {
        pad(out, if line.is_empty() { 0 } else { indent });
        out.push_str(line);
        out.push('\n');
    }
}

fn inline(text: &str) -> Cow<'_, str> {
    if is_surely_text(text) {
        return text.into();
    }
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' => quoted.push_str("\\\""),
            '\\' => quoted.push_str("\\\\"),
            '\n' => quoted.push_str("\\n"),
            '\r' => quoted.push_str("\\r"),
            '\t' => quoted.push_str("\\t"),
            _ if needs_no_escape(character) => quoted.push(character),
            _ => quoted.push_str(&format!("\\u{:04X}", u32::from(character))),
        }
    }
    quoted.push('"');
    quoted.into()
}

/// Whether every dialect reads this as text when it has no quotes.
fn is_surely_text(text: &str) -> bool {
    let after_digits = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let starts_well = if after_digits.len() < text.len() {
        // Quantities such as 100m and 2Gi; dates, times and versions get quotes.
        matches!(after_digits.len(), 1 | 2) && after_digits.bytes().all(|byte| byte.is_ascii_alphabetic())
    } else {
        text.starts_with(|character: char| character.is_ascii_alphabetic() || character == '/')
    };
    starts_well
        && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && matches!(Scalar::plain(text.to_ascii_lowercase().into()), Scalar::Text(_))
}

/// YAML 1.1 takes U+0085, U+2028 and U+2029 for line ends.
fn needs_no_escape(character: char) -> bool {
    is_printable(character) && !matches!(character, '\t' | '\n' | '\u{85}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}')
}
