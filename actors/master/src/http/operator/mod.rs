//! `/api/v1`: the operator API.

mod events;
mod listings;
mod subscribers;

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_model::{CallError, call_type, named_resources};
use mesolith_runtime::http::{self, Field, Refusal, Reply};
use mesolith_wire::v1::master::{Call, Response, call::Type, response};

use self::listings::Listing;
pub(super) use self::subscribers::Subscribers;
use super::{Edge, commands, policy, reservations, roles};
use crate::{PolicyChange, state::sight::Sight};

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

/// The match names every type, so that a new one cannot go without a decision on who may call it. Changes hand their
/// caller to the state, and reads are filtered.
async fn carry_out(call: Call, request: &HttpRequest, reply: &Reply, edge: &Edge) -> Result<HttpResponse, Refusal> {
    use Type::*;
    let (kind, caller): (Type, _) = (call_type(call.r#type).map_err(CallError::from)?, http::caller(request));
    let mut response = Response::default();
    response.r#type = response::Type::from_str_name(kind.as_str_name()).map(Into::into);
    let list = async |head, field, write: Listing| {
        let (snapshot, sight) = (edge.snapshot().await?, Sight::from(caller.clone()));
        reply.stream_in(head, field, move |fields| write(fields, &snapshot, &sight)).await
    };
    match kind {
        GetHealth | GetFlags | GetVersion | GetMetrics | GetLoggingLevel | SetLoggingLevel | ListFiles | ReadFile => {
            return http::answer_shared_call(&call, reply, edge, &caller).await;
        }
        UpdateWeights | UpdateQuota | SetQuota | RemoveQuota => {
            return policy::submit(PolicyChange::parse(call), caller, edge).await.map(|()| reply.ok());
        }
        ReserveResources | UnreserveResources | CreateVolumes | DestroyVolumes | GrowVolume | ShrinkVolume => {
            return reservations::operate(call, caller, edge).await.map(|()| reply.accepted());
        }
        Teardown
        | MarkAgentGone
        | DrainAgent
        | DeactivateAgent
        | ReactivateAgent
        | UpdateMaintenanceSchedule
        | StartMaintenance
        | StopMaintenance => {
            return commands::submit(commands::of_call(call)?, caller, edge).await.map(|()| reply.ok());
        }
        Subscribe => return subscribers::subscribe(request, reply, edge).await,
        GetState => return list(response, GET_STATE, listings::state).await,
        GetAgents => return list(response, GET_AGENTS, listings::agents).await,
        GetFrameworks => return list(response, GET_FRAMEWORKS, listings::frameworks).await,
        GetExecutors => return list(response, GET_EXECUTORS, listings::executors).await,
        GetTasks => return list(response, GET_TASKS, listings::tasks).await,
        GetOperations => return operations(response, caller.into(), reply, edge).await,
        GetRoles => {
            response.get_roles = Some(response::GetRoles { roles: roles::messages(caller.into(), edge).await? })
        }
        GetWeights => {
            response.get_weights =
                Some(response::GetWeights { weight_infos: policy::weight_infos(&caller, edge).await? });
        }
        GetQuota => {
            response.get_quota = Some(response::GetQuota { status: policy::quota_status(&caller, edge).await? })
        }
        GetMaster => {
            let (info, started, elected) = edge.read(|state, _| state.identity()).await?;
            let (start_time, elected_time) = (Some(started.as_secs_f64()), Some(elected.as_secs_f64()));
            response.get_master = Some(response::GetMaster { master_info: Some(info), start_time, elected_time });
        }
        GetMaintenanceSchedule => {
            let schedule = commands::seen_schedule(&caller, edge).await?;
            response.get_maintenance_schedule = Some(response::GetMaintenanceSchedule { schedule });
        }
        GetMaintenanceStatus => {
            let status = commands::seen_status(caller.into(), edge).await?;
            response.get_maintenance_status = Some(response::GetMaintenanceStatus { status });
        }
        Unknown => return Err(Refusal::not_supported("the operator call UNKNOWN")),
    }
    reply.build(|| response).await
}

async fn operations(head: Response, sight: Sight, reply: &Reply, edge: &Edge) -> Result<HttpResponse, Refusal> {
    let reader = sight.clone();
    let (all, seen) = edge.read(move |state, _| (state.operations(), state.seen_frameworks(&reader))).await?;
    let all = all.into_iter().filter(move |own| {
        own.framework_id.iter().all(|id| seen.has(&id.value))
            && named_resources(&own.info).all(|own| sight.sees_message(own))
    });
    reply.stream_in(head, GET_OPERATIONS, |fields| fields.list(("operations", 1), all.map(Arc::unwrap_or_clone))).await
}
