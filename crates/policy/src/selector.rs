//! Kubernetes' label selectors, such as `team=a,tier in (web,db),!canary`.

use std::collections::BTreeMap;

use swell_api::set::LabelSelector;

/// Matches the labels that meet all of its requirements.
pub struct Selector(pub Vec<Requirement>);

/// Tests one label.
pub struct Requirement {
    pub key: String,
    /// None asks only whether the label is there.
    pub values: Option<Vec<String>>,
    pub negated: bool,
}

/// Holds the part of a selector that does not parse.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} in the selector is none of key, !key, key=value, key!=value, key in (a,b), key notin (a,b)")]
pub struct InvalidSelector(String);

impl Selector {
    pub fn parse(text: &str) -> Result<Self, InvalidSelector> {
        if text.trim().is_empty() {
            return Ok(Self(Vec::new()));
        }
        let mut in_brackets = false;
        let parts = text.split(|character| {
            in_brackets = (in_brackets || character == '(') && character != ')';
            character == ',' && !in_brackets
        });
        let requirements =
            parts.map(|part| Requirement::parse(part.trim()).ok_or_else(|| InvalidSelector(part.into())));
        requirements.collect::<Result<_, _>>().map(Self)
    }

    /// `None` if an expression has no known operator, or values that do not suit it.
    pub fn of(selector: &LabelSelector) -> Option<Self> {
        let equal = |(key, value): (&String, &String)| {
            Some(Requirement { key: key.clone(), values: Some(vec![value.clone()]), negated: false })
        };
        let expressions = selector.match_expressions.iter().map(|expression| {
            let values = match (expression.operator.as_str(), expression.values.is_empty()) {
                ("In" | "NotIn", false) => Some(expression.values.clone()),
                ("Exists" | "DoesNotExist", true) => None,
                _ => return None,
            };
            Some(Requirement { key: expression.key.clone(), values, negated: expression.operator.contains("Not") })
        });
        selector.match_labels.iter().map(equal).chain(expressions).collect::<Option<_>>().map(Self)
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            labels.get(key).is_some_and(|value| values.as_ref().is_none_or(|values| values.contains(value))) != *negated
        })
    }
}

impl Requirement {
    fn parse(text: &str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, list)) = text.split_once('(') {
            let (key, operator) = head.trim().split_once(char::is_whitespace)?;
            let negated = ["in", "notin"].iter().position(|word| *word == operator.trim())? == 1;
            (key, Some(list.strip_suffix(')')?.split(',').collect()), negated)
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, Some(vec![value]), true)
        } else if let Some((key, value)) = text.split_once("==").or_else(|| text.split_once('=')) {
            (key, Some(vec![value]), false)
        } else {
            (text.strip_prefix('!').unwrap_or(text), None, text.starts_with('!'))
        };
        let word = |text: &str| {
            let text = text.trim();
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte)).then(|| text.to_owned())
        };
        let values = match values {
            Some(values) => Some(values.into_iter().map(word).collect::<Option<_>>()?),
            None => None,
        };
        Some(Self { key: word(key).filter(|key| !key.is_empty())?, values, negated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_match_as_in_kubernetes() {
        let labels = BTreeMap::from([("team".into(), "a".into()), ("x.io/tier".into(), "web".into())]);
        for text in ["", "team", "team=a", "team == a, !canary", "other!=a", "x.io/tier in (db, web),team notin (b)"] {
            assert!(Selector::parse(text).unwrap().matches(&labels), "{text}");
        }
        for text in ["!team", "team=", "team=a,canary", "team!=a", "team notin (a,b)"] {
            assert!(!Selector::parse(text).unwrap().matches(&labels), "{text}");
        }
        for text in ["=a", "team,", "team in (a", "team on (a)", "team=a b", "!team=a"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
