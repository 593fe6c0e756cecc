//! The table of everything that a state machine wants to be woken for.

use std::collections::{BTreeMap, BTreeSet};

use crate::Time;

/// At most one deadline per key. Keys that are due at the same time come out in key order.
#[derive(Clone, Debug)]
pub struct Deadlines<K> {
    by_key: BTreeMap<K, Time>,
    by_time: BTreeSet<(Time, K)>,
}

impl<K> Default for Deadlines<K> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), by_time: BTreeSet::new() }
    }
}

impl<K: Ord + Clone> Deadlines<K> {
    /// Sets the deadline of `key`, replacing any that it had.
    pub fn set(&mut self, key: K, time: Time) {
        self.cancel(&key);
        self.by_key.insert(key.clone(), time);
        self.by_time.insert((time, key));
    }

    /// Removes the deadline of `key`, if it has one.
    pub fn cancel(&mut self, key: &K) {
        if let Some((key, time)) = self.by_key.remove_entry(key) {
            self.by_time.remove(&(time, key));
        }
    }

    /// The deadline of `key`.
    pub fn get(&self, key: &K) -> Option<Time> {
        self.by_key.get(key).copied()
    }

    /// The earliest deadline.
    pub fn next(&self) -> Option<Time> {
        self.by_time.first().map(|(time, _)| *time)
    }

    /// Removes and returns the earliest key whose deadline is `now` or before.
    pub fn pop_due(&mut self, now: Time) -> Option<K> {
        if self.next()? > now {
            return None;
        }
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }

    /// The number of deadlines.
    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    /// Whether there is no deadline.
    pub fn is_empty(&self) -> bool {
        self.by_key.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn deadlines_behave_like_a_sorted_list(steps in prop::collection::vec((0..3u8, 0..6u8, 0..8u64), 0..60)) {
            let (mut deadlines, mut model) = (Deadlines::default(), Vec::<(Time, u8)>::new());
            for (action, key, nanos) in steps {
                let time = Time::from_nanos(nanos);
                if action == 0 {
                    let due = model.first().is_some_and(|first| first.0 <= time).then(|| model.remove(0).1);
                    prop_assert_eq!(deadlines.pop_due(time), due);
                } else if action == 1 {
                    deadlines.cancel(&key);
                    model.retain(|entry| entry.1 != key);
                } else {
                    deadlines.set(key, time);
                    model.retain(|entry| entry.1 != key);
                    model.push((time, key));
                    model.sort();
                }
                prop_assert_eq!(deadlines.get(&key), model.iter().find(|entry| entry.1 == key).map(|entry| entry.0));
                prop_assert_eq!(deadlines.next(), model.first().map(|entry| entry.0));
                prop_assert_eq!((deadlines.len(), deadlines.is_empty()), (model.len(), model.is_empty()));
            }
        }
    }
}
