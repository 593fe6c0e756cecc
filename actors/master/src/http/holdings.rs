//! Adds up what frameworks use and are offered, from a snapshot.

use std::{collections::BTreeMap, sync::Arc};

use mesolith_allocator::Holding;
use mesolith_model::{AgentId, Format, Resources, Role, TaskStateExt};
use mesolith_wire::v1;

use crate::state::snapshot::{FrameworkView, Offer, Snapshot};

/// Resources, and the role that they are allocated to.
pub(super) type Share<'a> = (&'a Role, &'a Resources);

pub(super) fn share(holding: &Holding) -> Share<'_> {
    (&holding.role, &holding.resources)
}

/// What a framework's tasks and executors use, and where.
pub(super) fn in_use(view: &FrameworkView) -> impl Iterator<Item = (&AgentId, Share<'_>)> {
    let tasks = view.tasks.iter().filter(|task| !task.state.is_terminal());
    let executors = view.executors.iter().map(|own| (&own.agent, (&own.role, &own.spec.resources)));
    tasks.map(|task| (&task.agent_id, (&task.role, &task.resources))).chain(executors)
}

/// What is in use on each agent, with the launches that wait for hooks. Every agent has an entry.
pub(super) fn in_use_by_agent(snapshot: &Snapshot) -> BTreeMap<&AgentId, Vec<Share<'_>>> {
    let waiting = snapshot.agents.iter().map(|agent| (&agent.facts.id, agent.waiting.iter().map(share).collect()));
    let mut shares: BTreeMap<_, Vec<_>> = waiting.collect();
    for (agent, share) in snapshot.frameworks.iter().flat_map(in_use) {
        shares.entry(agent).or_default().push(share);
    }
    shares
}

pub(super) fn offered(offers: &[Arc<Offer>]) -> impl Iterator<Item = Share<'_>> {
    offers.iter().map(|offer| share(&offer.holding))
}

pub(super) fn sum<'a>(shares: impl Iterator<Item = Share<'a>>) -> Resources {
    shares.map(|(_, resources)| resources).sum()
}

/// The sum for each role, as messages that name the role.
pub(super) fn to_wire<'a>(shares: impl Iterator<Item = Share<'a>>) -> Vec<v1::Resource> {
    let mut by_role = BTreeMap::<_, Vec<_>>::new();
    shares.for_each(|(role, resources)| by_role.entry(role).or_default().push(resources));
    let sums = by_role.into_iter().map(|(role, parts)| (role, parts.into_iter().sum::<Resources>()));
    sums.flat_map(|(role, sum)| sum.to_wire(Format::Both, Some(role))).collect()
}
