//! Tables, documents and prompts.

use std::{
    io::{IsTerminal, Read, Write},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::Value;
use swell_manifest::{Object, yaml};

use crate::usage;

/// A format says how an answer is printed.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Wide,
    Name,
    Json,
    Yaml,
}

/// This flag chooses the format.
#[derive(clap::Args)]
pub struct Output {
    #[arg(short, long, default_value = "wide")]
    pub output: Format,
}

impl Output {
    /// Prints a document, if that is what was asked for.
    pub fn document(&self, value: &Value) -> bool {
        match self.output {
            Format::Json => say!("{value:#}"),
            Format::Yaml => say!("{}", yaml::write(value).trim_end()),
            Format::Wide | Format::Name => return false,
        }
        true
    }

    /// A row's first cell is its name.
    pub fn list<const N: usize>(&self, items: &[Value], head: [&str; N], row: impl Fn(&Value) -> [String; N]) {
        if self.output == Format::Name {
            items.iter().for_each(|item| say!("{}", row(item)[0]));
        } else if !self.document(&items.into()) {
            table(head, items.iter().map(row));
        }
    }

    pub fn one<const N: usize>(&self, item: &Value, head: [&str; N], row: impl Fn(&Value) -> [String; N]) {
        if !self.document(item) {
            self.list(std::slice::from_ref(item), head, row);
        }
    }
}

/// Messages and logs come from tenants' objects, and must not steer a terminal.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|character| if character.is_control() && !"\n\t".contains(character) { '\u{fffd}' } else { character })
        .collect()
}

pub fn line(text: &str) {
    let mut out = std::io::stdout();
    let text = if out.is_terminal() { &printable(text) } else { text };
    if writeln!(out, "{text}").is_err() {
        // As a shell reports SIGPIPE.
        std::process::exit(141);
    }
}

pub fn table_lines<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows = std::iter::once(head.map(String::from)).chain(rows);
    let rows: Vec<_> = rows.map(|row| row.map(|cell| cell.replace('\n', " "))).collect();
    let widths: [_; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default().min(200)
    });
    let join =
        |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| join(row).trim_end().to_owned()).collect()
}

pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    table_lines(head, rows).iter().for_each(|text| line(text));
}

/// The values at these pointers as text, with lists joined by commas.
pub fn cells<const N: usize>(value: &Value, pointers: [&str; N]) -> [String; N] {
    pointers.map(|pointer| value.pointer(pointer).map(cell).unwrap_or_default())
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(cell).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// Such as `Deployment prod/web`, for anything with a kind, a namespace and a name.
pub fn title(resource: &Value) -> String {
    match cells(resource, ["/kind", "/namespace", "/name"]) {
        [kind, namespace, name] if namespace.is_empty() => format!("{kind} {name}"),
        [kind, namespace, name] => format!("{kind} {namespace}/{name}"),
    }
}

/// One differing field, and who last set its live value.
pub fn field_change(change: &Value) -> String {
    let side =
        |key| change.get(key).filter(|value| !value.is_null()).map_or_else(|| "(absent)".into(), Value::to_string);
    let [managers] = cells(change, ["/managers"]);
    let who = if managers.is_empty() { String::new() } else { format!("  (last set by {managers})") };
    format!("{}: {} -> {}{who}", change.str_at("/path"), side("live"), side("desired"))
}

pub fn prompt(question: &str, hidden: bool) -> Result<String> {
    let echo = |setting| (hidden && std::io::stdin().is_terminal()).then(|| Command::new("stty").arg(setting).status());
    eprint!("{question}");
    let mut answer = String::new();
    echo("-echo");
    let read = std::io::stdin().read_line(&mut answer);
    if echo("echo").is_some() {
        eprintln!();
    }
    if read? == 0 {
        return Err(usage("no answer on standard input: give it as a flag"));
    }
    Ok(answer.trim_end_matches(['\r', '\n']).to_owned())
}

/// Asks only on a terminal.
pub fn confirm(question: &str) -> Result<bool> {
    Ok(!std::io::stdin().is_terminal()
        || ["y", "yes"].contains(&prompt(&format!("{question} [y/n] "), false)?.to_lowercase().as_str()))
}

/// Reads a file, or standard input for `-`.
fn read_bytes(path: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = if path == "-" { std::io::stdin().read_to_end(&mut bytes).map(|_| bytes) } else { std::fs::read(path) };
    read.map_err(|error| usage(format!("cannot read {path}: {error}")))
}

pub fn read_text(path: &str) -> Result<String> {
    let bytes = read_bytes(path)?;
    let text = yaml::decode_strict(&bytes).map_err(|error| usage(format!("cannot read {path}: {error}")))?;
    Ok(text.into_owned())
}

/// The objects in a YAML or JSON file, which must all be of this kind. `-` is standard input.
pub fn read_objects(path: &str, kind: &str) -> Result<Vec<Value>> {
    let documents = yaml::read_documents(&read_bytes(path)?)
        .map_err(|error| usage(error.to_string()))
        .with_context(|| path.to_owned())?;
    match documents.iter().find(|document| !document.value.is_object() || !["", kind].contains(&document.value.kind()))
    {
        Some(other) => Err(usage(format!("{path}, line {}: expected an object of kind {kind}", other.line))),
        None if documents.is_empty() => Err(usage(format!("{path} holds no {kind}"))),
        None => Ok(documents.into_iter().map(|document| document.value).collect()),
    }
}

/// Parses an argument of the form `KEY=VALUE`.
pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

/// Parses an argument that is one of Go's durations, or a number of days.
pub fn seconds(text: &str) -> Result<u64> {
    match text.strip_suffix('d').and_then(|days| days.parse::<u32>().ok()) {
        Some(days) => Ok(u64::from(days) * 86_400),
        // Rounded up, since 0 means for ever.
        None => Ok(swell_api::parse_duration(text)?.as_secs_f64().ceil() as u64),
    }
}
