//! A framework's description of a task.

use std::time::Duration;

use mesolith_wire::v1;

use super::{ExecutorSpec, Program, container, mounts};
use crate::{Framework, Invalid, Name, Resources, Role, TaskId, invalid::refuse, quoted, units};

/// What runs a task.
#[derive(Clone, Debug, PartialEq)]
pub enum Runner {
    /// The agent starts a process for it.
    Command(Program),
    /// The agent hands it to an executor, which it starts first if need be.
    Executor(Box<ExecutorSpec>),
}

/// A `TaskInfo` that has passed every check that needs no offer.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskSpec {
    /// Its id.
    pub id: TaskId,
    /// What it uses; never empty.
    pub resources: Resources,
    /// The role that its resources claim to be allocated to, if any do.
    pub allocation: Option<String>,
    /// What runs it.
    pub runner: Runner,
    /// The time between SIGTERM and SIGKILL, if it states one.
    pub grace_period: Option<Duration>,
    /// How long it may run, if that is limited.
    pub max_completion_time: Option<Duration>,
    /// The rest of the message, without `resources` and `executor`.
    pub info: v1::TaskInfo,
}

impl TaskSpec {
    /// Checks a task of that framework. The error names the field at fault.
    pub fn parse(mut info: v1::TaskInfo, framework: &str) -> Result<Self, Invalid> {
        let id = TaskId::parse(&info.task_id.value).map_err(|fault| fault.within("task_id"))?;
        let allocation = allocation(&info)?;
        let resources = Resources::from_wire(&std::mem::take(&mut info.resources));
        let resources = resources.map_err(|fault| fault.within("resources"))?;
        if resources.is_empty() {
            refuse!("resources: a task must use some, such as cpus and mem");
        }
        mounts::check(&resources).map_err(|fault| fault.within("resources"))?;
        check_limits(&info, &resources).map_err(|fault| fault.within("limits"))?;
        let longest = info.max_completion_time.as_ref().map(units::duration_from_wire).transpose();
        Ok(Self {
            id,
            resources,
            allocation,
            grace_period: units::grace_period(info.kill_policy.as_ref())?,
            max_completion_time: longest.map_err(|fault| fault.within("max_completion_time"))?,
            runner: runner(&mut info, framework)?,
            info,
        })
    }

    /// Its custom executor, if it has one.
    pub fn executor(&self) -> Option<&ExecutorSpec> {
        match &self.runner {
            Runner::Command(_) => None,
            Runner::Executor(executor) => Some(executor),
        }
    }

    /// The whole message, with resources as the framework reads them, allocated to `role`.
    pub fn into_wire(self, framework: &Framework, role: &Role) -> v1::TaskInfo {
        v1::TaskInfo {
            resources: self.resources.to_wire(framework.format(), Some(role)),
            executor: self.executor().map(|executor| executor.to_wire(framework, role).into()),
            ..self.info
        }
    }
}

fn runner(info: &mut v1::TaskInfo, framework: &str) -> Result<Runner, Invalid> {
    match (&info.command, info.executor.take()) {
        (None, None) => refuse!("a task needs a 'command' or an 'executor'"),
        (Some(_), Some(_)) => refuse!("a task has a 'command' or an 'executor', not both"),
        (None, Some(executor)) => match ExecutorSpec::parse(*executor, framework) {
            Ok(executor) => Ok(Runner::Executor(executor.into())),
            Err(fault) => Err(fault.within("executor")),
        },
        (Some(_), None) if info.health_check.is_some() || info.check.is_some() => {
            refuse!("'health_check' and 'check' are not supported for command tasks")
        }
        (Some(command), None) => {
            container::check_supported(info.container.as_deref())?;
            Program::parse(command).map(Runner::Command).map_err(|fault| fault.within("command"))
        }
    }
}

fn allocation(info: &v1::TaskInfo) -> Result<Option<String>, Invalid> {
    let all = info.resources.iter().chain(info.executor.iter().flat_map(|executor| &executor.resources));
    let mut roles = all.filter_map(|resource| resource.allocation_info.as_ref()?.role.as_ref());
    let first = roles.next();
    match (first, roles.find(|role| Some(*role) != first)) {
        (Some(one), Some(other)) => {
            refuse!(
                "resources: they are allocated to both {} and {}, and a task has one role",
                quoted(one),
                quoted(other)
            )
        }
        _ => Ok(first.cloned()),
    }
}

fn check_limits(info: &v1::TaskInfo, resources: &Resources) -> Result<(), Invalid> {
    for (name, limit) in &info.limits {
        let name = match Name::parse(name) {
            Ok(name) if name == Name::CPUS || name == Name::MEM => name,
            _ => refuse!("only cpus and mem can have a limit, and {} cannot", quoted(name)),
        };
        let request = resources.quantity(&name);
        if request.is_zero() {
            refuse!("a limit on {name} needs {name} among the task's resources");
        }
        if limit.value.is_nan() || limit.value < request.to_f64() {
            refuse!("the limit on {name}, {:?}, is below the {request} that the task asks for", limit.value);
        }
    }
    Ok(())
}
