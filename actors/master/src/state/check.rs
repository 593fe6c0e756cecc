//! The invariants of the master's state.

use std::collections::BTreeMap;

use mesolith_allocator::{AgentKey, Holding};
use mesolith_wire::v1::TaskState;

use super::{
    Master, Timer,
    agent::{AgentEntry, Occupant},
    framework::FrameworkEntry,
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
        let tasks = self.frameworks.values().map(|own| own.runs().values().map(Vec::len).sum::<usize>());
        let occupants = self.agents.values().flat_map(|agent| agent.runs.values());
        assert_eq!(tasks.sum::<usize>(), occupants.filter(|own| !matches!(own, Occupant::Abandoned(_))).count());
        assert_eq!(self.links.len(), self.agents.values().filter(|agent| agent.connected).count());
        assert_eq!(self.streams.len(), self.frameworks.values().filter_map(FrameworkEntry::stream).count());
        assert!(
            self.addresses.iter().all(|(node, id)| self.facts_of(id.as_str()).is_some_and(|own| own.node == *node))
        );
        assert_eq!(self.offers.len(), self.agents.values().map(|agent| agent.offers.len()).sum::<usize>());
        assert_eq!(self.offers.len(), self.frameworks.values().map(|framework| framework.offers.len()).sum::<usize>());
        let offer_timers = self.config.offer_timeout.map_or(0, |_| self.offers.len());
        let singles = [Timer::Removal, Timer::Forget, Timer::Return, Timer::AwaitFrameworks, Timer::AwaitAgents];
        let others = singles
            .into_iter()
            .chain(self.notices.timers())
            .chain(self.agents.keys().cloned().map(Timer::Release))
            .filter_map(|own| self.deadlines.get(&own))
            .count();
        assert_eq!(self.deadlines.len(), self.agents.len() + self.frameworks.len() + offer_timers + others);
        self.operations.assert_consistent();
        assert!(self.operations.all().all(|(agent, _)| self.facts_of(agent.as_str()).is_some()));
        assert!(
            self.roll
                .absent
                .keys()
                .all(|id| self.roll.unreachable.get(id).is_none() && self.roll.gone.get(id).is_none())
        );
        for state in [TaskState::TaskStaging, TaskState::TaskStarting, TaskState::TaskRunning, TaskState::TaskKilling] {
            let tasks = self.frameworks.values().flat_map(|framework| framework.tasks.values());
            assert_eq!(self.counters.tasks.get(state), tasks.filter(|task| task.record.state == state).count() as u64);
        }
    }

    /// Who holds what on each agent, be it offered or in use. Once all messages have arrived, the allocator agrees.
    pub fn holdings(&self) -> BTreeMap<AgentKey, Vec<Holding>> {
        self.agents.values().map(|agent| (agent.key, self.holdings_on(agent))).collect()
    }

    fn assert_agent(&self, agent: &AgentEntry) {
        let (id, mut rest) = (&agent.facts.id, agent.facts.total.clone().exclusive());
        assert!(agent.facts.ledger.accounts_for(&agent.facts.total), "the ledger of {id} does not add up");
        for (accept, waiting) in &agent.waiting {
            let framework = &self.frameworks[&waiting.pool.holding.framework];
            assert!(agent.connected && waiting.tasks().next().is_some(), "an ACCEPT on {id} waits for nothing");
            assert!(waiting.tasks().all(|task| framework.waiting[&task.id].accept == *accept));
        }
        for holding in self.holdings_on(agent) {
            assert!(rest.take(&holding.resources), "something is held twice on {id}");
        }
        assert_eq!(rest, agent.free, "the free resources of {id} are wrong");
        assert!(agent.connected || agent.offers.is_empty(), "{id} is disconnected, and on offer");
        assert_eq!(agent.connected, self.links.get(&agent.key) == Some(id));
        assert!(
            self.roll.unreachable.get(id).is_none()
                && self.roll.gone.get(id).is_none()
                && !self.roll.absent.contains_key(id)
        );
        assert!(!agent.facts.record.deactivated() || agent.offers.is_empty(), "{id} is deactivated, and on offer");
        assert!(agent.connected || agent.referrals.is_empty(), "{id} is disconnected, and has questions to answer");
        assert!(
            agent.has_withdrawn
                || agent.facts.providers.values().all(|provider| agent.facts.total.contains(&provider.total))
        );
    }

    fn assert_framework(&self, framework: &FrameworkEntry) {
        let id = &framework.id;
        let timer =
            if framework.stream().is_some() { Timer::Heartbeat(id.clone()) } else { Timer::Failover(id.clone()) };
        assert!(self.deadlines.get(&timer).is_some(), "{timer:?} is not set");
        assert!(framework.stream().is_some() || framework.offers.is_empty(), "{id} is disconnected, and has offers");
        assert!(framework.offers.keys().all(|offer| self.offers[offer].holding.framework == *id));
        assert!(self.removed.get(id).is_none());
        for (task, place) in &framework.waiting {
            let waits = self.agents[&place.agent].waiting[&place.accept].tasks().any(|own| own.id == *task);
            assert!(waits && !framework.tasks.contains_key(task));
        }
        for (agent, runs) in framework.runs() {
            for run in runs {
                let occupant = self.occupant(&agent, run);
                assert!(matches!(occupant, Some(Occupant::Task(own, _) | Occupant::Executor(own, _)) if own == id));
            }
        }
    }
}
