//! What a hook may change at each point.

use std::mem;

use mesolith_model::{Attributes, Invalid, Program, Resources, TaskSpec, quoted};
use mesolith_wire::v1;

use crate::{Call, Point, Subject, protocol::same};

/// The part of a hook's result that counts, or `None` if that is no change.
pub fn admit(call: &Call, before: &Subject, after: Subject) -> Result<Option<Subject>, Invalid> {
    let admitted = match (before, after) {
        (Subject::Task(old), Subject::Task(mut new)) if call.point.can_veto() => {
            // Most hooks change only labels and variables: that case is spared a copy and a parse.
            if is_only_decorated(old, &mut new, call.point) {
                return Ok((*old != new).then_some(Subject::Task(new)));
            }
            Subject::Task(task(call, old, new)?)
        }
        (Subject::Task(old), Subject::Task(new)) => {
            Subject::Task(v1::TaskInfo { labels: new.labels, ..(**old).clone() }.into())
        }
        (Subject::Status(old), Subject::Status(new)) => {
            Subject::Status(v1::TaskStatus { labels: new.labels, ..(**old).clone() }.into())
        }
        (Subject::Environment { executor, .. }, Subject::Environment { environment, .. }) => {
            Subject::Environment { executor: executor.clone(), environment: plain(environment)? }
        }
        (Subject::Resources(_), Subject::Resources(new)) => {
            Resources::from_wire(&new).map_err(|fault| fault.within("resources"))?;
            Subject::Resources(new)
        }
        (Subject::Attributes(_), Subject::Attributes(new)) => {
            Attributes::from_wire(new.clone())?;
            Subject::Attributes(new)
        }
        (Subject::Sandbox { .. } | Subject::Agent, _) => return Ok(None),
        _ => return Err(Invalid(format!("the result is not a subject of {}", call.point))),
    };
    Ok((admitted != *before).then_some(admitted))
}

/// Whether a task differs from the old one in nothing but its labels and the valid variables of one command.
fn is_only_decorated(old: &v1::TaskInfo, new: &mut v1::TaskInfo, point: Point) -> bool {
    // On the agent, the executor has to stay as it is.
    let of_executor = old.command.is_none() && point == Point::PreMasterLaunchTask;
    let old_command =
        if of_executor { old.executor.as_ref().and_then(|own| own.command.as_ref()) } else { old.command.as_ref() };
    let mut extras = (old.labels.clone(), old_command.and_then(|own| own.environment.clone()));
    let mut swap = |task: &mut v1::TaskInfo| {
        mem::swap(&mut task.labels, &mut extras.0);
        command_of(task, of_executor).into_iter().for_each(|own| mem::swap(&mut own.environment, &mut extras.1));
    };
    swap(new);
    let is_rest_same = old == new;
    swap(new);
    // Variables that may only be spelt otherwise are left to the full comparison.
    let is_valid = |own: &mut v1::CommandInfo| {
        own.environment == extras.1 || (pairs(&own.environment).ne(pairs(&extras.1)) && Program::parse(own).is_ok())
    };
    is_rest_same && command_of(new, of_executor).is_none_or(is_valid)
}

fn pairs(environment: &Option<v1::Environment>) -> impl Iterator<Item = (&str, &str)> {
    environment.iter().flat_map(|own| &own.variables).map(|variable| (variable.name.as_str(), variable.value()))
}

fn command_of(task: &mut v1::TaskInfo, of_executor: bool) -> Option<&mut v1::CommandInfo> {
    if of_executor { task.executor.as_mut()?.command.as_mut() } else { task.command.as_mut() }
}

/// Checks variables as those of a command, and turns secrets into values.
fn plain(environment: v1::Environment) -> Result<v1::Environment, Invalid> {
    let command = v1::CommandInfo { value: Some(String::new()), environment: Some(environment), ..Default::default() };
    let variable = |(name, value)| v1::environment::Variable { name, value: Some(value), ..Default::default() };
    Ok(v1::Environment { variables: Program::parse(&command)?.environment.into_iter().map(variable).collect() })
}

fn task(call: &Call, old: &v1::TaskInfo, mut new: Box<v1::TaskInfo>) -> Result<Box<v1::TaskInfo>, Invalid> {
    let on_agent = call.point == Point::PreAgentLaunchTask;
    keep_id("task_id", &old.task_id.value, &new.task_id.value)?;
    keep_id("agent_id", &old.agent_id.value, &new.agent_id.value)?;
    match (&old.executor, &mut new.executor) {
        (None, None) => {}
        (Some(old), Some(new)) => executor(old, new, on_agent)?,
        _ => return Err(Invalid("a hook cannot switch a task between a command and an executor".into())),
    }
    if on_agent {
        keep_resources("resources", &old.resources, &mut new.resources)?;
    }
    let framework = call.framework.as_ref().and_then(|framework| framework.id()).map_or("", |id| id.as_str());
    // A member of a group that a custom executor runs looks like any task, and the daemon checks the difference.
    let is_member = old.executor.as_ref().is_some_and(|own| old.command.is_some() || own.command.is_none());
    let parse = if is_member { TaskSpec::parse_member } else { TaskSpec::parse };
    match parse((*new).clone(), framework) {
        // A fault that the task had before is not the hook's, and the daemon reports it.
        Err(fault) if parse(old.clone(), framework).err().as_ref() != Some(&fault) => Err(fault),
        _ => Ok(new),
    }
}

fn executor(old: &v1::ExecutorInfo, new: &mut v1::ExecutorInfo, on_agent: bool) -> Result<(), Invalid> {
    keep_id("executor.executor_id", &old.executor_id.value, &new.executor_id.value)?;
    if on_agent {
        keep_resources("executor.resources", &old.resources, &mut new.resources)?;
    }
    if old == new {
        return Ok(());
    }
    // It has to stay equal to that of a running executor, which has not been through JSON.
    if same(old, new) {
        new.clone_from(old);
    } else if on_agent {
        return Err(Invalid("executor: a hook cannot change it on the agent; use executor_environment".into()));
    }
    Ok(())
}

fn keep_id(field: &str, old: &str, new: &str) -> Result<(), Invalid> {
    if old != new {
        return Err(Invalid(format!("{field}: a hook cannot change it from {} to {}", quoted(old), quoted(new))));
    }
    Ok(())
}

/// Lets another spelling of the same resources pass, and puts the old one back.
fn keep_resources(field: &str, old: &[v1::Resource], new: &mut Vec<v1::Resource>) -> Result<(), Invalid> {
    if old == new.as_slice() {
        return Ok(());
    }
    let allocation = old.first().and_then(|resource| resource.allocation_info.as_ref());
    let same_role = new.iter().flat_map(|resource| &resource.allocation_info).all(|own| Some(own) == allocation);
    if !same_role || Resources::from_wire(old) != Resources::from_wire(new) {
        return Err(Invalid(format!("{field}: a hook cannot change them on the agent, only on the master")));
    }
    old.clone_into(new);
    Ok(())
}
