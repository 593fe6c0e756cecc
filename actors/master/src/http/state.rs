//! `/state`: all that the master knows, in the shape that dashboards read.

use std::{collections::BTreeMap, sync::Arc};

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_model::{
    AgentId, Attributes, Domain, ExecutorSpec, Framework, FrameworkId, MESOLITH_VERSION, MESOS_VERSION, OfferId,
    Resources, Role, TaskStateExt,
    legacy::{AGENT_CAPABILITIES, Each, Legacy, Reserved, tasks},
};
use mesolith_runtime::{
    Time,
    http::{self, Refusal},
};
use serde::Serialize;

use super::Edge;
use crate::state::snapshot::{AgentView, Executor, FrameworkView, Offer, Snapshot};

pub(super) async fn page(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    let snapshot = edge.read(|state, _| state.snapshot()).await?;
    http::render(&request, move || serde_json::to_vec(&cluster(&snapshot))).await
}

fn cluster(snapshot: &Snapshot) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a, A, F, C> {
        version: &'a str,
        mesolith_version: &'a str,
        id: String,
        pid: String,
        hostname: &'a str,
        leader: String,
        leader_info: serde_json::Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        cluster: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        domain: Option<&'a Domain>,
        start_time: f64,
        elected_time: f64,
        capabilities: [(); 0],
        flags: &'a BTreeMap<String, String>,
        activated_slaves: usize,
        deactivated_slaves: usize,
        unreachable_slaves: usize,
        slaves: A,
        recovered_slaves: [(); 0],
        frameworks: F,
        completed_frameworks: C,
        orphan_tasks: [(); 0],
        unregistered_frameworks: [(); 0],
    }
    let (id, node) = (snapshot.id.to_string(), &snapshot.config.node);
    let (pid, connected) = (node.master_pid(), snapshot.agents.iter().filter(|agent| agent.connected).count());
    Page {
        version: MESOS_VERSION,
        mesolith_version: MESOLITH_VERSION,
        leader_info: serde_json::json!({"id": id, "pid": pid, "port": node.address.port(), "hostname": node.hostname}),
        id,
        leader: pid.clone(),
        pid,
        hostname: &node.hostname,
        cluster: snapshot.config.cluster.as_deref(),
        domain: snapshot.config.sharing.domain.as_ref(),
        start_time: snapshot.started.as_secs_f64(),
        elected_time: snapshot.started.as_secs_f64(),
        capabilities: [],
        flags: &snapshot.config.flags,
        activated_slaves: connected,
        deactivated_slaves: snapshot.agents.len() - connected,
        unreachable_slaves: snapshot.unreachable_agents,
        slaves: Each(snapshot.agents.iter().map(agent)),
        recovered_slaves: [],
        frameworks: Each(snapshot.frameworks.iter().map(framework)),
        completed_frameworks: Each(snapshot.completed.iter().map(|view| framework(view))),
        orphan_tasks: [],
        unregistered_frameworks: [],
    }
}

fn agent(view: &AgentView) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a> {
        id: &'a AgentId,
        pid: String,
        hostname: &'a str,
        port: u16,
        version: &'a str,
        capabilities: &'a [&'a str],
        registered_time: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        reregistered_time: Option<f64>,
        active: bool,
        deactivated: bool,
        attributes: Legacy<&'a Attributes>,
        #[serde(skip_serializing_if = "Option::is_none")]
        domain: Option<&'a Domain>,
        resources: Legacy<&'a Resources>,
        used_resources: Legacy<Resources>,
        offered_resources: Legacy<Resources>,
        reserved_resources: Reserved<'a>,
        unreserved_resources: Legacy<Resources>,
    }
    let (facts, offered) = (&view.facts, offered(&view.offers));
    Page {
        id: &facts.id,
        pid: facts.node.agent_pid(),
        hostname: &facts.node.hostname,
        port: facts.node.address.port(),
        version: MESOS_VERSION,
        capabilities: AGENT_CAPABILITIES,
        registered_time: facts.registered.as_secs_f64(),
        reregistered_time: facts.reregistered.map(Time::as_secs_f64),
        active: view.connected,
        deactivated: false,
        attributes: Legacy(&facts.attributes),
        domain: facts.domain.as_ref(),
        resources: Legacy(&facts.total),
        used_resources: Legacy(facts.total.without(&view.free).without(&offered).exclusive()),
        offered_resources: Legacy(offered),
        reserved_resources: Reserved(&facts.total),
        unreserved_resources: Legacy(facts.total.unreserved()),
    }
}

fn framework(view: &FrameworkView) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a, T, O, E> {
        #[serde(flatten)]
        info: Legacy<&'a Framework>,
        active: bool,
        connected: bool,
        recovered: bool,
        registered_time: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        reregistered_time: Option<f64>,
        unregistered_time: f64,
        resources: Legacy<Resources>,
        used_resources: Legacy<Resources>,
        offered_resources: Legacy<Resources>,
        tasks: T,
        unreachable_tasks: T,
        completed_tasks: T,
        offers: O,
        executors: E,
    }
    let live = view.tasks.iter().filter(|task| !task.state.is_terminal()).map(|task| &task.resources);
    let used: Resources = live.chain(view.executors.iter().map(|executor| &executor.spec.resources)).sum();
    let offered = offered(&view.offers);
    Page {
        info: Legacy(&view.spec),
        active: view.connected,
        connected: view.connected,
        recovered: view.recovered,
        registered_time: view.registered.as_secs_f64(),
        reregistered_time: view.reregistered.map(Time::as_secs_f64),
        unregistered_time: view.unregistered.map_or(0.0, Time::as_secs_f64),
        resources: Legacy([&used, &offered].into_iter().sum()),
        used_resources: Legacy(used),
        offered_resources: Legacy(offered),
        tasks: tasks(&view.tasks),
        unreachable_tasks: tasks(&view.unreachable_tasks),
        completed_tasks: tasks(&view.completed_tasks),
        offers: Each(view.offers.iter().map(|own| offer(own))),
        executors: Each(view.executors.iter().map(|own| executor(own))),
    }
}

fn offered(offers: &[Arc<Offer>]) -> Resources {
    offers.iter().map(|offer| &offer.holding.resources).sum()
}

fn offer(offer: &Offer) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a> {
        id: &'a OfferId,
        framework_id: &'a FrameworkId,
        slave_id: &'a AgentId,
        allocation_info: serde_json::Value,
        resources: Legacy<&'a Resources>,
    }
    Page {
        id: &offer.id,
        framework_id: &offer.holding.framework,
        slave_id: &offer.agent,
        allocation_info: serde_json::json!({"role": offer.holding.role}),
        resources: Legacy(&offer.holding.resources),
    }
}

fn executor(executor: &Executor) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a> {
        #[serde(flatten)]
        info: Legacy<&'a ExecutorSpec>,
        role: &'a Role,
        slave_id: &'a AgentId,
    }
    Page { info: Legacy(&executor.spec), role: &executor.role, slave_id: &executor.agent }
}
