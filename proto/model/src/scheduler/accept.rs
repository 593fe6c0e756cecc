//! The ACCEPT call.

use std::time::Duration;

use mesolith_wire::v1::{self, offer::operation::Type, scheduler::call, task_status::Reason};

use super::{Named, offer_ids, refusal};
use crate::{CallError, Invalid, TaskSpec};

/// A call to use offers.
#[derive(Clone, Debug, PartialEq)]
pub struct Accept {
    /// The ids of the offers.
    pub offers: Vec<String>,
    /// The tasks of all its operations, in order.
    pub launches: Vec<Launch>,
    /// How long what is left of the offers should stay away.
    pub refusal: Duration,
}

/// One task of an ACCEPT. An invalid one does not stop the others.
pub type Launch = Result<TaskSpec, Rejected>;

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
    pub(super) fn parse(wire: call::Accept, framework: &str) -> Result<Self, CallError> {
        let mut launches = Vec::new();
        for (index, operation) in wire.operations.into_iter().enumerate() {
            let place = || format!("accept.operations[{index}]");
            match (operation.r#type(), operation.launch, operation.launch_group) {
                (Type::Launch, Some(launch), _) if operation.id.is_some() => {
                    let fault = "a LAUNCH operation must not have an 'id': its tasks' updates are its feedback";
                    launches.extend(reject_all(&launch.task_infos, Reason::TaskInvalid, fault));
                }
                (Type::Launch, Some(launch), _) => {
                    launches.extend(launch.task_infos.into_iter().map(|task| parse_task(task, framework)));
                }
                (Type::LaunchGroup, _, Some(group)) => {
                    let fault = "task groups (LAUNCH_GROUP) are not supported";
                    launches.extend(reject_all(&group.task_group.tasks, Reason::TaskGroupInvalid, fault));
                }
                // Mesos reads an operation without its payload as an empty one, and passes over unknown types.
                (Type::Launch | Type::LaunchGroup, ..) | (Type::Unknown, None, None) => {}
                (Type::Unknown, launch, group) => {
                    let fault = format!("{} has tasks, but not the 'type' LAUNCH", place());
                    let tasks = launch.map(|own| own.task_infos).or(group.map(|own| own.task_group.tasks));
                    launches.extend(reject_all(&tasks.unwrap_or_default(), Reason::TaskInvalid, &fault));
                }
                (kind, ..) => {
                    return Err(CallError::Unsupported(format!("{}: the operation {}", place(), kind.as_str_name())));
                }
            }
        }
        Ok(Self { offers: offer_ids(wire.offer_ids), launches, refusal: refusal(wire.filters) })
    }
}

fn named(task: &v1::TaskInfo) -> Named {
    Named::new(task.task_id.clone(), Some(task.agent_id.clone()))
}

fn parse_task(task: v1::TaskInfo, framework: &str) -> Launch {
    let name = named(&task);
    TaskSpec::parse(task, framework).map_err(|fault| Rejected { task: name, reason: Reason::TaskInvalid, fault })
}

fn reject_all(tasks: &[v1::TaskInfo], reason: Reason, fault: &str) -> impl Iterator<Item = Launch> {
    tasks.iter().map(move |task| Err(Rejected { task: named(task), reason, fault: Invalid(fault.into()) }))
}
