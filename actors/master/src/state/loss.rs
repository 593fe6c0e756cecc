//! An agent is lost: its link breaks, it stops answering, or another takes its place.

use mesolith_allocator::{AgentKey, Change};
use mesolith_model::AgentId;
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{self, to_agent::Message},
    v1::{TaskState, task_status::Reason},
};
use tracing::warn;

use super::{
    Effect, Master, Timer,
    agent::{AgentEntry, Occupant},
    events::{self, Verdict},
    metrics::Counter,
};

impl Master {
    /// Takes the end of a link. The agent may have died, and with it the tasks of frameworks that do not checkpoint.
    pub fn link_closed(&mut self, link: AgentKey, cause: &str, now: Time) {
        self.now = now;
        let Some(id) = self.links.get(&link).cloned() else { return };
        warn!(agent = %id, cause, "an agent has disconnected");
        self.cut_off(&id);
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

    pub(super) fn pong(&mut self, id: &AgentId) {
        self.agents.get_mut(id).into_iter().for_each(|agent| agent.missed_pings = 0);
    }

    pub(super) fn ping(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get_mut(id) else { return };
        if agent.missed_pings < self.config.max_agent_ping_timeouts {
            agent.missed_pings += 1;
            self.order(id, Message::Ping(link::Ping {}));
            self.deadlines.set(Timer::Ping(id.clone()), self.now + self.config.agent_ping_timeout);
        } else {
            let message = format!("The agent {id} is unreachable: it has not answered {} pings", agent.missed_pings);
            self.counters.count(Counter::AgentUnreachable);
            self.unreachable.insert(id.clone(), self.now);
            self.remove_agent(id, &Verdict::new(TaskState::TaskUnreachable, Reason::AgentRemoved, message));
        }
    }

    /// Removes an agent whose address a new one has taken: it has lost its work_dir, or the answer with its id.
    pub(super) fn replace_agent(&mut self, id: &AgentId) {
        let message = format!("The agent {id} was removed: a new agent has registered at its address");
        self.counters.count(Counter::AgentReplaced);
        self.remove_agent(id, &Verdict::new(TaskState::TaskLost, Reason::AgentRemoved, message));
    }

    fn remove_agent(&mut self, id: &AgentId, verdict: &Verdict) {
        let Some(agent) = self.detach_agent(id) else { return };
        warn!(agent = %id, cause = verdict.message, "removing an agent");
        self.counters.count(Counter::AgentRemoval);
        self.tell_hooks_of_loss(&agent.facts);
        for occupant in agent.runs.into_values() {
            match occupant {
                Occupant::Task(framework, task) => _ = self.retire_task(&framework, &task, Some(verdict)),
                Occupant::Executor(framework, executor) => _ = self.remove_executor(&framework, id, &executor),
                Occupant::Abandoned(_) => {}
            }
        }
        let failure = |stream: &_| Effect::Event(*stream, events::failure(id, None, None).into());
        self.effects.extend(self.streams.keys().map(failure));
    }

    /// Ends an agent's link and offers.
    fn cut_off(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get_mut(id).filter(|agent| agent.connected) else { return };
        agent.connected = false;
        self.links.remove(&agent.key);
        self.effects.extend([Effect::EndLink(agent.key), Effect::Allocator(Change::DeactivateAgent(agent.key))]);
        let waiting: Vec<_> = agent.waiting.keys().copied().collect();
        agent.offers.clone().iter().for_each(|offer| self.rescind(offer));
        for accept in waiting {
            self.cancel_waiting(
                id,
                accept,
                Reason::AgentDisconnected,
                "The agent was lost while hooks held the launch",
            );
        }
    }

    /// Ends an agent's registration, and leaves its runs to the caller.
    pub(super) fn detach_agent(&mut self, id: &AgentId) -> Option<AgentEntry> {
        self.cut_off(id);
        let agent = self.agents.remove(id)?;
        if self.addresses.get(&agent.facts.node) == Some(id) {
            self.addresses.remove(&agent.facts.node);
        }
        self.deadlines.cancel(&Timer::Ping(id.clone()));
        self.effects.push(Effect::Allocator(Change::RemoveAgent(agent.key)));
        Some(agent)
    }
}
