//! `/api/v1`: the operator API.

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_access::{Action, Caller, Denied};
use mesolith_model::{CallError, Format, call_type};
use mesolith_runtime::{
    Time,
    http::{self, Field, RecordReader, Refusal, Reply, argument, listed},
};
use mesolith_wire::{
    json,
    v1::agent::{Call, Response, call::Type, response},
};

use super::{
    Edge, attach, containers,
    listings::{self, Listing},
    nested::Order,
    sight,
};

pub(super) type Answer = Result<HttpResponse, Refusal>;

pub(super) async fn call(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    if RecordReader::is_needed(&request) {
        return attach::input(&request, payload, &edge).await;
    }
    let (call, reply) = http::read_call::<Call>(&request, payload).await?;
    Ok(carry_out(call, &request, &reply, &edge).await.unwrap_or_else(|refusal| reply.refuse(refusal)))
}

async fn carry_out(mut call: Call, request: &HttpRequest, reply: &Reply, edge: &Edge) -> Answer {
    let kind: Type = call_type(call.r#type).map_err(CallError::from)?;
    let caller = &http::caller(request);
    admit(kind, caller)?;
    if http::is_shared_call(call.r#type) {
        return http::answer_shared_call(&call, reply, edge, caller).await;
    }
    if kind == Type::MarkResourceProviderGone {
        let wanted = argument(call.mark_resource_provider_gone, kind.as_str_name())?;
        edge.providers.mark_gone(&wanted.resource_provider_id).await?;
        let provider = wanted.resource_provider_id.value;
        tracing::info!(principal = caller.principal(), provider, "a resource provider is marked gone");
        return Ok(reply.ok());
    }
    if let Some(order) = Order::take(kind, &mut call)? {
        return order.carry_out(kind, request, reply, edge).await;
    }
    if kind == Type::GetContainers {
        let listing =
            containers::listing(call.get_containers.is_some_and(|own| own.show_nested()), caller, edge).await?;
        return reply.build(move || Response { get_containers: Some(listing), ..head(kind) }).await;
    }
    if let Some((field, write)) = listing(kind) {
        let snapshot = edge.snapshot(caller).await?;
        return reply.stream_in(head(kind), field, move |fields| write(fields, &snapshot)).await;
    }
    let response = answer(kind, caller, edge).await?;
    reply.build(|| response).await
}

/// Applies the rule over a whole call, and says for each of the others where its rules are applied.
fn admit(kind: Type, caller: &Caller) -> Result<(), Denied> {
    use Type::*;
    match kind {
        // By the container that they name, in the step in which the state carries them out.
        LaunchContainer | LaunchNestedContainer | LaunchNestedContainerSession => Ok(()),
        WaitContainer | WaitNestedContainer | KillContainer | KillNestedContainer => Ok(()),
        RemoveContainer | RemoveNestedContainer | AttachContainerInput | AttachContainerOutput => Ok(()),
        _ if caller.claims().is_some() => {
            Err(caller.refuse(format_args!("call {}: its token is only for its own containers", kind.as_str_name())))
        }
        // No rule governs these.
        Unknown | GetHealth | GetVersion | GetLoggingLevel => Ok(()),
        // As on the master.
        GetFlags | GetMetrics | SetLoggingLevel | ListFiles | ReadFile => Ok(()),
        // Their answers are filtered.
        GetState | GetFrameworks | GetExecutors | GetTasks | GetContainers => Ok(()),
        GetAgent | GetOperations | GetResourceProviders => Ok(()),
        AddResourceProviderConfig | UpdateResourceProviderConfig | RemoveResourceProviderConfig => {
            caller.check(Action::ModifyProvider, None)
        }
        MarkResourceProviderGone => caller.check(Action::MarkProviderGone, None),
        PruneImages => caller.check(Action::PruneImages, None),
    }
}

fn listing(kind: Type) -> Option<(Field, Listing)> {
    Some(match kind {
        Type::GetState => (("get_state", 9), listings::state),
        Type::GetFrameworks => (("get_frameworks", 11), listings::frameworks),
        Type::GetExecutors => (("get_executors", 12), listings::executors),
        Type::GetTasks => (("get_tasks", 13), listings::tasks),
        _ => return None,
    })
}

pub(super) fn head(kind: Type) -> Response {
    Response { r#type: response::Type::from_str_name(kind.as_str_name()).map(Into::into), ..Response::default() }
}

async fn answer(kind: Type, caller: &Caller, edge: &Edge) -> Result<Response, Refusal> {
    let mut response = head(kind);
    match kind {
        Type::GetAgent => {
            let snapshot = edge.snapshot(caller).await?;
            let mut info = snapshot.agent_info(Format::Both);
            sight::narrow_resources(&mut info.resources, caller);
            response.get_agent = Some(response::GetAgent {
                agent_info: Some(info),
                drain_config: snapshot.drain.map(|drain| drain.config),
                estimated_drain_start_time: snapshot.drain.map(|drain| listed::time(Time::from_nanos(drain.since))),
            });
        }
        Type::GetOperations => {
            let mut operations = edge.snapshot(caller).await?.operations;
            operations.extend(edge.provided(caller).await?.operations);
            response.get_operations = Some(response::GetOperations { operations });
        }
        Type::GetResourceProviders => {
            let resource_providers = edge.provided(caller).await?.providers;
            response.get_resource_providers = Some(response::GetResourceProviders { resource_providers });
        }
        other => return Err(Refusal::not_supported(format!("the operator call {}", other.as_str_name()))),
    }
    Ok(response)
}

pub(super) async fn providers_page(request: HttpRequest, edge: web::Data<Edge>) -> Answer {
    page(Type::GetResourceProviders, &request, &edge).await
}

pub(super) async fn operations_page(request: HttpRequest, edge: web::Data<Edge>) -> Answer {
    page(Type::GetOperations, &request, &edge).await
}

/// An answer as a page, which the master can relay.
async fn page(kind: Type, request: &HttpRequest, edge: &Edge) -> Answer {
    let response = answer(kind, &http::caller(request), edge).await?;
    http::render(request, move || Ok(json::to_vec(&response))).await
}
