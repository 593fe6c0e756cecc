//! Reservations that outlast their use: those bound to a framework are released, and the others are shown as orphans.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use mesolith_model::{AgentId, Capability, Claim, Framework, FrameworkId, Operation, Resources, Role};
use mesolith_wire::v1::OperationState;
use tracing::info;

use super::{Master, Timer, agent::AgentFacts, framework::Presence, operations::Author, tracked::Tracked};

/// Before a provider that has failed to release a reservation is asked again.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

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
        let all = self.agents.unordered().map(|agent| &agent.facts);
        let mut agents: Vec<_> = all.filter(|facts| facts.ledger.claims().next().is_some()).cloned().collect();
        agents.sort_by(|a, b| a.id.cmp(&b.id));
        (agents, Takers::of(self.frameworks.values().map(|framework| &*framework.spec)))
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

    /// Takes the end of an operation. Were a failed release tried again at once, it would fail without a pause.
    pub(super) fn note_failed_release(&mut self, agent: &AgentId, operation: &Tracked) {
        let is_release = operation.name().is_none() && operation.wire.info.unreserve.is_some();
        let state = operation.wire.latest_status.state();
        let has_failed = matches!(state, OperationState::OperationFailed | OperationState::OperationError);
        if is_release && has_failed {
            self.deadlines.set(Timer::Release(agent.clone()), self.now + PAUSE_AFTER_FAILURE);
        }
    }

    /// Looks at the next agent that is due, and returns whether there was one.
    pub(super) fn release_due_claims(&mut self) -> bool {
        let Some(id) = self.claims.due.pop_first() else { return false };
        self.claims.lingering.remove(&id);
        let releases = self.due_releases(&id);
        for (owner, resources) in &releases {
            info!(agent = %id, framework = %owner, "releasing the reservations that were bound to a framework");
            let all: Resources = resources.iter().sum();
            for provider in all.iter().map(|own| own.provider()).collect::<BTreeSet<_>>() {
                let operation = Operation::unreserving(all.filter(|own| own.provider() == provider));
                self.convert_free(&id, &operation, Author { framework: Some(owner), ..Author::default() });
            }
        }
        if !releases.is_empty() {
            self.reset_allocator(&id, None);
        }
        true
    }

    /// What can be released now, by owner. It also notes what must be looked at again, and when.
    fn due_releases(&mut self, id: &AgentId) -> BTreeMap<FrameworkId, Vec<Resources>> {
        let (mut releases, mut reach) = (BTreeMap::<_, Vec<_>>::new(), None);
        // An agent that is away is looked at when it registers.
        let Some(facts) = self.agents.get(id).filter(|agent| agent.connected).map(|agent| agent.facts.clone()) else {
            return releases;
        };
        let is_paused = self.deadlines.get(&Timer::Release(id.clone())).is_some();
        for (claim, owner) in facts.ledger.claims().filter_map(|claim| Some((claim, claim.bound_to()?))) {
            if !self.has_left(owner, claim) {
                self.claims.bound.entry(owner.clone()).or_default().insert(id.clone());
            } else if claim.resources.volumes().next().is_some() {
                // It waits for a DESTROY, which has the ledger looked at again.
            } else if is_paused && claim.resources.iter().any(|own| own.provider().is_some()) {
                // The end of the pause has the ledger looked at again.
            } else if reach.get_or_insert_with(|| self.within_reach(id)).take(&claim.resources) {
                releases.entry(owner.clone()).or_default().push(claim.resources.clone());
            } else {
                self.claims.lingering.insert(id.clone());
            }
        }
        releases
    }

    /// Only a framework's own word or its removal counts: after a restart of the master it may be on its way back.
    fn has_left(&self, owner: &FrameworkId, claim: &Claim) -> bool {
        match (self.frameworks.get(owner), claim.reservations().last()) {
            (Some(framework), _) if matches!(framework.presence, Presence::Recovered) => false,
            (Some(framework), Some(own)) => !framework.spec.roles().iter().any(|role| role.is_within(&own.role)),
            _ => self.removed.get(owner).is_some(),
        }
    }
}
