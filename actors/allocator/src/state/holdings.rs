//! Agents come and go, and their resources pass to members and back. Shares and quotas follow each step.

use mesolith_model::Resources;
use mesolith_runtime::Time;

use super::{Allocator, members::MemberKey};
use crate::{AgentKey, Holding, Refusal};

impl Allocator {
    pub(super) fn reset(&mut self, key: AgentKey, generation: u64, total: Resources, held: Vec<Holding>) {
        let Some(agent) = self.agents.get_mut(&key) else { return };
        let total = exclusive(total);
        self.quotas.count_agent(agent, &self.members, false);
        self.shares.replace_in_total(&agent.total, &total);
        agent.generation = generation;
        let before = agent.restock(total);
        self.quotas.count_agent(agent, &self.members, true);
        for Holding { framework, role, resources } in held {
            let resources = exclusive(resources);
            if !resources.is_empty() {
                let member = self.enrol(&framework, &role);
                self.hold(key, member, &resources, false);
            }
        }
        for old in before {
            self.shares.adjust(self.members[old.member].node, |held| *held -= &old.resources);
            self.members[old.member].agents_held -= 1;
            self.retire_if_idle(old.member);
        }
        self.resting.cancel(&key);
        self.dirty.insert(key);
    }

    pub(super) fn set_active(&mut self, key: AgentKey, active: bool, withheld: bool) {
        let Some(agent) = self.agents.get_mut(&key) else { return };
        self.quotas.count_agent(agent, &self.members, false);
        (agent.active, agent.withheld) = (active, withheld);
        self.quotas.count_agent(agent, &self.members, true);
        self.dirty.extend(active.then_some(key));
    }

    pub(super) fn remove_agent(&mut self, key: AgentKey) {
        self.reset(key, 0, Resources::default(), Vec::new());
        self.expiries.cancel(&key);
        self.waitlist.agents.remove(&key);
        if let Some(mut agent) = self.agents.remove(&key) {
            agent.refusals.clear(&mut self.members);
        }
    }

    pub(super) fn hold(&mut self, agent: AgentKey, key: MemberKey, resources: &Resources, is_offer: bool) {
        let (Some(agent), member) = (self.agents.get_mut(&agent), &mut self.members[key]) else { return };
        member.agents_held += usize::from(agent.hold(key, resources, is_offer));
        self.shares.charge(member.node, resources);
        self.quotas.transfer(agent, &member.role, resources, true);
    }

    pub(super) fn close_offer(&mut self, key: AgentKey, holding: Holding) {
        let member = self.member(&holding.framework, &holding.role);
        if let (Some(agent), Some(member)) = (self.agents.get_mut(&key), member) {
            agent.close_offer(member, &exclusive(holding.resources));
        }
    }

    pub(super) fn recover(&mut self, key: AgentKey, holding: Holding, refusal: Option<Refusal>, now: Time) {
        let (member, resources) = (self.member(&holding.framework, &holding.role), exclusive(holding.resources));
        let (Some(agent), Some(member)) = (self.agents.get_mut(&key), member) else { return };
        let Some(was_last) = agent.release(member, &resources) else { return };
        self.shares.adjust(self.members[member].node, |held| *held -= &resources);
        self.quotas.transfer(agent, &holding.role, &resources, false);
        self.members[member].agents_held -= usize::from(was_last);
        self.dirty.insert(key);

        if let Some(refusal) = refusal {
            let interval = self.config.allocation_interval;
            match agent.rest_after_answer(refusal.launched, interval) {
                Some(rest) => self.resting.set(key, now + rest),
                None => self.resting.cancel(&key),
            }
            let wants_leftovers = refusal.launched && refusal.duration.is_zero();
            if !wants_leftovers && !resources.is_empty() && self.members[member].terms.is_some() {
                let until = now + refusal.duration.max(interval);
                agent.refusals.add(&mut self.members, member, resources, until);
                if self.expiries.get(&key).is_none_or(|first| until < first) {
                    self.expiries.set(key, until);
                }
            }
        }
        self.retire_if_idle(member);
    }
}

/// Leaves out the shared volumes.
pub(super) fn exclusive(resources: Resources) -> Resources {
    if resources.iter().any(|own| own.is_shared()) { resources.filter(|own| !own.is_shared()) } else { resources }
}
