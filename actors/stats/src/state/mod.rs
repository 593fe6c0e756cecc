//! The latest statistics of every executor and task on an agent.

mod admit;
mod check;
mod entry;
mod listing;
mod metrics;
mod rate;
mod roster;
mod series;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use mesolith_model::{ContainerId, TaskId};
use mesolith_runtime::{Deadlines, Time};

use self::{entry::Entry, metrics::Counters, roster::Member};
use crate::{Config, Cursor};

/// The latest statistics of every executor and task on an agent.
#[derive(Debug)]
pub struct Store {
    config: Config,
    started: Time,
    /// Who may export. It mirrors what the agent runs, so it is not charged to the memory bound.
    roster: BTreeMap<ContainerId, Member>,
    /// An executor has an entry from its first export on.
    entries: BTreeMap<Cursor, Entry>,
    /// Holds each terminated entry, and each terminated task in one. The order is also that of eviction.
    expiry: Deadlines<(Cursor, Option<TaskId>)>,
    /// The cost of all entries.
    used: usize,
    /// The part of `used` that is never evicted.
    pinned: usize,
    /// Numbers members and the revisions of entries.
    serial: u64,
    counters: Counters,
}

impl Store {
    /// An empty store.
    pub fn new(config: Config, now: Time) -> Self {
        Self {
            config,
            started: now,
            roster: BTreeMap::new(),
            entries: BTreeMap::new(),
            expiry: Deadlines::default(),
            used: 0,
            pinned: 0,
            serial: 0,
            counters: Counters::default(),
        }
    }

    /// When [`Self::wake`] has something to do.
    pub fn next_deadline(&self) -> Option<Time> {
        self.expiry.next()
    }

    /// Drops what has been kept for the retention.
    pub fn wake(&mut self, now: Time) {
        while self.drop_oldest(now) {}
    }

    /// Drops the terminated entry or task that expires first, if it does so by `time`.
    fn drop_oldest(&mut self, time: Time) -> bool {
        match self.expiry.pop_due(time) {
            Some((key, Some(task))) => self.drop_task(&key, &task),
            Some((key, None)) => self.drop_entry(&key),
            None => return false,
        }
        true
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Every change to an entry goes through here, which keeps the totals and its revision right.
    fn edit(&mut self, key: &Cursor, change: impl FnOnce(&mut Entry)) {
        let revision = self.next_serial();
        let Some(entry) = self.entries.get_mut(key) else { return };
        let (cost, pinned) = (entry.cost(), entry.pinned());
        change(entry);
        entry.revision = revision;
        self.used = self.used - cost + entry.cost();
        self.pinned = self.pinned - pinned + entry.pinned();
        if entry.is_empty() {
            self.drop_entry(key);
        }
    }

    fn drop_task(&mut self, key: &Cursor, task: &TaskId) {
        if self.entries.get(key).is_some_and(|entry| entry.task(task.as_str()).is_some()) {
            self.expiry.cancel(&(key.clone(), Some(task.clone())));
            self.edit(key, |entry| entry.remove(Some(task)));
        }
    }

    fn drop_entry(&mut self, key: &Cursor) {
        let Some(entry) = self.entries.remove(key) else { return };
        self.used -= entry.cost();
        self.pinned -= entry.pinned();
        for task in entry.tasks().map(|(task, _)| Some(task.clone())).chain([None]) {
            self.expiry.cancel(&(key.clone(), task));
        }
    }

    /// The entries of the other runs that have the ids of `key`.
    fn namesakes(&self, key: &Cursor) -> impl Iterator<Item = (&Cursor, &Entry)> {
        let runs = Cursor { serial: 0, ..key.clone() }..=Cursor { serial: u64::MAX, ..key.clone() };
        self.entries.range(runs).filter(move |(other, _)| other.serial != key.serial)
    }
}
