//! Draining: the agent kills all its tasks for an operator, and shuts down each executor that is left without any.

use std::time::Duration;

use mesolith_model::{Capability, Run, TaskStateExt, units};
use mesolith_wire::{
    store,
    v1::{self, TaskState, task_status::Reason},
};
use tracing::info;

use super::{Agent, updates::News};

impl Agent {
    /// Takes the master's word on whether the agent is being drained.
    pub(super) fn set_drain(&mut self, config: Option<v1::DrainConfig>) {
        let since = self.drain.as_ref().map_or(self.now.as_nanos(), |drain| drain.since);
        let drain = config.map(|config| store::Drain { config, since });
        if drain != self.drain {
            info!(config = ?drain.as_ref().map(|drain| &drain.config), "the order to drain has changed");
            self.drain = drain;
            self.store_drain();
            self.pursue_drain();
        }
    }

    pub(super) fn pursue_drain(&mut self) {
        if self.drain.is_none() {
            return;
        }
        self.cancel_waiting(None, &News::killed_during_launch());
        // The last goes first, so that no task gets to start because one before it in the line has ended.
        self.tasks.keys().rev().copied().collect::<Vec<_>>().into_iter().for_each(|run| self.kill(run, None));
        self.processes.values().copied().collect::<Vec<_>>().into_iter().for_each(|run| self.dismiss_if_idle(run));
        self.advance_drain(None);
    }

    /// Goes on after the end of a task of that container.
    pub(super) fn advance_drain(&mut self, container: Option<Run>) {
        use TaskState::*;
        if self.drain.is_none() {
            return;
        }
        container.into_iter().for_each(|run| self.dismiss_if_idle(run));
        let live = [TaskStaging, TaskStarting, TaskRunning, TaskKilling];
        if live.into_iter().all(|state| self.task_counts.get(state) == 0) {
            self.set_drain(None);
        }
    }

    fn dismiss_if_idle(&mut self, run: Run) {
        let Some(executor) = self.containers.get(&run).filter(|own| !own.is_command()) else { return };
        let is_idle = executor.tasks.values().all(|task| self.tasks[task].record.state.is_terminal());
        if is_idle && self.processes.contains_key(&executor.facts.id) {
            let longest = self.longest_grace_period();
            self.shut_down_executor(run);
            longest.into_iter().for_each(|period| self.escalate_within(run, period));
        }
    }

    pub(super) fn longest_grace_period(&self) -> Option<Duration> {
        units::duration_from_wire(self.drain.as_ref()?.config.max_grace_period.as_ref()?).ok()
    }

    /// Has the status of a task that is killed meanwhile say why.
    pub(super) fn note_drain(&self, run: Run, status: &mut v1::TaskStatus) {
        let is_killed = matches!(status.state(), TaskState::TaskKilling | TaskState::TaskKilled);
        let Some(drain) = self.drain.as_ref().filter(|_| is_killed) else { return };
        status.set_reason(Reason::AgentDraining);
        let framework = &self.frameworks[&self.tasks[&run].record.framework_id].spec;
        if drain.config.mark_gone() && status.state().is_terminal() && framework.can(Capability::PartitionAware) {
            status.set_state(TaskState::TaskGoneByOperator);
        }
    }
}
