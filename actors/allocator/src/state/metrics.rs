//! The allocator's figures, under Mesos's names.

use std::collections::BTreeMap;

use mesolith_model::{Name, Quota, Scalar};
use mesolith_runtime::metrics::Metrics;

use super::{Allocator, quotas::Quotas};

impl Allocator {
    /// Rounds, totals, and each role's share, refusals and quota.
    pub fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::default();
        metrics.counter("allocator/mesos/allocation_runs", self.rounds as f64);
        let tops = || self.shares.roles().filter(|(role, _)| role.top() == role.as_str());
        for name in [Name::CPUS, Name::MEM, Name::DISK] {
            let held: Scalar = tops().map(|(_, node)| self.shares.held(node).get(&name)).sum();
            metrics.gauge(format!("allocator/mesos/resources/{name}/total"), self.shares.total().get(&name).to_f64());
            metrics.gauge(format!("allocator/mesos/resources/{name}/offered_or_allocated"), held.to_f64());
        }
        let mut refusals = BTreeMap::<_, usize>::new();
        for (_, member) in self.members.iter() {
            *refusals.entry(&member.role).or_default() += member.refusals;
        }
        for (role, node) in self.shares.roles() {
            let labels = [("role", role.as_str())];
            let name = format!("allocator/mesos/roles/{role}/shares/dominant");
            metrics.gauge_with(name, "allocator_role_dominant_share", &labels, self.shares.share(node));
            let name = format!("allocator/mesos/offer_filters/roles/{role}/active");
            let active = refusals.get(role).copied().unwrap_or_default();
            metrics.gauge_with(name, "allocator_role_offer_filters", &labels, active as f64);
        }
        let held: BTreeMap<_, _> = tops().map(|(role, node)| (role, self.shares.held(node))).collect();
        // Rounds count only for the roles that have a quota.
        let all = tops().map(|(role, _)| (role.clone(), Quota::default())).chain(self.quotas.stated());
        for (role, budget) in Quotas::new(all.collect(), self.agents.values(), &self.members).budgets() {
            let name = format!("allocator/mesos/offer_filters/roles/{role}/active");
            let active = refusals.get(role).copied().unwrap_or_default();
            metrics.gauge_with(name, "allocator_role_offer_filters", &[("role", role.as_str())], active as f64);
            let mut add = |figure: &str, name: &Name, amount: Scalar| {
                let key = format!("allocator/mesos/quota/roles/{role}/resources/{name}/{figure}");
                let labels = [("role", role.as_str()), ("resource", name.as_str())];
                metrics.gauge_with(key, &format!("allocator_quota_{figure}"), &labels, amount.to_f64());
            };
            budget.quota.guarantees.iter().for_each(|(name, amount)| add("guarantee", name, amount));
            budget.quota.limits.iter().for_each(|(name, amount)| add("limit", name, *amount));
            let named = budget.quota.guarantees.iter().chain(budget.consumed.iter()).map(|(name, _)| name);
            for name in named.chain(budget.quota.limits.keys()) {
                add("consumed", name, budget.consumed.get(name));
                add("offered_or_allocated", name, held.get(role).map(|held| held.get(name)).unwrap_or_default());
            }
        }
        metrics
    }
}
