//! The allocator's state: no clock, no I/O.

mod agent;
mod check;
mod contest;
mod explain;
mod holdings;
mod members;
mod metrics;
mod quotas;
mod refusals;
mod round;
mod shares;
mod slab;
mod stages;
#[cfg(test)]
mod tests;
mod waitlist;

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{FrameworkId, Quota, Role};
use mesolith_runtime::{Deadlines, Time};

use self::{
    agent::Agent,
    members::{Member, MemberKey},
    quotas::Quotas,
    shares::Shares,
    slab::Slab,
    waitlist::Waitlist,
};
use crate::{AgentKey, Change, Config, Eviction};

/// Who is offered what. Feed it changes with [`apply`](Self::apply), then run a [`round`](Self::round).
#[derive(Debug)]
pub struct Allocator {
    config: Config,
    agents: BTreeMap<AgentKey, Agent>,
    members: Slab<Member>,
    by_name: BTreeMap<FrameworkId, BTreeMap<Role, MemberKey>>,
    /// How many members want offers.
    wanting: usize,
    /// How many members state their own smallest offer.
    own_minimums: usize,
    shares: Shares,
    quotas: Quotas,
    waitlist: Waitlist,
    /// No later than each agent's first refusal ends.
    expiries: Deadlines<AgentKey>,
    /// Agents that are not offered for a moment, since they were declined again and again.
    resting: Deadlines<AgentKey>,
    /// Agents for which the last round's outcome may no longer hold.
    dirty: BTreeSet<AgentKey>,
    /// Members that may want what they did not in the last round.
    newcomers: BTreeSet<MemberKey>,
    /// Newcomers are not shown the agents that have not changed before this.
    next_survey: Time,
    /// Who is first for an agent in the next round.
    heirs: BTreeMap<AgentKey, (FrameworkId, Role)>,
    evictions: Vec<Eviction>,
    paused: bool,
    epochs: u64,
    rounds: u64,
}

impl Allocator {
    /// An allocator for an empty cluster.
    pub fn new(config: Config) -> Self {
        Self {
            shares: Shares::new(config.fair_sharing_excluded_resource_names.clone()),
            config,
            agents: BTreeMap::new(),
            members: Slab::default(),
            by_name: BTreeMap::new(),
            wanting: 0,
            own_minimums: 0,
            quotas: Quotas::default(),
            waitlist: Waitlist::default(),
            expiries: Deadlines::default(),
            resting: Deadlines::default(),
            dirty: BTreeSet::new(),
            newcomers: BTreeSet::new(),
            next_survey: Time::default(),
            heirs: BTreeMap::new(),
            evictions: Vec::new(),
            paused: false,
            epochs: 0,
            rounds: 0,
        }
    }

    /// Takes note of a change. One that concerns a removed agent or framework has no effect.
    pub fn apply(&mut self, change: Change, now: Time) {
        match change {
            Change::Activate { id, framework, suppressed, constraints } => {
                self.activate(&id, &framework, &suppressed, constraints);
            }
            Change::Deactivate(id) => self.members_of(&id).into_iter().for_each(|key| self.unsubscribe(key)),
            Change::Suppress(id, roles) => {
                self.subscribed(&id, &roles).into_iter().for_each(|key| self.set_wanting(key, false));
            }
            Change::Revive(id, roles) => self.subscribed(&id, &roles).into_iter().for_each(|key| self.revive(key)),
            Change::AddAgent { key, id, profile, remote, total, used } => {
                self.agents.insert(key, Agent::new(id, profile, remote));
                self.reset(key, 0, total, used);
            }
            Change::Reset { agent, generation, total, held } => self.reset(agent, generation, total, held),
            Change::DeactivateAgent(key) => self.set_active(key, false, false),
            Change::Withhold(key, withheld) => self.set_active(key, !withheld, withheld),
            Change::Pause(paused) => self.paused = paused,
            Change::RemoveAgent(key) => self.remove_agent(key),
            Change::CloseOffer(agent, holding) => self.close_offer(agent, holding),
            Change::Recover { agent, holding, refusal } => self.recover(agent, holding, refusal, now),
            Change::SetWeight(role, weight) => self.shares.set_weight(role, weight),
            Change::SetQuotas(quotas) => self.set_quotas(quotas),
            Change::Contest { offers, hungry } => self.contest(offers, hungry),
            Change::Prefer { agent, framework, role } => {
                self.resting.cancel(&agent);
                self.heirs.insert(agent, (framework, role));
                self.dirty.insert(agent);
            }
        }
    }

    /// When the next round is due if nothing changes.
    pub fn next_deadline(&self) -> Option<Time> {
        let survey = (!self.newcomers.is_empty()).then_some(self.next_survey);
        self.expiries.next().into_iter().chain(self.resting.next()).chain(survey).min().filter(|_| !self.paused)
    }

    fn set_quotas(&mut self, changed: Vec<(Role, Quota)>) {
        let mut all = self.quotas.stated();
        all.extend(changed);
        all.retain(|_, quota| *quota != Quota::default());
        self.quotas = Quotas::new(all, self.agents.values(), &self.members);
        self.waitlist = Waitlist::default();
        self.dirty.extend(self.agents.keys());
    }
}
