//! The invariants of the store.

use super::{Store, entry::Weight, roster::MAX_ENDED_TASKS};

impl Store {
    /// Recomputes what the store keeps up to date step by step. It takes time, and is meant for tests.
    ///
    /// # Panics
    ///
    /// If an invariant is broken.
    pub fn assert_consistent(&self) {
        let (mut used, mut pinned, mut expiring) = (0, 0, 0);
        for (key, entry) in &self.entries {
            let member = self.roster.get(&entry.container).filter(|member| member.key == *key);
            assert_eq!(entry.terminated, member.is_none(), "{key} disagrees with the roster");
            assert_eq!(entry.terminated, self.expiry.get(&(key.clone(), None)).is_some());
            assert!(!entry.terminated || self.namesakes(key).next().is_none(), "{key} has outlived its successor");
            assert!(!entry.is_empty() && entry.size() <= self.config.max_size);
            let (mut size, mut cost, mut firm) = (0, entry.overhead, entry.overhead);
            let own = entry.own().map(|own| (None, own));
            for (task, document) in entry.tasks().map(|(task, document)| (Some(task), document)).chain(own) {
                let weight = Weight::of(task, document.json.len());
                (size, cost) = (size + weight.size, cost + weight.cost);
                firm += if document.retired { 0 } else { weight.cost };
                expiring += usize::from(document.retired);
                let Some(task) = task else { continue };
                assert_eq!(document.retired, self.expiry.get(&(key.clone(), Some(task.clone()))).is_some());
                let expected = Ok((Some(task.clone()), document.retired));
                assert!(member.is_none_or(|member| member.target(Some(task.as_str())) == expected));
            }
            assert_eq!((size, cost), (entry.size(), entry.cost()));
            used += cost;
            pinned += if entry.terminated { 0 } else { firm };
            expiring += usize::from(entry.terminated);
        }
        assert_eq!((used, pinned, expiring), (self.used, self.pinned, self.expiry.len()));
        assert!(used <= self.config.memory);
        assert!(self.roster.values().all(|member| member.ended.len() <= MAX_ENDED_TASKS));
    }
}
