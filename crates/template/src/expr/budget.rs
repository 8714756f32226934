//! Bounds the time and the memory that expressions take together.

use std::cell::Cell;

use serde_json::Value;

/// What one step costs, and compiling a regular expression. A byte that is copied or compared costs 1.
pub(super) const STEP_COST: usize = 16;
pub(super) const PATTERN_COST: usize = 10_000;

/// A budget holds the units of work that are left.
pub struct Budget(Cell<usize>);

impl Budget {
    pub fn new(units: usize) -> Self {
        Self(Cell::new(units))
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }

    pub(super) fn spend(&self, units: usize) -> Result<(), String> {
        self.0.set(self.0.get().saturating_sub(units));
        if self.is_spent() { Err("it takes too much work".into()) } else { Ok(()) }
    }

    pub(super) fn spend_on(&self, value: &Value) -> Result<(), String> {
        self.spend(STEP_COST + value.as_str().map_or(0, str::len))?;
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.spend_on(item)),
            Value::Object(fields) => {
                fields.iter().try_for_each(|(key, field)| self.spend(key.len()).and_then(|()| self.spend_on(field)))
            }
            _ => Ok(()),
        }
    }
}
