//! What roles have consumed of their quota, and how much room that leaves each of them.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Name, Quantities, Quota, Resources, Role, Scalar};

use super::{agent::Agent, members::Member, slab::Slab};
use crate::Cause;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Budget {
    pub quota: Quota,
    /// Its reservations, used or not, and what it holds unreserved.
    pub consumed: Quantities,
    /// What it lacks of its guarantees.
    pub unmet: Quantities,
}

/// While no role has a quota, nothing is counted.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Quotas {
    /// By top-level role.
    budgets: BTreeMap<Role, Budget>,
    /// The roles that lack something of their guarantees.
    needy: BTreeSet<Role>,
    /// The sum of what they lack.
    owed: Quantities,
    /// What is free and unreserved on connected agents.
    spare: Quantities,
}

fn count(sum: &mut Quantities, name: &Name, amount: Option<Scalar>, up: bool) {
    if up { sum.add(name, amount.unwrap_or_default()) } else { sum.subtract(name, amount.unwrap_or_default()) }
}

impl Quotas {
    /// Counts everything from the start.
    pub fn new<'a>(
        quotas: BTreeMap<Role, Quota>,
        agents: impl Iterator<Item = &'a Agent>,
        members: &Slab<Member>,
    ) -> Self {
        let mut all = Self::default();
        for (role, quota) in quotas {
            all.budgets.insert(role.clone(), Budget { quota, consumed: Default::default(), unmet: Default::default() });
            all.consume(role.as_str(), |_| {});
        }
        agents.for_each(|agent| all.count_agent(agent, members, true));
        all
    }

    pub fn stated(&self) -> BTreeMap<Role, Quota> {
        self.budgets.iter().map(|(role, budget)| (role.clone(), budget.quota.clone())).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.budgets.is_empty()
    }

    pub fn budgets(&self) -> &BTreeMap<Role, Budget> {
        &self.budgets
    }

    pub fn needy(&self) -> &BTreeSet<Role> {
        &self.needy
    }

    /// Counts an agent in or out, with its reservations and all that is held on it.
    pub fn count_agent(&mut self, agent: &Agent, members: &Slab<Member>, up: bool) {
        if self.is_empty() {
            return;
        }
        for resource in agent.total.iter().filter(|resource| !resource.is_revocable()) {
            let Some(role) = resource.role() else { continue };
            self.consume(role.top(), |consumed| count(consumed, resource.name(), resource.scalar(), up));
        }
        agent.held.iter().for_each(|held| self.count_held(&members[held.member].role, &held.resources, up));
        if agent.active {
            self.count_spare(&agent.free, up);
        }
    }

    /// Moves resources from an agent's free ones to a role, or back.
    pub fn transfer(&mut self, agent: &Agent, role: &Role, resources: &Resources, to_role: bool) {
        if !self.is_empty() {
            self.count_held(role, resources, to_role);
            if agent.active {
                self.count_spare(resources, !to_role);
            }
        }
    }

    /// How much more a role may hold of one name, and what bounds that, if anything does.
    pub fn room(&self, budget: Option<&Budget>, name: &Name) -> Option<(Scalar, Cause)> {
        let limit = budget.and_then(|own| Some(own.quota.limits.get(name)?.saturating_sub(own.consumed.get(name))));
        let (owed, unmet) = (self.owed.get(name), budget.map(|own| own.unmet.get(name)).unwrap_or_default());
        let unclaimed = (owed > unmet).then(|| unmet + self.spare.get(name).saturating_sub(owed));
        let bounds =
            [limit.map(|room| (room, Cause::QuotaLimit)), unclaimed.map(|room| (room, Cause::HeldForGuarantee))];
        bounds.into_iter().flatten().min()
    }

    /// The names of which the resources have more than the role has room for, with that room.
    pub fn excess<'a>(
        &'a self,
        budget: Option<&'a Budget>,
        resources: &'a Resources,
    ) -> impl Iterator<Item = (&'a Name, Scalar, Cause)> {
        resources.by_name().filter_map(move |same| {
            let (room, cause) = self.room(budget, same[0].name())?;
            let amount: Scalar =
                same.iter().filter(|own| own.counts_toward_quota()).filter_map(|own| own.scalar()).sum();
            (amount > room).then_some((same[0].name(), room, cause))
        })
    }

    fn count_held(&mut self, role: &Role, resources: &Resources, up: bool) {
        let counted = || resources.iter().filter(|own| own.counts_toward_quota());
        self.consume(role.top(), |consumed| counted().for_each(|own| count(consumed, own.name(), own.scalar(), up)));
    }

    fn count_spare(&mut self, resources: &Resources, up: bool) {
        for own in resources.iter().filter(|own| own.counts_toward_quota()) {
            count(&mut self.spare, own.name(), own.scalar(), up);
        }
    }

    fn consume(&mut self, top: &str, change: impl FnOnce(&mut Quantities)) {
        let Some(budget) = self.budgets.get_mut(top) else { return };
        change(&mut budget.consumed);
        let was_needy = !budget.unmet.is_empty();
        self.owed -= &budget.unmet;
        budget.unmet.clone_from(&budget.quota.guarantees);
        budget.unmet -= &budget.consumed;
        self.owed += &budget.unmet;
        match (was_needy, budget.unmet.is_empty()) {
            (true, true) => _ = self.needy.remove(top),
            (false, false) => self.needy.extend(self.budgets.get_key_value(top).map(|(role, _)| role.clone())),
            _ => {}
        }
    }
}
