//! What the running containers use: `/containers`, `/monitor/statistics` and GET_CONTAINERS.

use std::sync::Mutex;

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_model::legacy::Each;
use mesolith_runtime::http::{self, Form, Refusal};
use mesolith_wire::{json::AsJson, v1::agent::response::get_containers::Container};
use serde_json::{Value, json};

use super::{Edge, state::name_and_source};
use crate::{
    state::snapshot::Snapshot,
    usage::{self, Measured},
};

/// Blocks. Readers take turns, so that a crowd of them takes one processor from the tasks, and not all.
pub(super) fn measure(snapshot: &Snapshot) -> Vec<Measured> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    usage::measure(snapshot)
}

pub(super) async fn page(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    let (snapshot, query) = (edge.snapshot().await?, Form::of_query(&request));
    http::document(&request, move |out| {
        let all = measure(&snapshot);
        let wanted = all.iter().filter(|own| query.admits("container_id", own.container.facts.id.as_str()));
        serde_json::to_writer(out, &Each(wanted.map(entry)))
    })
    .await
}

fn entry(Measured { container, status, statistics, .. }: &Measured) -> Value {
    let (name, source) = name_and_source(&container.facts);
    json!({
        "framework_id": container.facts.framework,
        "executor_id": container.facts.executor_id,
        "executor_name": name,
        "source": source,
        "container_id": container.facts.id,
        "status": AsJson(status),
        "statistics": AsJson(statistics),
    })
}

pub(super) fn message(Measured { framework, container, status, statistics }: Measured) -> Container {
    Container {
        framework_id: Some(container.facts.framework.to_wire()),
        executor_id: Some(container.facts.executor_id.to_wire()),
        executor_name: Some(container.executor_info(&framework).name().into()),
        container_id: container.facts.id.to_wire(),
        container_status: Some(status),
        resource_statistics: Some(statistics),
    }
}
