//! Finds the offers that are hoarded: those that a framework with a smaller share, and no offer, would take.

use std::collections::BTreeSet;

use mesolith_model::FrameworkId;

use super::{Allocator, holdings::exclusive, members::MemberKey};
use crate::{Eviction, OpenOffer};

/// How many pairs of an offer and a contender one contest judges at most, beyond those of its first offer.
const MOST_PAIRS: usize = 200_000;

impl Allocator {
    /// Takes the answers to the contests so far.
    pub fn evictions(&mut self) -> Vec<Eviction> {
        std::mem::take(&mut self.evictions)
    }

    pub(super) fn contest(&mut self, mut offers: Vec<OpenOffer>, hungry: BTreeSet<FrameworkId>) {
        self.shares.refresh();
        let mut contenders = Vec::new();
        self.shares.find(&mut |key| {
            contenders.extend(hungry.contains(&self.members[key].framework).then_some(key));
            None::<()>
        });
        // When there are too many, each contest begins with another.
        let most = MOST_PAIRS / contenders.len().max(1) + 1;
        let first = (self.rounds as usize).wrapping_mul(most).checked_rem(offers.len()).filter(|_| offers.len() > most);
        offers.rotate_left(first.unwrap_or(0));
        for offer in offers.into_iter().take(most) {
            if let Some(winner) = self.challenger(&offer, &contenders) {
                let (framework, role) = (self.members[winner].framework.clone(), self.members[winner].role.clone());
                contenders.retain(|key| self.members[*key].framework != framework);
                self.evictions.push(Eviction { offer: offer.id, framework, role });
            }
        }
    }

    /// The first of the contenders that would be offered something of the offer, were it rescinded.
    fn challenger(&mut self, offer: &OpenOffer, contenders: &[MemberKey]) -> Option<MemberKey> {
        let holder = self.member(&offer.holding.framework, &offer.holding.role).filter(|_| !contenders.is_empty())?;
        let (agent, offered) = (self.agents.get(&offer.agent)?, exclusive(offer.holding.resources.clone()));
        agent.held_by(holder).filter(|held| held.resources.contains(&offered))?;
        let mut free = agent.free.clone();
        free += &offered;
        self.quotas.transfer(agent, &offer.holding.role, &offered, false);
        let winner = contenders.iter().copied().find(|key| {
            self.judge(*key, agent, &free).is_ok_and(|wanted| !agent.free.contains(&wanted))
                && self.shares.is_needier(self.members[*key].node, self.members[holder].node)
        });
        self.quotas.transfer(agent, &offer.holding.role, &offered, true);
        winner
    }
}
