//! What the running containers use: `/containers`, `/monitor/statistics` and GET_CONTAINERS.

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_access::{Action, Caller};
use mesolith_model::legacy::Each;
use mesolith_runtime::http::{self, Form, Refusal};
use mesolith_wire::{
    json::AsJson,
    v1::agent::response::{GetContainers, get_containers::Container},
};
use serde_json::{Value, json};

use super::{Edge, state::name_and_source};
use crate::{
    state::snapshot::Occupant,
    usage::{self, Measured},
};

pub(super) async fn page(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    let query = Form::of_query(&request);
    let with_nested = query.get("show_nested") == Some("true");
    let mut all = occupants(with_nested, &http::caller(&request), edge.get_ref()).await?;
    all.retain(|own| query.admits("container_id", own.address.name().as_str()));
    let all = usage::measure(all, &edge.meter, &edge.config).await.map_err(Refusal::stopping)?;
    http::document(&request, move |out| serde_json::to_writer(out, &Each(all.iter().map(entry)))).await
}

async fn occupants(with_nested: bool, caller: &Caller, edge: &Edge) -> Result<Vec<Occupant>, Refusal> {
    let mut all = edge.read(move |state, _| state.occupants(with_nested)).await?;
    all.retain(|own| caller.may(Action::ViewContainer, Some(&own.user)));
    Ok(all)
}

fn entry(Measured { occupant, status, statistics }: &Measured) -> Value {
    let (name, source) = name_and_source(&occupant.facts);
    json!({
        "framework_id": occupant.facts.framework,
        "executor_id": occupant.facts.executor_id,
        "executor_name": name,
        "source": source,
        "container_id": occupant.address.name(),
        "status": AsJson(status),
        "statistics": AsJson(statistics),
    })
}

pub(super) async fn listing(with_nested: bool, caller: &Caller, edge: &Edge) -> Result<GetContainers, Refusal> {
    let all = occupants(with_nested, caller, edge).await?;
    let all = usage::measure(all, &edge.meter, &edge.config).await.map_err(Refusal::stopping)?;
    Ok(GetContainers { containers: all.into_iter().map(message).collect() })
}

fn message(Measured { occupant, status, statistics }: Measured) -> Container {
    Container {
        framework_id: Some(occupant.facts.framework.to_wire()),
        executor_id: Some(occupant.facts.executor_id.to_wire()),
        executor_name: Some(occupant.executor_name),
        container_id: occupant.address.to_wire(),
        container_status: Some(status),
        resource_statistics: Some(statistics),
    }
}
