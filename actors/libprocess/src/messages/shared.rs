//! The messages that both schedulers and executors know.

use mesolith_model::Invalid;
use mesolith_wire::v1;

use super::{
    Message,
    codec::{self, Budget, Raw, Value},
};

messages! {
    "mesos.internal"

    /// A task's status on its way. Drivers take the uuid and the agent from here, not from the status.
    StatusUpdate {
        1 required framework_id: v1::FrameworkId,
        2 optional executor_id: v1::ExecutorId,
        3 optional slave_id: v1::AgentId,
        4 required status: v1::TaskStatus,
        5 required timestamp: f64,
        6 optional uuid: Vec<u8>,
        7 optional latest_state: i32,
    }

    /// Carries an update. A scheduler sees its uuid only if `pid` is a valid pid.
    StatusUpdateMessage {
        1 required update: StatusUpdate,
        2 optional pid: String,
    }

    /// Confirms an update, to the master or to an executor.
    StatusUpdateAcknowledgementMessage {
        1 required slave_id: v1::AgentId,
        2 required framework_id: v1::FrameworkId,
        3 required task_id: v1::TaskId,
        4 required uuid: Vec<u8>,
    }

    /// Ends a task.
    KillTaskMessage {
        1 required framework_id: v1::FrameworkId,
        2 required task_id: v1::TaskId,
        3 optional kill_policy: v1::KillPolicy,
    }

    /// Bytes for a scheduler.
    ExecutorToFrameworkMessage {
        1 required slave_id: v1::AgentId,
        2 required framework_id: v1::FrameworkId,
        3 required executor_id: v1::ExecutorId,
        4 required data: Vec<u8>,
    }

    /// Bytes for an executor. A driver sends it to the pid that came with an offer, if it has one.
    FrameworkToExecutorMessage {
        1 required slave_id: v1::AgentId,
        2 required framework_id: v1::FrameworkId,
        3 required executor_id: v1::ExecutorId,
        4 required data: Vec<u8>,
    }
}
