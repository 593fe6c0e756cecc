//! The events of the scheduler API.

use mesolith_model::{AgentId, ExecutorId, FrameworkId, OfferId, scheduler::Named};
use mesolith_runtime::Time;
use mesolith_wire::v1::{
    self, TaskState,
    scheduler::{Event, event, event::Type},
    task_status::{Reason, Source},
};

use super::subscribe::HEARTBEAT_INTERVAL;

fn of_type(kind: Type) -> Event {
    Event { r#type: Some(kind.into()), ..Event::default() }
}

pub(super) fn subscribed(id: &FrameworkId, master: &v1::MasterInfo) -> Event {
    let subscribed = event::Subscribed {
        framework_id: id.to_wire(),
        heartbeat_interval_seconds: Some(HEARTBEAT_INTERVAL.as_secs_f64()),
        master_info: Some(master.clone()),
    };
    Event { subscribed: Some(subscribed), ..of_type(Type::Subscribed) }
}

pub(super) fn heartbeat() -> Event {
    of_type(Type::Heartbeat)
}

pub(super) fn error(message: String) -> Event {
    Event { error: Some(event::Error { message }), ..of_type(Type::Error) }
}

pub(super) fn offers(offers: Vec<v1::Offer>) -> Event {
    Event { offers: Some(event::Offers { offers }), ..of_type(Type::Offers) }
}

pub(super) fn rescind(id: &OfferId) -> Event {
    Event { rescind: Some(event::Rescind { offer_id: id.to_wire() }), ..of_type(Type::Rescind) }
}

pub(super) fn inverse_offer(offer: v1::InverseOffer) -> Event {
    Event { inverse_offers: Some(event::InverseOffers { inverse_offers: vec![offer] }), ..of_type(Type::InverseOffers) }
}

pub(super) fn rescind_inverse_offer(id: &OfferId) -> Event {
    let rescind = event::RescindInverseOffer { inverse_offer_id: id.to_wire() };
    Event { rescind_inverse_offer: Some(rescind), ..of_type(Type::RescindInverseOffer) }
}

pub(super) fn operation_update(status: v1::OperationStatus) -> Event {
    let update = event::UpdateOperationStatus { status };
    Event { update_operation_status: Some(update), ..of_type(Type::UpdateOperationStatus) }
}

pub(super) fn update(status: v1::TaskStatus) -> Event {
    Event { update: Some(event::Update { status }), ..of_type(Type::Update) }
}

pub(super) fn message(agent: &AgentId, executor: &ExecutorId, data: Vec<u8>) -> Event {
    let message = event::Message { agent_id: agent.to_wire(), executor_id: executor.to_wire(), data };
    Event { message: Some(message), ..of_type(Type::Message) }
}

/// The loss of an agent or, with `executor`, the exit of an executor.
pub(super) fn failure(agent: &AgentId, executor: Option<&ExecutorId>, status: Option<i32>) -> Event {
    let failure =
        event::Failure { agent_id: Some(agent.to_wire()), executor_id: executor.map(ExecutorId::to_wire), status };
    Event { failure: Some(failure), ..of_type(Type::Failure) }
}

/// The master's own word on a task.
#[derive(Clone, Debug)]
pub(super) struct Verdict {
    pub state: TaskState,
    pub reason: Reason,
    pub message: String,
}

impl Verdict {
    pub fn new(state: TaskState, reason: Reason, message: impl Into<String>) -> Self {
        Self { state, reason, message: message.into() }
    }

    /// It has no uuid: it needs no acknowledgement, and is not sent again.
    pub fn status(self, task: Named, now: Time) -> v1::TaskStatus {
        v1::TaskStatus {
            task_id: v1::TaskId { value: task.task },
            agent_id: task.agent.map(|value| v1::AgentId { value }),
            state: self.state.into(),
            source: Some(Source::Master.into()),
            reason: Some(self.reason.into()),
            message: Some(self.message),
            timestamp: Some(now.as_secs_f64()),
            ..Default::default()
        }
    }

    /// The same, on a task that the master knows.
    pub fn status_of(self, task: &mesolith_model::Task, now: Time) -> v1::TaskStatus {
        let named = Named { task: task.id.as_str().into(), agent: Some(task.agent_id.as_str().into()) };
        v1::TaskStatus { executor_id: task.executor_id.as_ref().map(ExecutorId::to_wire), ..self.status(named, now) }
    }
}

pub(super) fn time_info(time: Time) -> v1::TimeInfo {
    v1::TimeInfo { nanoseconds: time.as_nanos().try_into().unwrap_or(i64::MAX) }
}
