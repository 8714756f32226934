//! `ignoreDifferences`: fields that are left out of the comparison, and on request out of a sync.

mod equivalent;
mod jq;
mod keep;
mod managers;
mod selection;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use globset::{Glob, GlobMatcher};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use swell_manifest::ObjectKey;

pub use equivalent::KnownTypeField;
pub use jq::{Budget, OverBudget};
use selection::Selection;
pub use settings::rules_from_settings;

/// One entry of an Application's `spec.ignoreDifferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    /// A glob. Empty is the core group, not every group.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// A glob.
    pub kind: String,
    /// Exact; empty for any.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Exact; empty for any.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub json_pointers: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jq_path_expressions: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub managed_fields_managers: Vec<String>,
    /// Fields that are compared by meaning. Only `argocd-cm` can name them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub known_type_fields: Vec<KnownTypeField>,
}

/// These rules are ready to run. A clone is cheap, and shares their jq budget.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    compiled: Arc<[Compiled]>,
    budget: Arc<Budget>,
}

#[derive(Debug)]
struct Compiled {
    group: Pattern,
    kind: Pattern,
    name: String,
    namespace: String,
    pointers: Vec<Vec<String>>,
    expressions: Vec<Arc<jq::Expression>>,
    managers: Vec<String>,
    known_types: Vec<(String, equivalent::Type)>,
}

impl Rules {
    /// Leaves out each pointer, expression or rule that cannot work, and says why.
    pub fn compile(mut rules: Vec<Rule>) -> (Self, Vec<String>) {
        let mut problems = Vec::new();
        let mut weight = 0;
        for rule in &mut rules {
            rule.jq_path_expressions.retain(|text| {
                weight += jq::weight(text);
                weight <= jq::MAX_WEIGHT
            });
        }
        if weight > jq::MAX_WEIGHT {
            let limit = "1000 of up to 128 bytes, or fewer longer ones";
            problems.push(format!("the jqPathExpressions are more than the limit of {limit}; the last are left out"));
        }
        let compiled = rules.into_iter().filter_map(|rule| Compiled::new(rule, &mut problems)).collect();
        (Self { compiled, budget: Arc::default() }, problems)
    }

    /// Makes the expressions spend from this budget instead of one of their own.
    pub fn with_budget(self, budget: Arc<Budget>) -> Self {
        Self { budget, ..self }
    }

    /// Whether [`Self::strip`] and [`Self::keep_live`] run jq for this object, and so may block for seconds.
    pub fn runs_jq(&self, key: &ObjectKey) -> bool {
        self.matching(key).any(|rule| !rule.expressions.is_empty())
    }

    pub fn applies_to(&self, key: &ObjectKey) -> bool {
        self.matching(key).next().is_some()
    }

    /// Removes the ignored fields from both objects, and spells alike the values that mean the same. `live` must still
    /// have its `managedFields`.
    ///
    /// Fails, changing nothing, if the expressions are over their budget.
    pub fn strip(&self, key: &ObjectKey, live: &mut Value, predicted: &mut Value) -> Result<(), OverBudget> {
        let [mut in_live, mut in_predicted] = self.select_with_jq(key, [live, predicted])?;
        for rule in self.matching(key) {
            for pointer in &rule.pointers {
                in_live.add(pointer);
                in_predicted.add(pointer);
            }
            let (theirs, ours) = managers::disputed(&rule.managers, live, predicted);
            in_live.merge(theirs);
            in_predicted.merge(ours);
        }
        in_live.remove_from(live);
        in_predicted.remove_from(predicted);
        in_live.merge(in_predicted);
        in_live.drop_emptied(live, predicted);
        equivalent::respell_built_in(key, predicted, live);
        for (path, r#type) in self.matching(key).flat_map(|rule| &rule.known_types) {
            equivalent::respell_at(path, *r#type, predicted, live);
        }
        Ok(())
    }

    /// Gives the ignored fields of `desired` their live values, for `RespectIgnoreDifferences`.
    ///
    /// A Secret's `stringData` must have been folded into `data`. Fails as [`Self::strip`] does.
    pub fn keep_live(&self, key: &ObjectKey, desired: &mut Value, live: &Value) -> Result<(), OverBudget> {
        let [mut in_desired, mut in_live] = self.select_with_jq(key, [desired, live])?;
        for rule in self.matching(key) {
            for pointer in &rule.pointers {
                // An index counts in the manifest, unless it points past the end of the list there.
                in_desired.add(pointer);
                if selection::resolve(desired, pointer).is_none()
                    && pointer.last().is_some_and(|step| step.parse::<usize>().is_ok())
                {
                    in_live.add(pointer);
                }
            }
            // What only live has is safe with its manager, and need not be sent.
            in_desired.merge(managers::disputed(&rule.managers, live, desired).1);
        }
        keep::keep_live(desired, &in_desired, live, &in_live);
        Ok(())
    }

    fn select_with_jq(&self, key: &ObjectKey, objects: [&Value; 2]) -> Result<[Selection; 2], OverBudget> {
        let expressions: Vec<_> = self.matching(key).flat_map(|rule| &rule.expressions).map(Arc::as_ref).collect();
        jq::select(&expressions, objects, &self.budget)
    }

    fn matching(&self, key: &ObjectKey) -> impl Iterator<Item = &Compiled> {
        let fits = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        self.compiled.iter().filter(move |rule| {
            rule.kind.matches(&key.kind)
                && rule.group.matches(&key.group)
                && fits(&rule.name, &key.name)
                && fits(&rule.namespace, &key.namespace)
        })
    }
}

impl Compiled {
    fn new(rule: Rule, problems: &mut Vec<String>) -> Option<Self> {
        let subject = if rule.group.is_empty() { rule.kind.clone() } else { format!("{}/{}", rule.group, rule.kind) };
        if rule.kind.is_empty() {
            problems.push("an ignoreDifferences entry has no kind; write \"*\" for every kind".to_owned());
            return None;
        }
        let mut report = |problem: String| problems.push(format!("ignoreDifferences for {subject}: {problem}"));
        let group = Pattern::new(&rule.group).map_err(&mut report).ok()?;
        let kind = Pattern::new(&rule.kind).map_err(&mut report).ok()?;
        let pointers =
            rule.json_pointers.iter().filter_map(|text| parse_pointer(text).map_err(&mut report).ok()).collect();
        let expressions = rule
            .jq_path_expressions
            .iter()
            .filter_map(|text| jq::Expression::compile(text).map_err(&mut report).ok())
            .collect();
        let mut known_types = Vec::new();
        for KnownTypeField { field, r#type: name } in rule.known_type_fields {
            match equivalent::Type::named(&name) {
                Some(known) => known_types.push((field, known)),
                None => problems.push(format!(
                    "the type {name:?} is not known: use core/Quantity, meta/v1/Duration, or one such as core/v1/PodSpec"
                )),
            }
        }
        Some(Self {
            known_types,
            group,
            kind,
            name: rule.name,
            namespace: rule.namespace,
            pointers,
            expressions,
            managers: rule.managed_fields_managers,
        })
    }
}

fn parse_pointer(text: &str) -> Result<Vec<String>, String> {
    let Some(path) = text.strip_prefix('/') else {
        return Err(format!("the JSON pointer {text:?} must start with a slash, as in /spec/replicas"));
    };
    let steps: Vec<_> = path.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
    if steps.len() > swell_manifest::yaml::MAX_DEPTH {
        return Err("a JSON pointer is deeper than any object".to_owned());
    }
    Ok(steps)
}

/// A glob costs a regular expression, and nearly every pattern is a plain name or a lone star.
#[derive(Debug)]
enum Pattern {
    Any,
    Exact(String),
    Glob(GlobMatcher),
}

impl Pattern {
    fn new(text: &str) -> Result<Self, String> {
        match text {
            "*" => Ok(Self::Any),
            _ if !text.contains(['*', '?', '[', '{']) => Ok(Self::Exact(text.to_owned())),
            _ if text.len() > 253 => Err("the pattern is longer than any name".to_owned()),
            _ => Glob::new(text).map(|glob| Self::Glob(glob.compile_matcher())).map_err(|error| error.to_string()),
        }
    }

    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(exact) => exact == text,
            Self::Glob(glob) => glob.is_match(text),
        }
    }
}
