//! What an executor's author implements.

use crate::{ExecutorDriver, ExportRefusal, TaskId, TaskInfo, TaskState, v1::executor::event::Subscribed};

/// A program that runs a framework's tasks on an agent. Only [`launch_task`](Self::launch_task) is required.
///
/// The methods are called one at a time, on the thread that called [`ExecutorDriver::run`]. While one runs, updates
/// and exports still go out, but the next event waits: do long work on a thread, with a clone of the driver.
///
/// ```no_run
/// use mesolith_driver::{Error, Executor, ExecutorDriver, TaskInfo, TaskState, json};
///
/// struct Greeter(u32);
///
/// impl Executor for Greeter {
///     fn launch_task(&mut self, driver: &ExecutorDriver, task: TaskInfo) {
///         println!("Hello, {}", String::from_utf8_lossy(task.data()));
///         self.0 += 1;
///         driver.export(&json!({"greetings": self.0}));
///         driver.send_status_update(&task.task_id, TaskState::TaskFinished, "");
///     }
/// }
///
/// fn main() -> Result<(), Error> {
///     ExecutorDriver::from_env()?.run(Greeter(0))
/// }
/// ```
#[allow(unused_variables)]
pub trait Executor {
    /// The agent has accepted the executor. `info` describes the executor, its framework and the agent.
    fn registered(&mut self, driver: &ExecutorDriver, info: Subscribed) {}

    /// The agent is back after [`disconnected`](Self::disconnected).
    fn reregistered(&mut self, driver: &ExecutorDriver, info: Subscribed) {}

    /// The agent is gone. The driver keeps updates and exports, and tries to reach it again.
    fn disconnected(&mut self, driver: &ExecutorDriver) {}

    /// Starts a task. Report its end with [`ExecutorDriver::send_status_update`], which frees its resources.
    fn launch_task(&mut self, driver: &ExecutorDriver, task: TaskInfo);

    /// Ends a task. By default it is reported as killed at once, and its work should end when it sees
    /// [`ExecutorDriver::is_active`] turn false.
    fn kill_task(&mut self, driver: &ExecutorDriver, task_id: TaskId) {
        if driver.is_active(&task_id) {
            driver.send_status_update(&task_id, TaskState::TaskKilled, "Killed at the framework's request");
        }
    }

    /// The scheduler has sent these bytes.
    fn framework_message(&mut self, driver: &ExecutorDriver, data: Vec<u8>) {}

    /// The executor must end: the agent says so, or is gone for good. The driver stops when this returns.
    /// By default it calls [`kill_task`](Self::kill_task) for every active task.
    fn shutdown(&mut self, driver: &ExecutorDriver) {
        for task_id in driver.active_tasks() {
            self.kill_task(driver, task_id);
        }
    }

    /// The agent has refused an update or a message, or reports an error. By default it goes to stderr.
    fn error(&mut self, driver: &ExecutorDriver, message: &str) {
        eprintln!("{message}");
    }

    /// The agent asks for fresh statistics: of the executor, and then of each active task. What this returns is
    /// exported.
    fn export_stats(&mut self, task_id: Option<&TaskId>) -> Option<serde_json::Value> {
        None
    }

    /// An export was not stored. A run of like refusals for one target is reported once.
    /// By default it goes to stderr, unless the driver will try again.
    fn export_refused(&mut self, driver: &ExecutorDriver, refusal: ExportRefusal) {
        if !refusal.will_retry() {
            eprintln!("{refusal}");
        }
    }
}
