//! The invariants of the allocator's state.

use std::collections::BTreeMap;

use mesolith_model::{Quantities, Resources};

use super::Allocator;
use crate::{AgentKey, Holding};

impl Allocator {
    /// Recomputes what the state keeps up to date step by step. It takes time, and is meant for tests.
    ///
    /// # Panics
    ///
    /// If an invariant is broken.
    pub fn assert_consistent(&self) {
        let mut total = Quantities::default();
        let mut held = BTreeMap::<_, (Quantities, usize)>::new();
        for agent in self.agents.values() {
            total += &agent.total;
            let mut rest = agent.total.clone();
            for (member, resources) in &agent.held {
                assert!(rest.take(resources), "something is held twice on {}", agent.id);
                let sum = held.entry(*member).or_default();
                sum.0 += resources;
                sum.1 += 1;
            }
            assert_eq!(rest, agent.free, "the free resources of {} are wrong", agent.id);
        }
        assert_eq!(&total, self.shares.total());
        for (key, member) in self.members.iter() {
            let (quantities, agents) = held.remove(&key).unwrap_or_default();
            assert_eq!((self.shares.held_by(key), member.agents_held), (Some(&quantities), agents));
            assert!(member.subscriber.is_some() || agents > 0, "{} has left, and is kept", member.framework);
        }
        assert!(held.is_empty(), "resources are held by nobody");
        for (agent, member) in self.refusals.pairs() {
            assert!(self.agents.contains_key(&agent) && self.members[member].subscriber.is_some());
        }
    }

    /// Who holds what on an agent, be it proposed, offered or in use.
    pub fn holdings(&self, agent: AgentKey) -> Vec<Holding> {
        let holding = |(key, resources): (&_, &Resources)| {
            let member = &self.members[*key];
            Holding { framework: member.framework.clone(), role: member.role.clone(), resources: resources.clone() }
        };
        self.agents.get(&agent).into_iter().flat_map(|agent| &agent.held).map(holding).collect()
    }
}
