//! The messages between an executor and its agent.

use mesolith_model::Invalid;
use mesolith_wire::v1;

use super::{
    Message, StatusUpdate,
    codec::{self, Budget, Raw, Value},
};

messages! {
    "mesos.internal"

    /// An executor's first message.
    RegisterExecutorMessage {
        1 required framework_id: v1::FrameworkId,
        2 required executor_id: v1::ExecutorId,
    }

    /// The answer to a registration.
    ExecutorRegisteredMessage {
        2 required executor_info: v1::ExecutorInfo,
        3 required framework_id: v1::FrameworkId,
        4 required framework_info: v1::FrameworkInfo,
        5 required slave_id: v1::AgentId,
        6 required slave_info: v1::AgentInfo,
    }

    /// A restarted agent asks an executor to register again.
    ReconnectExecutorMessage {
        1 required slave_id: v1::AgentId,
    }

    /// The answer to that, with the tasks and updates that were not acknowledged. A driver repeats a refused update
    /// here, so that must not spoil the whole.
    ReregisterExecutorMessage {
        1 required executor_id: v1::ExecutorId,
        2 required framework_id: v1::FrameworkId,
        3 repeated tasks: v1::TaskInfo,
        4 sifted updates: StatusUpdate,
    }

    /// The agent has taken the executor back.
    ExecutorReregisteredMessage {
        1 required slave_id: v1::AgentId,
        2 required slave_info: v1::AgentInfo,
    }

    /// Gives an executor a task.
    RunTaskMessage {
        1 optional framework_id: v1::FrameworkId,
        2 required framework: v1::FrameworkInfo,
        3 optional pid: String,
        4 required task: v1::TaskInfo,
        5 repeated resource_version_uuids: ResourceVersionUuid,
        6 optional launch_executor: bool,
    }

    /// The version of the resources of an agent or a provider.
    ResourceVersionUuid {
        1 optional resource_provider_id: v1::ResourceProviderId,
        2 required uuid: v1::Uuid,
    }

    /// Tells an executor to exit.
    ShutdownExecutorMessage {
        1 optional executor_id: v1::ExecutorId,
        2 optional framework_id: v1::FrameworkId,
    }
}
