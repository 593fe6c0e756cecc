//! What each role has, added up from a snapshot.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{FrameworkId, Quantities, Resource, Role, TaskStateExt};

use super::snapshot::Snapshot;

/// One role, with the roles beneath it. Ranges and sets count their members.
#[derive(Debug, Default)]
pub(crate) struct Usage {
    /// Those that are subscribed to this very role, or still run something in it.
    pub frameworks: BTreeSet<FrameworkId>,
    pub allocated: Quantities,
    pub offered: Quantities,
    pub reserved: Quantities,
    /// Its reservations, and what it uses unreserved. Offers are in it only once they are accepted.
    pub consumed: Quantities,
}

impl Usage {
    fn add(&mut self, other: &Self) {
        self.allocated += &other.allocated;
        self.offered += &other.offered;
        self.reserved += &other.reserved;
        self.consumed += &other.consumed;
    }
}

fn count<'a>(sum: &mut Quantities, resources: impl Iterator<Item = &'a Resource>) {
    resources.for_each(|resource| sum.add(resource.name(), resource.quantity()));
}

impl Snapshot {
    /// The roles that have a framework or a reservation, those in `more`, and all above them.
    pub fn usage(&self, more: impl Iterator<Item = Role>) -> BTreeMap<Role, Usage> {
        let mut own: BTreeMap<_, _> = more.map(|role| (role, Usage::default())).collect();
        for view in &self.frameworks {
            let id = || view.spec.id().cloned();
            view.spec.roles().iter().for_each(|role| own.entry(role.clone()).or_default().frameworks.extend(id()));
            let tasks =
                view.tasks.iter().filter(|task| !task.state.is_terminal()).map(|own| (&own.role, &own.resources));
            for (role, resources) in tasks.chain(view.executors.iter().map(|own| (&own.role, &own.spec.resources))) {
                let usage = own.entry(role.clone()).or_default();
                usage.frameworks.extend(id());
                count(&mut usage.allocated, resources.iter());
                count(&mut usage.consumed, resources.iter().filter(|own| own.counts_toward_quota()));
            }
            for holding in view.offers.iter().map(|offer| &offer.holding) {
                count(&mut own.entry(holding.role.clone()).or_default().offered, holding.resources.iter());
            }
        }
        for holding in self.agents.iter().flat_map(|agent| &agent.waiting) {
            let usage = own.entry(holding.role.clone()).or_default();
            count(&mut usage.allocated, holding.resources.iter());
            count(&mut usage.consumed, holding.resources.iter().filter(|own| own.counts_toward_quota()));
        }
        for resource in self.agents.iter().flat_map(|agent| agent.facts.total.iter()) {
            let Some(usage) = resource.role().map(|role| own.entry(role.clone()).or_default()) else { continue };
            usage.reserved.add(resource.name(), resource.quantity());
            count(&mut usage.consumed, [resource].into_iter().filter(|own| !own.is_revocable()));
        }
        let mut all = BTreeMap::<_, Usage>::new();
        for (role, usage) in own {
            role.lineage().for_each(|above| all.entry(above).or_default().add(&usage));
            all.entry(role).or_default().frameworks = usage.frameworks;
        }
        all
    }
}
