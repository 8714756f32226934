//! Turns the parser's events into documents.

use std::borrow::Cow;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StructureStyle, Tag};

use super::{
    Document, Error,
    respell::{self, Edit},
    scalar::Scalar,
    tape::{Node, Spent, Tape},
    text::{count_line_ends, is_printable},
};

/// The bytes that may be parsed again after edits: a thousand edits in a document of 60 KB.
const MAX_READ_AGAIN: usize = 32 << 20;

/// Appends the documents of `text`, which starts on `first_line` of its file.
pub(super) fn read(
    text: &str,
    first_line: usize,
    spent: &mut Spent,
    documents: &mut Vec<Document>,
) -> Result<(), Error> {
    if let Some(at) = text.find(|character| !is_printable(character)) {
        return Err(Error::new(
            first_line + count_line_ends(&text[..at]),
            "a control character; remove it, or write it as an escape in double quotes",
        ));
    }
    let mut text = Cow::Borrowed(text);
    let mut start = Checkpoint { offset: 0, line: first_line, documents: documents.len(), spent: *spent };
    let mut effort = 0;
    loop {
        let from = start.offset;
        let Some((edit, line)) = read_from(&text[from..], &mut start, spent, documents)? else {
            return Ok(());
        };
        effort += (from + edit.range.end).saturating_sub(start.offset) + text.len() / 64;
        if effort > MAX_READ_AGAIN {
            return Err(Error::new(
                line,
                "too many spellings that are not standard YAML, like this one; quote or space them",
            ));
        }
        text.to_mut().replace_range(from + edit.range.start..from + edit.range.end, &edit.text);
        documents.truncate(start.documents);
        *spent = start.spent;
    }
}

/// The start of a document, to which reading returns after an edit.
struct Checkpoint {
    offset: usize,
    line: usize,
    documents: usize,
    spent: Spent,
}

/// Reads `text`, which begins at `start`, to its end or to a line that needs an edit.
fn read_from(
    text: &str,
    start: &mut Checkpoint,
    spent: &mut Spent,
    documents: &mut Vec<Document>,
) -> Result<Option<(Edit, usize)>, Error> {
    let options = granit_parser::options! {
        emit_comments: false,
        emit_anchor_events: true,
        block_scalar_eof_without_line_feed: true,
        block_scalar_indent_at_least_one: true,
    };
    let (first_offset, first_line) = (start.offset, start.line);
    let mut tape = Tape::default();
    let mut flow_depth = 0_usize;
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = match event {
            Ok(event) => event,
            Err(error) => {
                let refusal = syntax_error(first_line, &error);
                let line = refusal.line;
                return respell::after_error(text, &error, flow_depth > 0)
                    .map(|edit| Some((edit, line)))
                    .ok_or_else(|| with_hint(refusal, text, first_line));
            }
        };
        let line = first_line + span.start.line().saturating_sub(1);
        let bytes = span.byte_range().unwrap_or_default();
        if let Some(edit) = respell::after_event(text, &event, bytes.clone(), flow_depth > 0) {
            return Ok(Some((edit, line)));
        }
        if let Event::SequenceStart { style, .. } | Event::MappingStart { style, .. } = &event {
            flow_depth += usize::from(flow_depth > 0 || *style == StructureStyle::Flow);
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let bytes = value.len();
                if tape.depth() == 1 {
                    spent.is_in_items = value == "items";
                }
                let node = scalar_node(value, style, tag.as_deref()).map_err(|message| Error::new(line, message))?;
                tape.scalar(node, bytes, anchor_id, line);
            }
            Event::SequenceStart { anchor_id, .. } => tape.open(Node::Sequence, anchor_id, line)?,
            Event::MappingStart { anchor_id, .. } => {
                spent.count_map(tape.depth(), tape.is_in_list());
                tape.open(Node::Mapping, anchor_id, line)?;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                flow_depth = flow_depth.saturating_sub(1);
                tape.close(line);
                continue;
            }
            Event::Alias { anchor_id, .. } => tape.alias(anchor_id, line, spent)?,
            Event::DocumentStart { explicit: true, .. } => {
                *start =
                    Checkpoint { offset: first_offset + bytes.start, line, documents: documents.len(), spent: *spent };
                continue;
            }
            Event::DocumentEnd { .. } => {
                documents.extend(std::mem::take(&mut tape).into_document()?);
                continue;
            }
            _ => continue,
        }
        spent.nodes += 1;
        spent.check(line)?;
    }
    Ok(None)
}

fn syntax_error(first_line: usize, error: &ScanError) -> Error {
    let line = first_line + error.marker().line().saturating_sub(1);
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => Error::too_deep(line),
        // The parser's own message would show the character.
        ErrorKind::UnexpectedCharacter { .. } => {
            Error::new(line, "a character that cannot start a value; quote the value")
        }
        ErrorKind::UnknownAnchor => Error::new(line, "an alias to an unknown anchor; quote a value that starts with *"),
        ErrorKind::TabInBlockIndentation => Error::new(line, "indented with a tab; use spaces"),
        kind => Error::new(line, kind.to_string()),
    }
}

/// Adds a likely cause that is hard to see, or that lies a little before the place of the error.
fn with_hint(mut error: Error, text: &str, first_line: usize) -> Error {
    let nearby = text.lines().zip(first_line..=error.line).skip((error.line - first_line).saturating_sub(2));
    let cause = |(content, line): (&str, usize)| match content.trim_start() {
        _ if content.contains('\u{A0}') => {
            Some(format!("line {line} has a no-break space; replace it with a plain one"))
        }
        start if start.starts_with("```") => Some(format!("line {line} is a Markdown fence; remove it")),
        start if start.starts_with("//") => Some(format!("line {line} is a // comment; YAML has # and JSON has none")),
        _ => None,
    };
    if let Some(cause) = nearby.filter_map(cause).last() {
        error.message = format!("{} ({cause})", error.message);
    }
    error
}

fn scalar_node<'a>(text: Cow<'a, str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Node<'a>, String> {
    let Some(tag) = tag else {
        return Ok(match style {
            ScalarStyle::Plain { .. } if text == "<<" => Node::Merge,
            ScalarStyle::Plain { .. } => Node::Scalar(Scalar::plain(text)),
            _ => Node::Scalar(Scalar::Text(text)),
        });
    };
    match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("merge") if text == "<<" => Ok(Node::Merge),
        Some(name) => Scalar::tagged(name, text).map(Node::Scalar),
        None => Ok(Node::Scalar(Scalar::Text(text))),
    }
}
