//! Values as the operator APIs of both daemons list them.

use std::sync::Arc;

use mesolith_model::Task;
use mesolith_wire::v1;

use crate::Time;

/// A point in time.
pub fn time(time: Time) -> v1::TimeInfo {
    v1::TimeInfo { nanoseconds: time.as_nanos().try_into().unwrap_or(i64::MAX) }
}

/// A task, with the state and the uuid of the last update that its framework was sent.
pub fn task(task: &Task) -> v1::Task {
    let mut wire = task.to_wire();
    if let Some(last) = wire.statuses.iter().rfind(|status| status.uuid.is_some()) {
        (wire.status_update_state, wire.status_update_uuid) = (Some(last.state), last.uuid.clone());
    }
    wire
}

/// Each [`task`].
pub fn tasks(tasks: &[Arc<Task>]) -> impl Iterator<Item = v1::Task> {
    tasks.iter().map(|own| task(own))
}

/// An executor, without the values of its secrets.
pub fn executor(mut info: v1::ExecutorInfo) -> v1::ExecutorInfo {
    mesolith_model::conceal_executor(&mut info);
    info
}
