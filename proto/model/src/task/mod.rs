//! Tasks: what a framework asks for, and the record of what became of it.

pub mod check;
pub mod container;
mod counts;
pub mod docker;
mod executor;
mod group;
mod mounts;
mod program;
mod record;
mod secrets;
mod spec;

pub use counts::TaskCounts;
pub use executor::ExecutorSpec;
pub use group::GroupSpec;
use mesolith_wire::v1::TaskState;
pub use mounts::mount_point;
pub use program::Program;
pub use record::Task;
pub use secrets::conceal_executor;
pub use spec::{Runner, TaskSpec};

/// Questions about a [`TaskState`].
pub trait TaskStateExt {
    /// Whether a task in this state has ended for good, so that its resources are free.
    fn is_terminal(&self) -> bool;
}

impl TaskStateExt for TaskState {
    fn is_terminal(&self) -> bool {
        use TaskState::*;
        !matches!(self, TaskStaging | TaskStarting | TaskRunning | TaskKilling | TaskUnreachable | TaskUnknown)
    }
}
