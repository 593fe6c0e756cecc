//! Who may export, and what becomes of statistics when their executor or task ends.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use mesolith_model::{ContainerId, TaskId};
use mesolith_runtime::Time;

use super::{Store, rate::Allowance};
use crate::{Change, Cursor, Exporter, Rejection};

/// How many ended tasks of one executor are remembered. Older ones lose their statistics.
pub(super) const MAX_ENDED_TASKS: usize = 256;

/// A container that runs.
#[derive(Debug)]
pub(super) struct Member {
    pub key: Cursor,
    pub exporter: Exporter,
    pub allowance: Allowance,
    pub running: BTreeSet<TaskId>,
    /// Oldest first. These may still export, since a task's last export and its last update race.
    pub ended: VecDeque<TaskId>,
    /// Of those among these tasks that have another user than the executor.
    pub users: BTreeMap<TaskId, Arc<str>>,
}

impl Member {
    /// The task that an export is filed under, if any, and whether it has ended.
    pub fn target(&self, task: Option<&str>) -> Result<(Option<TaskId>, bool), Rejection> {
        let is_itself = |task: &&str| self.exporter.is_command && *task == self.exporter.executor.as_str();
        let Some(task) = task.filter(|task| !is_itself(task)) else { return Ok((None, false)) };
        let running = self.running.get(task).map(|known| (Some(known.clone()), false));
        let ended = || self.ended.iter().rfind(|known| known.as_str() == task).map(|known| (Some(known.clone()), true));
        running.or_else(ended).ok_or_else(|| Rejection::UnknownTask(task.into()))
    }
}

impl Store {
    /// Takes note of a start or an end.
    pub fn apply(&mut self, change: Change, now: Time) {
        match change {
            Change::Started(container, exporter) => self.enrol(container, exporter),
            Change::TaskStarted(container, task) => self.start_task(&container, task),
            Change::TaskRunsAs(container, task, user) => {
                let member = self.roster.get_mut(&container).filter(|member| member.running.contains(&task));
                _ = member.map(|member| member.users.insert(task, user));
            }
            Change::TaskEnded(container, task) => self.end_task(&container, task, now),
            Change::Ended(container) => self.end(&container, now),
        }
    }

    fn enrol(&mut self, container: ContainerId, exporter: Exporter) {
        let (framework, executor) = (exporter.framework.clone(), exporter.executor.clone());
        let key = Cursor { framework, executor, serial: self.next_serial() };
        let (allowance, running, ended, users) = Default::default();
        self.roster.entry(container).or_insert(Member { key, exporter, allowance, running, ended, users });
    }

    fn start_task(&mut self, container: &ContainerId, task: TaskId) {
        let Some(member) = self.roster.get_mut(container) else { return };
        if member.running.insert(task.clone()) {
            member.users.remove(&task);
            member.ended.retain(|ended| *ended != task);
            let key = member.key.clone();
            self.drop_task(&key, &task);
        }
    }

    fn end_task(&mut self, container: &ContainerId, task: TaskId, now: Time) {
        let Some(member) = self.roster.get_mut(container) else { return };
        if !member.running.remove(&task) {
            return;
        }
        let forgotten = (member.ended.len() == MAX_ENDED_TASKS).then(|| member.ended.pop_front()).flatten();
        member.ended.push_back(task.clone());
        let key = member.key.clone();
        if let Some(forgotten) = forgotten {
            member.users.remove(&forgotten);
            self.evict_task(&key, &forgotten);
        }
        if self.entries.get(&key).is_some_and(|entry| entry.task(task.as_str()).is_some()) {
            self.edit(&key, |entry| entry.retire(&task));
            self.expiry.set((key, Some(task)), now + self.config.retention);
        }
    }

    fn end(&mut self, container: &ContainerId, now: Time) {
        let Some(Member { key, .. }) = self.roster.remove(container) else { return };
        if self.namesakes(&key).next().is_some() {
            self.drop_entry(&key);
        } else if self.entries.contains_key(&key) {
            self.edit(&key, |entry| entry.terminated = true);
            self.expiry.set((key, None), now + self.config.retention);
        }
    }

    /// Drops the statistics of an ended task before their time, if there are any.
    pub(super) fn evict_task(&mut self, key: &Cursor, task: &TaskId) {
        let before = self.used;
        self.drop_task(key, task);
        self.counters.evicted += u64::from(self.used < before);
    }
}
