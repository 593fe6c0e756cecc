//! The ACCEPT call.

use std::time::Duration;

use mesolith_wire::v1::{self, offer::operation::Type, scheduler::call, task_status::Reason};

use super::{Named, offer_ids, refusal};
use crate::{Invalid, Operation, OperationId, TaskSpec};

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
            let group = operation.launch_group.take().map(|group| group.task_group.tasks);
            match (operation.r#type(), operation.launch.take().map(|launch| launch.task_infos), group) {
                (Type::Launch, Some(tasks), _) if operation.id.is_some() => {
                    let fault = "a LAUNCH operation must not have an 'id': its tasks' updates are its feedback";
                    steps.extend(reject_all(&tasks, Reason::TaskInvalid, fault));
                }
                (Type::Launch, Some(tasks), _) => {
                    steps.extend(tasks.into_iter().map(|task| Step::launch(task, framework)))
                }
                (Type::LaunchGroup, _, Some(tasks)) => {
                    steps.extend(reject_all(
                        &tasks,
                        Reason::TaskGroupInvalid,
                        "task groups (LAUNCH_GROUP) are not supported",
                    ));
                }
                // Mesos reads a launch without its payload as an empty one.
                (Type::Launch | Type::LaunchGroup, ..) => {}
                (Type::Unknown, Some(tasks), _) | (Type::Unknown, _, Some(tasks)) => {
                    steps.extend(reject_all(&tasks, Reason::TaskInvalid, "its operation lacks the 'type' LAUNCH"));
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
