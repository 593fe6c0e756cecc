//! An agent is lost: its link breaks, it stops answering, it leaves, or another takes its place.

use std::sync::Arc;

use mesolith_allocator::{AgentKey, Change};
use mesolith_model::{AgentId, FrameworkId, Task, TaskId};
use mesolith_registry::Fact;
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{self, to_agent::Message},
    registry::agent::Standing,
    v1::{OperationState, TaskState, task_status::Reason},
};
use tracing::warn;

use super::{
    Effect, Master, Timer,
    agent::{AgentEntry, AgentFacts, Occupant},
    events::{self, Verdict},
    framework::Pending,
    metrics::Counter,
    roll::Stranded,
    watch::Happening,
};

/// Why an agent is removed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    /// It is silent, and may return with its tasks.
    Unreachable,
    /// It ends its tasks, forgets its id, and exits.
    Left,
    /// It is told to end its tasks and exit, and may return without them.
    Maintenance,
    /// A new agent has its address, so it has lost its work_dir, or the answer with its id.
    Replaced,
    /// It may never return.
    Gone,
}

impl Master {
    /// Takes the end of a link. The agent may have died, and with it the tasks of frameworks that do not checkpoint.
    pub fn link_closed(&mut self, link: AgentKey, cause: &str, now: Time) {
        self.now = now;
        let Some(id) = self.links.get(&link).cloned() else { return };
        warn!(agent = %id, cause, "an agent has disconnected");
        self.cut_off(&id);
        self.note_agent_changed(&id);
        let is_fragile = |occupant: &Occupant| match occupant {
            Occupant::Task(framework, _) | Occupant::Executor(framework, _) => {
                !self.frameworks[framework].spec.checkpoints()
            }
            Occupant::Abandoned(_) => false,
        };
        let runs = self.agents[&id].runs.iter().filter(|(_, occupant)| is_fragile(occupant)).map(|(run, _)| *run);
        let message = "The task's agent has disconnected, and the framework does not checkpoint";
        self.abandon(&id, runs.collect(), &Verdict::new(TaskState::TaskLost, Reason::AgentDisconnected, message));
    }

    /// Takes any sign of life.
    pub(super) fn pong(&mut self, id: &AgentId) {
        self.agents.get_mut(id).into_iter().for_each(|agent| agent.missed_pings = 0);
        if self.roll.overdue.remove(id).is_some() {
            self.counters.count(Counter::UnreachableCanceled);
        }
    }

    pub(super) fn ping(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get_mut(id) else { return };
        self.deadlines.set(Timer::Ping(id.clone()), self.now + self.config.agent_ping_timeout);
        if agent.missed_pings < self.config.max_agent_ping_timeouts {
            agent.missed_pings += 1;
        } else {
            self.give_up_on(id);
        }
        self.order(id, Message::Ping(link::Ping {}));
    }

    /// Has a silent agent become unreachable, as soon as `--agent_removal_rate_limit` allows.
    pub(super) fn give_up_on(&mut self, id: &AgentId) {
        if self.roll.overdue.get(id).is_none() {
            self.counters.count(Counter::UnreachableScheduled);
            self.roll.overdue.insert(id.clone(), ());
            self.remove_overdue_agents();
        }
    }

    pub(super) fn remove_overdue_agents(&mut self) {
        while self.roll.next_removal <= self.now
            && let Some((id, ())) = self.roll.overdue.pop_oldest_if(|()| true)
        {
            self.roll.next_removal = self.now + self.config.recovery.agent_removal_interval;
            self.counters.count(Counter::UnreachableCompleted);
            let cause = if self.roll.absent.contains_key(&id) {
                self.counters.count(Counter::RecoveryRemoval);
                "it has not come back to this master within --agent_reregister_timeout".into()
            } else {
                format!("it has not answered {} pings", self.config.max_agent_ping_timeouts)
            };
            self.remove_agent(&id, Fate::Unreachable, format!("The agent {id} is unreachable: {cause}"));
        }
        if self.roll.overdue.len() > 0 {
            self.deadlines.set(Timer::Removal, self.roll.next_removal);
        }
    }

    /// Removes an agent that is registered or absent, and tells all that it concerns.
    pub(super) fn remove_agent(&mut self, id: &AgentId, fate: Fate, message: String) {
        if let (Fate::Gone | Fate::Maintenance, Some(agent)) = (fate, self.agents.get(id)) {
            self.order(id, dismissal(agent.revision, message.clone(), fate == Fate::Gone));
        }
        let (facts, runs) = match self.detach_agent(id) {
            Some(agent) => (agent.facts, agent.runs),
            None => match self.take_absent(id) {
                Some(facts) => (facts, Default::default()),
                None => return,
            },
        };
        warn!(agent = %id, cause = message, "removing an agent");
        self.roll.overdue.remove(id);
        self.counters.count_removal(fate);
        self.tell_hooks_of_loss(&facts);
        self.forget_notices_on(id);

        let (verdict, mut stranded) = (fate.verdict(&message), Stranded::default());
        for (run, occupant) in runs {
            match occupant {
                Occupant::Task(framework, task) => {
                    if let Pending::Kill(grace_period) = self.frameworks[&framework].tasks[&task].pending {
                        stranded.kills.insert(run, grace_period);
                    }
                    self.retire_task(&framework, &task, Some(&verdict));
                    stranded.tasks.push((framework, task));
                }
                Occupant::Executor(framework, executor) => _ = self.remove_executor(&framework, id, &executor),
                Occupant::Abandoned(_) => {}
            }
        }
        self.tell_of_operations(id, fate.of_operations(), &message);
        match fate {
            Fate::Unreachable => self.enter(&facts, Standing::Unreachable, stranded),
            Fate::Gone => self.enter(&facts, Standing::Gone, Stranded::default()),
            Fate::Left | Fate::Maintenance | Fate::Replaced => self.outbox.commit(Fact::Agent(id.clone(), None)),
        }
        if fate == Fate::Maintenance {
            self.roll.dismissed.insert(id.clone(), ());
        }
        if fate != Fate::Unreachable {
            self.forget_operations(id);
        }
        for framework in self.streams.values().cloned().collect::<Vec<_>>() {
            self.notify(&framework, events::failure(id, None, None));
        }
        self.publish(|_| Happening::AgentRemoved(id.clone()));
        self.resolve_doubts(id);
    }

    /// Gives the tasks of an agent that was unreachable their last word, unless they have come back with it.
    pub(super) fn settle_unreachable_tasks(
        &mut self,
        agent: &AgentId,
        tasks: Vec<(FrameworkId, TaskId)>,
        verdict: &Verdict,
    ) {
        for (framework, id) in tasks {
            if let Some(record) = self.take_unreachable_task(agent, &framework, &id) {
                self.conclude(record, Some(verdict));
            }
        }
    }

    pub(super) fn take_unreachable_task(
        &mut self,
        agent: &AgentId,
        framework: &FrameworkId,
        id: &TaskId,
    ) -> Option<Arc<Task>> {
        let unreachable = &mut self.frameworks.get_mut(framework)?.unreachable;
        unreachable.get(id).filter(|task| task.agent_id == *agent)?;
        unreachable.remove(id)
    }

    /// Ends an agent's link, with all that rests on it.
    fn cut_off(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get_mut(id).filter(|agent| agent.connected) else { return };
        agent.connected = false;
        self.links.remove(&agent.key);
        self.effects.extend([Effect::EndLink(agent.key), Effect::Allocator(Change::DeactivateAgent(agent.key))]);
        self.withdraw_from_frameworks(id, Reason::AgentDisconnected, "The agent was lost while hooks held the launch");
        self.rescind_inverse_offers_on(id);
        self.answer_in_place_of(id);
    }

    /// Rescinds an agent's offers, and drops the ACCEPTs that wait for hooks.
    pub(super) fn withdraw_from_frameworks(&mut self, id: &AgentId, reason: Reason, cause: &str) {
        self.rescind_all_on(id);
        let waiting: Vec<_> = self.agents.get(id).into_iter().flat_map(|own| own.waiting.keys().copied()).collect();
        waiting.into_iter().for_each(|accept| self.cancel_waiting(id, accept, reason, cause));
    }

    /// Ends an agent's registration, and leaves its runs to the caller.
    pub(super) fn detach_agent(&mut self, id: &AgentId) -> Option<AgentEntry> {
        self.cut_off(id);
        let agent = self.agents.remove(id)?;
        self.vacate_address(&agent.facts);
        [Timer::Ping, Timer::Release].into_iter().for_each(|timer| self.deadlines.cancel(&timer(id.clone())));
        self.effects.push(Effect::Allocator(Change::RemoveAgent(agent.key)));
        Some(agent)
    }

    pub(super) fn take_absent(&mut self, id: &AgentId) -> Option<Arc<AgentFacts>> {
        self.roll.absent.remove(id).inspect(|facts| self.vacate_address(facts))
    }

    fn vacate_address(&mut self, facts: &AgentFacts) {
        if self.addresses.get(&facts.node) == Some(&facts.id) {
            self.addresses.remove(&facts.node);
        }
    }
}

impl Fate {
    fn verdict(self, message: &str) -> Verdict {
        match self {
            Self::Unreachable => Verdict::new(TaskState::TaskUnreachable, Reason::AgentRemoved, message),
            Self::Gone => Verdict::new(TaskState::TaskGoneByOperator, Reason::AgentRemovedByOperator, message),
            Self::Left | Self::Maintenance | Self::Replaced => {
                Verdict::new(TaskState::TaskLost, Reason::AgentRemoved, message)
            }
        }
    }

    /// An agent that may return brings the true ends of its operations with it.
    fn of_operations(self) -> OperationState {
        match self {
            Self::Unreachable | Self::Maintenance => OperationState::OperationUnreachable,
            Self::Left | Self::Replaced | Self::Gone => OperationState::OperationGoneByOperator,
        }
    }
}

/// The order to end all tasks and exit. An agent of revision 0 can only be turned away.
pub(super) fn dismissal(revision: u32, reason: String, forget_id: bool) -> Message {
    match revision {
        0 => Message::Refused(link::Refused { reason }),
        _ => Message::Shutdown(link::Shutdown { reason, forget_id: forget_id.then_some(true) }),
    }
}
