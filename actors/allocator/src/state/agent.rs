//! One agent's resources, and who holds them.

use std::{collections::BTreeMap, time::Duration};

use mesolith_model::{AgentId, Name, Resources};

use super::members::MemberKey;

const SHORTEST_REST: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct Agent {
    pub id: AgentId,
    pub generation: u64,
    /// Without shared volumes, which the master attaches to offers itself.
    pub total: Resources,
    pub free: Resources,
    pub held: BTreeMap<MemberKey, Resources>,
    pub active: bool,
    pub has_gpus: bool,
    /// How many offers were answered since the last launch.
    declines: u32,
}

impl Agent {
    pub fn new(id: AgentId, total: Resources) -> Self {
        let has_gpus = !total.quantity(&Name::GPUS).is_zero();
        Self {
            id,
            generation: 0,
            free: total.clone(),
            total,
            held: BTreeMap::new(),
            active: true,
            has_gpus,
            declines: 0,
        }
    }

    /// Returns whether the member held nothing here before.
    pub fn hold(&mut self, member: MemberKey, resources: &Resources) -> bool {
        let is_first = !self.held.contains_key(&member);
        self.free -= resources;
        *self.held.entry(member).or_default() += resources;
        is_first
    }

    /// Returns whether the member now holds nothing here, or None if it did not hold these resources.
    pub fn release(&mut self, member: MemberKey, resources: &Resources) -> Option<bool> {
        let held = self.held.get_mut(&member)?;
        held.take(resources).then_some(())?;
        self.free += resources;
        Some(held.is_empty() && self.held.remove(&member).is_some())
    }

    /// How long to pause after an answer to an offer. Without a pause, an agent that nobody wants would make the
    /// rounds of all frameworks at the speed of the wire, and slivers of resources would have no time to merge.
    pub fn rest_after_answer(&mut self, launched: bool, longest: Duration) -> Option<Duration> {
        self.declines = if launched { 0 } else { self.declines.saturating_add(1) };
        let doublings = self.declines.checked_sub(2)?;
        Some(SHORTEST_REST.saturating_mul(2_u32.saturating_pow(doublings)).min(longest))
    }
}
