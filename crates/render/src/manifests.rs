//! Reads objects from files and from tools' output.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use swell_manifest::{Object, expand_lists, yaml};

use crate::{Error, OutputBudget, Result};

type Documents = std::result::Result<Vec<yaml::Document>, yaml::Error>;

const SKIP_MARK: &str = "+argocd:skip-file-rendering";

pub fn is_skipped(content: &[u8]) -> bool {
    yaml::decode(content).contains(SKIP_MARK)
}

/// A file of a directory source. YAML that was never meant as a manifest is passed over.
pub fn from_file(path: &str, content: &[u8], documents: Documents, warnings: &mut Vec<String>) -> Result<Vec<Value>> {
    let text = yaml::decode(content);
    // A manifest that is full of NUL bytes is an error too: leaving it out would prune its objects.
    let text = if text.contains('\0') { text.replace('\0', "").into() } else { text };
    let must_be_manifests =
        path.ends_with(".json") || ["apiVersion:", "kind:", "metadata:"].iter().all(|key| text.contains(key));
    let begins_with_object =
        |documents: &[yaml::Document]| documents.first().is_some_and(|first| !first.value.kind().is_empty());
    match documents {
        Ok(documents) if must_be_manifests || begins_with_object(&documents) => {
            objects(documents, |line| format!("{path}: line {line}"))
        }
        Ok(_) => Ok(Vec::new()),
        Err(error) => {
            let first = text.trim_start_matches("---").split("\n---").next().unwrap_or_default();
            if must_be_manifests || yaml::read_documents(first.as_bytes()).is_ok_and(|first| begins_with_object(&first))
            {
                return Err(Error::input(format!("{path}: {error}")));
            }
            warnings.push(format!(
                "{path} was left out: it does not look like a manifest, and is not valid YAML ({error})"
            ));
            Ok(Vec::new())
        }
    }
}

/// A file that must hold nothing but objects.
pub fn read_manifests(path: &str, content: &[u8]) -> Result<Vec<Value>> {
    from_documents(path, yaml::read_documents(content))
}

pub fn from_documents(path: &str, documents: Documents) -> Result<Vec<Value>> {
    let documents = documents.map_err(|error| Error::input(format!("{path}: {error}")))?;
    objects(documents, |line| format!("{path}: line {line}"))
}

/// Other faults, and files that are not YAML, are left to the tool that reads them.
pub fn refuse_alias_bomb(path: &str, content: &[u8]) -> Result<()> {
    static ANCHOR: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:^|[ \n\[{,])&[0-9A-Za-z_-]").expect("the pattern is valid"));
    if !ANCHOR.is_match(&yaml::decode(content)) {
        return Ok(());
    }
    match yaml::read_documents(content) {
        Err(error) if error.is_alias_bomb => Err(Error::input(format!("{path}: {error}"))),
        _ => Ok(()),
    }
}

/// What a tool printed.
pub fn from_output(tool: &str, output: &[u8], mut budget: OutputBudget) -> Result<Vec<Value>> {
    let place = |line: usize| {
        // Helm says which template each document came from.
        let text = String::from_utf8_lossy(output);
        match text.lines().take(line).filter_map(|line| line.strip_prefix("# Source: ")).last() {
            Some(template) => format!("the output of {template}"),
            None => format!("the output of {tool}: line {line}"),
        }
    };
    let documents = budget.read(output)?.map_err(|error| Error::input(error.message).within(place(error.line)))?;
    let objects = objects(documents, place)?;
    budget.add(&objects)?;
    Ok(objects)
}

/// Where in Helm's output the templates seem to start. Helm prints the files of `crds/` before them.
pub fn end_of_crds(output: &[u8]) -> usize {
    static SOURCE: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        let chart = r"[^/\n]+(?:/charts/[^/\n]+)*";
        regex::bytes::Regex::new(&format!("(?m)^---\n# Source: {chart}/(crds|templates)/"))
            .expect("the pattern is valid")
    });
    let starts: Vec<_> =
        SOURCE.captures_iter(output).map(|found| (found.get_match().start(), &found[1] == b"crds")).collect();
    let last_crd = starts.iter().rposition(|(_, is_crd)| *is_crd);
    last_crd.map_or(0, |index| starts.get(index + 1).map_or(output.len(), |(start, _)| *start))
}

/// What a Jsonnet file evaluates to: an object, or an array of them.
pub fn from_json(path: &str, output: Documents) -> Result<Vec<Value>> {
    let values = match output
        .map_err(|error| Error::input(error.message).within(path))?
        .pop()
        .map(|document| document.value)
        .unwrap_or_default()
    {
        Value::Array(values) => values,
        value => vec![value],
    };
    let documents = values.into_iter().filter(|value| !value.is_null()).map(|value| yaml::Document { line: 1, value });
    objects(documents.collect(), |_| path.to_owned())
}

fn objects(documents: Vec<yaml::Document>, place: impl Fn(usize) -> String) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for yaml::Document { line, value } in documents {
        for mut object in expand_lists(value) {
            // A hook needs no name. The planner knows what a hook is, and refuses any other object by this annotation.
            if is_nameless(&object) {
                object.set_annotation(swell_api::names::ORIGIN, place(line));
            } else {
                check(&object).map_err(|fault| Error::input(fault).within(place(line)))?;
            }
            objects.push(object);
        }
    }
    Ok(objects)
}

/// Whether the object lacks nothing but a name.
fn is_nameless(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let is_typed = !object.kind().is_empty() && !object.api_version().is_empty();
    is_typed && metadata.is_object() && metadata["name"].is_null() && metadata["generateName"].is_null()
}

pub(crate) fn check(object: &Value) -> std::result::Result<(), String> {
    let kind = object.kind();
    if kind.is_empty() {
        Err("not a Kubernetes object: it has no kind".into())
    } else if object.api_version().is_empty() {
        Err(format!("the {kind} has no apiVersion"))
    } else if object.name().is_empty() && object.str_at("/metadata/generateName").is_empty() {
        Err(format!("the {kind} has no metadata.name, or it is not text"))
    } else {
        Ok(())
    }
}
