//! Notes which files gave objects, and which may have been meant to.
//!
//! Argo CD passes over a file that does not look like a manifest, and so must Swell. But the objects of a damaged file
//! would then seem to have left Git. The planner decides from these notes whether it may prune.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use swell_manifest::{Digest, Object, yaml};

/// Only a manifest is likely to have one of these at the start of a line.
static MANIFEST_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^["']?(apiVersion|kind|metadata|spec|data|stringData|rules|subjects|webhooks)["']?\s*:"#)
        .expect("the pattern is valid")
});

const RUN_TOGETHER: &str = "has two objects with no --- between them";

/// What became of the files of one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Files {
    /// Digests of the paths of those that gave objects.
    pub gave_objects: Vec<u64>,
    pub passed_over: Vec<PassedOver>,
}

/// A file with content that gave no object, or fewer than it seems to hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassedOver {
    pub path: String,
    /// Completes "The file …". It is empty if the file looks like any other YAML, and never quotes the file.
    pub problem: String,
}

/// What the YAML reader made of a file.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    documents: usize,
    has_only_objects: bool,
    has_bare_list: bool,
    has_text: bool,
}

impl Shape {
    pub(super) fn of(documents: &[yaml::Document]) -> Self {
        let values = || documents.iter().map(|document| &document.value);
        Self {
            documents: documents.len(),
            has_only_objects: values().all(|value| !value.kind().is_empty()),
            has_bare_list: values().any(|value| value.kind() == "List" && value.get("items").is_none()),
            has_text: values().any(|value| value.is_string()),
        }
    }
}

impl Files {
    /// Takes in a file of a directory source, and returns a warning if it is plainly damaged. `shape` is `None` for
    /// invalid YAML, which has a warning of its own.
    pub(super) fn note(
        &mut self,
        path: &str,
        content: &[u8],
        shape: Option<Shape>,
        gave_objects: bool,
    ) -> Option<String> {
        if gave_objects {
            self.gave_objects.push(Digest::of_bytes(path).short());
        }
        let text = yaml::decode(content);
        let (problem, is_plain) = match shape {
            None => ("is not valid YAML".into(), false),
            Some(shape) if count_kinds(&text) > shape.documents => (RUN_TOGETHER.into(), true),
            Some(shape) if shape.has_bare_list => ("has a List with no items".into(), true),
            Some(shape) if shape.has_only_objects => return None,
            Some(_) if MANIFEST_FIELD.is_match(&text) && !path.ends_with("Chart.yaml") => {
                let has = |field: &str| text.lines().any(|line| line.starts_with(field));
                ("looks like a manifest, but has no kind".into(), has("apiVersion:") && has("metadata:"))
            }
            Some(shape) if shape.has_text => ("holds only text".into(), false),
            Some(_) => (String::new(), false),
        };
        let warning = is_plain.then(|| format!("{path} {problem}"));
        self.passed_over.push(PassedOver { path: path.to_owned(), problem });
        warning
    }

    /// For a chart: the templates whose output runs two objects together, of which only the last is read.
    pub(super) fn of_output(output: &[u8]) -> Self {
        let text = String::from_utf8_lossy(output);
        let runs_together = |document: &&str| count_kinds(document) > 1;
        let note = |document: &str| PassedOver {
            path: document.lines().find_map(|line| line.strip_prefix("# Source: ")).unwrap_or("the output").to_owned(),
            problem: RUN_TOGETHER.into(),
        };
        Self { passed_over: text.split("\n---").filter(runs_together).map(note).collect(), ..Self::default() }
    }
}

fn count_kinds(text: &str) -> usize {
    text.lines().filter(|line| line.starts_with("kind:")).count()
}
