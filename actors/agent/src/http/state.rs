//! `/state`: all that the agent knows, in the shape that dashboards read.

use std::{collections::BTreeMap, sync::Arc};

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_access::{Action, Caller};
use mesolith_model::{
    Attributes, ContainerId, Domain, ExecutorId, Format, Framework, Resources, Role,
    legacy::{self, AGENT_CAPABILITIES, Each, Legacy},
};
use mesolith_runtime::{
    Time,
    http::{self, Messages, Refusal, Tasks},
};
use mesolith_wire::{
    json::AsJson,
    v1::{self, agent::response::get_resource_providers::ResourceProvider},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::Edge;
use crate::state::snapshot::{ContainerFacts, ContainerView, FrameworkView, Snapshot};

pub(super) async fn page(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    let caller = http::caller(&request);
    let (mut snapshot, provided) = (edge.snapshot(&caller).await?, edge.provided(&caller).await?);
    snapshot.total += &provided.total;
    http::document(&request, move |out| out.json(&agent(&snapshot, &provided.providers, &caller))).await
}

/// Of an executor. As in Mesos, the source of a command task is its id.
pub(super) fn name_and_source(facts: &ContainerFacts) -> (&str, &str) {
    facts
        .executor
        .as_ref()
        .map_or(("Command task", facts.executor_id.as_str()), |own| (own.info.name(), own.info.source()))
}

fn full(resources: Resources) -> Messages<v1::Resource> {
    Messages(resources.to_wire(Format::Both, None))
}

fn reserved<'a, T>(all: &'a Resources, caller: &Caller, show: fn(Resources) -> T) -> BTreeMap<&'a Role, T> {
    let visible =
        legacy::by_role(all).into_iter().filter(|(role, _)| caller.may(Action::ViewRole, Some(role.as_str())));
    visible.map(|(role, own)| (role, show(own))).collect()
}

fn provider(provider: &ResourceProvider) -> Value {
    let total = Each(provider.total_resources.iter().map(AsJson));
    json!({"resource_provider_info": AsJson(&provider.resource_provider_info), "total_resources": total})
}

fn agent(snapshot: &Snapshot, providers: &[ResourceProvider], caller: &Caller) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a, F> {
        #[serde(flatten)]
        version: Value,
        id: &'a str,
        pid: String,
        hostname: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        master_hostname: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        domain: Option<&'a Domain>,
        #[serde(skip_serializing_if = "Option::is_none")]
        drain_config: Option<AsJson<'a, v1::DrainConfig>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        estimated_drain_start_time_seconds: Option<f64>,
        start_time: f64,
        capabilities: &'a [&'a str],
        #[serde(skip_serializing_if = "Option::is_none")]
        flags: Option<&'a BTreeMap<String, String>>,
        attributes: Legacy<&'a Attributes>,
        resources: Legacy<&'a Resources>,
        reserved_resources: BTreeMap<&'a Role, Legacy<Resources>>,
        reserved_resources_full: BTreeMap<&'a Role, Messages<v1::Resource>>,
        reserved_resources_allocated: BTreeMap<&'a Role, Legacy<Resources>>,
        unreserved_resources: Legacy<Resources>,
        unreserved_resources_full: Messages<v1::Resource>,
        unreserved_resources_allocated: Legacy<Resources>,
        resource_providers: Value,
        frameworks: F,
        completed_frameworks: F,
    }
    let (config, total) = (&snapshot.config, &snapshot.total);
    Page {
        version: http::version(),
        id: snapshot.id.as_ref().map_or("", |id| id.as_str()),
        pid: config.node.agent_pid(),
        hostname: &config.node.hostname,
        master_hostname: snapshot.master_hostname.as_deref(),
        domain: config.domain.as_ref(),
        drain_config: snapshot.drain.as_ref().map(|drain| AsJson(&drain.config)),
        estimated_drain_start_time_seconds: snapshot.drain.map(|drain| Time::from_nanos(drain.since).as_secs_f64()),
        start_time: snapshot.started.as_secs_f64(),
        capabilities: AGENT_CAPABILITIES,
        flags: caller.may(Action::ViewFlags, None).then_some(&config.flags),
        attributes: Legacy(&config.attributes),
        resources: Legacy(total),
        reserved_resources: reserved(total, caller, Legacy),
        reserved_resources_full: reserved(total, caller, full),
        reserved_resources_allocated: reserved(&snapshot.used, caller, Legacy),
        unreserved_resources: Legacy(total.unreserved()),
        unreserved_resources_full: full(total.unreserved()),
        unreserved_resources_allocated: Legacy(snapshot.used.unreserved()),
        resource_providers: providers.iter().map(provider).collect(),
        frameworks: frameworks(snapshot, &snapshot.frameworks),
        completed_frameworks: frameworks(snapshot, &snapshot.completed_frameworks),
    }
}

fn frameworks<'a>(snapshot: &'a Snapshot, views: &'a [FrameworkView]) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a, E> {
        #[serde(flatten)]
        info: Legacy<&'a Framework>,
        executors: E,
        completed_executors: E,
    }
    Each(views.iter().map(|view| Page {
        info: Legacy(&view.spec),
        executors: executors(snapshot, &view.containers),
        completed_executors: executors(snapshot, &view.completed),
    }))
}

fn executors<'a>(snapshot: &'a Snapshot, views: &'a [Arc<ContainerView>]) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a, T, Q, C> {
        id: &'a ExecutorId,
        name: &'a str,
        source: &'a str,
        container: &'a ContainerId,
        directory: Option<String>,
        role: &'a Role,
        resources: Legacy<Resources>,
        #[serde(skip_serializing_if = "Option::is_none")]
        labels: Option<Legacy<&'a v1::Labels>>,
        tasks: T,
        queued_tasks: Q,
        completed_tasks: C,
    }
    Each(views.iter().map(|view| {
        let (facts, spec, (name, source)) = (&view.facts, view.facts.executor.as_ref(), name_and_source(&view.facts));
        let ended = view.completed_tasks.iter().chain(&view.terminated_tasks);
        Page {
            id: &facts.executor_id,
            name,
            source,
            container: &facts.id,
            directory: snapshot.sandbox(view).map(|folder| folder.to_string_lossy().into_owned()),
            role: &facts.role,
            resources: Legacy(view.resources()),
            labels: spec.and_then(|spec| spec.info.labels.as_ref()).map(Legacy),
            tasks: Tasks(view.tasks.iter().map(Arc::as_ref)),
            queued_tasks: Tasks(view.queued_tasks.iter().map(Arc::as_ref)),
            completed_tasks: Tasks(ended.map(Arc::as_ref)),
        }
    }))
}
