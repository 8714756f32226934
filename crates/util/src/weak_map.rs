use std::{
    borrow::Borrow,
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

/// A weak map shares one value for each key, for as long as someone holds it: a lock for each Application, say.
pub struct WeakMap<K, V>(Mutex<Entries<K, V>>);

struct Entries<K, V> {
    handles: HashMap<K, Weak<V>>,
    /// Dead handles are removed when the map has grown to this size, so an insertion takes constant time on average.
    sweep_at: usize,
}

impl<K, V> Default for WeakMap<K, V> {
    fn default() -> Self {
        Self(Mutex::new(Entries { handles: HashMap::new(), sweep_at: 0 }))
    }
}

impl<K: Eq + Hash, V> WeakMap<K, V> {
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<Arc<V>>
    where
        K: Borrow<Q>,
    {
        self.0.lock().handles.get(key)?.upgrade()
    }

    /// The map is locked while `make` runs, so `make` must be quick and must not use the map.
    pub fn get_or_insert_with<Q>(&self, key: &Q, make: impl FnOnce() -> V) -> Arc<V>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + ToOwned<Owned = K> + ?Sized,
    {
        let mut entries = self.0.lock();
        if let Some(value) = entries.handles.get(key).and_then(Weak::upgrade) {
            return value;
        }
        if entries.handles.len() >= entries.sweep_at {
            entries.handles.retain(|_, handle| handle.strong_count() > 0);
            entries.sweep_at = 2 * entries.handles.len();
        }
        let value = Arc::new(make());
        entries.handles.insert(key.to_owned(), Arc::downgrade(&value));
        value
    }

    /// Returns the live entries whose keys match.
    pub fn matching(&self, matches: impl Fn(&K) -> bool) -> Vec<(K, Arc<V>)>
    where
        K: Clone,
    {
        let entries = self.0.lock();
        let matching = entries.handles.iter().filter(|(key, _)| matches(key));
        matching.filter_map(|(key, handle)| Some((key.clone(), handle.upgrade()?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shared_while_it_is_held_and_made_again_afterwards() {
        let map = WeakMap::<String, u32>::default();
        let first = map.get_or_insert_with("a", || 1);
        assert!(Arc::ptr_eq(&first, &map.get_or_insert_with("a", || 2)));
        drop(first);
        assert_eq!(map.get("a"), None);
        assert_eq!(*map.get_or_insert_with("a", || 3), 3);
    }

    #[test]
    fn dead_handles_do_not_pile_up() {
        let map = WeakMap::<u32, ()>::default();
        let held: Vec<_> = (0..10).map(|key| map.get_or_insert_with(&key, || ())).collect();
        (10..10_000).for_each(|key| drop(map.get_or_insert_with(&key, || ())));
        assert!(map.0.lock().handles.len() <= 2 * held.len());
        assert_eq!(map.matching(|_| true).len(), held.len());
    }
}
