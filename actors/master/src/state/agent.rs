//! What the master knows of one agent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use mesolith_allocator::{AgentKey, Change, Holding, Refusal};
use mesolith_model::{AgentId, Attributes, ExecutorId, FrameworkId, Node, OfferId, Resources, Run, TaskId};
use mesolith_runtime::Time;

use super::{Effect, Master};

/// What stays the same for the length of a registration.
#[derive(Debug)]
pub(crate) struct AgentFacts {
    pub id: AgentId,
    pub node: Node,
    pub total: Resources,
    pub attributes: Attributes,
    pub registered: Time,
    pub reregistered: Option<Time>,
}

#[derive(Debug)]
pub(super) struct AgentEntry {
    pub facts: Arc<AgentFacts>,
    pub key: AgentKey,
    pub connected: bool,
    pub missed_pings: u32,
    /// Neither offered nor in use.
    pub free: Resources,
    pub offers: BTreeSet<OfferId>,
    pub runs: BTreeMap<Run, Occupant>,
}

/// What a run on an agent is.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Occupant {
    Task(FrameworkId, TaskId),
    Executor(FrameworkId, ExecutorId),
    /// A task or executor that is over for its framework. Its process may still use the resources, ports above all,
    /// so they are not offered before the agent says that it has ended.
    Abandoned(Holding),
}

impl Master {
    /// The links of the connected agents, and how many agents are registered, connected or not.
    pub fn agent_links(&self) -> (Vec<AgentKey>, usize) {
        (self.agents.values().filter(|agent| agent.connected).map(|agent| agent.key).collect(), self.agents.len())
    }

    /// Makes resources free again, here and in the allocator.
    pub(super) fn release(&mut self, agent: &AgentId, holding: Holding, refusal: Option<Refusal>) {
        let Some(agent) = self.agents.get_mut(agent) else { return };
        agent.free += &holding.resources;
        self.effects.push(Effect::Allocator(Change::Recover { agent: agent.key, holding, refusal }));
    }

    pub(super) fn occupant(&self, agent: &AgentId, run: Run) -> Option<&Occupant> {
        self.agents.get(agent)?.runs.get(&run)
    }

    pub(super) fn occupy(&mut self, agent: &AgentId, run: Run, occupant: Occupant) {
        if let Some(agent) = self.agents.get_mut(agent) {
            agent.runs.insert(run, occupant);
        }
    }

    pub(super) fn vacate(&mut self, agent: &AgentId, run: Run) -> Option<Occupant> {
        self.agents.get_mut(agent)?.runs.remove(&run)
    }

    /// Frees what an abandoned run held, now that it has ended.
    pub(super) fn release_abandoned(&mut self, agent: &AgentId, run: Run) {
        if let Some(Occupant::Abandoned(_)) = self.occupant(agent, run)
            && let Some(Occupant::Abandoned(holding)) = self.vacate(agent, run)
        {
            self.release(agent, holding, None);
        }
    }
}
