//! The offers that a run holds while no task fits into them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use mesolith_driver::{Plan, v1};

struct Held {
    offers: Vec<v1::Offer>,
    /// When the last one came.
    since: Instant,
}

/// By agent.
#[derive(Default)]
pub struct Offers {
    held: BTreeMap<String, Held>,
    /// The agents whose offers have grown since they were last tried.
    untried: BTreeSet<String>,
}

impl Offers {
    pub fn add(&mut self, offer: v1::Offer, now: Instant) {
        self.untried.insert(offer.agent_id.value.clone());
        let held = self.held.entry(offer.agent_id.value.clone()).or_insert(Held { offers: Vec::new(), since: now });
        held.offers.push(offer);
        held.since = now;
    }

    pub fn rescind(&mut self, id: &v1::OfferId) {
        self.held.retain(|_, held| {
            held.offers.retain(|offer| offer.id != *id);
            !held.offers.is_empty()
        });
    }

    /// An agent with new offers, and all of its offers merged.
    pub fn next_untried(&mut self) -> Option<(String, Plan)> {
        std::iter::from_fn(|| self.untried.pop_first()).find_map(|agent| {
            let (first, rest) = self.held.get(&agent)?.offers.split_first()?;
            let mut plan = Plan::new(first);
            for offer in rest {
                plan.merge(offer);
            }
            Some((agent, plan))
        })
    }

    /// Gives up an agent's offers, and returns one of them.
    pub fn spend(&mut self, agent: &str) -> Option<v1::Offer> {
        self.held.remove(agent)?.offers.pop()
    }

    /// Gives up the offers of the agents that have sent no new one for that long.
    pub fn release(&mut self, after: Duration, now: Instant) -> Vec<v1::OfferId> {
        let mut released = Vec::new();
        self.held.retain(|_, held| {
            let keep = now.duration_since(held.since) < after;
            if !keep {
                released.extend(held.offers.drain(..).map(|offer| offer.id));
            }
            keep
        });
        released
    }
}
