//! Takes an export in, or refuses it. Every check comes before the first change.

use mesolith_model::{ContainerId, TaskId};
use mesolith_runtime::Time;

use super::{
    Store,
    entry::{Document, Entry, Weight},
    roster::Member,
};
use crate::{Cursor, Export, Rejection, document};

const END_OF_TIME: Time = Time::from_nanos(u64::MAX);

impl Store {
    /// Replaces the statistics of an executor or a task. A refused export only counts toward its sender's rate.
    pub fn export(&mut self, export: &Export, now: Time) -> Result<(), Rejection> {
        let outcome = self.admit(export, now);
        self.counters.count(outcome.as_ref().err());
        outcome
    }

    /// Counts and words the refusal of an export that was not read, because `size` bytes of it are too many.
    pub(crate) fn refuse_unread(&mut self, size: usize) -> Rejection {
        let rejection = Rejection::TooLarge { size, limit: self.config.max_size };
        self.counters.count(Some(&rejection));
        rejection
    }

    fn admit(&mut self, export: &Export, now: Time) -> Result<(), Rejection> {
        let is_entitled = |member: &&mut Member| export.token.as_ref().is_none_or(|it| *it == member.exporter.token);
        let member = self.roster.get_mut(&export.container).filter(is_entitled).ok_or(Rejection::UnknownSender)?;
        if !member.allowance.spend(self.config.max_rate, now) {
            return Err(Rejection::TooFrequent(self.config.max_rate.get()));
        }
        let (task, retired) = member.target(export.task.as_deref())?;
        let user = task.as_ref().and_then(|task| member.users.get(task)).cloned();
        let (key, blank) = (member.key.clone(), Entry::new(&export.container, &member.exporter));
        let weight = Weight::of(task.as_ref(), export.json.len());

        let entry = self.entries.get(&key);
        let firm = entry.map_or(Weight::default(), |entry| entry.firm_beside(task.as_ref()));
        if firm.size + weight.size > self.config.max_size {
            return Err(Rejection::TooLarge { size: firm.size + weight.size, limit: self.config.max_size });
        }
        let json = document::check(&export.json)?;
        let others = self.pinned - entry.map_or(0, Entry::pinned);
        if others + blank.overhead + firm.cost + weight.cost > self.config.memory {
            return Err(Rejection::Full(self.config.memory));
        }

        if entry.is_none() {
            self.open(&key, blank);
        }
        // The copy has no spare capacity, and all copies come from the heap of one thread.
        self.edit(&key, |entry| entry.put(task.as_ref(), Document { json: json.into(), exported: now, retired, user }));
        self.make_room(&export.container, key, task.filter(|_| retired), now);
        Ok(())
    }

    /// Adds an entry, which takes the place of an earlier run's.
    fn open(&mut self, key: &Cursor, entry: Entry) {
        let earlier = self.namesakes(key).find(|(_, entry)| entry.terminated).map(|(key, _)| key.clone());
        if let Some(earlier) = earlier {
            self.drop_entry(&earlier);
        }
        self.used += entry.cost();
        self.pinned += entry.pinned();
        self.entries.insert(key.clone(), entry);
    }

    /// Evicts what has ended until both bounds hold again. It spares `late`, an ended task that has just exported.
    fn make_room(&mut self, container: &ContainerId, key: Cursor, late: Option<TaskId>, now: Time) {
        let is_over = |store: &Self| store.entries.get(&key).is_some_and(|entry| entry.size() > store.config.max_size);
        let mut oldest = 0;
        while is_over(self)
            && let Some(task) = self.roster.get(container).and_then(|member| member.ended.get(oldest)).cloned()
        {
            oldest += 1;
            if late.as_ref() != Some(&task) {
                self.evict_task(&key, &task);
            }
        }
        let late = late.map(|task| (key, Some(task)));
        late.iter().for_each(|late| self.expiry.cancel(late));
        while self.used > self.config.memory && self.drop_oldest(END_OF_TIME) {
            self.counters.evicted += 1;
        }
        late.into_iter().for_each(|late| self.expiry.set(late, now + self.config.retention));
    }
}
