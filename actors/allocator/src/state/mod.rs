//! The allocator's state: no clock, no I/O.

mod agent;
mod check;
mod members;
mod metrics;
mod refusals;
mod round;
mod shares;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use mesolith_model::{Framework, FrameworkId, Resources, Role};
use mesolith_runtime::{Deadlines, Time};

use self::{
    agent::Agent,
    members::{MemberKey, Members},
    refusals::Refusals,
    shares::Shares,
};
use crate::{AgentKey, Change, Config, Holding, Refusal};

/// Who is offered what. Feed it changes with [`apply`](Self::apply), then run a [`round`](Self::round).
#[derive(Debug)]
pub struct Allocator {
    config: Config,
    agents: BTreeMap<AgentKey, Agent>,
    members: Members,
    shares: Shares,
    refusals: Refusals,
    /// Agents that are not offered for a moment, since they were declined again and again.
    resting: Deadlines<AgentKey>,
    /// Agents for which the last round's outcome may no longer hold.
    dirty: BTreeSet<AgentKey>,
    /// Someone wants offers who did not in the last round, so every agent is worth a look.
    new_demand: bool,
    rounds: u64,
}

impl Allocator {
    /// An allocator for an empty cluster.
    pub fn new(config: Config) -> Self {
        Self {
            shares: Shares::new(config.fair_sharing_excluded_resource_names.clone()),
            config,
            agents: BTreeMap::new(),
            members: Members::default(),
            refusals: Refusals::default(),
            resting: Deadlines::default(),
            dirty: BTreeSet::new(),
            new_demand: false,
            rounds: 0,
        }
    }

    /// Takes note of a change. One that concerns a removed agent or framework has no effect.
    pub fn apply(&mut self, change: Change, now: Time) {
        match change {
            Change::Activate { id, framework, suppressed } => self.activate(&id, &framework, &suppressed),
            Change::Deactivate(id) => self.deactivate(&id),
            Change::Suppress(id, roles) => {
                for key in self.members.subscribed(&id, &roles) {
                    self.shares.set_wanting(key, false);
                }
            }
            Change::Revive(id, roles) => {
                for key in self.members.subscribed(&id, &roles) {
                    self.refusals.forget_member(key);
                    self.shares.set_wanting(key, true);
                    self.new_demand = true;
                }
            }
            Change::AddAgent { key, id, total, used } => {
                self.add_agent(key, Agent::new(id, exclusive(&total)), used);
            }
            Change::Reset { agent: key, generation, total, held } => {
                let Some(old) = self.take_agent(key) else { return };
                let mut agent = Agent::new(old.id, exclusive(&total));
                (agent.generation, agent.active) = (generation, old.active);
                self.add_agent(key, agent, held);
            }
            Change::DeactivateAgent(key) => {
                self.agents.get_mut(&key).into_iter().for_each(|agent| agent.active = false)
            }
            Change::RemoveAgent(key) => {
                self.refusals.forget_agent(key);
                self.take_agent(key);
            }
            Change::Recover { agent, holding, refusal } => self.recover(agent, holding, refusal, now),
        }
    }

    /// When the next round is due if nothing changes.
    pub fn next_deadline(&self) -> Option<Time> {
        self.refusals.next_expiry().into_iter().chain(self.resting.next()).min()
    }

    fn activate(&mut self, id: &FrameworkId, framework: &Arc<Framework>, suppressed: &BTreeSet<Role>) {
        self.deactivate(id);
        for role in framework.roles() {
            let key = self.enrol(id, role);
            self.members[key].subscriber = Some(framework.clone());
            self.shares.set_wanting(key, !suppressed.contains(role));
        }
        self.new_demand = true;
    }

    fn deactivate(&mut self, id: &FrameworkId) {
        for key in self.members.of(id) {
            self.members[key].subscriber = None;
            self.shares.set_wanting(key, false);
            self.refusals.forget_member(key);
            self.retire_if_idle(key);
        }
    }

    fn enrol(&mut self, framework: &FrameworkId, role: &Role) -> MemberKey {
        self.members.find(framework, role).unwrap_or_else(|| {
            let key = self.members.add(framework.clone(), role.clone());
            self.shares.join(key, role);
            key
        })
    }

    fn retire_if_idle(&mut self, key: MemberKey) {
        if self.members[key].subscriber.is_none() && self.members[key].agents_held == 0 {
            self.members.remove(key);
            self.shares.leave(key);
        }
    }

    fn hold(&mut self, agent: AgentKey, member: MemberKey, resources: &Resources) {
        let Some(agent) = self.agents.get_mut(&agent) else { return };
        self.members[member].agents_held += usize::from(agent.hold(member, resources));
        self.shares.charge(member, resources);
    }

    fn add_agent(&mut self, key: AgentKey, agent: Agent, held: Vec<Holding>) {
        self.shares.add_to_total(&agent.total);
        self.agents.insert(key, agent);
        for holding in held {
            let member = self.enrol(&holding.framework, &holding.role);
            self.hold(key, member, &exclusive(&holding.resources));
        }
        self.dirty.insert(key);
    }

    fn take_agent(&mut self, key: AgentKey) -> Option<Agent> {
        let agent = self.agents.remove(&key)?;
        self.shares.take_from_total(&agent.total);
        self.resting.cancel(&key);
        for (member, resources) in &agent.held {
            self.shares.credit(*member, resources);
            self.members[*member].agents_held -= 1;
            self.retire_if_idle(*member);
        }
        Some(agent)
    }

    fn recover(&mut self, key: AgentKey, mut holding: Holding, refusal: Option<Refusal>, now: Time) {
        holding.resources = exclusive(&holding.resources);
        let member = self.members.find(&holding.framework, &holding.role);
        let (Some(agent), Some(member)) = (self.agents.get_mut(&key), member) else { return };
        let Some(was_last) = agent.release(member, &holding.resources) else { return };
        self.shares.credit(member, &holding.resources);
        self.members[member].agents_held -= usize::from(was_last);
        self.dirty.insert(key);

        if let Some(refusal) = refusal {
            let interval = self.config.allocation_interval;
            match agent.rest_after_answer(refusal.launched, interval) {
                Some(rest) => self.resting.set(key, now + rest),
                None => drop(self.resting.cancel(&key)),
            };
            let wants_leftovers = refusal.launched && refusal.duration.is_zero();
            if !wants_leftovers && !holding.resources.is_empty() && self.members[member].subscriber.is_some() {
                self.refusals.add(key, member, holding.resources, now + refusal.duration.max(interval));
            }
        }
        self.retire_if_idle(member);
    }
}

fn exclusive(resources: &Resources) -> Resources {
    resources.filter(|resource| !resource.is_shared())
}
