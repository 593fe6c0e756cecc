//! `/api/v1`: the operator API.

mod events;
mod listings;
mod subscribers;

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_model::{CallError, call_type};
use mesolith_runtime::http::{self, Field, Refusal, Reply};
use mesolith_wire::v1::master::{Call, Response, call::Type, response};

use self::listings::Listing;
pub(super) use self::subscribers::Subscribers;
use super::{Edge, commands, policy, reservations};

const GET_STATE: Field = ("get_state", 9);
const GET_AGENTS: Field = ("get_agents", 10);
const GET_FRAMEWORKS: Field = ("get_frameworks", 11);
const GET_EXECUTORS: Field = ("get_executors", 12);
const GET_TASKS: Field = ("get_tasks", 13);
const GET_OPERATIONS: Field = ("get_operations", 20);

pub(super) async fn call(
    request: HttpRequest,
    payload: web::Payload,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    let (call, reply) = http::read_call::<Call>(&request, payload).await?;
    Ok(carry_out(call, &request, &reply, &edge).await.unwrap_or_else(|refusal| reply.refuse(refusal)))
}

async fn carry_out(call: Call, request: &HttpRequest, reply: &Reply, edge: &Edge) -> Result<HttpResponse, Refusal> {
    let kind: Type = call_type(call.r#type).map_err(CallError::from)?;
    let mut response = Response::default();
    response.r#type = response::Type::from_str_name(kind.as_str_name()).map(Into::into);
    match kind {
        _ if http::is_shared_call(call.r#type) => {
            return http::answer_shared_call(&call, reply, edge, &http::caller(request)).await;
        }
        _ if policy::answers(&call) => return policy::call(call, reply, edge).await,
        _ if reservations::is_operation(&call) => {
            return reservations::operate(call, edge).await.map(|()| reply.accepted());
        }
        Type::Subscribe => return subscribers::subscribe(request, reply, edge).await,
        Type::GetState => return list(response, GET_STATE, listings::state, reply, edge).await,
        Type::GetAgents => return list(response, GET_AGENTS, listings::agents, reply, edge).await,
        Type::GetFrameworks => return list(response, GET_FRAMEWORKS, listings::frameworks, reply, edge).await,
        Type::GetExecutors => return list(response, GET_EXECUTORS, listings::executors, reply, edge).await,
        Type::GetTasks => return list(response, GET_TASKS, listings::tasks, reply, edge).await,
        Type::GetOperations => return operations(response, reply, edge).await,
        Type::GetMaster => {
            let (info, started, elected) = edge.read(|state, _| state.identity()).await?;
            let (start_time, elected_time) = (Some(started.as_secs_f64()), Some(elected.as_secs_f64()));
            response.get_master = Some(response::GetMaster { master_info: Some(info), start_time, elected_time });
        }
        Type::GetMaintenanceSchedule => {
            let schedule = edge.read(|state, _| state.maintenance_schedule()).await?;
            response.get_maintenance_schedule = Some(response::GetMaintenanceSchedule { schedule });
        }
        Type::GetMaintenanceStatus => {
            let status = edge.read(|state, _| state.maintenance_status()).await?;
            response.get_maintenance_status = Some(response::GetMaintenanceStatus { status });
        }
        _ => return commands::submit(commands::of_call(call)?, edge).await.map(|()| reply.ok()),
    }
    reply.build(|| response).await
}

/// Answers with `head`, and a listing in its `field`.
async fn list(
    head: Response,
    field: Field,
    write: Listing,
    reply: &Reply,
    edge: &Edge,
) -> Result<HttpResponse, Refusal> {
    let snapshot = edge.snapshot().await?;
    reply.stream_in(head, field, move |fields| write(fields, &snapshot)).await
}

async fn operations(head: Response, reply: &Reply, edge: &Edge) -> Result<HttpResponse, Refusal> {
    let all = edge.read(|state, _| state.operations()).await?.into_iter().map(std::sync::Arc::unwrap_or_clone);
    reply.stream_in(head, GET_OPERATIONS, |fields| fields.list(("operations", 1), all)).await
}
