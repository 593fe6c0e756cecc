//! What the master knows of one agent.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use mesolith_allocator::{AgentKey, Change, Holding, Refusal};
use mesolith_model::{
    AgentId, Attributes, Domain, ExecutorId, Format, FrameworkId, Ledger, Node, OfferId, ResourceProviderId, Resources,
    Run, TaskId, TaskStateExt,
};
use mesolith_runtime::Time;
use mesolith_wire::{registry, v1};

use super::{Effect, Master, framework::holding_of, providers::Provider, referrals::Referral, waiting::Waiting};

/// What changes seldom, and is shared with snapshots.
#[derive(Clone, Debug)]
pub(crate) struct AgentFacts {
    pub id: AgentId,
    pub node: Node,
    pub speaks_tls: bool,
    /// What its flags say.
    pub stated: Resources,
    /// As operations have left it, with what its providers add.
    pub total: Resources,
    pub providers: BTreeMap<ResourceProviderId, Provider>,
    pub ledger: Ledger,
    pub attributes: Attributes,
    /// The same as a message for hooks, made when it is first needed.
    pub described: OnceLock<Arc<v1::AgentInfo>>,
    pub domain: Option<Domain>,
    pub registered: Time,
    pub reregistered: Option<Time>,
    /// What the registry has of it.
    pub record: registry::Agent,
    /// When its machine is due for maintenance.
    pub unavailability: Option<v1::Unavailability>,
}

impl AgentFacts {
    /// An agent of which nothing is known but its record.
    pub(super) fn of_record(id: AgentId, node: Node, record: registry::Agent) -> Self {
        Self {
            id,
            node,
            speaks_tls: false,
            stated: Default::default(),
            total: Default::default(),
            providers: Default::default(),
            ledger: Default::default(),
            attributes: Default::default(),
            described: Default::default(),
            domain: None,
            registered: Time::from_nanos(record.since),
            reregistered: None,
            record,
            unavailability: None,
        }
    }

    pub fn to_info(&self) -> v1::AgentInfo {
        v1::AgentInfo {
            id: Some(self.id.to_wire()),
            hostname: self.node.hostname.clone(),
            port: Some(self.node.address.port().into()),
            resources: self.stated.to_wire(Format::Both, None),
            attributes: self.attributes.as_wire().to_vec(),
            domain: self.domain.as_ref().map(Domain::to_wire),
        }
    }

    pub(super) fn url(&self) -> v1::Url {
        let path = Some("/slave(1)".into());
        let scheme = if self.speaks_tls { "https" } else { "http" };
        v1::Url { scheme: scheme.into(), address: self.node.to_wire(), path, ..Default::default() }
    }
}

#[derive(Debug)]
pub(super) struct AgentEntry {
    pub facts: Arc<AgentFacts>,
    pub key: AgentKey,
    pub connected: bool,
    /// That of its link.
    pub revision: u32,
    pub missed_pings: u32,
    /// Counts the times that operations have reset the agent in the allocator.
    pub generation: u64,
    /// Neither offered nor in use. A shared volume is never free, and never held.
    pub free: Resources,
    /// Tasks use resources that their provider has withdrawn.
    pub has_withdrawn: bool,
    /// The providers and ids of the disks that are left out of its total until those tasks have ended.
    pub hidden: BTreeSet<(String, String)>,
    pub offers: BTreeSet<OfferId>,
    pub runs: BTreeMap<Run, Occupant>,
    /// ACCEPTs that hooks hold up, oldest first.
    pub waiting: BTreeMap<u64, Waiting>,
    pub referrals: BTreeMap<u64, Referral>,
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

    /// The links of the connected agents that have at least this revision.
    pub(crate) fn agent_links_from(&self, revision: u32) -> Vec<AgentKey> {
        self.agents.values().filter(|own| own.connected && own.revision >= revision).map(|own| own.key).collect()
    }

    pub(crate) fn agent_revision(&self, id: &str) -> u32 {
        self.agents.get(id).map_or(0, |agent| agent.revision)
    }

    /// The link of an agent that the master knows, if it is connected.
    pub(crate) fn agent_link(&self, id: &str) -> Option<Option<AgentKey>> {
        self.facts_of(id).map(|_| self.agents.get(id).filter(|agent| agent.connected).map(|agent| agent.key))
    }

    pub(super) fn amend_facts(&mut self, id: &AgentId, amend: impl FnOnce(&mut AgentFacts)) {
        if let Some(facts) = self.agents.get_mut(id).map(|agent| Arc::make_mut(&mut agent.facts)) {
            amend(facts);
            facts.described.take();
        }
    }

    /// Makes resources free again, here and in the allocator.
    pub(super) fn release(&mut self, agent: &AgentId, holding: Holding, refusal: Option<Refusal>) {
        self.retry_claims(agent);
        let Some(agent) = self.agents.get_mut(agent) else { return };
        let holding = exclusive(holding);
        agent.free += &holding.resources;
        self.due.restocks.extend(agent.has_withdrawn.then(|| agent.facts.id.clone()));
        self.effects.push(Effect::Allocator(Change::Recover { agent: agent.key, holding, refusal }));
    }

    /// All that is not free on an agent.
    pub(super) fn holdings_on(&self, agent: &AgentEntry) -> Vec<Holding> {
        let offered = agent.offers.iter().map(|id| self.offers[id].holding.clone());
        self.in_use_on(agent).into_iter().chain(offered).collect()
    }

    /// All that is neither free nor on offer.
    pub(super) fn in_use_on(&self, agent: &AgentEntry) -> Vec<Holding> {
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
        let sources = self.operations.on(&agent.facts.id).filter_map(|operation| operation.holding());
        let accepted = agent.waiting.values().map(|waiting| &waiting.pool.holding);
        agent.runs.values().filter_map(held).map(exclusive).chain(sources.chain(accepted).cloned()).collect()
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
        self.watch_drain(agent);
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
