//! The stages that decide what a member may be offered of one agent. Rounds, contests and explanations all use them.

use std::borrow::Cow;

use mesolith_model::{Name, Quantities, Resource, Resources};
use mesolith_runtime::Time;

use super::{
    Allocator,
    agent::Agent,
    members::{Member, MemberKey, Terms},
};
use crate::Cause;

/// Without these, the rest of an agent is of no use to a task.
pub(super) const ESSENTIAL: [Name; 2] = [Name::CPUS, Name::MEM];

/// Why there is no offer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Obstacle {
    pub cause: Cause,
    pub until: Option<Time>,
    /// With more room in the role's quota, the verdict might differ.
    pub rationed: bool,
}

impl From<Cause> for Obstacle {
    fn from(cause: Cause) -> Self {
        Self { cause, until: None, rationed: matches!(cause, Cause::QuotaLimit | Cause::HeldForGuarantee) }
    }
}

impl Allocator {
    /// What the member would be offered if the agent had `free`.
    pub(super) fn judge<'a>(
        &self,
        key: MemberKey,
        agent: &Agent,
        free: &'a Resources,
    ) -> Result<Cow<'a, Resources>, Obstacle> {
        let member = &self.members[key];
        let terms = demand(member)?;
        self.suits(terms, agent)?;
        let usable = usable(member, terms, free);
        let minimums = terms.minimums.as_deref().unwrap_or(&self.config.min_allocatable_resources);
        if !is_enough(&usable, minimums) {
            return Err(Cause::BelowMinimum.into());
        }
        let (offer, rationed) = self.ration(key, agent, usable, minimums)?;
        match agent.refusals.covering(key, member.epoch, &offer) {
            Some(until) => Err(Obstacle { cause: Cause::Filtered, until: Some(until), rationed }),
            None => Ok(offer),
        }
    }

    fn suits(&self, terms: &Terms, agent: &Agent) -> Result<(), Cause> {
        if !agent.active {
            Err(if agent.withheld { Cause::AgentDeactivated } else { Cause::AgentDisconnected })
        } else if self.config.filter_gpu_resources && agent.has_gpus && !terms.gpus {
            Err(Cause::HasGpus)
        } else if agent.remote && !terms.remote {
            Err(Cause::RemoteRegion)
        } else if terms.constraints.as_ref().is_some_and(|constraints| !constraints.admit(&agent.profile)) {
            Err(Cause::Constraint)
        } else {
            Ok(())
        }
    }

    /// Cuts an offer down to the role's limit, and to what the guarantees of others leave. Says whether it did.
    fn ration<'a>(
        &self,
        key: MemberKey,
        agent: &Agent,
        usable: Cow<'a, Resources>,
        minimums: &[Quantities],
    ) -> Result<(Cow<'a, Resources>, bool), Cause> {
        if self.quotas.is_empty() {
            return Ok((usable, false));
        }
        let budget = self.quotas.budgets().get(self.members[key].role.top());
        let excess: Vec<_> = self.quotas.excess(budget, &usable).collect();
        let Some(&(.., cause)) = excess.first() else { return Ok((usable, false)) };
        // A role that is out of cpus would otherwise sit on the memory of every idle agent.
        let exhausted = excess.iter().find(|(name, room, _)| room.is_zero() && ESSENTIAL.contains(name));
        if let Some(&(.., cause)) = exhausted
            && agent.held_by(key).is_none()
            && usable.iter().all(Resource::counts_toward_quota)
        {
            return Err(cause);
        }
        let offer = excess.iter().fold(Resources::clone(&usable), |offer, (name, room, _)| offer.capped(name, *room));
        if is_enough(&offer, minimums) { Ok((Cow::Owned(offer), true)) } else { Err(cause) }
    }
}

fn demand(member: &Member) -> Result<&Terms, Cause> {
    let terms = member.terms.as_ref().ok_or(Cause::Disconnected)?;
    if member.wanting { Ok(terms) } else { Err(Cause::Suppressed) }
}

/// What keeps one resource from a member.
pub(super) fn hidden(member: &Member, terms: &Terms, resource: &Resource) -> Option<Cause> {
    if !resource.is_available_to(&member.role) {
        return Some(Cause::ReservedForOthers);
    }
    let unknown = resource.reservations().len() > 1 && !terms.refined || resource.is_revocable() && !terms.revocable;
    unknown.then_some(Cause::LacksCapability)
}

fn usable<'a>(member: &Member, terms: &Terms, free: &'a Resources) -> Cow<'a, Resources> {
    let is_usable = |resource: &Resource| hidden(member, terms, resource).is_none();
    if free.iter().all(is_usable) { Cow::Borrowed(free) } else { Cow::Owned(free.filter(is_usable)) }
}

pub(super) fn is_enough(resources: &Resources, minimums: &[Quantities]) -> bool {
    !resources.is_empty() && (minimums.is_empty() || minimums.iter().any(|minimum| minimum.are_met_by(resources)))
}
