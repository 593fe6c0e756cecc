//! One agent's resources, and who holds them.

use std::{collections::BTreeMap, time::Duration};

use mesolith_model::{AgentId, Name, Profile, Quantities, Resources, Scalar};

use super::{members::MemberKey, refusals::Refusals};

const SHORTEST_REST: Duration = Duration::from_millis(1);

/// What one member holds on an agent.
#[derive(Debug)]
pub(super) struct Held {
    pub member: MemberKey,
    pub resources: Resources,
    /// The part that waits in offers.
    pub offered: Quantities,
}

#[derive(Debug)]
pub(super) struct Agent {
    pub id: AgentId,
    pub profile: Box<Profile>,
    pub remote: bool,
    pub generation: u64,
    /// Without shared volumes, which the master attaches to offers itself.
    pub total: Resources,
    pub free: Resources,
    /// Ordered by member.
    pub held: Vec<Held>,
    pub refusals: Refusals,
    pub active: bool,
    /// It is inactive by an operator's wish.
    pub withheld: bool,
    pub has_gpus: bool,
    /// How many offers were answered since the last launch.
    declines: u32,
}

impl Agent {
    /// An agent that has no resources yet.
    pub fn new(id: AgentId, profile: Box<Profile>, remote: bool) -> Self {
        let (total, free, held, refusals) = Default::default();
        Self {
            id,
            profile,
            remote,
            generation: 0,
            total,
            free,
            held,
            refusals,
            active: true,
            withheld: false,
            has_gpus: false,
            declines: 0,
        }
    }

    /// Starts afresh with these resources, all free, and returns what was held.
    pub fn restock(&mut self, total: Resources) -> Vec<Held> {
        self.has_gpus = !total.quantity(&Name::GPUS).is_zero();
        (self.free, self.total, self.declines) = (total.clone(), total, 0);
        std::mem::take(&mut self.held)
    }

    pub fn held_by(&self, member: MemberKey) -> Option<&Held> {
        self.find(member).ok().map(|at| &self.held[at])
    }

    /// Returns whether the member held nothing here before.
    pub fn hold(&mut self, member: MemberKey, resources: &Resources, is_offer: bool) -> bool {
        self.free -= resources;
        let found = self.find(member);
        match found {
            Ok(at) => self.held[at].resources += resources,
            Err(at) => self.held.insert(at, Held { member, resources: resources.clone(), offered: Default::default() }),
        }
        if let (Ok(at) | Err(at), true) = (found, is_offer) {
            self.held[at].offered += resources;
        }
        found.is_err()
    }

    pub fn close_offer(&mut self, member: MemberKey, resources: &Resources) {
        if let Ok(at) = self.find(member) {
            self.held[at].offered -= resources;
        }
    }

    /// Returns whether the member now holds nothing here, or None if it did not hold these resources.
    pub fn release(&mut self, member: MemberKey, resources: &Resources) -> Option<bool> {
        let at = self.find(member).ok()?;
        self.held[at].resources.take(resources).then_some(())?;
        self.free += resources;
        let was_last = self.held[at].resources.is_empty();
        if was_last {
            self.held.remove(at);
        }
        Some(was_last)
    }

    /// The part of each member's offers here that it has no cpus or no memory to go with. Were that to count against
    /// it here, a framework that was offered a sliver of cpu with all the idle disk could never collect enough cpus.
    pub fn unusable_offers(&self) -> BTreeMap<MemberKey, Quantities> {
        let unusable = |held: &Held| {
            let fraction = |name: &Name| held.offered.get(name).to_f64() / self.total.quantity(name).to_f64();
            // `min` passes over the NaN of a resource that the agent lacks.
            let usable = fraction(&Name::CPUS).min(fraction(&Name::MEM)).min(1.0);
            let mut unusable = Quantities::default();
            for (name, amount) in held.offered.iter() {
                let counted = Scalar::new(self.total.quantity(name).to_f64() * usable).unwrap_or_default();
                unusable.add(name, amount.min(held.resources.quantity(name)).saturating_sub(counted));
            }
            (!unusable.is_empty()).then_some((held.member, unusable))
        };
        self.held.iter().filter(|held| !held.offered.is_empty()).filter_map(unusable).collect()
    }

    /// How long to pause after an answer to an offer. Without a pause, an agent that nobody wants would make the
    /// rounds of all frameworks at the speed of the wire, and slivers of resources would have no time to merge.
    pub fn rest_after_answer(&mut self, launched: bool, longest: Duration) -> Option<Duration> {
        self.declines = if launched { 0 } else { self.declines.saturating_add(1) };
        let doublings = self.declines.checked_sub(2)?;
        Some(SHORTEST_REST.saturating_mul(2_u32.saturating_pow(doublings)).min(longest))
    }

    fn find(&self, member: MemberKey) -> Result<usize, usize> {
        self.held.binary_search_by_key(&member, |held| held.member)
    }
}
