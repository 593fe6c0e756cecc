//! Rescinds the offers that stand in the way of new weights or a new quota. Tasks are never touched.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Quantities, Resources, Role};

use super::Master;

fn counted(resources: &Resources) -> Quantities {
    let mut sum = Quantities::default();
    sum += &resources.filter(|own| own.counts_toward_quota());
    sum
}

impl Master {
    /// Offers count toward shares, so all of them are dealt again if a role that is in use has a new weight.
    pub(super) fn rescind_for_weights(&mut self, changed: &BTreeSet<Role>) {
        let mut in_use = self.frameworks.values().flat_map(|entry| entry.spec.roles());
        if !changed.is_empty() && in_use.any(|role| role.lineage().any(|above| changed.contains(&above))) {
            self.offers.keys().cloned().collect::<Vec<_>>().iter().for_each(|offer| self.rescind(offer));
        }
    }

    /// Rescinds offers until no role's go beyond its limits, and then until enough is free for all guarantees.
    pub(super) fn rescind_for_quotas(&mut self) {
        let (quotas, usage) = (self.policy.quotas.clone(), self.snapshot().usage(std::iter::empty()));
        let consumed = |role| usage.get(role).map(|own| own.consumed.clone()).unwrap_or_default();
        let mut held: BTreeMap<_, _> = quotas.keys().map(|role| (role.as_str(), consumed(role))).collect();
        let offers: Vec<_> = self.offers.values().map(|own| (own.clone(), counted(&own.holding.resources))).collect();
        let mut kept = Vec::new();
        for (offer, amounts) in offers {
            let top = offer.holding.role.top();
            if let (Some(quota), Some(held)) = (quotas.get(top), held.get_mut(top)) {
                let limit = |name| quota.limits.get(name).copied();
                if amounts.iter().any(|(name, own)| limit(name).is_some_and(|limit| held.get(name) + own > limit)) {
                    self.rescind(&offer.id);
                    continue;
                }
                *held += &amounts;
            }
            kept.push((offer, amounts));
        }

        let mut short = Quantities::default();
        for (role, quota) in &quotas {
            let mut unmet = quota.guarantees.clone();
            unmet -= &held[role.as_str()];
            short += &unmet;
        }
        self.agents.values().filter(|agent| agent.connected).for_each(|agent| short -= &counted(&agent.free));
        for (offer, amounts) in kept {
            // Only what its role has beyond its own guarantees is of help to the others.
            let (top, mut gain) = (offer.holding.role.top(), Quantities::default());
            for (name, amount) in amounts.iter().filter(|(name, _)| !short.get(name).is_zero()) {
                let surplus =
                    quotas.get(top).map(|quota| held[top].get(name).saturating_sub(quota.guarantees.get(name)));
                gain.add(name, surplus.map_or(amount, |surplus| surplus.min(amount)));
            }
            if !gain.is_empty() {
                held.get_mut(top).into_iter().for_each(|held| *held -= &amounts);
                short -= &gain;
                self.rescind(&offer.id);
            }
        }
    }
}
