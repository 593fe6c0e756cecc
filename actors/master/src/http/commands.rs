//! An operator's commands on frameworks, tasks, agents and machines: their calls, and the older endpoints for them.

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, StatusCode},
    web,
};
use mesolith_model::CallError;
use mesolith_runtime::http::{self, Form, Refusal, argument};
use mesolith_wire::{
    json,
    v1::{
        self,
        master::{Call, call, call::Type},
    },
};
use tokio::sync::oneshot;

use super::{
    Edge,
    policy::{decode, decode_list, done},
};
use crate::{Command, CommandError, actor::Input};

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
pub(super) async fn submit(command: Command, edge: &Edge) -> Result<(), Refusal> {
    let (verdict, answer) = oneshot::channel();
    edge.master.do_send(Input::Command(command, verdict));
    answer.await.map_err(Refusal::stopping)?.map_err(|fault| match fault {
        CommandError::Invalid(cause) => Refusal::bad_request(cause),
        CommandError::NotFound(cause) => Refusal::new(StatusCode::NOT_FOUND, cause),
    })
}

pub(super) async fn teardown(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    let form = Form::posted(&request, payload).await?;
    done(submit(Command::Teardown(form.require("frameworkId")?.into()), &edge).await)
}

pub(super) async fn kill(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    let form = Form::posted(&request, payload).await?;
    let command =
        Command::Kill { framework: form.require("frameworkId")?.into(), task: form.require("taskId")?.into() };
    submit(command, &edge).await.map(|()| HttpResponse::Accepted().finish())
}

pub(super) async fn schedule(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    Refusal::unless_method(&request, &[Method::GET, Method::POST])?;
    if request.method() == Method::GET {
        let schedule = edge.read(|state, _| state.maintenance_schedule()).await?;
        return http::render(&request, move || Ok(json::to_vec(&schedule))).await;
    }
    let schedule = decode(&http::read_body(&request, payload).await?).map_err(CallError::from)?;
    done(submit(Command::Schedule(schedule), &edge).await)
}

pub(super) async fn status(request: HttpRequest, edge: web::Data<Edge>) -> Answer {
    Refusal::unless_method(&request, &[Method::GET, Method::HEAD])?;
    let status = edge.read(|state, _| state.maintenance_status()).await?;
    http::render(&request, move || Ok(json::to_vec(&status))).await
}

pub(super) async fn down(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    done(submit(Command::StartMaintenance(machines(&request, payload).await?), &edge).await)
}

pub(super) async fn up(request: HttpRequest, payload: web::Payload, edge: web::Data<Edge>) -> Answer {
    done(submit(Command::StopMaintenance(machines(&request, payload).await?), &edge).await)
}

async fn machines(request: &HttpRequest, payload: web::Payload) -> Result<Vec<v1::MachineId>, Refusal> {
    Refusal::unless_method(request, &[Method::POST])?;
    Ok(decode_list(&http::read_body(request, payload).await?, "machine ids").map_err(CallError::from)?)
}
