//! A new master takes over what the registry holds, and waits for agents and frameworks to come back.

use std::{collections::BTreeSet, time::Duration};

use mesolith_allocator::Change;
use mesolith_model::{AgentId, Framework, FrameworkId};
use mesolith_registry::Fact;
use mesolith_runtime::Time;
use mesolith_wire::registry::{self, agent::Standing};
use tracing::{info, warn};

use super::{
    Effect, Master, Timer,
    agent::AgentFacts,
    framework::{FrameworkEntry, Presence},
    subscribe::RECOVERY_GRACE,
};
use crate::registration::node;

/// No failover timeout ends sooner after the start, since nobody could subscribe while there was no master.
const SHORTEST_GRACE: Duration = Duration::from_secs(5);

/// What a new master's first offers wait for, so that the quickest to return does not get the whole cluster.
#[derive(Debug, Default)]
pub(super) struct Warmup {
    /// How many agents the registry had admitted.
    admitted: usize,
    frameworks: BTreeSet<FrameworkId>,
    /// How many agents must be registered before quota can be judged.
    agents_needed: usize,
    is_paused: bool,
}

impl Master {
    /// Takes over what the registry held at the start.
    pub fn recall(&mut self, stored: Vec<Fact>) {
        let (mut policy, mut agents, mut frameworks) = (Vec::new(), Vec::new(), Vec::new());
        for fact in stored {
            match fact {
                Fact::Agent(id, record) => agents.extend(record.map(|record| (id, *record))),
                Fact::Framework(id, record) => frameworks.extend(record.map(|record| (id, *record))),
                Fact::Maintenance(maintenance) => self.maintenance = maintenance.into(),
                Fact::Weight(..) | Fact::Quota(..) => policy.push(fact),
            }
        }
        self.recall_policy(policy);
        agents.sort_by_key(|(_, record)| record.since);
        agents.into_iter().for_each(|(id, record)| self.recall_agent(id, record));
        frameworks.sort_by_key(|(_, record)| record.removed);
        frameworks.into_iter().for_each(|(id, record)| self.recall_framework(id, record));

        let (recovery, admitted) = (&self.config.recovery, self.roll.absent.len());
        self.warmup.admitted = admitted;
        if admitted + self.frameworks.len() > 0 {
            info!(agents = admitted, frameworks = self.frameworks.len(), "awaiting those that the registry holds");
            self.deadlines.set(Timer::Return, self.now + recovery.agent_reregister_timeout);
        }
        if !self.warmup.frameworks.is_empty() {
            self.deadlines.set(Timer::AwaitFrameworks, self.now + self.config.allocator.allocation_interval);
        }
        if admitted > 0 && !self.policy.quotas.is_empty() {
            self.warmup.agents_needed = (admitted as f64 * recovery.agent_recovery_factor) as usize;
            self.deadlines.set(Timer::AwaitAgents, self.now + recovery.allocator_recovery_timeout);
        }
        self.pause_while_warming_up();
    }

    fn recall_agent(&mut self, id: AgentId, record: registry::Agent) {
        let facts = match node(record.address.hostname().into(), &record.address) {
            Ok(node) => AgentFacts::of_record(id.clone(), node, record),
            Err(fault) => return warn!(agent = %id, %fault, "passing over an agent in the registry"),
        };
        match facts.record.standing() {
            Standing::Admitted => {
                self.addresses.insert(facts.node.clone(), id.clone());
                self.roll.absent.insert(id, facts.into());
            }
            Standing::Unreachable | Standing::Gone => self.list_as_lost(facts, Default::default()),
        }
    }

    fn recall_framework(&mut self, id: FrameworkId, record: registry::Framework) {
        let spec = match record.info.map(Framework::parse) {
            None => return self.list_as_removed(id),
            Some(Ok(spec)) => spec,
            Some(Err(fault)) => return warn!(framework = %id, %fault, "passing over a framework in the registry"),
        };
        let (timeout, away_since) = (spec.failover_timeout(), record.disconnected.map(Time::from_nanos));
        let patience = if timeout.is_zero() { RECOVERY_GRACE } else { timeout };
        let deadline = (away_since.unwrap_or(self.now) + patience).max(self.now + SHORTEST_GRACE);
        self.deadlines.set(Timer::Failover(id.clone()), deadline);
        self.warmup.frameworks.extend(away_since.is_none().then(|| id.clone()));
        let entry = FrameworkEntry::new(id.clone(), spec.into(), &self.config, Time::from_nanos(record.registered));
        self.frameworks.insert(id, FrameworkEntry { away_since, ..entry });
    }

    /// Stops waiting for a framework, or with None, for all.
    pub(super) fn stop_awaiting_framework(&mut self, id: Option<&FrameworkId>) {
        match id {
            Some(id) => _ = self.warmup.frameworks.remove(id),
            None => self.warmup.frameworks.clear(),
        }
    }

    pub(super) fn stop_awaiting_agents(&mut self) {
        self.warmup.agents_needed = 0;
    }

    pub(super) fn pause_while_warming_up(&mut self) {
        let warmup = &mut self.warmup;
        if self.agents.len() >= warmup.agents_needed || self.roll.absent.is_empty() || self.policy.quotas.is_empty() {
            warmup.agents_needed = 0;
        }
        let must_pause = warmup.agents_needed > 0 || !warmup.frameworks.is_empty();
        if std::mem::replace(&mut warmup.is_paused, must_pause) != must_pause {
            self.effects.push(Effect::Allocator(Change::Pause(must_pause)));
        }
    }

    /// `--agent_reregister_timeout` has passed.
    pub(super) fn stop_awaiting_returns(&mut self) {
        let (missing, admitted) = (self.roll.absent.len(), self.warmup.admitted);
        if missing as f64 > admitted as f64 * self.config.recovery.agent_removal_limit {
            return self.effects.push(Effect::Fail(format!(
                "{missing} of the {admitted} agents in the registry have not come back within \
                 --agent_reregister_timeout, which is more than --recovery_agent_removal_limit allows; none was \
                 removed. See why they cannot reach this master, or start it with a higher limit"
            )));
        }
        self.roll.absent.keys().cloned().collect::<Vec<_>>().iter().for_each(|id| self.give_up_on(id));

        // Otherwise each new master would start their failover timeouts afresh.
        let is_missing =
            |own: &&FrameworkEntry| matches!(own.presence, Presence::Recovered) && own.away_since.is_none();
        for id in self.frameworks.values().filter(is_missing).map(|own| own.id.clone()).collect::<Vec<_>>() {
            self.note_away(&id, self.elected);
        }
    }
}
