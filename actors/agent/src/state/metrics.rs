//! The agent's figures, under Mesos's names.

use std::time::Duration;

use mesolith_containerizer::collector::Figures;
use mesolith_model::{Name, Quantities, Resource, Resources};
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
    pub fetches: u64,
    pub failed_fetches: u64,
    pub recovery_errors: u64,
    /// From the start until the fate of all old containers was known.
    pub recovery_time: Option<Duration>,
    collection: Figures,
}

impl Agent {
    /// Counts of executors, tasks and messages, and the use of resources. A command task counts as an executor too.
    pub fn metrics(&self, now: Time) -> Metrics {
        self.metrics_with(&Resources::default(), now)
    }

    /// The totals include what is `provided` by resource providers.
    pub(crate) fn metrics_with(&self, provided: &Resources, now: Time) -> Metrics {
        let mut metrics = Metrics::default();
        self.counters.add_to(&mut metrics);
        metrics.add_tasks("slave", &self.task_counts, &[TaskFinished, TaskFailed, TaskKilled, TaskLost, TaskGone]);
        self.add_gauges(&mut metrics);
        let uptime = now.since(self.started);
        metrics.gauge("slave/uptime_secs", uptime.as_secs_f64());
        metrics.gauge("slave/recovery_time_secs", self.counters.recovery_time.unwrap_or(uptime).as_secs_f64());

        let total: Resources = [&self.config.resources, provided].into_iter().sum();
        let used = self.resources_in_use().map(|(_, own)| own).sum::<Resources>().exclusive();
        let [firm_total, firm_used] = [&total, &used].map(|resources| {
            let mut quantities = Quantities::default();
            quantities += &resources.filter(|own| !own.is_revocable());
            quantities
        });
        metrics.add_resources("slave", &firm_total, &firm_used);
        for name in &Name::STANDARD {
            let [total, used] = [&total, &used].map(|own| own.filter(Resource::is_revocable).quantity(name).to_f64());
            for (kind, value) in
                [("total", total), ("used", used), ("percent", if total > 0.0 { used / total } else { 0.0 })]
            {
                metrics.gauge(format!("slave/{name}_revocable_{kind}"), value);
            }
        }
        metrics
    }

    /// Takes the latest figures of the collector of sandboxes.
    pub(crate) fn collected(&mut self, figures: Figures) {
        self.counters.collection = figures;
    }

    fn add_gauges(&self, metrics: &mut Metrics) {
        let (mut registering, mut running, mut terminating) = (0, 0, 0);
        for run in self.processes.values().filter(|run| self.containers[run].pod().is_none()) {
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
    }
}

impl Counters {
    fn add_to(&self, metrics: &mut Metrics) {
        let counters = [
            ("slave/executors_terminated", self.executors_terminated),
            ("slave/container_launch_errors", self.launch_errors),
            ("slave/valid_status_updates", self.valid_updates),
            ("slave/invalid_status_updates", self.invalid_updates),
            ("slave/valid_framework_messages", self.valid_messages),
            ("slave/invalid_framework_messages", self.invalid_messages),
            ("slave/recovery_errors", self.recovery_errors),
            ("containerizer/fetcher/task_fetches_succeeded", self.fetches),
            ("containerizer/fetcher/task_fetches_failed", self.failed_fetches),
            ("gc/path_removals_succeeded", self.collection.removed),
            ("gc/path_removals_failed", self.collection.failed),
            // Nothing is preempted, and a container is destroyed by signals alone, which have no step that fails.
            ("slave/executors_preempted", 0),
            ("containerizer/mesos/container_destroy_errors", 0),
        ];
        counters.into_iter().for_each(|(name, count)| metrics.counter(name, count as f64));
        metrics.gauge("gc/path_removals_pending", self.collection.pending as f64);
        metrics.gauge("slave/executor_directory_max_allowed_age_secs", self.collection.allowed_age.as_secs_f64());
    }
}
