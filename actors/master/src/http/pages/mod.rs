//! The pages that dashboards read, which are older than the operator API. Each is written from one snapshot.

mod agents;
mod frameworks;
mod summary;
mod tasks;

use std::collections::BTreeMap;

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_access::Action;
use mesolith_model::{Domain, legacy::Each};
use mesolith_runtime::http::{self, Form, Output, Refusal};
use serde::Serialize;
use serde_json::{Value, json};

use super::Edge;
use crate::state::{sight::Sight, snapshot::Snapshot};

type Answer = Result<HttpResponse, Refusal>;

pub(super) async fn state(request: HttpRequest, edge: web::Data<Edge>) -> Answer {
    serve(&request, &edge, |out, snapshot, sight, _| out.json(&cluster(snapshot, sight))).await
}

pub(super) async fn summary(request: HttpRequest, edge: web::Data<Edge>) -> Answer {
    serve(&request, &edge, |out, snapshot, sight, _| summary::write(out, snapshot, sight)).await
}

pub(super) async fn agents(request: HttpRequest, edge: web::Data<Edge>) -> Answer {
    let unreachable = edge.read(|state, _| state.unreachable_agents()).await?;
    serve(&request, &edge, move |out, snapshot, sight, query| agents::write(out, snapshot, sight, &unreachable, query))
        .await
}

pub(super) async fn frameworks(request: HttpRequest, edge: web::Data<Edge>) -> Answer {
    serve(&request, &edge, |out, snapshot, sight, query| out.json(&frameworks::lists(snapshot, sight, query))).await
}

pub(super) async fn tasks(request: HttpRequest, edge: web::Data<Edge>) -> Answer {
    let selection = tasks::Selection::parse(&Form::of_query(&request))?;
    serve(&request, &edge, move |out, snapshot, sight, query| selection.write(out, snapshot, sight, query)).await
}

async fn serve(
    request: &HttpRequest,
    edge: &Edge,
    write: impl FnOnce(&mut Output, &Snapshot, &Sight, &Form) -> serde_json::Result<()> + Send + 'static,
) -> Answer {
    let (snapshot, query) = (edge.snapshot().await?, Form::of_query(request));
    let sight = http::caller(request).into();
    http::document(request, move |out| write(out, &snapshot, &sight, &query)).await
}

fn cluster<'a>(snapshot: &'a Snapshot, sight: &'a Sight) -> impl Serialize {
    #[derive(Serialize)]
    struct Page<'a, A, R, F> {
        #[serde(flatten)]
        version: Value,
        id: &'a str,
        pid: &'a str,
        hostname: &'a str,
        leader: &'a str,
        leader_info: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        cluster: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        domain: Option<&'a Domain>,
        start_time: f64,
        elected_time: f64,
        capabilities: Vec<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        flags: Option<&'a BTreeMap<String, String>>,
        activated_slaves: usize,
        deactivated_slaves: usize,
        unreachable_slaves: usize,
        slaves: A,
        recovered_slaves: R,
        #[serde(flatten)]
        frameworks: F,
        orphan_tasks: [(); 0],
    }
    static ALL: Form = Form::EMPTY;
    let (info, active) = (&snapshot.info, snapshot.agents.iter().filter(|agent| agent.is_active()).count());
    Page {
        version: http::version(),
        id: &info.id,
        pid: info.pid(),
        hostname: info.hostname(),
        leader: info.pid(),
        leader_info: json!({"id": info.id, "pid": info.pid(), "port": info.port, "hostname": info.hostname()}),
        cluster: snapshot.config.cluster.as_deref(),
        domain: snapshot.config.sharing.domain.as_ref(),
        start_time: snapshot.started.as_secs_f64(),
        elected_time: snapshot.elected.as_secs_f64(),
        capabilities: info.capabilities.iter().map(|capability| capability.r#type().as_str_name()).collect(),
        flags: sight.caller.may(Action::ViewFlags, None).then_some(&snapshot.config.flags),
        activated_slaves: active,
        deactivated_slaves: snapshot.agents.len() - active,
        unreachable_slaves: snapshot.unreachable_agents,
        slaves: Each(snapshot.agents.iter().map(|view| agents::agent(view, sight))),
        recovered_slaves: Each(snapshot.recovered_agents.iter().map(|facts| agents::identity(facts))),
        frameworks: frameworks::lists(snapshot, sight, &ALL),
        orphan_tasks: [],
    }
}
