use std::{collections::HashMap, mem};

use parking_lot::Mutex;

use crate::{Id, Result};

/// What each entry is taken to cost on top of its own weight.
const OVERHEAD: usize = 128;

/// Remembers values by content id, within a budget of bytes. What is not asked for ages out.
pub struct Cache<V> {
    budget: usize,
    generations: Mutex<Generations<V>>,
}

struct Generations<V> {
    young: HashMap<Id, (V, usize)>,
    young_weight: usize,
    old: HashMap<Id, (V, usize)>,
}

impl<V: Clone> Cache<V> {
    pub fn new(budget: usize) -> Self {
        let generations = Generations { young: HashMap::new(), young_weight: 0, old: HashMap::new() };
        Self { budget, generations: Mutex::new(generations) }
    }

    /// `make` returns the value and its weight in bytes. Failures are not remembered.
    pub fn get_or_make(&self, id: &Id, make: impl FnOnce() -> Result<(V, usize)>) -> Result<V> {
        let aged = {
            let mut generations = self.generations.lock();
            if let Some((value, _)) = generations.young.get(id) {
                return Ok(value.clone());
            }
            generations.old.remove(id)
        };
        let (value, weight) = aged.map_or_else(make, Ok)?;
        if weight < self.budget / 2 {
            let mut generations = self.generations.lock();
            if generations.young_weight + weight > self.budget / 2 {
                generations.old = mem::take(&mut generations.young);
                generations.young_weight = 0;
            }
            generations.young_weight += weight + OVERHEAD;
            generations.young.insert(id.clone(), (value.clone(), weight));
        }
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_used_and_forgets_the_rest() {
        let cache = Cache::new(10_000);
        let get = |id: &str, value: usize| cache.get_or_make(&id.into(), || Ok((value, 1000))).unwrap();
        get("used", 0);
        for round in 1..50 {
            get(&round.to_string(), round);
            assert_eq!(get("used", round), 0);
        }
        assert_eq!(get("1", 99), 99);
    }
}
