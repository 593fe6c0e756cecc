//! Reservations that outlast their use: those bound to a framework are released, and the others are shown as orphans.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use mesolith_model::{AgentId, Capability, Claim, Conversion, Framework, FrameworkId, Role};
use tracing::info;

use super::{Master, agent::AgentFacts};

#[derive(Debug, Default)]
pub(super) struct Claims {
    /// Where each framework has, or once had, reservations that end with it.
    bound: BTreeMap<FrameworkId, BTreeSet<AgentId>>,
    /// Agents with a reservation that is due for release, and still in use.
    lingering: BTreeSet<AgentId>,
    /// Agents to look at before the next effects go out.
    due: BTreeSet<AgentId>,
}

/// The roles that registered frameworks have, each with whether one of those can take refined reservations.
#[derive(Debug, Default)]
pub(crate) struct Takers(BTreeMap<Role, bool>);

impl Takers {
    fn of<'a>(frameworks: impl Iterator<Item = &'a Framework>) -> Self {
        let mut roles = BTreeMap::new();
        for framework in frameworks {
            for role in framework.roles() {
                *roles.entry(role.clone()).or_default() |= framework.can(Capability::ReservationRefinement);
            }
        }
        Self(roles)
    }

    /// Whether no framework can be offered what is claimed.
    pub fn is_orphan(&self, claim: &Claim) -> bool {
        let [outer @ .., own] = claim.reservations() else { return true };
        let similar =
            self.0.range(own.role.clone()..).take_while(|(role, _)| role.as_str().starts_with(own.role.as_str()));
        !similar.filter(|(role, _)| role.is_within(&own.role)).any(|(_, refines)| outer.is_empty() || *refines)
    }
}

impl Master {
    /// The agents that have dynamic reservations, and who could be offered those.
    pub(crate) fn reservations(&self) -> (Vec<Arc<AgentFacts>>, Takers) {
        let agents =
            self.agents.values().map(|agent| &agent.facts).filter(|facts| facts.ledger.claims().next().is_some());
        (agents.cloned().collect(), Takers::of(self.frameworks.values().map(|framework| &*framework.spec)))
    }

    /// Has an agent's ledger looked at, since it is new or has changed.
    pub(super) fn watch_claims(&mut self, agent: &AgentId) {
        self.claims.due.insert(agent.clone());
    }

    /// Has a framework's bound reservations looked at, since its roles have changed or it is removed.
    pub(super) fn review_claims(&mut self, framework: &FrameworkId) {
        self.claims.due.extend(self.claims.bound.remove(framework).into_iter().flatten());
    }

    /// Resources of an agent are free again, and may be what a release was waiting for.
    pub(super) fn retry_claims(&mut self, agent: &AgentId) {
        self.claims.due.extend(self.claims.lingering.take(agent));
    }

    pub(super) fn release_due_claims(&mut self) {
        while let Some(id) = self.claims.due.pop_first() {
            self.claims.lingering.remove(&id);
            // An agent that is away is looked at when it registers.
            let Some(agent) = self.agents.get(&id).filter(|agent| agent.connected) else { continue };
            let bound: Vec<_> =
                agent.facts.ledger.claims().filter(|claim| claim.bound_to().is_some()).cloned().collect();
            if bound.iter().filter(|claim| self.release_if_due(&id, claim)).count() > 0 {
                self.reset_allocator(&id, None);
            }
        }
    }

    fn release_if_due(&mut self, agent: &AgentId, claim: &Claim) -> bool {
        let (Some(owner), Some(reservation)) = (claim.bound_to(), claim.reservations().last()) else { return false };
        let has_left = match self.frameworks.get(owner) {
            Some(framework) => !framework.spec.roles().iter().any(|role| role.is_within(&reservation.role)),
            // One that this master has never seen may be on its way back.
            None => self.removed.get(owner).is_some(),
        };
        if !has_left {
            self.claims.bound.entry(owner.clone()).or_default().insert(agent.clone());
            return false;
        }
        if claim.resources.volumes().next().is_some() {
            return false;
        }
        if !self.beyond_reach(agent, &claim.resources).is_empty() {
            self.claims.lingering.insert(agent.clone());
            return false;
        }
        info!(%agent, framework = %owner, resources = %claim.resources, "releasing a reservation whose framework has left");
        self.convert_free(agent, &Conversion::unreserving(claim.resources.clone()), Some(owner));
        true
    }
}
