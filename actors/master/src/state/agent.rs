//! What the master knows of one agent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use mesolith_allocator::{AgentKey, Change, Holding, Refusal};
use mesolith_model::{
    AgentId, Attributes, Domain, ExecutorId, FrameworkId, Ledger, Node, OfferId, Resources, Run, TaskId, TaskStateExt,
};
use mesolith_runtime::Time;
use mesolith_wire::v1;

use super::{Effect, Master, framework::holding_of, waiting::Waiting};

/// What changes only with a registration or an operation.
#[derive(Clone, Debug)]
pub(crate) struct AgentFacts {
    pub id: AgentId,
    pub node: Node,
    pub total: Resources,
    pub ledger: Ledger,
    pub attributes: Attributes,
    /// The same as a message for hooks, made when it is first needed.
    pub described: OnceLock<Arc<v1::AgentInfo>>,
    pub domain: Option<Domain>,
    pub registered: Time,
    pub reregistered: Option<Time>,
}

#[derive(Debug)]
pub(super) struct AgentEntry {
    pub facts: Arc<AgentFacts>,
    pub key: AgentKey,
    pub connected: bool,
    pub missed_pings: u32,
    /// Counts the times that operations have reset the agent in the allocator.
    pub generation: u64,
    /// Neither offered nor in use. A shared volume is never free, and never held.
    pub free: Resources,
    pub offers: BTreeSet<OfferId>,
    pub runs: BTreeMap<Run, Occupant>,
    /// ACCEPTs that hooks hold up, oldest first.
    pub waiting: BTreeMap<u64, Waiting>,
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
        self.retry_claims(agent);
        let Some(agent) = self.agents.get_mut(agent) else { return };
        let holding = exclusive(holding);
        agent.free += &holding.resources;
        self.effects.push(Effect::Allocator(Change::Recover { agent: agent.key, holding, refusal }));
    }

    /// All that is not free on an agent.
    pub(super) fn holdings_on(&self, agent: &AgentEntry) -> Vec<Holding> {
        let held = |occupant: &Occupant| match occupant {
            Occupant::Task(framework, id) => {
                let task = &self.frameworks[framework].tasks[id].record;
                (!task.state.is_terminal()).then(|| holding_of(task))
            }
            Occupant::Executor(framework, id) => {
                Some(self.frameworks[framework].executors[&agent.facts.id][id].holding(framework))
            }
            Occupant::Abandoned(holding) => Some(holding.clone()),
        };
        let offered = agent.offers.iter().map(|id| &self.offers[id].holding);
        let accepted = agent.waiting.values().map(|waiting| &waiting.pool.holding);
        agent.runs.values().filter_map(held).map(exclusive).chain(offered.chain(accepted).cloned()).collect()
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

/// A holding as the books have it, which is without shared volumes.
pub(super) fn exclusive(holding: Holding) -> Holding {
    Holding { resources: holding.resources.exclusive(), ..holding }
}
