//! A map that forgets its oldest entries.

use std::{borrow::Borrow, collections::BTreeMap};

#[derive(Debug)]
pub(super) struct Recent<K, V> {
    entries: BTreeMap<K, (u64, V)>,
    by_age: BTreeMap<u64, K>,
    capacity: usize,
}

impl<K: Ord + Clone, V> Recent<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { entries: BTreeMap::new(), by_age: BTreeMap::new(), capacity }
    }

    /// Returns the entry that has made room.
    pub fn insert(&mut self, key: K, value: V) -> Option<(K, V)> {
        self.remove(&key);
        let age = self.by_age.last_key_value().map_or(0, |(newest, _)| newest + 1);
        self.by_age.insert(age, key.clone());
        self.entries.insert(key, (age, value));
        let is_over = self.entries.len() > self.capacity;
        self.pop_oldest_if(|_| is_over)
    }

    pub fn pop_oldest_if(&mut self, is_due: impl FnOnce(&V) -> bool) -> Option<(K, V)> {
        let oldest = self.by_age.first_entry().filter(|oldest| is_due(&self.entries[oldest.get()].1))?.remove();
        self.entries.remove(&oldest).map(|(_, value)| (oldest, value))
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key).map(|(_, value)| value)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let (age, value) = self.entries.remove(key)?;
        self.by_age.remove(&age);
        Some(value)
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).map(|(_, value)| value)
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &V> {
        self.entries.values().map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::Recent;

    #[test]
    fn the_entry_that_was_inserted_longest_ago_makes_room() {
        let mut recent = Recent::new(2);
        for key in ["b", "a", "b", "c"] {
            recent.insert(key, key);
        }
        assert_eq!(recent.values().collect::<Vec<_>>(), [&"b", &"c"]);
    }
}
