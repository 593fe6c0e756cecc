//! An operator's commands on frameworks, tasks, agents and machines: their calls, and the older endpoints for them.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, StatusCode},
    web,
};
use mesolith_access::{Action, Caller};
use mesolith_model::CallError;
use mesolith_runtime::http::{self, Form, Refusal, argument};
use mesolith_wire::{
    json,
    v1::{
        self,
        maintenance::{ClusterStatus, Schedule},
        master::{Call, call, call::Type},
    },
};
use tokio::sync::oneshot;

use super::{
    Edge,
    policy::{decode, decode_list, done},
};
use crate::{Command, CommandError, actor::Input, state::sight::Sight};

type Answer = Result<HttpResponse, Refusal>;

/// The command in a call, or a 501 if it is of a type that holds none.
pub(super) fn of_call(call: Call) -> Result<Command, Refusal> {
    let name = call.r#type().as_str_name();
    Ok(match call.r#type() {
        Type::Teardown => Command::Teardown(argument(call.teardown, name)?.framework_id.value),
        Type::MarkAgentGone => Command::MarkGone(argument(call.mark_agent_gone, name)?.agent_id.value),
        Type::DrainAgent => drain(argument(call.drain_agent, name)?),
        Type::DeactivateAgent => Command::Deactivate(argument(call.deactivate_agent, name)?.agent_id.value),
        Type::ReactivateAgent => Command::Reactivate(argument(call.reactivate_agent, name)?.agent_id.value),
        Type::UpdateMaintenanceSchedule => {
            Command::Schedule(argument(call.update_maintenance_schedule, name)?.schedule)
        }
        Type::StartMaintenance => Command::StartMaintenance(argument(call.start_maintenance, name)?.machines),
        Type::StopMaintenance => Command::StopMaintenance(argument(call.stop_maintenance, name)?.machines),
        _ => return Err(Refusal::not_supported(format!("the operator call {name}"))),
    })
}

fn drain(call: call::DrainAgent) -> Command {
    let nanoseconds = call
        .max_grace_period
        .map(|period| period.seconds.saturating_mul(1_000_000_000).saturating_add(period.nanos.into()));
    let max_grace_period = nanoseconds.map(|nanoseconds| v1::DurationInfo { nanoseconds });
    Command::Drain(call.agent_id.value, v1::DrainConfig { max_grace_period, mark_gone: call.mark_gone })
}

/// Returns once the command is stored and in force.
pub(super) async fn submit(command: Command, caller: Caller, edge: &Edge) -> Result<(), Refusal> {
    let (verdict, answer) = oneshot::channel();
    edge.master.do_send(Input::Command(caller, command, verdict));
    answer.await.map_err(Refusal::stopping)?.map_err(|fault| match fault {
        CommandError::Invalid(cause) => Refusal::bad_request(cause),
        CommandError::NotFound(cause) => Refusal::new(StatusCode::NOT_FOUND, cause),
        CommandError::Forbidden(denied) => denied.into(),
    })
}

/// As in Mesos, it is empty for a caller that may not see it.
pub(super) async fn seen_schedule(caller: &Caller, edge: &Edge) -> Result<Schedule, Refusal> {
    match caller.may(Action::GetSchedule, None) {
        true => edge.read(|state, _| state.maintenance_schedule()).await,
        false => Ok(Schedule::default()),
    }
}

/// The same, and with the answers of only those frameworks that it may see.
pub(super) async fn seen_status(sight: Sight, edge: &Edge) -> Result<ClusterStatus, Refusal> {
    if !sight.caller.may(Action::GetMaintenanceStatus, None) {
        return Ok(ClusterStatus::default());
    }
    let (mut status, seen) =
        edge.read(move |state, _| (state.maintenance_status(), state.seen_frameworks(&sight))).await?;
    for machine in &mut status.draining_machines {
        machine.statuses.retain(|own| seen.has(&own.framework_id.value));
    }
    Ok(status)
}

pub(super) async fn teardown(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    let form = Form::posted(&request, payload).await?;
    done(submit(Command::Teardown(form.require("frameworkId")?.into()), http::caller(&request), &edge).await)
}

pub(super) async fn kill(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    let form = Form::posted(&request, payload).await?;
    let command =
        Command::Kill { framework: form.require("frameworkId")?.into(), task: form.require("taskId")?.into() };
    submit(command, http::caller(&request), &edge).await.map(|()| HttpResponse::Accepted().finish())
}

pub(super) async fn schedule(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    Refusal::unless_method(&request, &[Method::GET, Method::POST])?;
    if request.method() == Method::GET {
        let schedule = seen_schedule(&http::caller(&request), &edge).await?;
        return http::render(&request, move || Ok(json::to_vec(&schedule))).await;
    }
    let schedule = decode(&http::read_body(&request, payload).await?).map_err(CallError::from)?;
    done(submit(Command::Schedule(schedule), http::caller(&request), &edge).await)
}

pub(super) async fn status(request: HttpRequest, edge: web::Data<Edge>) -> Answer {
    Refusal::unless_method(&request, &[Method::GET, Method::HEAD])?;
    let status = seen_status(http::caller(&request).into(), &edge).await?;
    http::render(&request, move || Ok(json::to_vec(&status))).await
}

pub(super) async fn down(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    done(submit(Command::StartMaintenance(machines(&request, payload).await?), http::caller(&request), &edge).await)
}

pub(super) async fn up(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    done(submit(Command::StopMaintenance(machines(&request, payload).await?), http::caller(&request), &edge).await)
}

async fn machines(request: &HttpRequest, payload: web::Payload) -> Result<Vec<v1::MachineId>, Refusal> {
    Refusal::unless_method(request, &[Method::POST])?;
    Ok(decode_list(&http::read_body(request, payload).await?, "machine ids").map_err(CallError::from)?)
}
