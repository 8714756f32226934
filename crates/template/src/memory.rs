//! Limits what one render holds at a time. Each value is limited too, but a template can keep any number of them.

use std::rc::Rc;

use crate::value::Value;

/// Several of the largest values, since building one takes its parts and an earlier copy.
const MAX_HELD_BYTES: usize = 48 << 20;
/// What even an empty value costs.
const OVERHEAD_BYTES: usize = 64;
const MIN_SWEEP_BYTES: usize = 1 << 20;

/// This ledger keeps each value that a function has built, with its size, until nothing else refers to it.
#[derive(Default)]
pub struct Held {
    values: Vec<(Value, usize)>,
    bytes: usize,
    bytes_after_sweep: usize,
}

impl Held {
    /// Takes in a function's result. `other_bytes` is what the render holds outside of values.
    pub(crate) fn add(&mut self, value: &Value, other_bytes: usize) -> Result<(), String> {
        if is_unshared(value) {
            let size = value.size()? + OVERHEAD_BYTES;
            self.values.push((value.clone(), size));
            self.bytes += size;
        }
        if self.bytes > self.bytes_after_sweep + MIN_SWEEP_BYTES.max(self.bytes_after_sweep / 4) {
            self.sweep();
        }
        if self.bytes_after_sweep + other_bytes > MAX_HELD_BYTES {
            return Err(format!("the template's values together are larger than {} MiB", MAX_HELD_BYTES >> 20));
        }
        Ok(())
    }

    fn sweep(&mut self) {
        // The newest go first, since dropping a list may free the older values in it.
        self.values =
            std::mem::take(&mut self.values).into_iter().rev().filter(|(value, _)| !is_unshared(value)).collect();
        self.values.reverse();
        self.bytes = self.values.iter().map(|(_, size)| size).sum();
        self.bytes_after_sweep = self.bytes;
    }
}

/// False for a number or the like, which takes no memory of its own.
fn is_unshared(value: &Value) -> bool {
    match value {
        Value::Text(text) => Rc::strong_count(text) == 1,
        Value::List(items) => Rc::strong_count(items) == 1,
        Value::Map(map) => Rc::strong_count(map) == 1,
        _ => false,
    }
}
