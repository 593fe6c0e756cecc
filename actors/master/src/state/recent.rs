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

    pub fn insert(&mut self, key: K, value: V) {
        self.remove(&key);
        let age = self.by_age.last_key_value().map_or(0, |(newest, _)| newest + 1);
        self.by_age.insert(age, key.clone());
        self.entries.insert(key, (age, value));
        if self.entries.len() > self.capacity
            && let Some((_, oldest)) = self.by_age.pop_first()
        {
            self.entries.remove(&oldest);
        }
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
