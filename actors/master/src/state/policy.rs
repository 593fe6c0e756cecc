//! Weights and quota: checked, stored, and only then put into force.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use mesolith_access::Caller;
use mesolith_allocator::Change;
use mesolith_model::{Invalid, Quantities, Quota, Role, Weight, quoted};
use mesolith_registry::Fact;
use mesolith_runtime::Time;
use tracing::info;

use super::{Effect, Master};
use crate::{PolicyChange, PolicyError, demands};

/// How many roles may have a weight, and how many a quota.
const MOST_ROLES: usize = 100_000;

/// The weights and quotas that are in force.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub weights: BTreeMap<Role, Weight>,
    pub quotas: BTreeMap<Role, Quota>,
}

/// The changes that wait for the registry, by ticket.
#[derive(Debug, Default)]
pub(super) struct Unrecorded {
    queue: VecDeque<(u64, Vec<Fact>)>,
}

impl Policy {
    fn apply(&mut self, fact: Fact) {
        match fact {
            Fact::Weight(role, weight) => _ = self.weights.insert(role, weight),
            Fact::Quota(role, quota) if quota == Quota::default() => _ = self.quotas.remove(&role),
            Fact::Quota(role, quota) => _ = self.quotas.insert(role, quota),
            _ => {}
        }
    }
}

impl Master {
    /// Puts `--weights` into force, and then what the registry held at the start.
    pub(super) fn recall_policy(&mut self, stored: Vec<Fact>) {
        let flagged = self.config.sharing.weights.iter().map(|(role, weight)| Fact::Weight(role.clone(), *weight));
        self.enforce(flagged.chain(stored).collect());
    }

    /// [`change_policy_as`](Self::change_policy_as) an operator who may do everything.
    pub fn change_policy(&mut self, change: PolicyChange, now: Time) -> Result<u64, PolicyError> {
        self.change_policy_as(&Caller::default(), change, now)
    }

    /// Checks a change as a whole, and asks for it to be stored. It takes effect with [`recorded`](Self::recorded)
    /// of the ticket that this returns.
    pub fn change_policy_as(&mut self, caller: &Caller, change: PolicyChange, now: Time) -> Result<u64, PolicyError> {
        self.now = now;
        demands::permit_policy(caller, &change).map_err(PolicyError::Forbidden)?;
        let subject = if matches!(change, PolicyChange::Weights(_)) { "weights" } else { "quota" };
        let mut intended = self.policy.clone();
        self.unrecorded.queue.iter().flat_map(|(_, facts)| facts).for_each(|fact| intended.apply(fact.clone()));
        let (facts, force) = facts_of(change, &intended)?;
        let mut named = BTreeSet::new();
        for fact in &facts {
            let (Fact::Weight(role, _) | Fact::Quota(role, _)) = fact else { continue };
            // A role that `--roles` has dropped must still be able to lose its quota.
            if !matches!(fact, Fact::Quota(_, quota) if *quota == Quota::default()) {
                self.config.sharing.admit(role)?;
            }
            if !named.insert(role) {
                return Err(Invalid(format!("the role {role} is named twice")).into());
            }
        }
        let before = guaranteed(&intended);
        facts.iter().for_each(|fact| intended.apply(fact.clone()));
        if intended.weights.len().max(intended.quotas.len()) > MOST_ROLES {
            return Err(Invalid(format!("at most {MOST_ROLES} roles may have a weight, and as many a quota")).into());
        }
        if !force {
            self.check_capacity(&before, &guaranteed(&intended))?;
            self.check_limits(&facts)?;
        }
        let roles = quoted(&Vec::from_iter(named.iter().map(|role| role.as_str())).join(" "));
        info!(principal = caller.principal(), "an operator changes the {subject} of {roles}");
        let ticket = self.outbox.note_all(facts.iter().cloned());
        self.unrecorded.queue.push_back((ticket, facts));
        Ok(ticket)
    }

    /// Puts the changes up to this ticket into force.
    pub(super) fn enforce_recorded(&mut self, ticket: u64) {
        let done = self.unrecorded.queue.partition_point(|(own, _)| *own <= ticket);
        let facts: Vec<_> = self.unrecorded.queue.drain(..done).flat_map(|(_, facts)| facts).collect();
        if !facts.is_empty() {
            self.enforce(facts);
        }
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.policy
    }

    fn enforce(&mut self, facts: Vec<Fact>) {
        let (mut reweighted, mut quotas) = (BTreeSet::new(), Vec::new());
        for fact in facts {
            match &fact {
                Fact::Weight(role, weight) if self.policy.weights.get(role).copied().unwrap_or_default() != *weight => {
                    reweighted.insert(role.clone());
                    self.effects.push(Effect::Allocator(Change::SetWeight(role.clone(), *weight)));
                }
                Fact::Quota(role, quota) => quotas.push((role.clone(), quota.clone())),
                _ => {}
            }
            self.policy.apply(fact);
        }
        self.rescind_for_weights(&reweighted);
        if !quotas.is_empty() {
            self.effects.push(Effect::Allocator(Change::SetQuotas(quotas)));
            self.rescind_for_quotas();
        }
    }

    /// Only guarantees that grow are checked, so that an overcommitted cluster can be put right step by step.
    fn check_capacity(&self, before: &Quantities, after: &Quantities) -> Result<(), PolicyError> {
        let mut total = Quantities::default();
        self.agents.values().for_each(|agent| total += &agent.facts.total.filter(|own| !own.is_revocable()));
        match after.iter().find(|(name, amount)| *amount > total.get(name).max(before.get(name))) {
            Some((name, amount)) => Err(PolicyError::Unmeetable(format!(
                "the guarantees would add up to {name}:{amount}, and the cluster has {}; use force to set them anyway",
                total.get(name)
            ))),
            None => Ok(()),
        }
    }

    fn check_limits(&self, facts: &[Fact]) -> Result<(), PolicyError> {
        let usage = self.snapshot().usage(std::iter::empty());
        for fact in facts {
            let Fact::Quota(role, quota) = fact else { continue };
            let consumed = |name| usage.get(role).map(|own| own.consumed.get(name)).unwrap_or_default();
            if let Some((name, limit)) = quota.limits.iter().find(|(name, limit)| consumed(name) > **limit) {
                return Err(PolicyError::Unmeetable(format!(
                    "the role {role} consumes {name}:{}, which is above the limit of {limit}; use force to set it \
                     anyway, which kills no task",
                    consumed(name)
                )));
            }
        }
        Ok(())
    }
}

/// The facts that a change comes to, and whether the checks against the cluster are skipped.
fn facts_of(change: PolicyChange, intended: &Policy) -> Result<(Vec<Fact>, bool), Invalid> {
    Ok(match change {
        PolicyChange::Weights(weights) => {
            (weights.into_iter().map(|(role, own)| Fact::Weight(role, own)).collect(), true)
        }
        PolicyChange::Quotas { quotas, force } => {
            (quotas.into_iter().map(|(role, own)| Fact::Quota(role, own)).collect(), force)
        }
        PolicyChange::FirstQuota { role, .. } if intended.quotas.contains_key(&role) => {
            return Err(Invalid(format!("the role {role} has a quota already; UPDATE_QUOTA replaces it")));
        }
        PolicyChange::FirstQuota { role, quota, force } => (vec![Fact::Quota(role, quota)], force),
        PolicyChange::RemoveQuota(role) if !intended.quotas.contains_key(&role) => {
            return Err(Invalid(format!("the role {role} has no quota")));
        }
        PolicyChange::RemoveQuota(role) => (vec![Fact::Quota(role, Quota::default())], true),
    })
}

fn guaranteed(policy: &Policy) -> Quantities {
    let mut sum = Quantities::default();
    policy.quotas.values().for_each(|quota| sum += &quota.guarantees);
    sum
}
