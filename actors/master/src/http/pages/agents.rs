//! An agent as the pages show it, and `/slaves`.

use std::{collections::BTreeMap, sync::Arc};

use mesolith_model::{
    AgentId, Attributes, Domain, Format, MESOS_VERSION, Resources, Role,
    legacy::{self, AGENT_CAPABILITIES, Each, Legacy},
};
use mesolith_runtime::{
    Time,
    http::{Form, Messages, Output},
};
use mesolith_wire::{json::AsJson, v1};
use serde::Serialize;

use crate::{
    http::holdings::{self, Share},
    state::{
        sight::Sight,
        snapshot::{AgentFacts, AgentView, Snapshot},
    },
};

pub(super) fn write(
    out: &mut Output,
    snapshot: &Snapshot,
    sight: &Sight,
    unreachable: &[Arc<AgentFacts>],
    query: &Form,
) -> serde_json::Result<()> {
    #[derive(Serialize)]
    struct Page<A, R> {
        slaves: A,
        recovered_slaves: R,
        unreachable_slaves: R,
    }
    let is_wanted = |facts: &AgentFacts| query.admits("slave_id", facts.id.as_str());
    let in_use = holdings::in_use_by_agent(snapshot);
    let agents = snapshot.agents.iter().filter(|view| is_wanted(&view.facts));
    let [recovered_slaves, unreachable_slaves] = [&snapshot.recovered_agents[..], unreachable]
        .map(|absent| Each(absent.iter().map(Arc::as_ref).filter(|facts| is_wanted(facts)).map(identity)));
    let slaves = Each(agents.map(|view| in_full(view, sight, &in_use[&view.facts.id])));
    out.json(&Page { slaves, recovered_slaves, unreachable_slaves })
}

pub(super) fn identity(facts: &AgentFacts) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a> {
        id: &'a AgentId,
        hostname: &'a str,
        port: u16,
        attributes: Legacy<&'a Attributes>,
        #[serde(skip_serializing_if = "Option::is_none")]
        domain: Option<&'a Domain>,
    }
    let AgentFacts { id, node, attributes, domain, .. } = facts;
    let port = node.address.port();
    Page { id, hostname: &node.hostname, port, attributes: Legacy(attributes), domain: domain.as_ref() }
}

pub(super) fn agent(view: &AgentView, sight: &Sight) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a, I> {
        #[serde(flatten)]
        identity: I,
        pid: String,
        version: &'a str,
        capabilities: &'a [&'a str],
        registered_time: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        reregistered_time: Option<f64>,
        active: bool,
        deactivated: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        drain_info: Option<AsJson<'a, v1::DrainInfo>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        estimated_drain_start_time_seconds: Option<f64>,
        resources: Legacy<&'a Resources>,
        used_resources: Legacy<Resources>,
        offered_resources: Legacy<Resources>,
        reserved_resources: BTreeMap<Role, Legacy<Resources>>,
        unreserved_resources: Legacy<Resources>,
    }
    let (facts, offered) = (&view.facts, holdings::sum(holdings::offered(&view.offers)));
    Page {
        identity: identity(facts),
        pid: facts.node.agent_pid(),
        version: MESOS_VERSION,
        capabilities: AGENT_CAPABILITIES,
        registered_time: facts.registered.as_secs_f64(),
        reregistered_time: facts.reregistered.map(Time::as_secs_f64),
        active: view.is_active(),
        deactivated: facts.record.deactivated(),
        drain_info: facts.record.drain.as_ref().map(AsJson),
        estimated_drain_start_time_seconds: facts.record.drain_started.map(|at| Time::from_nanos(at).as_secs_f64()),
        resources: Legacy(&facts.total),
        used_resources: Legacy(facts.total.without(&view.free).without(&offered).exclusive()),
        offered_resources: Legacy(offered),
        reserved_resources: reserved(&facts.total, sight, Legacy),
        unreserved_resources: Legacy(facts.total.unreserved()),
    }
}

fn reserved<T>(total: &Resources, sight: &Sight, show: impl Fn(Resources) -> T) -> BTreeMap<Role, T> {
    legacy::by_role(&sight.resources(total)).into_iter().map(|(role, own)| (role.clone(), show(own))).collect()
}

/// With the resources as messages, such as `/unreserve` takes.
fn in_full<'a>(view: &'a AgentView, sight: &'a Sight, in_use: &'a [Share]) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<A> {
        #[serde(flatten)]
        agent: A,
        reserved_resources_full: BTreeMap<Role, Messages<v1::Resource>>,
        unreserved_resources_full: Messages<v1::Resource>,
        used_resources_full: Messages<v1::Resource>,
        offered_resources_full: Messages<v1::Resource>,
    }
    let (total, full) = (&view.facts.total, |resources: Resources| Messages(resources.to_wire(Format::Both, None)));
    Page {
        agent: agent(view, sight),
        reserved_resources_full: reserved(total, sight, full),
        unreserved_resources_full: full(total.unreserved()),
        used_resources_full: Messages(sight.messages(holdings::to_wire(in_use.iter().copied()))),
        offered_resources_full: Messages(sight.messages(holdings::to_wire(holdings::offered(&view.offers)))),
    }
}
