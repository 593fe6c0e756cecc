//! The agent's figures, under Mesos's names.

use mesolith_model::{Quantities, Resources, TaskStateExt};
use mesolith_runtime::{Time, metrics::Metrics};
use mesolith_wire::v1::TaskState::*;

use super::{Agent, container::Phase, executors::Contact};

#[derive(Debug, Default)]
pub(super) struct Counters {
    pub executors_terminated: u64,
    pub launch_errors: u64,
    pub valid_updates: u64,
    pub invalid_updates: u64,
    pub valid_messages: u64,
    pub invalid_messages: u64,
}

impl Agent {
    /// Counts of executors, tasks and messages, and the use of resources. A command task counts as an executor too.
    pub fn metrics(&self, now: Time) -> Metrics {
        let mut metrics = Metrics::default();
        let counters = [
            ("executors_terminated", self.counters.executors_terminated),
            ("container_launch_errors", self.counters.launch_errors),
            ("valid_status_updates", self.counters.valid_updates),
            ("invalid_status_updates", self.counters.invalid_updates),
            ("valid_framework_messages", self.counters.valid_messages),
            ("invalid_framework_messages", self.counters.invalid_messages),
        ];
        for (name, count) in counters {
            metrics.counter(format!("slave/{name}"), count as f64);
        }
        metrics.add_tasks("slave", &self.task_counts, &[TaskFinished, TaskFailed, TaskKilled, TaskLost, TaskGone]);

        let (mut registering, mut running, mut terminating) = (0, 0, 0);
        for run in self.processes.values() {
            match (&self.containers[run], self.contact(*run)) {
                (container, _) if container.ending.is_some() => terminating += 1,
                (_, Some(Contact::Awaited | Contact::Expected)) => registering += 1,
                (container, None) if container.phase == Phase::Starting => registering += 1,
                _ => running += 1,
            }
        }
        let gauges = [
            ("registered", usize::from(self.is_registered())),
            ("frameworks_active", self.frameworks.len()),
            ("executors_registering", registering),
            ("executors_running", running),
            ("executors_terminating", terminating),
        ];
        for (name, value) in gauges {
            metrics.gauge(format!("slave/{name}"), value as f64);
        }
        metrics.gauge("slave/uptime_secs", now.since(self.started).as_secs_f64());

        let (mut total, mut used) = (Quantities::default(), Quantities::default());
        total += &self.config.resources;
        self.resources_in_use().for_each(|resources| used += &resources.clone().exclusive());
        metrics.add_resources("slave", &total, &used);
        metrics
    }

    pub(super) fn resources_in_use(&self) -> impl Iterator<Item = &Resources> {
        let tasks = self.tasks.values().filter(|task| !task.record.state.is_terminal());
        let executors = self.processes.values().filter_map(|run| self.containers[run].facts.executor.as_ref());
        tasks.map(|task| &task.record.resources).chain(executors.map(|executor| &executor.resources))
    }
}
