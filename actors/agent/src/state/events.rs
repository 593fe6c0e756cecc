//! The events of the executor API.

use std::time::Duration;

use mesolith_model::{TaskId, units};
use mesolith_wire::v1::{
    self,
    executor::{Event, event, event::Type},
};

fn of_type(kind: Type) -> Event {
    Event { r#type: Some(kind.into()), ..Event::default() }
}

pub(super) fn subscribed(subscribed: event::Subscribed) -> Event {
    Event { subscribed: Some(subscribed), ..of_type(Type::Subscribed) }
}

pub(super) fn launch(task: v1::TaskInfo) -> Event {
    Event { launch: Some(event::Launch { task }), ..of_type(Type::Launch) }
}

pub(super) fn launch_group(tasks: Vec<v1::TaskInfo>) -> Event {
    let launch_group = Some(event::LaunchGroup { task_group: v1::TaskGroupInfo { tasks } });
    Event { launch_group, ..of_type(Type::LaunchGroup) }
}

pub(super) fn kill(task: &TaskId, grace_period: Option<Duration>) -> Event {
    let kill_policy = grace_period.map(|period| v1::KillPolicy { grace_period: Some(units::duration_to_wire(period)) });
    Event { kill: Some(event::Kill { task_id: task.to_wire(), kill_policy }), ..of_type(Type::Kill) }
}

pub(super) fn acknowledged(status: &v1::TaskStatus) -> Event {
    let acknowledged = event::Acknowledged { task_id: status.task_id.clone(), uuid: status.uuid().into() };
    Event { acknowledged: Some(acknowledged), ..of_type(Type::Acknowledged) }
}

pub(super) fn message(data: Vec<u8>) -> Event {
    Event { message: Some(event::Message { data }), ..of_type(Type::Message) }
}

pub(super) fn export_stats<'a>(tasks: impl Iterator<Item = &'a TaskId>) -> Event {
    let poll = event::ExportStats { task_ids: tasks.map(TaskId::to_wire).collect() };
    Event { export_stats: Some(poll), ..of_type(Type::ExportStats) }
}

pub(super) fn shutdown() -> Event {
    of_type(Type::Shutdown)
}

pub(super) fn heartbeat() -> Event {
    of_type(Type::Heartbeat)
}
