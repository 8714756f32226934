//! The steps of a RollingSync.

use serde_json::Value;
use swell_api::set::{self, Generated, LabelSelector};

use crate::Selector;

/// A step selects Applications, and says how many of them may sync at once.
pub struct Step {
    selector: Selector,
    limit: Limit,
}

enum Limit {
    Count(usize),
    Percent(usize),
}

impl Step {
    pub(crate) fn read(step: &set::Step) -> Result<Self, String> {
        let selector =
            Selector::new(&LabelSelector { match_expressions: step.match_expressions.clone(), ..Default::default() })
                .map_err(|error| error.to_string())?;
        let limit = match &step.max_update {
            Value::Null => Some(Limit::Percent(100)),
            Value::String(text) => match text.strip_suffix('%') {
                Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(Limit::Percent),
                None => text.parse().ok().map(Limit::Count),
            },
            other => other.as_u64().map(|count| Limit::Count(count as usize)),
        };
        Ok(Self { selector, limit: limit.ok_or("maxUpdate must be a count, or a percentage such as 25%")? })
    }

    pub fn at_once(&self, members: usize) -> usize {
        match self.limit {
            Limit::Count(count) => count,
            Limit::Percent(percent) => (members * percent / 100).max(usize::from(percent > 0)),
        }
    }
}

/// The first step that selects it.
pub fn step_of(steps: &[Step], application: &Generated) -> Option<usize> {
    steps.iter().position(|step| step.selector.matches(|key| Some(application.metadata.labels.get(key)?)))
}
