//! What members have declined, and until when.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::Resources;
use mesolith_runtime::{Deadlines, Time};

use super::members::MemberKey;
use crate::AgentKey;

/// Per member and agent. Beyond this, the refusal that would end first ends at once.
const MOST: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Refusals {
    /// Each list is ordered by expiry.
    lists: BTreeMap<(AgentKey, MemberKey), Vec<(Time, Resources)>>,
    by_member: BTreeSet<(MemberKey, AgentKey)>,
    expiries: Deadlines<(AgentKey, MemberKey)>,
}

impl Refusals {
    pub fn add(&mut self, agent: AgentKey, member: MemberKey, resources: Resources, until: Time) {
        let list = self.lists.entry((agent, member)).or_default();
        list.retain(|(end, earlier)| *end > until || !resources.contains(earlier));
        list.insert(list.partition_point(|(end, _)| *end <= until), (until, resources));
        if list.len() > MOST {
            list.remove(0);
        }
        self.expiries.set((agent, member), list[0].0);
        self.by_member.insert((member, agent));
    }

    /// Whether the member has refused all of these resources at once. More than that is a new offer.
    pub fn cover(&self, agent: AgentKey, member: MemberKey, resources: &Resources) -> bool {
        self.lists.get(&(agent, member)).is_some_and(|list| list.iter().any(|(_, refused)| refused.contains(resources)))
    }

    pub fn next_expiry(&self) -> Option<Time> {
        self.expiries.next()
    }

    /// Ends the due refusals of one member on one agent, and returns that agent.
    pub fn expire_next(&mut self, now: Time) -> Option<AgentKey> {
        let (agent, member) = self.expiries.pop_due(now)?;
        let list = self.lists.entry((agent, member)).or_default();
        list.retain(|(end, _)| *end > now);
        match list.first() {
            Some((end, _)) => drop(self.expiries.set((agent, member), *end)),
            None => self.forget(agent, member),
        }
        Some(agent)
    }

    pub fn forget_member(&mut self, member: MemberKey) {
        for agent in self.agents_of(member).collect::<Vec<_>>() {
            self.forget(agent, member);
        }
    }

    pub fn forget_agent(&mut self, agent: AgentKey) {
        let members = self.lists.range((agent, MemberKey::MIN)..=(agent, MemberKey::MAX));
        for member in members.map(|((_, member), _)| *member).collect::<Vec<_>>() {
            self.forget(agent, member);
        }
    }

    /// The agents on which the member has refused something.
    pub fn agents_of(&self, member: MemberKey) -> impl Iterator<Item = AgentKey> {
        self.by_member.range((member, AgentKey(0))..=(member, AgentKey(u64::MAX))).map(|(_, agent)| *agent)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (AgentKey, MemberKey)> {
        self.lists.keys().copied()
    }

    fn forget(&mut self, agent: AgentKey, member: MemberKey) {
        self.lists.remove(&(agent, member));
        self.by_member.remove(&(member, agent));
        self.expiries.cancel(&(agent, member));
    }
}
