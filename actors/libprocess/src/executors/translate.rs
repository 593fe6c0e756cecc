//! Between the messages of an executor's driver and the calls and events of the executor API.

use mesolith_model::{
    Invalid, TaskStateExt,
    executor::{Caller, Subscription, check_status},
    quoted,
};
use mesolith_wire::v1::{
    self,
    executor::{Event, event, event::Type},
    task_status::Source,
};
use tracing::warn;

use crate::{
    Peer,
    messages::{
        ExecutorRegisteredMessage, ExecutorReregisteredMessage, FrameworkToExecutorMessage, KillTaskMessage,
        ReregisterExecutorMessage, RunTaskMessage, ShutdownExecutorMessage, StatusUpdate,
        StatusUpdateAcknowledgementMessage,
    },
};

/// Old drivers require the scheduler's pid with each task, and use none.
const NO_PID: &str = "@0.0.0.0:0";

pub(super) fn caller(framework: v1::FrameworkId, executor: v1::ExecutorId) -> Caller {
    Caller { framework: framework.value, executor: executor.value }
}

/// Drivers leave the source and the executor to the agent, and Go's puts the uuid only around the status.
pub(super) fn status(update: StatusUpdate, caller: &Caller) -> Result<v1::TaskStatus, Invalid> {
    let own = update.status;
    let status = v1::TaskStatus {
        source: Some(Source::Executor.into()),
        executor_id: Some(v1::ExecutorId { value: caller.executor.clone() }),
        uuid: update.uuid.or(own.uuid),
        timestamp: own.timestamp.or(Some(update.timestamp)),
        ..own
    };
    check_status(status, caller)
}

/// A faulty update is left out: to refuse the whole would cost the executor its life.
pub(super) fn resumption(message: ReregisterExecutorMessage) -> (Caller, Subscription) {
    let caller = caller(message.framework_id, message.executor_id);
    let (mut updates, mut fault) = (Vec::new(), None);
    for update in message.updates {
        match status(update, &caller) {
            Ok(status) => updates.push(status),
            Err(own) => fault = Some(own),
        }
    }
    if let Some(fault) = fault {
        warn!(executor = %quoted(&caller.executor), %fault, "passed over an unacknowledged update");
    }
    // Go's driver lists them in any order, and nothing is passed on after a task's end.
    updates.sort_by_key(|status| status.state().is_terminal());
    let tasks = message.tasks.into_iter().map(|task| task.task_id.value).collect();
    (caller, Subscription { tasks, updates, ..Subscription::default() })
}

/// Turns the events of one stream into messages, which repeat the ids that SUBSCRIBED has told.
pub(super) struct Translator {
    is_back: bool,
    framework: v1::FrameworkInfo,
    executor_id: v1::ExecutorId,
    agent_id: v1::AgentId,
}

impl Translator {
    /// `is_back` says that the executor has registered before.
    pub fn new(is_back: bool) -> Self {
        let (framework, executor_id, agent_id) = Default::default();
        Self { is_back, framework, executor_id, agent_id }
    }

    /// The protocol has no heartbeats, and the agent sends such an executor no groups and no requests for statistics.
    pub fn send(&mut self, event: Event, peer: &Peer) {
        if let Some(subscribed) = event.subscribed {
            return self.welcome(subscribed, peer);
        }
        let (slave_id, executor_id) = (self.agent_id.clone(), self.executor_id.clone());
        let framework_id = self.framework.id.clone().unwrap_or_default();
        match event {
            Event { launch: Some(event::Launch { task }), .. } => peer.send(&RunTaskMessage {
                framework_id: Some(framework_id),
                framework: self.framework.clone(),
                pid: Some(NO_PID.into()),
                task,
                ..RunTaskMessage::default()
            }),
            Event { kill: Some(event::Kill { task_id, kill_policy }), .. } => {
                peer.send(&KillTaskMessage { framework_id, task_id, kill_policy });
            }
            Event { acknowledged: Some(event::Acknowledged { task_id, uuid }), .. } => {
                peer.send(&StatusUpdateAcknowledgementMessage { slave_id, framework_id, task_id, uuid });
            }
            Event { message: Some(event::Message { data }), .. } => {
                peer.send(&FrameworkToExecutorMessage { slave_id, framework_id, executor_id, data });
            }
            _ if event.r#type() == Type::Shutdown => {
                peer.send(&ShutdownExecutorMessage {
                    executor_id: Some(executor_id),
                    framework_id: Some(framework_id),
                });
            }
            _ => {}
        }
    }

    fn welcome(&mut self, subscribed: event::Subscribed, peer: &Peer) {
        let event::Subscribed { executor_info, framework_info, agent_info: slave_info, .. } = subscribed;
        let slave_id = slave_info.id.clone().unwrap_or_default();
        (self.framework, self.executor_id) = (framework_info.clone(), executor_info.executor_id.clone());
        self.agent_id = slave_id.clone();
        if self.is_back {
            peer.send(&ExecutorReregisteredMessage { slave_id, slave_info });
        } else {
            let framework_id = framework_info.id.clone().unwrap_or_default();
            peer.send(&ExecutorRegisteredMessage { executor_info, framework_id, framework_info, slave_id, slave_info });
        }
    }
}
