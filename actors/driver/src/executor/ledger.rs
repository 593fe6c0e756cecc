//! An executor's tasks, and what the agent has yet to acknowledge.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{TaskInfo, TaskStateExt, TaskStatus, v1::executor::call};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// The ids of the tasks that were launched and have no terminal update.
    pub active: BTreeSet<String>,
    /// The tasks of which no update has been acknowledged.
    unconfirmed: BTreeMap<String, TaskInfo>,
    /// In the order in which they were made, each with its number.
    updates: VecDeque<(u64, TaskStatus)>,
    made: u64,
}

impl Ledger {
    /// Returns false for a task that is active already.
    pub fn launch(&mut self, task: &TaskInfo) -> bool {
        // The agent needs no payload to know the task again, and many of them would make SUBSCRIBE too large.
        self.unconfirmed.insert(task.task_id.value.clone(), TaskInfo { data: None, ..task.clone() });
        self.active.insert(task.task_id.value.clone())
    }

    pub fn record(&mut self, status: TaskStatus) {
        if status.state().is_terminal() {
            self.active.remove(&status.task_id.value);
        }
        self.updates.push_back((self.made, status));
        self.made += 1;
    }

    pub fn acknowledge(&mut self, task_id: &str, uuid: &[u8]) {
        if self.forget(uuid) {
            self.unconfirmed.remove(task_id);
        }
    }

    /// Drops an update, and returns whether it was here.
    pub fn forget(&mut self, uuid: &[u8]) -> bool {
        let at = self.updates.iter().position(|(_, status)| status.uuid() == uuid);
        at.and_then(|at| self.updates.remove(at)).is_some()
    }

    pub fn unacknowledged(&self) -> usize {
        self.updates.len()
    }

    /// What to subscribe with, and the mark to give to [`Self::since`] once the agent has answered.
    pub fn subscription(&self) -> (call::Subscribe, u64) {
        let subscribe = call::Subscribe {
            unacknowledged_tasks: self.unconfirmed.values().cloned().collect(),
            unacknowledged_updates: self.since(0).map(|status| call::Update { status: status.clone() }).collect(),
            export_on_request: Some(true),
        };
        (subscribe, self.made)
    }

    pub fn since(&self, mark: u64) -> impl Iterator<Item = &TaskStatus> {
        self.updates.iter().filter(move |(number, _)| *number >= mark).map(|(_, status)| status)
    }
}
