//! Agents that some role was not offered for lack of room in its quota. They get another look when that room grows,
//! and only as many of them as it takes to fill it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
};

use mesolith_model::{Name, Role, Scalar};

use super::{Allocator, members::MemberKey, round::Candidates, stages::ESSENTIAL};
use crate::{AgentKey, Cause, Proposal};

/// For each name that was short, the least room with which the role was judged.
type Floor = BTreeMap<Name, Scalar>;

#[derive(Debug, Default)]
pub(super) struct Waitlist {
    pub agents: BTreeSet<AgentKey>,
    /// By top-level role. The roles that have no quota wait as one.
    roles: BTreeMap<Option<Role>, Waiter>,
}

#[derive(Debug, Default)]
struct Waiter {
    floor: Floor,
    /// The agent that it looked at last. Agents take turns, or those that it has declined would be in the way.
    cursor: Option<AgentKey>,
}

impl Waiter {
    fn lower_floor(&mut self, name: &Name, room: Scalar) {
        self.floor.entry(name.clone()).and_modify(|least| *least = room.min(*least)).or_insert(room);
    }
}

impl Waitlist {
    fn next_for(&mut self, top: &Option<Role>) -> Option<AgentKey> {
        let waiter = self.roles.get_mut(top)?;
        let from = waiter.cursor.map_or(Bound::Unbounded, Bound::Excluded);
        waiter.cursor = self.agents.range((from, Bound::Unbounded)).next().or(self.agents.first()).copied();
        waiter.cursor
    }
}

impl Allocator {
    pub(super) fn await_room(&mut self, agent: AgentKey, member: MemberKey) {
        let role = &self.members[member].role;
        let (top, budget) = self.quotas.budgets().get_key_value(role.top()).unzip();
        let waiter = self.waitlist.roles.entry(top.cloned()).or_default();
        self.waitlist.agents.insert(agent);
        for (name, room, cause) in self.quotas.excess(budget, &self.agents[&agent].free) {
            waiter.lower_floor(name, room);
            if room.is_zero() && cause == Cause::QuotaLimit && ESSENTIAL.contains(name) {
                self.shares.mark_spent(role.top(), name);
            }
        }
    }

    pub(super) fn is_waitlist_due(&self) -> bool {
        self.waitlist.roles.iter().any(|(top, waiter)| self.has_grown(top, &waiter.floor))
    }

    /// No room grows during a round, so one pass is enough.
    pub(super) fn serve_waitlist(&mut self, proposals: &mut Vec<Proposal>) {
        let grown = self.waitlist.roles.iter().filter(|(top, waiter)| self.has_grown(top, &waiter.floor));
        for top in grown.map(|(top, _)| top.clone()).collect::<Vec<_>>() {
            let mut floor = std::mem::take(&mut self.waitlist.roles.entry(top.clone()).or_default().floor);
            let mut left = self.waitlist.agents.len();
            while left > 0
                && self.has_grown(&top, &floor)
                && let Some(agent) = self.waitlist.next_for(&top)
            {
                if top.as_ref().is_none_or(|top| self.is_wanted_within(agent, top)) {
                    self.serve(agent, Candidates::All, proposals);
                }
                left -= 1;
            }
            // A whole pass has set a new floor, except where the role was passed over as spent.
            floor.retain(|name, _| left > 0 || self.room(&top, name) == Some(Scalar::ZERO));
            let waiter = self.waitlist.roles.entry(top.clone()).or_default();
            floor.iter().for_each(|(name, room)| waiter.lower_floor(name, *room));
            if waiter.floor.is_empty() {
                self.waitlist.roles.remove(&top);
            }
        }
    }

    fn is_wanted_within(&mut self, key: AgentKey, top: &Role) -> bool {
        let (agent, mut rationed) = (&self.agents[&key], Vec::new());
        let mut take = |member| self.offer_to(member, agent, &mut rationed);
        let is_wanted = self.shares.find_within([top.as_str()].into_iter(), &mut take).is_some();
        rationed.into_iter().for_each(|member| self.await_room(key, member));
        is_wanted
    }

    fn has_grown(&self, top: &Option<Role>, floor: &Floor) -> bool {
        floor.iter().any(|(name, least)| self.room(top, name).is_none_or(|room| room > *least))
    }

    fn room(&self, top: &Option<Role>, name: &Name) -> Option<Scalar> {
        self.quotas.room(top.as_ref().and_then(|top| self.quotas.budgets().get(top)), name).map(|(room, _)| room)
    }
}
