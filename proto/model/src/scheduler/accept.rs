//! The ACCEPT call.

use std::{slice, time::Duration};

use mesolith_wire::v1::{self, offer::operation::Type, scheduler::call, task_status::Reason};

use super::{Named, offer_ids, refusal};
use crate::{GroupSpec, Invalid, Operation, OperationId, TaskSpec};

/// A call to use offers.
#[derive(Clone, Debug, PartialEq)]
pub struct Accept {
    /// The ids of the offers.
    pub offers: Vec<String>,
    /// What to do with them, in order.
    pub steps: Vec<Step>,
    /// How long what is left of the offers should stay away.
    pub refusal: Duration,
}

/// One task or other operation of an ACCEPT. An invalid one does not stop those that follow.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// A task to launch.
    Launch(Box<TaskSpec>),
    /// Tasks to launch together, or not at all.
    Group(GroupSpec),
    /// A task that cannot be launched.
    Rejected(Rejected),
    /// An operation on reservations, volumes or disks, or what is wrong with it.
    Operate(Type, Result<Operation, Invalid>),
    /// The same with an id, which asks for status updates.
    Follow(String, Type, Result<Operation, Invalid>),
}

/// A task that gets TASK_ERROR whatever the offers hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejected {
    /// The task.
    pub task: Named,
    /// The `reason` of its status.
    pub reason: Reason,
    /// The `message` of its status.
    pub fault: Invalid,
}

impl Accept {
    pub(super) fn parse(wire: call::Accept, framework: &str) -> Self {
        let mut steps = Vec::new();
        for mut operation in wire.operations {
            let tasks = operation.launch.take().map(|launch| launch.task_infos);
            match (operation.r#type(), tasks, operation.launch_group.take()) {
                (Type::Launch, Some(tasks), _) if operation.id.is_some() => {
                    let fault = "a LAUNCH operation must not have an 'id': its tasks' updates are its feedback";
                    steps.extend(reject_all(&tasks, Reason::TaskInvalid, fault));
                }
                (Type::Launch, Some(tasks), _) => {
                    steps.extend(tasks.into_iter().map(|task| Step::launch(task, framework)))
                }
                (Type::LaunchGroup, _, Some(group)) if operation.id.is_some() => {
                    let fault = "a LAUNCH_GROUP operation must not have an 'id': its tasks' updates are its feedback";
                    steps.extend(reject_all(&group.task_group.tasks, Reason::TaskGroupInvalid, fault));
                }
                (Type::LaunchGroup, _, Some(group)) => steps.extend(Step::group(*group, framework)),
                // Mesos reads a launch without its payload as an empty one.
                (Type::Launch | Type::LaunchGroup, ..) => {}
                (Type::Unknown, Some(tasks), _) => {
                    steps.extend(reject_all(&tasks, Reason::TaskInvalid, "its operation lacks the 'type' LAUNCH"));
                }
                (Type::Unknown, _, Some(group)) => {
                    let fault = "its operation lacks the 'type' LAUNCH_GROUP";
                    steps.extend(reject_all(&group.task_group.tasks, Reason::TaskGroupInvalid, fault));
                }
                (kind, ..) => steps.push(match &operation.id {
                    Some(id) => Step::Follow(id.value.clone(), kind, parse_operation(&operation)),
                    None => Step::Operate(kind, parse_operation(&operation)),
                }),
            }
        }
        Self { offers: offer_ids(wire.offer_ids), steps, refusal: refusal(wire.filters) }
    }
}

impl Step {
    /// Checks a task of that framework.
    pub fn launch(task: v1::TaskInfo, framework: &str) -> Self {
        let name = named(&task);
        match TaskSpec::parse(task, framework) {
            Ok(spec) => Self::Launch(spec.into()),
            Err(fault) => Self::Rejected(Rejected { task: name, reason: Reason::TaskInvalid, fault }),
        }
    }

    /// Checks a task group of that framework. One fault rejects each of its tasks.
    pub fn group(group: v1::offer::operation::LaunchGroup, framework: &str) -> Vec<Self> {
        let names: Vec<_> = group.task_group.tasks.iter().map(named).collect();
        match GroupSpec::parse(group, framework) {
            Ok(group) => vec![Self::Group(group)],
            Err(fault) if names.is_empty() => vec![Self::Operate(Type::LaunchGroup, Err(fault))],
            Err(fault) => {
                let reject = |task| Rejected { task, reason: Reason::TaskGroupInvalid, fault: fault.clone() };
                names.into_iter().map(reject).map(Self::Rejected).collect()
            }
        }
    }

    /// The tasks that it launches.
    pub fn tasks(&self) -> &[TaskSpec] {
        match self {
            Self::Launch(task) => slice::from_ref(task),
            Self::Group(group) => &group.tasks,
            Self::Rejected(_) | Self::Operate(..) | Self::Follow(..) => &[],
        }
    }

    /// The same, to change them.
    pub fn tasks_mut(&mut self) -> &mut [TaskSpec] {
        match self {
            Self::Launch(task) => slice::from_mut(task),
            Self::Group(group) => &mut group.tasks,
            Self::Rejected(_) | Self::Operate(..) | Self::Follow(..) => &mut [],
        }
    }
}

fn parse_operation(wire: &v1::offer::Operation) -> Result<Operation, Invalid> {
    wire.id.iter().try_for_each(|id| OperationId::parse(&id.value).map(drop).map_err(|fault| fault.within("id")))?;
    match &wire.reserve {
        Some(reserve) if !reserve.source.is_empty() => {
            Err(Invalid("only an operator can reserve from a 'source'".into()))
        }
        _ => Operation::parse(wire),
    }
}

fn named(task: &v1::TaskInfo) -> Named {
    Named::new(task.task_id.clone(), Some(task.agent_id.clone()))
}

fn reject_all(tasks: &[v1::TaskInfo], reason: Reason, fault: &str) -> impl Iterator<Item = Step> {
    tasks.iter().map(move |task| Step::Rejected(Rejected { task: named(task), reason, fault: Invalid(fault.into()) }))
}
