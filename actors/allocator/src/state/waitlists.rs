//! Agents that a role was not offered for lack of room in its quota. They get another look when that room grows, and
//! only as many of them as it takes to fill it.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Name, Role, Scalar};

use super::{Allocator, members::MemberKey, round::Candidates};
use crate::{AgentKey, Proposal};

/// For each name that was short, the least room with which an agent on the list was judged.
type Floor = BTreeMap<Name, Scalar>;

#[derive(Debug, Default)]
pub(super) struct Waitlist {
    agents: BTreeSet<AgentKey>,
    floor: Floor,
    /// The agent that was looked at last. Agents take turns, or those that the role has declined would be in the way.
    cursor: Option<AgentKey>,
}

impl Waitlist {
    pub fn forget(&mut self, agent: AgentKey) {
        self.agents.remove(&agent);
    }

    fn lower_floor(&mut self, name: &Name, room: Scalar) {
        self.floor.entry(name.clone()).and_modify(|least| *least = room.min(*least)).or_insert(room);
    }

    fn pop(&mut self) -> Option<AgentKey> {
        let later = self.cursor.and_then(|last| self.agents.range(last..).find(|agent| **agent != last));
        let next = *later.or(self.agents.first())?;
        self.cursor = self.agents.take(&next);
        self.cursor
    }
}

impl Allocator {
    pub(super) fn await_room(&mut self, agent: AgentKey, member: MemberKey) {
        let (top, budget) = self.quotas.budgets().get_key_value(self.members[member].role.top()).unzip();
        let list = self.waitlists.entry(top.cloned()).or_default();
        list.agents.insert(agent);
        for (name, room, _) in self.quotas.excess(budget, &self.agents[&agent].free) {
            list.lower_floor(name, room);
        }
    }

    /// No room grows during a round, so one pass is enough.
    pub(super) fn serve_waitlists(&mut self, proposals: &mut Vec<Proposal>) {
        let grown = self.waitlists.iter().filter(|(top, list)| self.has_grown(top, &list.floor));
        for top in grown.map(|(top, _)| top.clone()).collect::<Vec<_>>() {
            let list = self.waitlists.entry(top.clone()).or_default();
            let (floor, mut left) = (std::mem::take(&mut list.floor), list.agents.len());
            while left > 0
                && self.has_grown(&top, &floor)
                && let Some(agent) = self.waitlists.get_mut(&top).and_then(Waitlist::pop)
            {
                self.serve(agent, Candidates::All, proposals);
                left -= 1;
            }
            let list = self.waitlists.entry(top.clone()).or_default();
            if list.agents.is_empty() {
                self.waitlists.remove(&top);
            } else if left > 0 {
                floor.iter().for_each(|(name, room)| list.lower_floor(name, *room));
            }
        }
    }

    fn has_grown(&self, top: &Option<Role>, floor: &Floor) -> bool {
        let budget = top.as_ref().and_then(|top| self.quotas.budgets().get(top));
        floor.iter().any(|(name, least)| self.quotas.room(budget, name).is_none_or(|(room, _)| room > *least))
    }
}
