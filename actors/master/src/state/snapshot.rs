//! A copy of the state that shares its records, for readers that work on other threads.

use std::{collections::BTreeMap, sync::Arc};

use mesolith_allocator::Holding;
use mesolith_model::{Framework, Resources, Task};
use mesolith_runtime::Time;
use mesolith_wire::v1;

use super::{
    Master,
    agent::AgentEntry,
    framework::{FrameworkEntry, Presence},
};
pub(crate) use super::{agent::AgentFacts, framework::Executor, offers::Offer};
use crate::Config;

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub config: Arc<Config>,
    pub info: v1::MasterInfo,
    pub started: Time,
    pub elected: Time,
    pub agents: Vec<AgentView>,
    /// Admitted by an earlier master, and not back yet.
    pub recovered_agents: Vec<Arc<AgentFacts>>,
    pub unreachable_agents: usize,
    pub frameworks: Vec<FrameworkView>,
    pub completed: Vec<Arc<FrameworkView>>,
}

#[derive(Debug)]
pub(crate) struct AgentView {
    pub facts: Arc<AgentFacts>,
    pub connected: bool,
    pub free: Resources,
    /// The accepted offers that wait for hooks.
    pub waiting: Vec<Holding>,
    pub offers: Vec<Arc<Offer>>,
}

#[derive(Debug)]
pub(crate) struct FrameworkView {
    pub spec: Arc<Framework>,
    pub constraints: Arc<v1::scheduler::OfferConstraints>,
    pub address: Option<Arc<str>>,
    pub active: bool,
    pub connected: bool,
    pub recovered: bool,
    pub registered: Time,
    pub reregistered: Option<Time>,
    pub unregistered: Option<Time>,
    pub offers: Vec<Arc<Offer>>,
    pub inverse_offers: Vec<v1::InverseOffer>,
    pub executors: Vec<Arc<Executor>>,
    pub tasks: Vec<Arc<Task>>,
    pub unreachable_tasks: Vec<Arc<Task>>,
    pub completed_tasks: Vec<Arc<Task>>,
}

impl AgentView {
    /// Whether it is offered.
    pub fn is_active(&self) -> bool {
        self.connected && !self.facts.record.deactivated()
    }
}

impl Master {
    pub(super) fn agent_view(&self, agent: &AgentEntry) -> AgentView {
        AgentView {
            facts: agent.facts.clone(),
            connected: agent.connected,
            free: agent.free.clone(),
            waiting: agent.waiting.values().map(|own| own.pool.holding.clone()).collect(),
            offers: agent.offers.iter().map(|id| self.offers[id].clone()).collect(),
        }
    }

    /// Who it is, when it started and when it was elected.
    pub(crate) fn identity(&self) -> (v1::MasterInfo, Time, Time) {
        (self.info.clone(), self.started, self.elected)
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        Snapshot {
            config: self.config.clone(),
            started: self.started,
            elected: self.elected,
            info: self.info.clone(),
            agents: self.agents.values().map(|agent| self.agent_view(agent)).collect(),
            recovered_agents: self.roll.absent.values().cloned().collect(),
            unreachable_agents: self.roll.unreachable.len(),
            frameworks: self.frameworks.values().map(|framework| self.view_of(framework)).collect(),
            completed: self.completed.iter().map(|(view, _)| view.clone()).collect(),
        }
    }

    pub(super) fn view_of(&self, framework: &FrameworkEntry) -> FrameworkView {
        FrameworkView {
            spec: framework.spec.clone(),
            constraints: framework.constraints.clone(),
            address: framework.address.clone(),
            active: framework.is_active(),
            connected: framework.stream().is_some(),
            recovered: matches!(framework.presence, Presence::Recovered),
            registered: framework.registered,
            reregistered: framework.reregistered,
            unregistered: None,
            offers: framework.offers.keys().map(|id| self.offers[id].clone()).collect(),
            inverse_offers: self.notices.open_to(&framework.id),
            executors: framework.executors.values().flat_map(BTreeMap::values).cloned().collect(),
            tasks: framework.tasks.values().map(|task| task.record.clone()).collect(),
            unreachable_tasks: framework.unreachable.values().cloned().collect(),
            completed_tasks: framework.completed.iter().cloned().collect(),
        }
    }
}
