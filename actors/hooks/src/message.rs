//! What a daemon asks of its hooks, and what it gets back.

use std::{path::PathBuf, sync::Arc};

use mesolith_model::Framework;
use mesolith_wire::v1;

use crate::Point;

/// A request to run the chain at one point. It gets exactly one [`Answer`].
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// The caller's own number, which the answer repeats.
    pub ticket: u64,
    /// Where the daemon is.
    pub point: Point,
    /// The framework, at the points that have one.
    pub framework: Option<Arc<Framework>>,
    /// The agent that the call is about.
    pub agent: Arc<v1::AgentInfo>,
    /// What the hooks look at.
    pub subject: Subject,
}

/// What hooks look at, and at some points may change.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// For the four launch points.
    Task(Box<v1::TaskInfo>),
    /// For [`Point::ExecutorEnvironment`].
    Environment {
        /// The executor that is about to start.
        executor: Box<v1::ExecutorInfo>,
        /// Its variables.
        environment: v1::Environment,
    },
    /// For [`Point::TaskStatusLabels`].
    Status(Box<v1::TaskStatus>),
    /// For [`Point::PostFetch`] and [`Point::ExecutorRemoved`].
    Sandbox {
        /// The executor whose sandbox it is.
        executor: Box<v1::ExecutorInfo>,
        /// The run of that executor.
        container_id: v1::ContainerId,
        /// The sandbox.
        directory: PathBuf,
    },
    /// For [`Point::AgentLost`].
    Agent,
    /// For [`Point::AgentResources`].
    Resources(Vec<v1::Resource>),
    /// For [`Point::AgentAttributes`].
    Attributes(Vec<v1::Attribute>),
}

/// The end of one [`Call`].
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    /// The ticket of the call.
    pub ticket: u64,
    /// What the chain made of it.
    pub outcome: Outcome,
}

/// What a chain made of a call. Where [`Point::can_veto`] is false, it is always `Passed`.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// No hook stopped it.
    Passed {
        /// The subject as the last hook left it, or `None` if no hook changed it.
        subject: Option<Subject>,
        /// The names of the hooks that changed it, in order.
        changed_by: Vec<String>,
    },
    /// A hook vetoed it.
    Rejected {
        /// The hook's name.
        hook: String,
        /// The reason that it gave.
        reason: String,
    },
    /// A hook made a change that the point does not allow.
    Invalid {
        /// The hook's name.
        hook: String,
        /// What is wrong with its result.
        fault: String,
    },
    /// A hook gave no usable reply, and its `on_failure` is `reject`.
    Failed {
        /// The hook's name.
        hook: String,
        /// What went wrong.
        cause: String,
    },
}

/// Answers, in the order in which their chains ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Answers(pub Vec<Answer>);

impl actix::Message for Answers {
    type Result = ();
}

impl Outcome {
    /// What a task is told if this outcome stops its launch: a state, a reason and a message that names the hook.
    pub fn objection(self) -> Option<(v1::TaskState, v1::task_status::Reason, String)> {
        use v1::{TaskState::*, task_status::Reason::*};
        match self {
            Self::Passed { .. } => None,
            Self::Rejected { hook, reason } => {
                Some((TaskError, TaskUnauthorized, format!("The hook {hook} rejected the task: {reason}")))
            }
            Self::Invalid { hook, fault } => {
                Some((TaskError, TaskInvalid, format!("The hook {hook} made the task invalid: {fault}")))
            }
            Self::Failed { hook, cause } => {
                Some((TaskDropped, ContainerLaunchFailed, format!("The hook {hook} failed: {cause}")))
            }
        }
    }
}
