//! The invariants of the allocator's state.

use std::collections::BTreeMap;

use mesolith_model::Quantities;

use super::{Allocator, agent::Held, quotas::Quotas};
use crate::{AgentKey, Holding};

impl Allocator {
    /// Recomputes what the state keeps up to date step by step. It takes time, and is meant for tests.
    ///
    /// # Panics
    ///
    /// If an invariant is broken.
    pub fn assert_consistent(&self) {
        let mut total = Quantities::default();
        let mut sums = BTreeMap::<_, (Quantities, usize, usize)>::new();
        for (key, agent) in &self.agents {
            total += &agent.total;
            let mut rest = agent.total.clone();
            for held in &agent.held {
                assert!(rest.take(&held.resources), "something is held twice on {}", agent.id);
                let sum = sums.entry(held.member).or_default();
                sum.0 += &held.resources;
                sum.1 += 1;
            }
            assert_eq!(rest, agent.free, "the free resources of {} are wrong", agent.id);
            for (member, epoch, until) in agent.refusals.iter() {
                assert!(self.expiries.get(key).is_some_and(|first| first <= until));
                if self.members.get(member).is_some_and(|own| own.epoch == epoch) {
                    sums.entry(member).or_default().2 += 1;
                }
            }
        }
        assert_eq!(&total, self.shares.total());
        for (key, member) in self.members.iter() {
            let (held, agents, refusals) = sums.remove(&key).unwrap_or_default();
            assert_eq!((self.shares.held(member.node), member.agents_held, member.refusals), (&held, agents, refusals));
            assert!(member.terms.is_some() || agents > 0, "{} has left, and is kept", member.framework);
            assert_eq!(self.member(&member.framework, &member.role), Some(key));
        }
        assert!(sums.is_empty(), "resources are held by nobody");
        assert_eq!(self.wanting, self.members.iter().filter(|(_, member)| member.wanting).count());
        let terms = self.members.iter().filter_map(|(_, member)| member.terms.as_ref());
        assert_eq!(self.own_minimums, terms.filter(|terms| terms.minimums.is_some()).count());
        assert_eq!(self.quotas, Quotas::new(self.quotas.stated(), self.agents.values(), &self.members));
        self.shares.assert_consistent();
    }

    /// Who holds what on an agent, be it proposed, offered or in use.
    pub fn holdings(&self, agent: AgentKey) -> Vec<Holding> {
        let holding = |Held { member, resources, .. }: &Held| {
            let member = &self.members[*member];
            Holding { framework: member.framework.clone(), role: member.role.clone(), resources: resources.clone() }
        };
        self.agents.get(&agent).into_iter().flat_map(|agent| &agent.held).map(holding).collect()
    }
}
