//! The calls of the executor API, checked.

use std::collections::BTreeSet;

use mesolith_wire::v1::{
    self, TaskState,
    executor::{self as wire, call::Type},
    task_status::Source,
};

use crate::{
    AgentId, CallError, Invalid,
    call::{call_type, payload, uuid},
    invalid::refuse,
    quoted,
};

/// An executor as a call names it. Such an executor need not exist, so its ids are plain text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    /// Its framework's id.
    pub framework: String,
    /// Its own id.
    pub executor: String,
}

/// What an executor has posted.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// Asks for the event stream.
    Subscribe(Subscription),
    /// Any call of an executor that has subscribed, but an export.
    Call(Call),
    /// Hands over statistics.
    Export(wire::call::Export),
}

/// What an executor subscribes with.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subscription {
    /// The ids of the tasks that it got on an earlier stream, and of which no update has been acknowledged.
    pub tasks: BTreeSet<String>,
    /// The updates that have not been acknowledged, in order.
    pub updates: Vec<v1::TaskStatus>,
    /// Whether it wants EXPORT_STATS events.
    pub export_on_request: bool,
    /// Where it must be invited back after a restart of the agent, if it does not come by itself. Only the edge that
    /// has made this text reads it.
    pub callback: Option<String>,
    /// Its protocol cannot carry a task group.
    pub refuses_groups: bool,
}

/// What an agent knows of an executor that somebody names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It runs no such executor.
    Unknown,
    /// It has not subscribed to this run of the agent, and has left no callback.
    Awaited,
    /// It has subscribed without a callback.
    Subscribed,
    /// It has subscribed with a callback.
    Called {
        /// That of its [`Subscription`].
        callback: String,
        /// False after a restart of the agent, and after its stream has ended.
        has_stream: bool,
        /// The agent's own id, for an invitation.
        agent: AgentId,
    },
}

/// A call of an executor that has subscribed.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// Reports on a task. The status has a uuid of 16 bytes.
    Update(Box<v1::TaskStatus>),
    /// Sends bytes to the scheduler.
    Message(Vec<u8>),
    /// Keeps the connection open.
    Heartbeat,
}

impl Request {
    /// Checks all that can be checked without the agent's state.
    pub fn parse(wire: wire::Call) -> Result<(Caller, Self), CallError> {
        let kind: Type = call_type(wire.r#type)?;
        let name = kind.as_str_name();
        let caller = Caller { framework: wire.framework_id.value, executor: wire.executor_id.value };
        let status =
            |update: wire::call::Update| check_status(update.status, &caller).map_err(|fault| fault.within("status"));
        let request = match kind {
            Type::Subscribe => {
                let own = payload(wire.subscribe, name)?;
                Self::Subscribe(Subscription {
                    export_on_request: own.export_on_request(),
                    tasks: own.unacknowledged_tasks.into_iter().map(|task| task.task_id.value).collect(),
                    updates: own.unacknowledged_updates.into_iter().map(status).collect::<Result<_, _>>()?,
                    ..Subscription::default()
                })
            }
            Type::Update => Self::Call(Call::Update(status(payload(wire.update, name)?)?.into())),
            Type::Message => Self::Call(Call::Message(payload(wire.message, name)?.data)),
            Type::Heartbeat => Self::Call(Call::Heartbeat),
            Type::Export => Self::Export(payload(wire.export, name)?),
            Type::Unknown => return Err(CallError::Unsupported(format!("the executor call {name}"))),
        };
        Ok((caller, request))
    }
}

/// Checks a status that `caller` reports.
pub fn check_status(status: v1::TaskStatus, caller: &Caller) -> Result<v1::TaskStatus, Invalid> {
    match &status.uuid {
        Some(bytes) => uuid(bytes)?,
        None => refuse!("'uuid' is missing: each update needs 16 random bytes of its own"),
    };
    if status.source != Some(Source::Executor.into()) {
        refuse!("'source' must be SOURCE_EXECUTOR");
    }
    if status.state() == TaskState::TaskStaging {
        refuse!("an executor cannot report TASK_STAGING; begin with TASK_STARTING or TASK_RUNNING");
    }
    if let Some(id) = status.executor_id.as_ref().filter(|id| id.value != caller.executor) {
        refuse!("executor_id: {} is not the caller, {}", quoted(&id.value), quoted(&caller.executor));
    }
    Ok(status)
}
