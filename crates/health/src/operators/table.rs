//! Reads and applies `table.yaml`, whose head explains its form.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::Deserialize;
use serde_json::Value;
use swell_manifest::{Object, yaml};

use super::conventions::explain;
use crate::{Health, Status, condition::Condition};

static TABLE: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let rows = yaml::read_one(include_bytes!("table.yaml")).expect("the table is YAML");
    serde_json::from_value(rows).expect("the table has the form of its rows")
});

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Row {
    /// Kinds, by group.
    kinds: BTreeMap<String, Vec<String>>,
    #[serde(default = "yes")]
    pub always_reports: bool,
    /// The field that suspends these kinds, for the suspend and resume actions.
    pub suspend_flag: Option<String>,
    passive_if: Option<BTreeMap<String, Expected>>,
    #[serde(default)]
    rules: Vec<Rule>,
}

fn yes() -> bool {
    true
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    #[serde(rename = "if")]
    tests: BTreeMap<String, Expected>,
    then: Status,
    /// The message, where the first test's own would not explain it.
    say: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Expected {
    AnyOf(Vec<Value>),
    Below { below: String },
    Unlike { unlike: String },
    One(Value),
}

impl Row {
    pub fn find(group: &str, kind: &str) -> Option<&'static Self> {
        let lists = |row: &&Self| {
            row.kinds
                .iter()
                .any(|(pattern, kinds)| fits(pattern, group) && kinds.iter().any(|pattern| fits(pattern, kind)))
        };
        TABLE.iter().find(lists)
    }

    pub fn is_passive(&self, object: &Value) -> bool {
        let holds = |(subject, expected): (&String, &Expected)| test(object, subject, expected).is_some();
        self.passive_if.as_ref().is_some_and(|tests| tests.iter().all(holds))
    }

    pub fn apply(&self, object: &Value) -> Option<Health> {
        self.rules.iter().find_map(|rule| {
            let findings: Vec<String> =
                rule.tests.iter().map(|(subject, expected)| test(object, subject, expected)).collect::<Option<_>>()?;
            let finding = findings.into_iter().rfind(|finding| !finding.is_empty());
            Some(rule.then.because(rule.say.clone().or(finding).unwrap_or_default()))
        })
    }
}

/// What was found, in words, if the test holds.
fn test(object: &Value, subject: &str, expected: &Expected) -> Option<String> {
    if !subject.starts_with('/') {
        let (name, asks_reason) = subject.strip_suffix(".reason").map_or((subject, false), |name| (name, true));
        let Some(condition) = Condition::find(object, name) else {
            return expected.accepts(object, "", &Value::Null).then(String::new);
        };
        let actual = match condition.holds {
            _ if asks_reason => condition.reason.into(),
            Some(holds) => holds.into(),
            None => Value::from("Unknown"),
        };
        return expected.accepts(object, "", &actual).then(|| condition.gives(Status::Unknown).message);
    }
    let mut places = Vec::new();
    expand(object, "", subject, &mut places);
    let (pointer, actual) = places.into_iter().find(|(pointer, actual)| expected.accepts(object, pointer, actual))?;
    let field = pointer.rsplit('/').next().unwrap_or_default();
    Some(match (expected, actual) {
        (Expected::Below { below: other }, _) => {
            format!(
                "{field} is {} of {}",
                actual.as_i64().unwrap_or(0),
                other_field(object, &pointer, other).unwrap_or(&Value::Null)
            )
        }
        (_, Value::String(text)) => explain(object, &pointer, text),
        (_, Value::Bool(_) | Value::Number(_)) => explain(object, &pointer, &actual.to_string()),
        _ => String::new(),
    })
}

/// Finds the values at `rest`, in which a `*` step stands for every item or field.
fn expand<'a>(object: &'a Value, done: &str, rest: &str, places: &mut Vec<(String, &'a Value)>) {
    let Some((before, after)) = rest.split_once("/*") else {
        let pointer = format!("{done}{rest}");
        let value = object.at(&pointer).unwrap_or(&Value::Null);
        return places.push((pointer, value));
    };
    let parent = format!("{done}{before}");
    let steps: Vec<String> = match object.at(&parent) {
        Some(Value::Array(items)) => (0..items.len()).map(|index| index.to_string()).collect(),
        Some(Value::Object(fields)) => fields.keys().map(|key| key.replace('~', "~0").replace('/', "~1")).collect(),
        _ => Vec::new(),
    };
    for step in steps {
        expand(object, &format!("{parent}/{step}"), after, places);
    }
}

impl Expected {
    fn accepts(&self, object: &Value, pointer: &str, actual: &Value) -> bool {
        // A counter that is zero is left out.
        let count = actual.as_i64().unwrap_or(0);
        match self {
            Self::AnyOf(choices) => choices.iter().any(|choice| is(actual, choice)),
            Self::Below { below } => {
                other_field(object, pointer, below).and_then(Value::as_i64).is_some_and(|bound| count < bound)
            }
            Self::Unlike { unlike } => other_field(object, pointer, unlike)
                .is_some_and(|other| !is_empty(actual) && !is_empty(other) && other != actual),
            Self::One(choice) => is(actual, choice),
        }
    }
}

/// The field that a test at `pointer` compares with.
fn other_field<'a>(object: &'a Value, pointer: &str, other: &str) -> Option<&'a Value> {
    if other.starts_with('/') { object.at(other) } else { object.at(pointer.rsplit_once('/')?.0)?.get(other) }
}

fn is(actual: &Value, choice: &Value) -> bool {
    match (choice, actual) {
        (Value::Null, _) => is_empty(actual),
        (Value::String(pattern), _) if pattern == "*" => !is_empty(actual),
        (Value::String(pattern), Value::String(text)) => fits(pattern, text),
        _ => choice == actual,
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Equality, but for a `*` at either end of the pattern.
fn fits(pattern: &str, text: &str) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => text.contains(pattern.trim_matches('*')),
        (Some(end), None) => text.ends_with(end),
        (None, Some(start)) => text.starts_with(start),
        (None, None) => pattern == text,
    }
}
