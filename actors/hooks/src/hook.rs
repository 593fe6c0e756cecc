//! The trait that every kind of hook implements.

use std::{path::Path, sync::Arc};

use futures::future::BoxFuture;
use mesolith_model::Framework;
use mesolith_wire::v1;

use crate::{Point, Points, Subject};

/// What a hook learns about a call beside its subject.
#[derive(Clone, Debug, PartialEq)]
pub struct Context {
    /// A number that no other request of this manager has.
    pub id: u64,
    /// Where the daemon is.
    pub point: Point,
    /// The framework, at the points that have one.
    pub framework: Option<Arc<Framework>>,
    /// The agent that the call is about.
    pub agent: Arc<v1::AgentInfo>,
}

/// Why a hook does not let a call pass. `?` turns any error into a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// A veto, with its reason.
    Reject(String),
    /// The hook could not do its work. Its `on_failure` decides what follows.
    Fail(String),
}

impl<E: std::error::Error> From<E> for Stop {
    fn from(error: E) -> Self {
        Stop::Fail(error.to_string())
    }
}

/// The result of a hook. Its changes count only if this is `Ok`.
pub type Verdict = Result<(), Stop>;

/// Code that runs at some [`Point`]s. Every method has a default that changes nothing.
///
/// A registered hook has a thread and a tokio runtime of its own, on which its calls run concurrently. A call that
/// blocks holds up the hook's other calls and nothing else, so move such work to `spawn_blocking`. At the timeout the
/// future is dropped. A panic counts as a failure.
///
/// ```
/// use mesolith_hooks::{Context, Hook, Point, Points, Registry, Stop, Verdict, v1};
///
/// struct NamedTasks;
///
/// impl Hook for NamedTasks {
///     fn points(&self) -> Points {
///         Points::from_iter([Point::PreMasterLaunchTask])
///     }
///
///     async fn pre_master_launch_task(&self, _: &Context, task: &mut v1::TaskInfo) -> Verdict {
///         if task.name.is_empty() { Err(Stop::Reject("a task needs a name".into())) } else { Ok(()) }
///     }
/// }
///
/// Registry::default().register("named", |_parameters| Ok(NamedTasks));
/// ```
#[allow(unused_variables, clippy::ptr_arg, reason = "the defaults name what an implementation gets")]
pub trait Hook: Send + Sync + 'static {
    /// The points at which it has work. Narrow this, since a daemon spends nothing on a point without hooks.
    fn points(&self) -> Points {
        Points::from_iter(Point::ALL)
    }

    /// The points at which it runs if `--modules` names none.
    fn default_points(&self) -> Points {
        self.points()
    }

    /// What is allowed in its parameters but may be a mistake. It is logged at the start.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// May change or veto a task before the master accounts for it. Its ids must stay.
    fn pre_master_launch_task(&self, call: &Context, task: &mut v1::TaskInfo) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// May change the labels on the master's record of a task that is on its way.
    fn post_master_launch_task(&self, call: &Context, task: &mut v1::TaskInfo) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// May change or veto a task before the agent starts it. Its ids, resources and executor must stay.
    fn pre_agent_launch_task(&self, call: &Context, task: &mut v1::TaskInfo) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// May change the labels on the agent's record of a task that has started.
    fn post_agent_launch_task(&self, call: &Context, task: &mut v1::TaskInfo) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// Learns that the master has lost the agent of the call.
    fn agent_lost(&self, call: &Context) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// May change the variables of an executor or command task, or veto its start.
    fn executor_environment(
        &self,
        call: &Context,
        executor: &v1::ExecutorInfo,
        environment: &mut v1::Environment,
    ) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// May work in a sandbox before its program starts, or veto the start.
    fn post_fetch(
        &self,
        call: &Context,
        executor: &v1::ExecutorInfo,
        container: &v1::ContainerId,
        directory: &Path,
    ) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// May change the labels of a status update.
    fn task_status_labels(&self, call: &Context, status: &mut v1::TaskStatus) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// Learns that an executor or command task has ended.
    fn executor_removed(
        &self,
        call: &Context,
        executor: &v1::ExecutorInfo,
        container: &v1::ContainerId,
        directory: &Path,
    ) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// May change what an agent offers, or stop its start.
    fn agent_resources(&self, call: &Context, all: &mut Vec<v1::Resource>) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// May change the attributes of an agent, or stop its start.
    fn agent_attributes(&self, call: &Context, all: &mut Vec<v1::Attribute>) -> impl Future<Output = Verdict> + Send {
        async { Ok(()) }
    }

    /// Runs the method of the call's point. A hook that treats all points alike overrides this one instead.
    fn call(&self, call: &Context, subject: &mut Subject) -> impl Future<Output = Verdict> + Send {
        async move {
            match (call.point, subject) {
                (Point::PreMasterLaunchTask, Subject::Task(task)) => self.pre_master_launch_task(call, task).await,
                (Point::PostMasterLaunchTask, Subject::Task(task)) => self.post_master_launch_task(call, task).await,
                (Point::PreAgentLaunchTask, Subject::Task(task)) => self.pre_agent_launch_task(call, task).await,
                (Point::PostAgentLaunchTask, Subject::Task(task)) => self.post_agent_launch_task(call, task).await,
                (Point::AgentLost, Subject::Agent) => self.agent_lost(call).await,
                (Point::ExecutorEnvironment, Subject::Environment { executor, environment }) => {
                    self.executor_environment(call, executor, environment).await
                }
                (Point::PostFetch, Subject::Sandbox { executor, container_id, directory }) => {
                    self.post_fetch(call, executor, container_id, directory).await
                }
                (Point::TaskStatusLabels, Subject::Status(status)) => self.task_status_labels(call, status).await,
                (Point::ExecutorRemoved, Subject::Sandbox { executor, container_id, directory }) => {
                    self.executor_removed(call, executor, container_id, directory).await
                }
                (Point::AgentResources, Subject::Resources(all)) => self.agent_resources(call, all).await,
                (Point::AgentAttributes, Subject::Attributes(all)) => self.agent_attributes(call, all).await,
                (point, _) => Err(Stop::Fail(format!("the subject of the call is not that of {point}"))),
            }
        }
    }
}

/// A [`Hook`] of any type.
pub(crate) trait AnyHook: Send + Sync {
    fn run<'a>(&'a self, call: &'a Context, subject: &'a mut Subject) -> BoxFuture<'a, Verdict>;
}

impl<H: Hook> AnyHook for H {
    fn run<'a>(&'a self, call: &'a Context, subject: &'a mut Subject) -> BoxFuture<'a, Verdict> {
        Box::pin(self.call(call, subject))
    }
}
