//! The system-wide rules in `argocd-cm`.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use swell_manifest::yaml;

use super::{KnownTypeField, Rule, Rules};

const COMBINED_KEY: &str = "resource.customizations";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Setting {
    json_pointers: Option<Vec<String>>,
    jq_path_expressions: Option<Vec<String>>,
    managed_fields_managers: Option<Vec<String>>,
}

/// Reads the rules from the data of `argocd-cm`. Each problem names its key.
///
/// The rules that are returned compile without problems, so none is blamed on an Application.
pub fn rules_from_settings(settings: &BTreeMap<String, String>) -> (Vec<Rule>, Vec<String>) {
    let (mut rules, mut problems) = (Vec::new(), Vec::new());
    for ((group, kind), (origin, value)) in customizations(settings, "ignoreDifferences") {
        let mut report = |problem: &str| problems.push(format!("{origin}: {problem}"));
        let Ok(setting) = parse::<Setting>(value).map_err(|problem| report(&problem)) else {
            continue;
        };
        let mut works = |rule: Rule| Rules::compile(vec![rule]).1.iter().map(|problem| report(problem)).count() == 0;
        let bare = Rule { group, kind, ..Rule::default() };
        if !works(bare.clone()) {
            continue;
        }
        let mut json_pointers = setting.json_pointers.unwrap_or_default();
        json_pointers.retain(|pointer| works(Rule { json_pointers: vec![pointer.clone()], ..bare.clone() }));
        let mut jq_path_expressions = setting.jq_path_expressions.unwrap_or_default();
        jq_path_expressions.retain(|text| works(Rule { jq_path_expressions: vec![text.clone()], ..bare.clone() }));
        let managed_fields_managers = setting.managed_fields_managers.unwrap_or_default();
        rules.push(Rule { json_pointers, jq_path_expressions, managed_fields_managers, ..bare });
    }
    for ((group, kind), (origin, value)) in customizations(settings, "knownTypeFields") {
        let mut report = |problem: &str| problems.push(format!("{origin}: {problem}"));
        let Ok(mut known_type_fields) = parse::<Vec<KnownTypeField>>(value).map_err(|problem| report(&problem)) else {
            continue;
        };
        let bare = Rule { group, kind, ..Rule::default() };
        known_type_fields.retain(|field| {
            let rule = Rule { known_type_fields: vec![field.clone()], ..bare.clone() };
            Rules::compile(vec![rule]).1.iter().map(|problem| report(problem)).count() == 0
        });
        if !known_type_fields.is_empty() {
            rules.push(Rule { known_type_fields, ..bare });
        }
    }
    (rules, problems)
}

/// The customizations with this name by group and kind, each with where it stands. A key for one kind replaces that
/// kind's entry in the combined key.
fn customizations(settings: &BTreeMap<String, String>, name: &str) -> BTreeMap<(String, String), (String, Value)> {
    let mut found = BTreeMap::new();
    let mut add = |(group, kind): (&str, &str), origin: String, value: Value| {
        found.insert((group.to_owned(), kind.to_owned()), (origin, value));
    };
    // The health checks read these keys too, and report those that are malformed as a whole.
    if let Some(Ok(Value::Object(entries))) = settings.get(COMBINED_KEY).map(|text| yaml::read_one(text.as_bytes())) {
        for (target, entry) in &entries {
            if let Some(setting) = entry.get(name) {
                add(
                    target.split_once('/').unwrap_or(("", target)),
                    format!("{COMBINED_KEY}: {target}"),
                    setting.clone(),
                );
            }
        }
    }
    let prefix = format!("{COMBINED_KEY}.{name}.");
    for (key, text) in settings {
        let target = match key.strip_prefix(&prefix) {
            Some("all") => ("*", "*"),
            Some(subject) => subject.split_once('_').unwrap_or(("", subject)),
            None => continue,
        };
        add(target, key.clone(), text.as_str().into());
    }
    found
}

fn parse<T: DeserializeOwned + Default>(value: Value) -> Result<T, String> {
    let value = match value {
        Value::String(text) => yaml::read_one(text.as_bytes()).map_err(|error| error.to_string())?,
        other => other,
    };
    serde_json::from_value::<Option<T>>(value).map(Option::unwrap_or_default).map_err(|error| error.to_string())
}
