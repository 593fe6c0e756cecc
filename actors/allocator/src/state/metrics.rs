//! The allocator's figures, under Mesos's names.

use std::collections::BTreeMap;

use mesolith_model::{Name, Scalar};
use mesolith_runtime::metrics::Metrics;

use super::Allocator;

impl Allocator {
    /// Rounds, totals, and each role's share and refusals.
    pub fn metrics(&self) -> Metrics {
        let mut metrics = Metrics::default();
        metrics.counter("allocator/mesos/allocation_runs", self.rounds as f64);
        for name in [Name::CPUS, Name::MEM, Name::DISK] {
            let held: Scalar = self.shares.roles().map(|(_, held, _)| held.get(&name)).sum();
            metrics.gauge(format!("allocator/mesos/resources/{name}/total"), self.shares.total().get(&name).to_f64());
            metrics.gauge(format!("allocator/mesos/resources/{name}/offered_or_allocated"), held.to_f64());
        }
        let mut refusals = BTreeMap::<_, usize>::new();
        for (key, member) in self.members.iter() {
            *refusals.entry(&member.role).or_default() += self.refusals.agents_of(key).count();
        }
        for (role, _, share) in self.shares.roles() {
            let labels = [("role", role.as_str())];
            let name = format!("allocator/mesos/roles/{role}/shares/dominant");
            metrics.gauge_with(name, "allocator_role_dominant_share", &labels, share);
            let name = format!("allocator/mesos/offer_filters/roles/{role}/active");
            metrics.gauge_with(name, "allocator_role_offer_filters", &labels, refusals[role] as f64);
        }
        metrics
    }
}
