//! The invariants of the master's state.

use std::collections::BTreeMap;

use mesolith_allocator::{AgentKey, Holding};
use mesolith_model::{Run, TaskStateExt};
use mesolith_wire::v1::TaskState;

use super::{
    Master, Timer,
    agent::{AgentEntry, Occupant},
    framework::{FrameworkEntry, holding_of},
};

impl Master {
    /// Recomputes what the state keeps up to date step by step. It takes time, and is meant for tests.
    ///
    /// # Panics
    ///
    /// If an invariant is broken.
    pub fn assert_consistent(&self) {
        self.agents.values().for_each(|agent| self.assert_agent(agent));
        self.frameworks.values().for_each(|framework| self.assert_framework(framework));
        assert_eq!(self.links.len(), self.agents.values().filter(|agent| agent.connected).count());
        assert_eq!(self.streams.len(), self.frameworks.values().filter_map(FrameworkEntry::stream).count());
        assert!(self.addresses.iter().all(|(node, id)| self.agents[id].facts.node == *node));
        assert_eq!(self.offers.len(), self.agents.values().map(|agent| agent.offers.len()).sum::<usize>());
        assert_eq!(self.offers.len(), self.frameworks.values().map(|framework| framework.offers.len()).sum::<usize>());
        let offer_timers = self.config.offer_timeout.map_or(0, |_| self.offers.len());
        assert_eq!(self.deadlines.len(), self.agents.len() + self.frameworks.len() + offer_timers);
        for state in [TaskState::TaskStaging, TaskState::TaskStarting, TaskState::TaskRunning, TaskState::TaskKilling] {
            let tasks = self.frameworks.values().flat_map(|framework| framework.tasks.values());
            assert_eq!(self.counters.tasks.get(state), tasks.filter(|task| task.record.state == state).count() as u64);
        }
    }

    /// Who holds what on each agent, be it offered or in use. Once all messages have arrived, the allocator agrees.
    pub fn holdings(&self) -> BTreeMap<AgentKey, Vec<Holding>> {
        self.agents.values().map(|agent| (agent.key, self.holdings_on(agent))).collect()
    }

    fn holdings_on(&self, agent: &AgentEntry) -> Vec<Holding> {
        let held = |(run, occupant): (&Run, &Occupant)| match occupant {
            Occupant::Task(framework, id) => {
                let task = &self.frameworks[framework].tasks[id].record;
                assert_eq!((task.run, &task.agent_id), (*run, &agent.facts.id));
                (!task.state.is_terminal()).then(|| holding_of(task))
            }
            Occupant::Executor(framework, id) => {
                let executor = &self.frameworks[framework].executors[&agent.facts.id][id];
                assert_eq!(executor.run, *run);
                Some(executor.holding(framework))
            }
            Occupant::Abandoned(holding) => Some(holding.clone()),
        };
        let offered = agent.offers.iter().map(|id| self.offers[id].holding.clone());
        agent.runs.iter().filter_map(held).chain(offered).collect()
    }

    fn assert_agent(&self, agent: &AgentEntry) {
        let (id, mut rest) = (&agent.facts.id, agent.facts.total.clone());
        for holding in self.holdings_on(agent) {
            assert!(rest.take(&holding.resources), "something is held twice on {id}");
        }
        assert_eq!(rest, agent.free, "the free resources of {id} are wrong");
        assert!(agent.connected || agent.offers.is_empty(), "{id} is disconnected, and on offer");
        assert_eq!(agent.connected, self.links.get(&agent.key) == Some(id));
        assert!(self.unreachable.get(id).is_none());
    }

    fn assert_framework(&self, framework: &FrameworkEntry) {
        let id = &framework.id;
        let timer =
            if framework.stream().is_some() { Timer::Heartbeat(id.clone()) } else { Timer::Failover(id.clone()) };
        assert!(self.deadlines.get(&timer).is_some(), "{timer:?} is not set");
        assert!(framework.stream().is_some() || framework.offers.is_empty(), "{id} is disconnected, and has offers");
        assert!(framework.offers.iter().all(|offer| self.offers[offer].holding.framework == *id));
        assert!(self.removed.get(id).is_none());
        for (agent, runs) in framework.runs() {
            for run in runs {
                let occupant = self.occupant(&agent, run);
                assert!(matches!(occupant, Some(Occupant::Task(own, _) | Occupant::Executor(own, _)) if own == id));
            }
        }
    }
}
