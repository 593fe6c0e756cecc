//! How many tasks there are in each state.

use mesolith_wire::v1::TaskState;

/// How many tasks are in each state. Those that have ended stay counted when they are forgotten.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TaskCounts([u64; TaskState::TaskUnknown as usize + 1]);

impl TaskCounts {
    /// Counts a new task.
    pub fn enter(&mut self, state: TaskState) {
        self.0[state as usize] += 1;
    }

    /// Counts a change of state.
    pub fn shift(&mut self, from: TaskState, to: TaskState) {
        self.0[from as usize] -= 1;
        self.enter(to);
    }

    /// The count for one state.
    pub fn get(&self, state: TaskState) -> u64 {
        self.0[state as usize]
    }
}
