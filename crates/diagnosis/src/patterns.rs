//! Known messages, and what each means.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::{Finding, Severity};

/// `cause` and `next` may name the groups of `match`, as `${name}`. The group `field` is the finding's field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    code: String,
    r#match: Vec<String>,
    cause: String,
    next: String,
}

/// Explains the messages that one table knows.
pub struct Patterns(Vec<(Entry, Vec<Regex>)>);

/// Why the API server refused a write.
pub static REFUSALS: LazyLock<Patterns> = LazyLock::new(|| Patterns::read(include_str!("patterns/refusals.yaml")));
/// Why an Application cannot be compared.
pub static ERRORS: LazyLock<Patterns> = LazyLock::new(|| Patterns::read(include_str!("patterns/errors.yaml")));
/// Why a Pod does not run. Each cause continues a sentence.
pub static PODS: LazyLock<Patterns> = LazyLock::new(|| Patterns::read(include_str!("patterns/pods.yaml")));

impl Patterns {
    fn read(text: &str) -> Self {
        let table = swell_manifest::yaml::read_one(text.as_bytes()).expect("a test reads every table");
        let entries = Vec::<Entry>::deserialize(&table["patterns"]).expect("a test reads every table");
        let compile = |pattern: &String| Regex::new(&format!("(?s){pattern}")).expect("a test reads every table");
        let compiled = entries.into_iter().map(|entry| {
            let patterns = entry.r#match.iter().map(compile).collect();
            (entry, patterns)
        });
        Self(compiled.collect())
    }

    /// The first that matches wins.
    pub fn explain(&'static self, message: &str) -> Option<Finding> {
        self.0.iter().find_map(|(entry, patterns)| {
            let groups = patterns.iter().find_map(|pattern| pattern.captures(message))?;
            let [cause, next] = [&entry.cause, &entry.next].map(|template| {
                let mut text = String::new();
                groups.expand(template, &mut text);
                text
            });
            let field = groups.name("field").map_or("", |field| field.as_str().trim_start_matches('.')).into();
            Some(Finding { field, ..Finding::new(&entry.code, Severity::Critical, cause, next) })
        })
    }
}

#[test]
fn every_group_that_a_text_names_is_in_each_of_its_patterns() {
    let reference = Regex::new(r"\$\{(\w+)\}").unwrap();
    for (entry, patterns) in [&REFUSALS, &ERRORS, &PODS].into_iter().flat_map(|table| &table.0) {
        for group in reference.captures_iter(&format!("{} {}", entry.cause, entry.next)) {
            let has_it = |pattern: &Regex| pattern.capture_names().flatten().any(|name| name == &group[1]);
            assert!(patterns.iter().all(has_it), "{}: {}", entry.code, &group[1]);
        }
    }
}
