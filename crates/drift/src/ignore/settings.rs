//! The system-wide rules in `argocd-cm`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use swell_manifest::yaml;

use super::{Rule, Rules};

const COMBINED_KEY: &str = "resource.customizations";
const KEY_PREFIX: &str = "resource.customizations.ignoreDifferences.";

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
    // By group and kind. A key for one kind replaces that kind's entry in the combined key.
    let mut sources: BTreeMap<(String, String), (String, Value)> = BTreeMap::new();
    let mut add = |(group, kind): (&str, &str), origin, value| {
        sources.insert((group.to_owned(), kind.to_owned()), (origin, value))
    };
    // The health checks read these keys too, and report those that are malformed as a whole.
    if let Some(Ok(Value::Object(entries))) = settings.get(COMBINED_KEY).map(|text| yaml::read_one(text.as_bytes())) {
        for (target, entry) in &entries {
            if let Some(setting) = entry.get("ignoreDifferences") {
                add(
                    target.split_once('/').unwrap_or(("", target)),
                    format!("{COMBINED_KEY}: {target}"),
                    setting.clone(),
                );
            }
        }
    }
    for (key, text) in settings {
        let target = match key.strip_prefix(KEY_PREFIX) {
            Some("all") => ("*", "*"),
            Some(subject) => subject.split_once('_').unwrap_or(("", subject)),
            None => continue,
        };
        add(target, key.clone(), text.as_str().into());
    }

    let (mut rules, mut problems) = (Vec::new(), Vec::new());
    for ((group, kind), (origin, value)) in sources {
        let mut report = |problem: &str| problems.push(format!("{origin}: {problem}"));
        let Ok(setting) = parse(value).map_err(|problem| report(&problem)) else {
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
    (rules, problems)
}

fn parse(value: Value) -> Result<Setting, String> {
    let value = match value {
        Value::String(text) => yaml::read_one(text.as_bytes()).map_err(|error| error.to_string())?,
        other => other,
    };
    serde_json::from_value::<Option<Setting>>(value).map(Option::unwrap_or_default).map_err(|error| error.to_string())
}
