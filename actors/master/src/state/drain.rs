//! An operator takes an agent out of the offers, and perhaps empties it.

use std::sync::Arc;

use mesolith_allocator::Change;
use mesolith_model::{AgentId, quoted};
use mesolith_wire::{
    link::to_agent::Message,
    v1::{self, DrainState, task_status::Reason},
};
use tracing::info;

use super::{Effect, Master, agent::AgentFacts, loss::Fate};
use crate::CommandError;

impl AgentFacts {
    /// How it is being drained, until it is empty.
    pub(super) fn draining(&self) -> Option<v1::DrainConfig> {
        self.record.drain.filter(|drain| drain.state() == DrainState::Draining).map(|drain| drain.config)
    }
}

impl Master {
    pub(super) fn deactivate(&mut self, id: &str) -> Result<(), CommandError> {
        let id = self.subject_agent(id)?.id.clone();
        self.amend_record(&id, |record| record.deactivated = Some(true));
        self.withhold(&id, true);
        self.rescind_all_on(&id);
        Ok(())
    }

    pub(super) fn reactivate(&mut self, id: &str) -> Result<(), CommandError> {
        let facts = self.subject_agent(id)?;
        if facts.draining().is_some() {
            return Err(CommandError::Invalid(format!("the agent {id} is still draining; wait until it is DRAINED")));
        }
        if !facts.record.deactivated() {
            return Err(CommandError::Invalid(format!("the agent {id} is not deactivated")));
        }
        self.amend_record(&facts.id, |own| (own.deactivated, own.drain, own.drain_started) = (None, None, None));
        self.withhold(&facts.id, false);
        Ok(())
    }

    pub(super) fn drain(&mut self, id: &str, config: v1::DrainConfig) -> Result<(), CommandError> {
        let facts = self.subject_agent(id)?;
        let obstacle = if config.max_grace_period.is_some_and(|period| period.nanoseconds < 0) {
            Some("'max_grace_period' is negative")
        } else if self.maintenance.unavailability(&facts.node).is_some() {
            Some("its machine is scheduled for maintenance; take it off the schedule first")
        } else if self.agents.get(id).is_some_and(|agent| agent.revision == 0) {
            Some("that is not supported by its version of Mesolith")
        } else {
            None
        };
        if let Some(obstacle) = obstacle {
            return Err(CommandError::Invalid(format!("cannot drain the agent {id}: {obstacle}")));
        }
        let (id, now) = (&facts.id, self.now.as_nanos());
        self.amend_record(id, |record| {
            let drain = v1::DrainInfo { state: DrainState::Draining.into(), config };
            (record.deactivated, record.drain, record.drain_started) = (Some(true), Some(drain), Some(now));
        });
        self.withhold(id, true);
        self.withdraw_from_frameworks(
            id,
            Reason::AgentDraining,
            "The agent began to drain while hooks held the launch",
        );
        self.order(id, Message::Drain(config));
        self.watch_drain(id);
        Ok(())
    }

    /// Has an agent looked at if it drains, since something on it is over.
    pub(super) fn watch_drain(&mut self, id: &AgentId) {
        if self.agents.get(id).is_some_and(|agent| agent.facts.record.drain.is_some()) {
            self.due.drains.insert(id.clone());
        }
    }

    /// A drain is over when all that the agent had has ended, and each end is acknowledged.
    pub(super) fn finish_drain_if_empty(&mut self, id: &AgentId) {
        let empty = self.agents.get(id).filter(|agent| agent.connected && agent.runs.is_empty());
        let Some(config) = empty.and_then(|agent| agent.facts.draining()) else { return };
        if self.operations.on(id).next().is_some() {
            return;
        }
        if config.mark_gone() {
            return self.remove_agent(id, Fate::Gone, format!("The agent {id} is drained, and marked as gone"));
        }
        info!(agent = %id, "an agent is drained");
        self.amend_record(id, |own| own.drain = Some(v1::DrainInfo { state: DrainState::Drained.into(), config }));
    }

    fn withhold(&mut self, id: &AgentId, withheld: bool) {
        let connected = self.agents.get(id).filter(|agent| agent.connected);
        self.effects.extend(connected.map(|agent| Effect::Allocator(Change::Withhold(agent.key, withheld))));
    }

    fn subject_agent(&self, id: &str) -> Result<Arc<AgentFacts>, CommandError> {
        self.facts_of(id).cloned().ok_or_else(|| match self.roll.gone.get(id) {
            Some(_) => CommandError::Invalid(format!("the agent {id} has been marked as gone")),
            None => CommandError::Invalid(format!("there is no agent {}", quoted(id))),
        })
    }
}
