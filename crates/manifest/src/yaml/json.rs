//! JSON values one after another, which kubectl reads although they are not YAML.

use serde_json::{Deserializer, Value, value::RawValue};

use super::{Document, Error, MAX_DEPTH, scalar, tape::Spent, text::count_line_ends};

/// The text that is left for the YAML reader, and the line on which it starts.
pub(super) struct Rest<'a> {
    pub text: &'a str,
    pub line: usize,
}

/// Reads the JSON values at the start of `text`.
///
/// A brace also opens a YAML flow mapping, and a JSON document may be followed by `---`. So, as in
/// kubectl, only a second JSON value makes the whole input JSON.
pub(super) fn read_leading<'a>(
    text: &'a str,
    spent: &mut Spent,
    documents: &mut Vec<Document>,
) -> Result<Rest<'a>, Error> {
    let mut rest = Rest { text, line: 1 };
    loop {
        let start = rest.text.trim_start_matches([' ', '\t', '\n']);
        let line = rest.line + count_line_ends(&rest.text[..rest.text.len() - start.len()]);
        let surely_json = documents.len() > 1;
        if start.is_empty() {
            return Ok(Rest { text: start, line });
        }
        if !start.starts_with('{') && !surely_json {
            return Ok(rest);
        }
        let invalid = |error| syntax_error(line, &error);
        let source = match Deserializer::from_str(start).into_iter::<&RawValue>().next() {
            Some(Ok(raw)) => raw.get(),
            Some(Err(error)) if surely_json => return Err(invalid(error)),
            _ => return Ok(rest),
        };
        check_limits(source, line, spent)?;
        let mut value = serde_json::from_str(source).map_err(invalid)?;
        settle_numbers(&mut value);
        documents.push(Document { line, value });
        rest = Rest { text: &start[source.len()..], line: line + count_line_ends(source) };
    }
}

fn syntax_error(first_line: usize, error: &serde_json::Error) -> Error {
    let text = error.to_string();
    let reason = text.split(" at line ").next().unwrap_or_default();
    Error::new(first_line + error.line().saturating_sub(1), format!("invalid JSON: {reason}"))
}

/// Measures valid JSON before any memory is spent on it.
fn check_limits(source: &str, mut line: usize, spent: &mut Spent) -> Result<(), Error> {
    let (mut depth, mut in_string) = (0, false);
    let mut is_in_top_list = false;
    let mut bytes = source.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' if !in_string && depth == 1 => {
                in_string = true;
                spent.is_in_items = source[at..].starts_with("\"items\"");
            }
            b'"' => in_string = !in_string,
            b'\\' => drop(bytes.next()),
            _ if in_string => {}
            b'\n' => line += 1,
            b'}' | b']' => depth -= 1,
            b',' | b':' => spent.nodes += 1,
            b'{' | b'[' => {
                if byte == b'{' {
                    spent.count_map(depth, is_in_top_list && depth == 2);
                }
                if depth == 1 {
                    is_in_top_list = byte == b'[';
                }
                spent.nodes += 1;
                depth += 1;
            }
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(Error::too_deep(line));
        }
        spent.check(line)?;
    }
    Ok(())
}

/// Gives each number the one form that it has after a trip through the API server.
fn settle_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(settle_numbers),
        Value::Object(fields) => fields.values_mut().for_each(settle_numbers),
        Value::Number(number) if !number.is_i64() => {
            if let Some(settled) = number.as_f64().and_then(scalar::number) {
                *number = settled;
            }
        }
        _ => {}
    }
}
