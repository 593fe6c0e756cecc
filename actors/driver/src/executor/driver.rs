//! An executor's handle on its agent.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::UNIX_EPOCH,
};

use mesolith_model::Invalid;
use serde::Serialize;
use uuid::Uuid;

use super::{
    Executor,
    environment::Environment,
    exports::Target,
    session::{self, Callback},
    shared::Shared,
};
use crate::{
    Error, TaskId, TaskState, TaskStateExt, TaskStatus,
    v1::{
        executor::{Call, call},
        task_status::Source,
    },
};

/// Connects an [`Executor`] to its agent. Clones can go to any thread, and no method but [`run`](Self::run) blocks.
///
/// If the agent goes away, the driver subscribes again, and repeats the updates that were not acknowledged and the
/// latest exports. It gives up after `MESOS_RECOVERY_TIMEOUT` if the framework checkpoints, and otherwise after the
/// shutdown grace period.
#[derive(Clone, Debug)]
pub struct ExecutorDriver(Arc<Shared>);

impl ExecutorDriver {
    /// Reads what the agent put into the environment. In a program that was started by hand, the error explains how
    /// executors are launched.
    pub fn from_env() -> Result<Self, Error> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    /// Like [`from_env`](Self::from_env), with variables from elsewhere, as in a test.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        Ok(Self(Shared::new(Environment::read(variable)?)))
    }

    /// Subscribes, and calls the executor's methods until [`stop`](Self::stop) or a shutdown. It blocks, needs no
    /// async runtime, and can be called once. The program should exit when it returns.
    pub fn run(&self, mut executor: impl Executor) -> Result<(), Error> {
        if std::mem::replace(&mut self.0.lock().started, true) {
            return Err(Invalid("this driver has been run before".into()).into());
        }
        let (sender, callbacks) = mpsc::channel();
        let shared = self.0.clone();
        let network = thread::Builder::new().name("executor-driver".into()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Start)?;
            runtime.block_on(session::run(shared, sender))
        });
        let network = network.map_err(Error::Start)?;
        for (callback, _room) in callbacks {
            self.dispatch(&mut executor, callback);
        }
        network.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Reports a task's state, with a message that may be empty. Updates reach the agent in order, at least once.
    pub fn send_status_update(&self, task_id: &TaskId, state: TaskState, message: &str) {
        let message = (!message.is_empty()).then(|| message.into());
        self.send_status(TaskStatus { task_id: task_id.clone(), state: state.into(), message, ..Default::default() });
    }

    /// Like [`send_status_update`](Self::send_status_update), for a status with more fields, such as `data`.
    /// The driver sets `uuid`, `source`, `executor_id` and `timestamp`.
    pub fn send_status(&self, mut status: TaskStatus) {
        status.uuid = Some(Uuid::new_v4().into_bytes().into());
        status.executor_id = Some(self.0.environment.executor_id.clone());
        status.timestamp = UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs_f64());
        status.set_source(Source::Executor);
        self.0.change(|state| {
            if let Some(link) = &state.link {
                self.0.send_update(link, status.clone());
            }
            if status.state().is_terminal() {
                state.exports.retire(&status.task_id.value);
            }
            state.ledger.record(status);
        });
    }

    /// Sends bytes to the scheduler. They may be lost on the way, and are not kept while the agent is gone.
    pub fn send_framework_message(&self, data: impl Into<Vec<u8>>) -> Result<(), Error> {
        let message = Some(call::Message { data: data.into() });
        let call = Call { message, ..self.0.environment.call(call::Type::Message) };
        self.0.send(self.0.lock().link.as_ref().ok_or(Error::Disconnected)?, call);
        Ok(())
    }

    /// Publishes the executor's statistics, which must serialize to a JSON object, in place of the last.
    ///
    /// Call it as often as you like: a value that has not been sent yet gives way to the next. A refusal goes to
    /// [`Executor::export_refused`]. Apache Mesos refuses every export.
    pub fn export(&self, statistics: &impl Serialize) {
        self.export_to(None, statistics);
    }

    /// Like [`export`](Self::export), for one of the executor's tasks.
    pub fn export_task(&self, task_id: &TaskId, statistics: &impl Serialize) {
        self.export_to(Some(task_id.value.clone()), statistics);
    }

    /// Whether the task was launched here, and has had no terminal update.
    pub fn is_active(&self, task_id: &TaskId) -> bool {
        self.0.lock().ledger.active.contains(&task_id.value)
    }

    /// The tasks that are [active](Self::is_active).
    pub fn active_tasks(&self) -> Vec<TaskId> {
        self.0.lock().ledger.active.iter().map(|id| TaskId { value: id.clone() }).collect()
    }

    /// Makes [`run`](Self::run) return once the agent has the updates and exports made so far, or has been connected
    /// for the shutdown grace period without taking them. No further task is launched.
    pub fn stop(&self) {
        self.0.change(|state| state.stopping = true);
    }

    fn export_to(&self, target: Target, statistics: &impl Serialize) {
        let document = serde_json::to_string(statistics).map(Arc::from).map_err(|fault| fault.to_string());
        self.0.change(|state| state.exports.set(target, document));
    }

    fn dispatch(&self, executor: &mut impl Executor, callback: Callback) {
        let stopping = self.0.lock().stopping;
        match callback {
            Callback::Error(message) => executor.error(self, &message),
            Callback::ExportRefused(refusal) => executor.export_refused(self, refusal),
            _ if stopping => {}
            Callback::Registered(info) => executor.registered(self, *info),
            Callback::Reregistered(info) => executor.reregistered(self, *info),
            Callback::Disconnected => executor.disconnected(self),
            Callback::Launch(task) => executor.launch_task(self, *task),
            Callback::Kill(task_id) => executor.kill_task(self, task_id),
            Callback::Message(data) => executor.framework_message(self, data),
            Callback::ExportStats(task_ids) => self.answer_poll(executor, &task_ids),
            Callback::Shutdown => {
                executor.shutdown(self);
                self.stop();
            }
        }
    }

    fn answer_poll(&self, executor: &mut impl Executor, task_ids: &[TaskId]) {
        self.0.lock().polled = false;
        for task_id in [None].into_iter().chain(task_ids.iter().filter(|id| self.is_active(id)).map(Some)) {
            if let Some(statistics) = executor.export_stats(task_id) {
                self.export_to(task_id.map(|id| id.value.clone()), &statistics);
            }
        }
    }
}
