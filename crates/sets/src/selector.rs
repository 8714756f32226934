//! Kubernetes label selectors.

use std::fmt;

use swell_api::set::{LabelSelector, Requirement};

/// A selector matches the labels that meet all of its requirements.
pub struct Selector(Vec<Requirement>);

/// This error says which of a selector's `matchExpressions` is wrong.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("matchExpressions[{index}]: {problem}")]
pub struct InvalidSelector {
    index: usize,
    problem: String,
}

impl Selector {
    pub fn new(selector: &LabelSelector) -> Result<Self, InvalidSelector> {
        const OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];
        for (index, Requirement { operator, values, .. }) in selector.match_expressions.iter().enumerate() {
            let problem = match operator.as_str() {
                "In" | "NotIn" if values.is_empty() => format!("{operator} needs values"),
                "Exists" | "DoesNotExist" if !values.is_empty() => format!("{operator} takes no values"),
                known if OPERATORS.contains(&known) => continue,
                other => format!("{other:?} is not an operator: {}", swell_api::suggest(other, OPERATORS)),
            };
            return Err(InvalidSelector { index, problem });
        }
        let equal = |(key, value): (&String, &String)| Requirement {
            key: key.clone(),
            operator: "In".into(),
            values: vec![value.clone()],
        };
        Ok(Self(selector.match_labels.iter().map(equal).chain(selector.match_expressions.iter().cloned()).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|Requirement { key, operator, values }| {
            let is_present =
                label(key).is_some_and(|value| values.is_empty() || values.iter().any(|listed| listed == value));
            is_present == matches!(operator.as_str(), "In" | "Exists")
        })
    }
}

/// As the API server takes it.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|Requirement { key, operator, values }| match operator.as_str() {
            "Exists" => key.clone(),
            "DoesNotExist" => format!("!{key}"),
            _ => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}
