//! A map for keys that are slow to compare, such as the ids of agents, which differ only in their last bytes.

use std::{
    borrow::Borrow,
    collections::{BTreeSet, HashMap},
    hash::Hash,
    ops::Index,
};

/// It finds an entry by its hash, and lists the entries in the order of their keys, so no hash ever shows.
#[derive(Debug)]
pub(super) struct Directory<K, V> {
    entries: HashMap<K, V>,
    order: BTreeSet<K>,
}

impl<K, V> Default for Directory<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::new(), order: BTreeSet::new() }
    }
}

impl<K: Clone + Hash + Ord, V> Directory<K, V> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key)
    }

    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.entries.get_mut(key)
    }

    pub fn contains_key<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.entries.contains_key(key)
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.order.insert(key.clone());
        self.entries.insert(key, value);
    }

    pub fn or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        self.entries.entry(key).or_insert_with_key(|key| {
            self.order.insert(key.clone());
            V::default()
        })
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.entries.remove(key).inspect(|_| _ = self.order.remove(key))
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.order.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.order.iter().map(|key| &self.entries[key])
    }

    /// The values in an order that differs from run to run, for sums and counts.
    pub fn unordered(&self) -> impl Iterator<Item = &V> {
        self.entries.values()
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        let Self { mut entries, order } = self;
        order.into_iter().filter_map(move |key| entries.remove_entry(&key))
    }
}

impl<K: Hash + Eq + Borrow<Q>, Q: Hash + Eq + ?Sized, V> Index<&Q> for Directory<K, V> {
    type Output = V;

    fn index(&self, key: &Q) -> &V {
        &self.entries[key]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::Directory;

    #[test]
    fn it_behaves_like_a_sorted_map() {
        let (mut rng, mut directory, mut model) = (fastrand::Rng::with_seed(1), Directory::default(), BTreeMap::new());
        for value in 0..500 {
            let key = rng.u8(..20);
            match rng.u8(..3) {
                0 => assert_eq!(directory.remove(&key), model.remove(&key)),
                1 => assert_eq!(directory.or_default(key), model.entry(key).or_default()),
                _ => _ = (directory.insert(key, value), model.insert(key, value)),
            }
            assert!(directory.keys().zip(directory.values()).eq(&model) && directory.len() == model.len());
        }
        assert!(directory.into_entries().eq(model));
    }
}
