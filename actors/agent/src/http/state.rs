//! `/state`: all that the agent knows, in the shape that dashboards read.

use std::{collections::BTreeMap, sync::Arc};

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_model::{
    Attributes, ContainerId, ExecutorId, Format, Framework, MESOLITH_VERSION, MESOS_VERSION, Resources, Role,
    legacy::{self, AGENT_CAPABILITIES, Each, Legacy, Reserved},
};
use mesolith_runtime::http::{self, Refusal};
use mesolith_wire::{json::AsJson, v1};
use serde::{Serialize, Serializer};

use super::Edge;
use crate::state::snapshot::{ContainerView, FrameworkView, Snapshot};

pub(super) async fn page(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    let snapshot = edge.read(|state, _| state.snapshot()).await?;
    http::render(&request, move || serde_json::to_vec(&agent(&snapshot))).await
}

/// Resources as a list of messages.
struct Full(Resources);

impl Serialize for Full {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.to_wire(Format::Both, None).iter().map(AsJson))
    }
}

fn agent(snapshot: &Snapshot) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a, F> {
        version: &'a str,
        mesolith_version: &'a str,
        id: &'a str,
        pid: String,
        hostname: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        master_hostname: Option<&'a str>,
        start_time: f64,
        capabilities: &'a [&'a str],
        flags: &'a BTreeMap<String, String>,
        attributes: Legacy<&'a Attributes>,
        resources: Legacy<&'a Resources>,
        reserved_resources: Reserved<'a>,
        reserved_resources_full: BTreeMap<&'a Role, Full>,
        reserved_resources_allocated: Reserved<'a>,
        unreserved_resources: Legacy<Resources>,
        unreserved_resources_full: Full,
        unreserved_resources_allocated: Legacy<Resources>,
        resource_providers: [(); 0],
        frameworks: F,
        completed_frameworks: F,
    }
    let (config, total) = (&snapshot.config, &snapshot.total);
    Page {
        version: MESOS_VERSION,
        mesolith_version: MESOLITH_VERSION,
        id: snapshot.id.as_ref().map_or("", |id| id.as_str()),
        pid: config.node.agent_pid(),
        hostname: &config.node.hostname,
        master_hostname: snapshot.master_hostname.as_deref(),
        start_time: snapshot.started.as_secs_f64(),
        capabilities: AGENT_CAPABILITIES,
        flags: &config.flags,
        attributes: Legacy(&config.attributes),
        resources: Legacy(total),
        reserved_resources: Reserved(total),
        reserved_resources_full: legacy::by_role(total).into_iter().map(|(role, own)| (role, Full(own))).collect(),
        reserved_resources_allocated: Reserved(&snapshot.used),
        unreserved_resources: Legacy(total.unreserved()),
        unreserved_resources_full: Full(total.unreserved()),
        unreserved_resources_allocated: Legacy(snapshot.used.unreserved()),
        resource_providers: [],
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
    struct Page<'a, T> {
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
        queued_tasks: T,
        completed_tasks: T,
    }
    Each(views.iter().map(|view| {
        let (facts, spec) = (&view.facts, view.facts.executor.as_ref());
        let runs = snapshot.id.as_ref().map(|id| snapshot.config.runs_dir(id, &facts.framework, &facts.executor_id));
        let used = view.tasks.iter().chain(&view.queued_tasks).map(|task| &task.resources);
        Page {
            id: &facts.executor_id,
            name: spec.map_or("Command task", |spec| spec.info.name()),
            source: spec.map_or(facts.executor_id.as_str(), |spec| spec.info.source()),
            container: &facts.id,
            directory: runs.map(|runs| runs.join(facts.id.as_str()).to_string_lossy().into_owned()),
            role: &facts.role,
            resources: Legacy(used.chain(spec.map(|spec| &spec.resources)).sum()),
            labels: spec.and_then(|spec| spec.info.labels.as_ref()).map(Legacy),
            tasks: legacy::tasks(&view.tasks),
            queued_tasks: legacy::tasks(&view.queued_tasks),
            completed_tasks: legacy::tasks(&view.completed_tasks),
        }
    }))
}
