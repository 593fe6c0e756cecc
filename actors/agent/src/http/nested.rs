//! The operator calls that launch, await, kill and remove containers.

use std::{io, sync::Arc};

use actix_web::{HttpRequest, http::StatusCode, web};
use mesolith_access::{Action, Caller};
use mesolith_containerizer::{Streams, volumes};
use mesolith_runtime::http::{self, RecordFormat, Refusal, Reply, argument};
use mesolith_wire::v1::{
    self,
    agent::{Call, Response, call, call::Type, response},
    task_status::Reason,
};
use tracing::info;

use super::{
    Edge, attach,
    operator::{Answer, head},
};
use crate::{
    Life,
    actor::Input,
    console::{self, Console, Feed, Pump},
    state::nested::{Address, Fault, Request},
    watches::Watch,
};

/// Sessions and other containers with a terminal. Each takes three descriptors, beside its callers' sockets.
const MOST_CONSOLES: usize = 256;

/// The real-time signals end here.
const LAST_SIGNAL: i32 = 64;

/// The arguments of a call on a container. Mesos has two names for most of them.
pub(super) enum Order {
    Launch(Box<call::LaunchContainer>),
    Wait(v1::ContainerId),
    Kill(v1::ContainerId, Option<i32>),
    Remove(v1::ContainerId),
    Attach(v1::ContainerId),
}

impl Order {
    /// Takes them out of a call, if that is of such a type.
    pub fn take(kind: Type, call: &mut Call) -> Result<Option<Self>, Refusal> {
        let launch = |container_id, command, container| {
            Self::Launch(call::LaunchContainer { container_id, command, container, ..Default::default() }.into())
        };
        let order = match kind {
            Type::LaunchContainer => call.launch_container.take().map(|own| Self::Launch(own.into())),
            Type::LaunchNestedContainer => {
                call.launch_nested_container.take().map(|own| launch(own.container_id, own.command, own.container))
            }
            Type::LaunchNestedContainerSession => call
                .launch_nested_container_session
                .take()
                .map(|own| launch(own.container_id, own.command, own.container)),
            Type::WaitContainer => call.wait_container.take().map(|own| Self::Wait(own.container_id)),
            Type::WaitNestedContainer => call.wait_nested_container.take().map(|own| Self::Wait(own.container_id)),
            Type::KillContainer => call.kill_container.take().map(|own| Self::Kill(own.container_id, own.signal)),
            Type::KillNestedContainer => {
                call.kill_nested_container.take().map(|own| Self::Kill(own.container_id, own.signal))
            }
            Type::RemoveContainer => call.remove_container.take().map(|own| Self::Remove(own.container_id)),
            Type::RemoveNestedContainer => {
                call.remove_nested_container.take().map(|own| Self::Remove(own.container_id))
            }
            Type::AttachContainerOutput => {
                call.attach_container_output.take().map(|own| Self::Attach(own.container_id))
            }
            Type::AttachContainerInput => return Err(attach::not_streamed()),
            _ => return Ok(None),
        };
        argument(order, kind.as_str_name()).map(Some)
    }

    pub async fn carry_out(self, kind: Type, request: &HttpRequest, reply: &Reply, edge: &Edge) -> Answer {
        let caller = http::caller(request);
        match self {
            Self::Launch(call) => {
                nested_address(&call.container_id, kind, &caller, Action::LaunchStandalone)?;
                let is_session = kind == Type::LaunchNestedContainerSession;
                let format = is_session.then(|| RecordFormat::accepted(request)).transpose()?;
                launch(Request::parse(*call, is_session).map_err(Fault::Invalid)?, format, caller, reply, edge).await
            }
            Self::Wait(id) => {
                wait(nested_address(&id, kind, &caller, Action::WaitStandalone)?, kind, request, reply, edge).await
            }
            Self::Kill(_, Some(signal)) if !(1..=LAST_SIGNAL).contains(&signal) => {
                Err(Refusal::bad_request(format!("signal: {signal} is not a number from 1 to {LAST_SIGNAL}")))
            }
            Self::Kill(id, signal) => {
                let address = nested_address(&id, kind, &caller, Action::KillStandalone)?;
                kill(address, signal, caller, edge).await.map(|()| reply.ok())
            }
            Self::Remove(id) => {
                let address = nested_address(&id, kind, &caller, Action::RemoveStandalone)?;
                remove(address, caller, edge).await.map(|()| reply.ok())
            }
            Self::Attach(id) => attach::output(address(&id)?, request, edge).await,
        }
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        let status = match fault {
            Fault::Unknown(_) | Fault::Ended(_) => StatusCode::NOT_FOUND,
            Fault::Launched(_) | Fault::Conflict(_) => StatusCode::CONFLICT,
            Fault::Invalid(_) => StatusCode::BAD_REQUEST,
            Fault::Denied(_) => StatusCode::FORBIDDEN,
        };
        Self::new(status, fault.to_string())
    }
}

pub(super) fn address(id: &v1::ContainerId) -> Result<Address, Refusal> {
    Ok(Address::parse(id).map_err(|fault| Fault::Invalid(fault.within("container_id")))?)
}

/// A call without a parent asks for `standalone`, unless its name says otherwise.
fn nested_address(id: &v1::ContainerId, kind: Type, caller: &Caller, standalone: Action) -> Result<Address, Refusal> {
    let status = match id.parent {
        Some(_) => return address(id),
        None if kind.as_str_name().contains("NESTED") => StatusCode::BAD_REQUEST,
        None => caller.check(standalone, None).map(|()| StatusCode::NOT_IMPLEMENTED)?,
    };
    Err(Refusal::new(status, "container_id: 'parent' is missing, and standalone containers are not supported"))
}

pub(super) async fn watch(address: Address, caller: Caller, action: Action, edge: &Edge) -> Result<Watch, Refusal> {
    let watch = edge.change(move |state, watches, _| {
        state.permit(&caller, action, &address)?;
        state.watch(&address).map(|site| watches.open(site, None))
    });
    Ok(watch.await??)
}

pub(super) fn broken(what: &str, fault: io::Error) -> Refusal {
    Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, format!("Cannot {what}: {fault}"))
}

/// Answers once the program runs. A session has a `format`, and its answer is its output.
async fn launch(request: Request, format: Option<RecordFormat>, caller: Caller, reply: &Reply, edge: &Edge) -> Answer {
    let open = || Console::open(&edge.config.work_dir, request.terminal.as_ref());
    let opened = (request.is_session || request.terminal.is_some()).then(open).transpose();
    let (console, pump, streams) = match opened.map_err(|fault| broken("open the container's streams", fault))? {
        Some((console, pump, streams)) => (Some(console), Some(pump), streams),
        None => (None, None, Streams::Sandbox),
    };
    let launched = edge.change(move |state, watches, now| {
        state.permit_launch(&caller, &request)?;
        if console.is_some() && watches.consoles() >= MOST_CONSOLES {
            return Err(Fault::Conflict(format!("This agent has {MOST_CONSOLES} sessions and terminals already")));
        }
        let (container, is_session) = (request.address.clone(), request.is_session);
        let site = state.launch_nested(request, streams, now)?;
        info!(principal = caller.principal(), %container, is_session, "{caller} launches a nested container");
        Ok(watches.open(site, console))
    });
    let watch = match launched.await? {
        // A caller that has lost the first answer may ask again.
        Err(Fault::Launched(_)) if format.is_none() => return Ok(reply.accepted()),
        outcome => Arc::new(outcome?),
    };
    let (owner, output) = format.map(|_| console::channel()).unzip();
    if let Some(pump) = pump {
        actix::spawn(attend(pump, watch.clone(), owner, edge.clone()));
    }
    match watch.started().await.ok_or_else(|| Refusal::stopping(()))? {
        Life::Ended(end) if end.reason == Some(Reason::ContainerLaunchFailed.into()) => {
            Err(Refusal::bad_request(end.message()))
        }
        _ => Ok(format.zip(output).map_or_else(|| reply.ok(), |(format, output)| format.respond(output))),
    }
}

/// Passes a container's output on, and kills a session whose `owner` has gone.
async fn attend(pump: Pump, watch: Arc<Watch>, owner: Option<Feed>, edge: Edge) {
    let mut pumping = std::pin::pin!(pump.run(&watch));
    if let Some((owner, console)) = owner.zip(watch.console.as_ref()) {
        console.audience.seat_owner(owner.clone());
        tokio::select! {
            () = &mut pumping => return,
            () = owner.closed() => {}
        }
        let id = watch.site.id.clone();
        edge.agent.do_send(Input::Change(Box::new(|state, _, _| state.end_session(id))));
    }
    pumping.await;
}

async fn wait(address: Address, kind: Type, request: &HttpRequest, reply: &Reply, edge: &Edge) -> Answer {
    reply.encoding()?;
    let watch = watch(address, http::caller(request), Action::WaitNested, edge).await?;
    let end = http::while_connected(request, watch.ended()).await.ok_or_else(|| Refusal::stopping(()))?;
    if kind == Type::WaitContainer {
        return Ok(reply.message(&Response { wait_container: Some(end), ..head(kind) }));
    }
    let response::WaitContainer { exit_status, state, reason, limitation, message } = end;
    let end = response::WaitNestedContainer { exit_status, state, reason, limitation, message };
    Ok(reply.message(&Response { wait_nested_container: Some(end), ..head(kind) }))
}

async fn kill(container: Address, signal: Option<i32>, caller: Caller, edge: &Edge) -> Result<(), Refusal> {
    let killed = edge.change(move |state, _, _| {
        state.permit(&caller, Action::KillNested, &container)?;
        let log = |()| info!(principal = caller.principal(), %container, signal, "{caller} kills a nested container");
        state.kill_nested(&container, signal).map(log)
    });
    Ok(killed.await??)
}

async fn remove(container: Address, caller: Caller, edge: &Edge) -> Result<(), Refusal> {
    let removed = edge.change(move |state, _, _| {
        state.permit(&caller, Action::RemoveNested, &container)?;
        let log = |_: &_| info!(principal = caller.principal(), %container, "{caller} removes a nested container");
        state.remove_nested(&container).inspect(log)
    });
    let Some((base, folder)) = removed.await?? else { return Ok(()) };
    match web::block(move || volumes::remove_inside(&base, &folder)).await.map_err(Refusal::stopping)? {
        Err(fault) if fault.kind() != io::ErrorKind::NotFound => Err(broken("delete the container's sandbox", fault)),
        _ => Ok(()),
    }
}
