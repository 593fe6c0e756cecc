//! The master's figures, under Mesos's names.

use std::collections::BTreeMap;

use mesolith_model::{Quantities, TaskCounts, scheduler::Call};
use mesolith_runtime::{Time, metrics::Metrics};
use mesolith_wire::v1::{OperationState, TaskState, offer::operation::Type};

use super::{Master, loss::Fate};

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
    DeactivateFramework = "messages_deactivate_framework",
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
    AgentLeft = "slave_removals/reason_unregistered",
    RecoveryRemoval = "recovery_slave_removals",
    UnreachableScheduled = "slave_unreachable_scheduled",
    UnreachableCompleted = "slave_unreachable_completed",
    UnreachableCanceled = "slave_unreachable_canceled",
    UpdateAgent = "messages_update_slave",
    InverseOfferAnswer = "messages_answer_inverse_offers",
    ReconcileOperations = "messages_reconcile_operations",
    OperationUpdate = "messages_operation_status_update",
    ValidOperationUpdate = "valid_operation_status_updates",
    InvalidOperationUpdate = "invalid_operation_status_updates",
    OperationAcknowledgement = "messages_operation_status_update_acknowledgement",
    ValidOperationAcknowledgement = "valid_operation_status_update_acknowledgements",
    InvalidOperationAcknowledgement = "invalid_operation_status_update_acknowledgements",
}

/// Mesos's further names for the same counts.
const ALIASES: [(&str, Counter); 3] = [
    ("messages_register_slave", Counter::AgentRegistration),
    ("messages_reregister_slave", Counter::AgentReregistration),
    ("messages_unregister_slave", Counter::AgentLeft),
];

/// Counts of what cannot happen here: shutting an agent down for its silence.
const NEVER: [&str; 3] = ["slave_shutdowns_scheduled", "slave_shutdowns_completed", "slave_shutdowns_canceled"];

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
            Call::AcknowledgeOperation { .. } => Self::OperationAcknowledgement,
            Call::ReconcileOperations(_) => Self::ReconcileOperations,
            Call::AnswerInverseOffers { .. } => Self::InverseOfferAnswer,
            Call::Message(_) => Self::ToExecutor,
            Call::Request => Self::ResourceRequest,
        }
    }
}

#[derive(Debug)]
pub(super) struct Counters {
    counts: [u64; NAMES.len()],
    pub tasks: TaskCounts,
    pub ended_operations: BTreeMap<(Type, OperationState), u64>,
}

impl Default for Counters {
    fn default() -> Self {
        Self { counts: [0; NAMES.len()], tasks: TaskCounts::default(), ended_operations: BTreeMap::new() }
    }
}

impl Counters {
    pub fn count(&mut self, counter: Counter) {
        self.counts[counter as usize] += 1;
    }

    pub fn count_end(&mut self, kind: Type, state: OperationState) {
        *self.ended_operations.entry((kind, state)).or_default() += 1;
    }

    pub fn count_removal(&mut self, fate: Fate) {
        self.count(Counter::AgentRemoval);
        match fate {
            Fate::Unreachable => self.count(Counter::AgentUnreachable),
            Fate::Left | Fate::Maintenance => self.count(Counter::AgentLeft),
            Fate::Replaced => self.count(Counter::AgentReplaced),
            Fate::Gone => {}
        }
    }
}

impl Master {
    /// Counts of messages, frameworks, agents and tasks, and the use of resources.
    pub fn metrics(&self, now: Time) -> Metrics {
        use TaskState::*;
        let mut metrics = Metrics::default();
        let aliases = ALIASES.map(|(name, counter)| (name, self.counters.counts[counter as usize]));
        for (name, count) in
            NAMES.iter().copied().zip(self.counters.counts).chain(aliases).chain(NEVER.map(|name| (name, 0)))
        {
            metrics.counter(format!("master/{name}"), count as f64);
        }
        let ends =
            [TaskFinished, TaskFailed, TaskKilled, TaskError, TaskLost, TaskDropped, TaskGone, TaskGoneByOperator];
        metrics.add_tasks("master", &self.counters.tasks, &ends);

        let (frameworks, agents) = (self.streams.len(), self.links.len());
        let active_frameworks = self.frameworks.values().filter(|own| own.is_active()).count();
        let active = self.agents.unordered().filter(|own| own.connected && !own.facts.record.deactivated()).count();
        let (reserved, takers) = self.reservations();
        let claims = || reserved.iter().flat_map(|agent| agent.ledger.claims());
        let gauges = [
            ("reservations", claims().count()),
            ("reservations_orphaned", claims().filter(|claim| takers.is_orphan(claim)).count()),
            ("elected", 1),
            ("outstanding_offers", self.offers.len()),
            ("frameworks_active", active_frameworks),
            ("frameworks_connected", frameworks),
            ("frameworks_disconnected", self.frameworks.len() - frameworks),
            ("frameworks_inactive", self.frameworks.len() - active_frameworks),
            ("slaves_active", active),
            ("slaves_connected", agents),
            ("slaves_disconnected", self.agents.len() - agents),
            ("slaves_inactive", self.agents.len() - active),
            ("slaves_unreachable", self.roll.unreachable.len()),
            ("slaves_recovering", self.roll.absent.len()),
            ("tasks_unreachable", self.frameworks.values().map(|framework| framework.unreachable.len()).sum()),
        ];
        for (name, value) in gauges {
            metrics.gauge(format!("master/{name}"), value as f64);
        }
        metrics.gauge("master/uptime_secs", now.since(self.started).as_secs_f64());
        let [total, used, _] = self.totals();
        metrics.add_resources("master", &total, &used);
        metrics
    }

    /// What the agents have, what is in use, and what is offered.
    pub(crate) fn totals(&self) -> [Quantities; 3] {
        let [mut total, mut shared, mut free, mut offered] = <[Quantities; 4]>::default();
        for agent in self.agents.unordered() {
            total += &agent.facts.total;
            shared += &agent.facts.total.shared();
            free += &agent.free;
        }
        self.offers.values().for_each(|offer| offered += &offer.holding.resources);
        let mut used = total.clone();
        [&shared, &free, &offered].into_iter().for_each(|unused| used -= unused);
        [total, used, offered]
    }
}
