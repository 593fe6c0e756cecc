//! The lists of GET_STATE and of its parts, written from a snapshot.

use std::{collections::BTreeMap, io, sync::Arc};

use mesolith_model::{AgentId, Format, MESOS_VERSION, legacy::AGENT_CAPABILITIES};
use mesolith_runtime::{
    Time,
    http::{Fields, listed},
};
use mesolith_wire::v1::{
    AgentInfo,
    agent_info::{Capability, capability},
    master::response::{
        get_agents::{Agent, agent::ResourceProvider},
        get_executors::Executor,
        get_frameworks::Framework,
    },
};

use crate::{
    http::holdings::{self, Share},
    state::{
        sight::Sight,
        snapshot::{AgentFacts, AgentView, FrameworkView, Offer, Snapshot},
    },
};

pub(super) type Listing = fn(&mut Fields, &Snapshot, &Sight) -> io::Result<()>;

pub(super) fn state(fields: &mut Fields, snapshot: &Snapshot, sight: &Sight) -> io::Result<()> {
    fields.nest(("get_tasks", 1), |fields| tasks(fields, snapshot, sight))?;
    fields.nest(("get_executors", 2), |fields| executors(fields, snapshot, sight))?;
    fields.nest(("get_frameworks", 3), |fields| frameworks(fields, snapshot, sight))?;
    fields.nest(("get_agents", 4), |fields| agents(fields, snapshot, sight))
}

pub(super) fn tasks(fields: &mut Fields, snapshot: &Snapshot, sight: &Sight) -> io::Result<()> {
    let all = || sight.frameworks(snapshot).chain(sight.completed(snapshot));
    fields.list(("tasks", 2), all().flat_map(|view| sight.tasks(view, &view.tasks)).map(listed::task))?;
    fields.list(
        ("completed_tasks", 3),
        all().flat_map(|view| sight.tasks(view, &view.completed_tasks)).map(listed::task),
    )?;
    fields.list(
        ("unreachable_tasks", 5),
        all().flat_map(|view| sight.tasks(view, &view.unreachable_tasks)).map(listed::task),
    )
}

pub(super) fn executors(fields: &mut Fields, snapshot: &Snapshot, sight: &Sight) -> io::Result<()> {
    let all = sight.frameworks(snapshot).flat_map(|view| {
        sight.executors(view).map(|own| Executor {
            executor_info: listed::executor(own.spec.to_wire(&view.spec, &own.role)),
            agent_id: own.agent.to_wire(),
        })
    });
    fields.list(("executors", 1), all)
}

pub(super) fn frameworks(fields: &mut Fields, snapshot: &Snapshot, sight: &Sight) -> io::Result<()> {
    let agents: BTreeMap<&AgentId, &AgentFacts> =
        snapshot.agents.iter().map(|own| (&own.facts.id, &*own.facts)).collect();
    let with_offers = |view: &FrameworkView| {
        let offer = |offer: &Arc<Offer>| Some(offer.to_wire(&view.spec, agents.get(&offer.agent)?, Format::Both));
        let mut own = Framework { offers: view.offers.iter().filter_map(offer).collect(), ..framework(view) };
        conceal_framework(&mut own, sight);
        own
    };
    fields.list(("frameworks", 1), sight.frameworks(snapshot).map(with_offers))?;
    fields.list(("completed_frameworks", 2), sight.completed(snapshot).map(with_offers))
}

/// Without its offers.
pub(super) fn framework(view: &FrameworkView) -> Framework {
    Framework {
        framework_info: view.spec.info().clone(),
        active: view.active,
        connected: view.connected,
        recovered: view.recovered,
        registered_time: Some(listed::time(view.registered)),
        reregistered_time: view.reregistered.map(listed::time),
        unregistered_time: view.unregistered.map(listed::time),
        offers: Vec::new(),
        inverse_offers: view.inverse_offers.clone(),
        allocated_resources: holdings::to_wire(holdings::in_use(view).map(|(_, share)| share)),
        offered_resources: holdings::to_wire(holdings::offered(&view.offers)),
        offer_constraints: Some(view.constraints.as_ref().clone()),
    }
}

pub(super) fn agents(fields: &mut Fields, snapshot: &Snapshot, sight: &Sight) -> io::Result<()> {
    let in_use = holdings::in_use_by_agent(snapshot);
    let all = snapshot.agents.iter().map(|view| {
        let mut own = agent(view, in_use[&view.facts.id].iter().copied());
        conceal_agent(&mut own, sight);
        own
    });
    fields.list(("agents", 1), all)?;
    let recovered = snapshot.recovered_agents.iter().map(|facts| facts.to_info());
    fields.list(
        ("recovered_agents", 2),
        recovered.map(|own| AgentInfo { resources: sight.messages(own.resources), ..own }),
    )
}

/// Leaves out the resources of the roles that the reader may not see.
pub(super) fn conceal_framework(own: &mut Framework, sight: &Sight) {
    [&mut own.allocated_resources, &mut own.offered_resources].into_iter().for_each(|list| sight.conceal(list));
}

/// The same for an agent.
pub(super) fn conceal_agent(own: &mut Agent, sight: &Sight) {
    let lists = [
        &mut own.agent_info.resources,
        &mut own.total_resources,
        &mut own.allocated_resources,
        &mut own.offered_resources,
    ];
    for list in lists.into_iter().chain(own.resource_providers.iter_mut().map(|own| &mut own.total_resources)) {
        sight.conceal(list);
    }
}

pub(super) fn agent<'a>(view: &AgentView, in_use: impl Iterator<Item = Share<'a>>) -> Agent {
    let facts = &view.facts;
    let capability = |name: &&str| Capability { r#type: capability::Type::from_str_name(name).map(Into::into) };
    let providers = facts.providers.values().map(|provider| ResourceProvider {
        resource_provider_info: provider.info.as_ref().clone(),
        total_resources: provider.total.to_wire(Format::Both, None),
    });
    Agent {
        agent_info: facts.to_info(),
        active: view.is_active(),
        deactivated: Some(facts.record.deactivated()),
        version: MESOS_VERSION.into(),
        pid: Some(facts.node.agent_pid()),
        registered_time: Some(listed::time(facts.registered)),
        reregistered_time: facts.reregistered.map(listed::time),
        total_resources: facts.total.to_wire(Format::Both, None),
        allocated_resources: holdings::to_wire(in_use),
        offered_resources: holdings::to_wire(holdings::offered(&view.offers)),
        capabilities: AGENT_CAPABILITIES.iter().map(capability).collect(),
        resource_providers: providers.collect(),
        drain_info: facts.record.drain,
        estimated_drain_start_time: facts.record.drain_started.map(Time::from_nanos).map(listed::time),
    }
}
