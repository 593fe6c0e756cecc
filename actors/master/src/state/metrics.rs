//! The master's figures, under Mesos's names.

use mesolith_model::{Quantities, TaskCounts, scheduler::Call};
use mesolith_runtime::{Time, metrics::Metrics};
use mesolith_wire::v1::TaskState;

use super::Master;

macro_rules! counters {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(super) enum Counter { $($variant,)* }

        const NAMES: &[&str] = &[$($name,)*];
    };
}

counters! {
    RegisterFramework = "messages_register_framework",
    ReregisterFramework = "messages_reregister_framework",
    UnregisterFramework = "messages_unregister_framework",
    UpdateFramework = "messages_update_framework",
    OfferContended = "offers_rescinded_for_contention",
    LaunchTasks = "messages_launch_tasks",
    DeclineOffers = "messages_decline_offers",
    ReviveOffers = "messages_revive_offers",
    SuppressOffers = "messages_suppress_offers",
    KillTask = "messages_kill_task",
    ShutdownExecutor = "messages_shutdown_executor",
    ReconcileTasks = "messages_reconcile_tasks",
    ResourceRequest = "messages_resource_request",
    Acknowledgement = "messages_status_update_acknowledgement",
    ValidAcknowledgement = "valid_status_update_acknowledgements",
    InvalidAcknowledgement = "invalid_status_update_acknowledgements",
    StatusUpdate = "messages_status_update",
    ValidStatusUpdate = "valid_status_updates",
    InvalidStatusUpdate = "invalid_status_updates",
    ToExecutor = "messages_framework_to_executor",
    ValidToExecutor = "valid_framework_to_executor_messages",
    InvalidToExecutor = "invalid_framework_to_executor_messages",
    ToFramework = "messages_executor_to_framework",
    ValidToFramework = "valid_executor_to_framework_messages",
    InvalidToFramework = "invalid_executor_to_framework_messages",
    ExitedExecutor = "messages_exited_executor",
    AgentRegistration = "slave_registrations",
    AgentReregistration = "slave_reregistrations",
    AgentRemoval = "slave_removals",
    AgentReplaced = "slave_removals/reason_registered",
    AgentUnreachable = "slave_removals/reason_unhealthy",
}

impl Counter {
    pub fn of_call(call: &Call) -> Self {
        match call {
            Call::Teardown => Self::UnregisterFramework,
            Call::UpdateFramework(_) => Self::UpdateFramework,
            Call::Accept(_) => Self::LaunchTasks,
            Call::Decline { .. } => Self::DeclineOffers,
            Call::Revive(_) => Self::ReviveOffers,
            Call::Suppress(_) => Self::SuppressOffers,
            Call::Kill { .. } => Self::KillTask,
            Call::Shutdown(_) => Self::ShutdownExecutor,
            Call::Acknowledge { .. } => Self::Acknowledgement,
            Call::Reconcile(_) => Self::ReconcileTasks,
            Call::Message(_) => Self::ToExecutor,
            Call::Request => Self::ResourceRequest,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Counters {
    counts: [u64; NAMES.len()],
    pub tasks: TaskCounts,
}

impl Counters {
    pub fn count(&mut self, counter: Counter) {
        self.counts[counter as usize] += 1;
    }
}

impl Master {
    /// Counts of messages, frameworks, agents and tasks, and the use of resources.
    pub fn metrics(&self, now: Time) -> Metrics {
        use TaskState::*;
        let mut metrics = Metrics::default();
        for (name, count) in NAMES.iter().zip(self.counters.counts) {
            metrics.counter(format!("master/{name}"), count as f64);
        }
        let ends =
            [TaskFinished, TaskFailed, TaskKilled, TaskError, TaskLost, TaskDropped, TaskGone, TaskGoneByOperator];
        metrics.add_tasks("master", &self.counters.tasks, &ends);

        let (frameworks, agents) = (self.streams.len(), self.links.len());
        let (reserved, takers) = self.reservations();
        let claims = || reserved.iter().flat_map(|agent| agent.ledger.claims());
        let gauges = [
            ("reservations", claims().count()),
            ("reservations_orphaned", claims().filter(|claim| takers.is_orphan(claim)).count()),
            ("elected", 1),
            ("outstanding_offers", self.offers.len()),
            ("frameworks_active", frameworks),
            ("frameworks_connected", frameworks),
            ("frameworks_disconnected", self.frameworks.len() - frameworks),
            ("frameworks_inactive", self.frameworks.len() - frameworks),
            ("slaves_active", agents),
            ("slaves_connected", agents),
            ("slaves_disconnected", self.agents.len() - agents),
            ("slaves_inactive", self.agents.len() - agents),
            ("slaves_unreachable", self.unreachable.values().len()),
            ("tasks_unreachable", self.frameworks.values().map(|framework| framework.unreachable.values().len()).sum()),
        ];
        for (name, value) in gauges {
            metrics.gauge(format!("master/{name}"), value as f64);
        }
        metrics.gauge("master/uptime_secs", now.since(self.started).as_secs_f64());

        let (mut total, mut used) = (Quantities::default(), Quantities::default());
        for agent in self.agents.values() {
            total += &agent.facts.total;
            used += &agent.facts.total.clone().exclusive();
            used -= &agent.free;
        }
        self.offers.values().for_each(|offer| used -= &offer.holding.resources);
        metrics.add_resources("master", &total, &used);
        metrics
    }
}
