//! Where kubectl's syntax is not YAML 1.2, the edit that says the same thing in YAML 1.2.
//!
//! Only the parser knows whether a `#` or a `\'` is inside a string, so edits are found from its
//! errors and events, and the document is then parsed again. No edit adds or removes a line.

use std::ops::Range;

use granit_parser::{ErrorKind, Event, ScalarStyle, ScanError};

pub(super) struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

fn replace(range: Range<usize>, text: impl Into<String>) -> Option<Edit> {
    Some(Edit { range, text: text.into() })
}

fn space(at: usize) -> Option<Edit> {
    replace(at..at, " ")
}

/// For what kubectl accepts and the parser refuses.
pub(super) fn after_error(text: &str, error: &ScanError, in_flow: bool) -> Option<Edit> {
    let at = error.marker().byte_offset()?;
    let rest = text.get(at..)?;
    let line_start = text[..at].rfind('\n').map_or(0, |end| end + 1);
    match error.kind() {
        // key: "value"# comment
        ErrorKind::CommentNotSeparated if rest.starts_with('#') => space(at),
        // "it\'s"
        ErrorKind::UnknownQuotedScalarEscape => {
            let mut escapes = rest.bytes().enumerate().skip(usize::from(rest.starts_with('"')));
            loop {
                match escapes.next()? {
                    (_, b'"') => return None,
                    (backslash, b'\\') if escapes.next()?.1 == b'\'' => {
                        return replace(at + backslash..at + backslash + 1, "");
                    }
                    _ => {}
                }
            }
        }
        // [tar, -f, -]
        ErrorKind::PlainScalarStartsWithDashFlowIndicator if rest.starts_with('-') => replace(at..at + 1, "'-'"),
        // A `|` on a line of its own, no deeper than its key.
        ErrorKind::SimpleKeyExpected if rest.starts_with(['|', '>']) && text[line_start..at].trim().is_empty() => {
            space(at)
        }
        // *anchor: value
        ErrorKind::UnknownAnchor | ErrorKind::SimpleKeyExpected if rest.starts_with('*') => end_of_name(text, at),
        // JSON that is indented with tabs, inside YAML.
        ErrorKind::TabInBlockIndentation if in_flow => {
            let indentation = text[line_start..].bytes().take_while(|byte| b" \t".contains(byte)).count();
            let indentation = line_start..line_start + indentation;
            text[indentation.clone()]
                .contains('\t')
                .then(|| replace(indentation.clone(), " ".repeat(indentation.len())))?
        }
        _ => None,
    }
}

/// For what the parser accepts with another meaning. `span` is the event's place in `text`.
pub(super) fn after_event(text: &str, event: &Event, span: Range<usize>, in_flow: bool) -> Option<Edit> {
    match event {
        Event::Anchor { .. } => end_of_name(text, span.start),
        Event::Scalar { style: ScalarStyle::Plain { .. }, value, .. } if in_flow => {
            let (source, after) = (text.get(span.clone())?, &text.as_bytes()[span.end..]);
            if source.is_empty() || source.chars().next() != value.chars().next() {
                // An absent value borrows its place from a neighbour.
                None
            } else if source.starts_with('?') {
                // {?key: value}
                space(span.start + 1)
            } else if matches!(after, [b':', b',' | b']' | b'}', ..]) {
                // [chown, user:]
                replace(span.start..span.end + 1, format!("'{}:'", source.replace('\'', "''")))
            } else {
                None
            }
        }
        _ => None,
    }
}

/// The name of an anchor or alias, which starts after `at`, ends before a `:` or a `?`.
fn end_of_name(text: &str, at: usize) -> Option<Edit> {
    let name = text.get(at + 1..)?;
    let length = name.find(|character: char| !character.is_ascii_alphanumeric() && !"_-".contains(character))?;
    (length > 0 && name[length..].starts_with([':', '?'])).then(|| space(at + 1 + length))?
}
