//! A framework's description of a task.

use std::time::Duration;

use mesolith_wire::v1;

use super::{ExecutorSpec, Program, check, container, docker, group, mounts};
use crate::{Framework, Invalid, Name, Resources, Role, TaskId, invalid::refuse, quoted, units};

/// What runs a task.
#[derive(Clone, Debug, PartialEq)]
pub enum Runner {
    /// The agent starts a process for it.
    Command(Program),
    /// The agent hands it to an executor, which it starts first if need be.
    Executor(Box<ExecutorSpec>),
    /// The agent starts a process for it within the container of a DEFAULT executor.
    Member(Box<ExecutorSpec>, Program),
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
    /// Whether it is part of a task group.
    pub in_group: bool,
    /// The time between SIGTERM and SIGKILL, if it states one.
    pub grace_period: Option<Duration>,
    /// How long it may run, if that is limited.
    pub max_completion_time: Option<Duration>,
    /// The rest of the message, without `resources` and `executor`.
    pub info: v1::TaskInfo,
}

impl TaskSpec {
    /// Checks a task of that framework. The error names the field at fault.
    pub fn parse(info: v1::TaskInfo, framework: &str) -> Result<Self, Invalid> {
        Self::parse_as(info, framework, false)
    }

    /// The same for a task of a group, whose `executor` is that of the group.
    pub fn parse_member(info: v1::TaskInfo, framework: &str) -> Result<Self, Invalid> {
        Self::parse_as(info, framework, true)
    }

    /// Checks a changed description of this task, which stays in its group if it has one.
    pub fn reparse(&self, info: v1::TaskInfo, framework: &str) -> Result<Self, Invalid> {
        Self::parse_as(info, framework, self.in_group)
    }

    fn parse_as(mut info: v1::TaskInfo, framework: &str, in_group: bool) -> Result<Self, Invalid> {
        let id = TaskId::parse(&info.task_id.value).map_err(|fault| fault.within("task_id"))?;
        let allocation = allocation(&info)?;
        let resources = Resources::from_wire(&std::mem::take(&mut info.resources));
        let resources = resources.map_err(|fault| fault.within("resources"))?;
        if resources.is_empty() {
            refuse!("resources: a task must use some, such as cpus and mem");
        }
        mounts::check(&resources).map_err(|fault| fault.within("resources"))?;
        check_limits(&info, &resources).map_err(|fault| fault.within("limits"))?;
        info.health_check.as_deref_mut().into_iter().for_each(check::infer_type);
        check::Check::of_task(&info)?;
        if info.executor.is_none() {
            info.container.iter().try_for_each(|own| docker::check_ports(own, &resources))?;
        }
        let longest = info.max_completion_time.as_ref().map(units::duration_from_wire).transpose();
        Ok(Self {
            id,
            resources,
            allocation,
            grace_period: units::grace_period(info.kill_policy.as_ref())?,
            max_completion_time: longest.map_err(|fault| fault.within("max_completion_time"))?,
            runner: if in_group { member(&mut info, framework) } else { runner(&mut info, framework) }?,
            in_group,
            info,
        })
    }

    /// Its executor, if it has one.
    pub fn executor(&self) -> Option<&ExecutorSpec> {
        match &self.runner {
            Runner::Command(_) => None,
            Runner::Executor(executor) | Runner::Member(executor, _) => Some(executor),
        }
    }

    /// What the agent starts for it, unless a custom executor runs it.
    pub fn program(&self) -> Option<&Program> {
        match &self.runner {
            Runner::Command(program) | Runner::Member(_, program) => Some(program),
            Runner::Executor(_) => None,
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
    match (&info.command, executor(info.executor.take(), framework)?) {
        (Some(_), Some(_)) => refuse!("a task has a 'command' or an 'executor', not both"),
        (None, Some(executor)) if executor.is_default() => {
            refuse!("executor: the type must be CUSTOM; the DEFAULT executor runs only task groups")
        }
        (None, Some(executor)) => Ok(Runner::Executor(executor)),
        (_, None) => program(info, "a task needs a 'command' or an 'executor'").map(Runner::Command),
    }
}

fn member(info: &mut v1::TaskInfo, framework: &str) -> Result<Runner, Invalid> {
    group::check_member(info)?;
    match executor(info.executor.take(), framework)? {
        None => refuse!("a task of a group needs the group's 'executor'"),
        Some(executor) if executor.is_default() => {
            Ok(Runner::Member(executor, program(info, "a task of the DEFAULT executor needs a 'command'")?))
        }
        Some(executor) => Ok(Runner::Executor(executor)),
    }
}

fn executor(info: Option<Box<v1::ExecutorInfo>>, framework: &str) -> Result<Option<Box<ExecutorSpec>>, Invalid> {
    let executor = info.map(|info| ExecutorSpec::parse(*info, framework).map(Box::new));
    executor.transpose().map_err(|fault| fault.within("executor"))
}

/// What the agent is to start for a task.
fn program(info: &v1::TaskInfo, if_missing: &str) -> Result<Program, Invalid> {
    let container = info.container.as_deref();
    if info.command.is_none() && !container.is_some_and(docker::has_image) {
        refuse!("{if_missing}");
    }
    container::check_supported(container)?;
    Program::parse_in(info.command.as_ref(), container).map_err(|fault| fault.within("command"))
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
