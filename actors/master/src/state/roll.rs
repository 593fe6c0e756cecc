//! The roll of agents, as the registry has it: who is admitted, who is unreachable, and who is gone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use mesolith_allocator::AgentKey;
use mesolith_model::{AgentId, FrameworkId, Node, Run, TaskId, quoted};
use mesolith_registry::Fact;
use mesolith_runtime::Time;
use mesolith_wire::{
    registry::{self, agent::Standing},
    v1::{OperationState, TaskState, task_status::Reason},
};

use super::{Master, Timer, agent::AgentFacts, events::Verdict, loss::Fate, recent::Recent};
use crate::{CommandError, Recovery};

/// The agents that are not registered with this master.
#[derive(Debug)]
pub(super) struct Roll {
    /// Admitted by an earlier master, and not back yet.
    pub absent: BTreeMap<AgentId, Arc<AgentFacts>>,
    pub unreachable: Recent<AgentId, Unreachable>,
    pub gone: Recent<AgentId, Time>,
    /// Told to shut down for maintenance. One that has missed that comes back with tasks that were called lost.
    pub dismissed: Recent<AgentId, ()>,
    /// The latest link from each address, which outlasts the removal of its agent.
    pub last_links: Recent<Node, AgentKey>,
    /// Silent agents, registered or absent, that wait for their turn under `--agent_removal_rate_limit`.
    pub overdue: Recent<AgentId, ()>,
    pub next_removal: Time,
}

#[derive(Debug)]
pub(super) struct Unreachable {
    /// Without its resources.
    pub facts: Arc<AgentFacts>,
    pub stranded: Stranded,
}

/// What an unreachable agent ran, as far as this master knows.
#[derive(Debug, Default)]
pub(super) struct Stranded {
    pub tasks: Vec<(FrameworkId, TaskId)>,
    /// The kills that may not have reached it, with their grace periods.
    pub kills: BTreeMap<Run, Option<Duration>>,
}

impl Roll {
    pub fn new(config: &Recovery) -> Self {
        Self {
            absent: BTreeMap::new(),
            unreachable: Recent::new(config.max_agent_count),
            gone: Recent::new(config.max_agent_count),
            dismissed: Recent::new(config.max_agent_count),
            last_links: Recent::new(super::REMEMBERED),
            overdue: Recent::new(usize::MAX),
            next_removal: Time::from_nanos(0),
        }
    }

    pub fn unreachable_since(&self, id: &str) -> Option<Time> {
        self.unreachable.get(id).map(|own| Time::from_nanos(own.facts.record.since))
    }
}

impl Master {
    /// An agent that is registered, absent or unreachable.
    pub(super) fn facts_of(&self, id: &str) -> Option<&Arc<AgentFacts>> {
        let registered = self.agents.get(id).map(|agent| &agent.facts);
        registered.or_else(|| self.roll.absent.get(id)).or_else(|| Some(&self.roll.unreachable.get(id)?.facts))
    }

    pub(crate) fn unreachable_agents(&self) -> Vec<Arc<AgentFacts>> {
        self.roll.unreachable.values().map(|own| own.facts.clone()).collect()
    }

    /// Changes and stores what the registry has of an agent that is registered, absent or unreachable.
    pub(super) fn amend_record(&mut self, id: &AgentId, amend: impl FnOnce(&mut registry::Agent)) {
        let registered = self.agents.get_mut(id).map(|agent| &mut agent.facts);
        let away = self.roll.absent.get_mut(id).or(self.roll.unreachable.get_mut(id).map(|own| &mut own.facts));
        let Some(facts) = registered.or(away) else { return };
        amend(&mut Arc::make_mut(facts).record);
        self.outbox.commit(Fact::Agent(id.clone(), Some(facts.record.clone().into())));
        self.note_agent_changed(id);
    }

    /// Enters an agent that has been taken off the other lists under its new standing.
    pub(super) fn enter(&mut self, facts: &AgentFacts, standing: Standing, stranded: Stranded) {
        let record = registry::Agent { standing: standing.into(), since: self.now.as_nanos(), ..facts.record.clone() };
        self.outbox.commit(Fact::Agent(facts.id.clone(), Some(record.clone().into())));
        self.list_as_lost(AgentFacts::of_record(facts.id.clone(), facts.node.clone(), record), stranded);
    }

    pub(super) fn list_as_lost(&mut self, facts: AgentFacts, stranded: Stranded) {
        let id = facts.id.clone();
        let evicted = match facts.record.standing() {
            Standing::Gone => self.roll.gone.insert(id, Time::from_nanos(facts.record.since)).map(|(id, _)| (id, None)),
            _ => {
                let entry = Unreachable { facts: facts.into(), stranded };
                self.roll.unreachable.insert(id, entry).map(|(id, own)| (id, Some(own)))
            }
        };
        evicted.into_iter().for_each(|(id, unreachable)| self.forget_agent(&id, unreachable));
        if self.deadlines.get(&Timer::Forget).is_none() {
            self.deadlines.set(Timer::Forget, self.now + self.config.recovery.gc_interval);
        }
    }

    /// Forgets the unreachable and gone agents that are older than `--registry_max_agent_age`.
    pub(super) fn forget_old_agents(&mut self) {
        let (now, age) = (self.now, self.config.recovery.max_agent_age);
        let is_old = |since: Time| now.since(since) > age;
        while let Some((id, own)) =
            self.roll.unreachable.pop_oldest_if(|own| is_old(Time::from_nanos(own.facts.record.since)))
        {
            self.forget_agent(&id, Some(own));
        }
        while let Some((id, _)) = self.roll.gone.pop_oldest_if(|since| is_old(*since)) {
            self.forget_agent(&id, None);
        }
        if self.roll.unreachable.len() + self.roll.gone.len() > 0 {
            self.deadlines.set(Timer::Forget, now + self.config.recovery.gc_interval);
        }
    }

    fn forget_agent(&mut self, id: &AgentId, unreachable: Option<Unreachable>) {
        self.outbox.note(Fact::Agent(id.clone(), None));
        self.forget_operations(id);
        for (framework, task) in unreachable.into_iter().flat_map(|own| own.stranded.tasks) {
            self.take_unreachable_task(id, &framework, &task);
        }
    }

    pub(super) fn mark_gone(&mut self, id: &str) -> Result<(), CommandError> {
        if self.roll.gone.get(id).is_some() {
            return Ok(());
        }
        let unknown = || CommandError::NotFound(format!("there is no agent {}", quoted(id)));
        let id = self.facts_of(id).ok_or_else(unknown)?.id.clone();
        let message = format!("An operator has marked the agent {id} as gone");
        match self.roll.unreachable.remove(&id) {
            Some(Unreachable { facts, stranded }) => {
                let verdict = Verdict::new(TaskState::TaskGoneByOperator, Reason::AgentRemovedByOperator, &message);
                self.settle_unreachable_tasks(&id, stranded.tasks, &verdict);
                self.tell_of_operations(&id, OperationState::OperationGoneByOperator, &message);
                self.forget_operations(&id);
                self.enter(&facts, Standing::Gone, Stranded::default());
            }
            None => self.remove_agent(&id, Fate::Gone, message),
        }
        Ok(())
    }
}
