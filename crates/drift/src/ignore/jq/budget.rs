//! What all the jq expressions of one Application, or of one set, may spend together.
//!
//! Each comparison of an object has an allowance in line with the object's size, which ordinary expressions stay well
//! within, however many objects there are. What goes beyond it comes out of one reserve.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use serde_json::Value;

use super::meter::Meter;

/// Counting steps gives the same verdict on an idle machine and a busy one. A step takes well under a microsecond.
const RESERVE_STEPS: usize = 5_000_000;
const REFILL_PERIOD: Duration = Duration::from_secs(60);
const STEPS_PER_OBJECT: usize = 10_000;
/// Enough for several expressions that test every value with `.. | select(...)`.
const STEPS_PER_VALUE: usize = 400;
/// Some steps are slow in themselves, such as comparing two large objects. Each microsecond beyond this is a step.
const TIME_PER_COMPARISON: Duration = Duration::from_secs(1);

/// A budget holds the reserve. It must outlast the rules, if they are compiled anew for each batch of objects.
#[derive(Debug, Default)]
pub struct Budget(Mutex<Reserve>);

#[derive(Debug, Default)]
struct Reserve {
    spent: usize,
    /// When the first of it was spent.
    since: Option<Instant>,
}

/// This error says that the expressions ran out of their budget, and in which of them that happened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the jqPathExpressions are over their budget of {RESERVE_STEPS} steps a minute, which they share; \
     `{expression}` needs too much time or memory: simplify them, or use jsonPointers"
)]
pub struct OverBudget {
    pub(super) expression: String,
}

impl Budget {
    /// Whether a new budget would be no different.
    pub fn is_full(&self) -> bool {
        self.reserve().spent == 0
    }

    /// Runs the expressions for one comparison of these objects.
    pub(super) fn run<T>(&self, objects: [&Value; 2], expressions: impl FnOnce(&Meter) -> T) -> T {
        let allowance: usize = objects.into_iter().map(|object| STEPS_PER_OBJECT + steps_for(object)).sum();
        let reserve = RESERVE_STEPS.saturating_sub(self.reserve().spent);
        let steps = allowance.min(RESERVE_STEPS) + reserve;
        let started = Instant::now();
        let meter = Meter::new(steps, started + TIME_PER_COMPARISON + Duration::from_micros(reserve as u64));
        let output = expressions(&meter);

        let overtime = started.elapsed().saturating_sub(TIME_PER_COMPARISON).as_micros() as usize;
        let spent = reserve.saturating_sub(meter.steps_left()).max(overtime);
        if spent > 0 {
            let mut reserve = self.reserve();
            reserve.spent += spent;
            reserve.since.get_or_insert_with(Instant::now);
        }
        output
    }

    fn reserve(&self) -> MutexGuard<'_, Reserve> {
        let mut reserve = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if reserve.since.is_some_and(|since| since.elapsed() > REFILL_PERIOD) {
            *reserve = Reserve::default();
        }
        reserve
    }
}

fn steps_for(value: &Value) -> usize {
    let within = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(steps_for).sum(),
        Value::Object(fields) => fields.values().map(steps_for).sum(),
        _ => 0,
    };
    STEPS_PER_VALUE + within
}
