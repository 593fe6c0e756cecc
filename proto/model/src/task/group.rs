//! A framework's description of a task group.

use std::collections::BTreeSet;

use mesolith_wire::v1::{self, container_info, executor_info, offer::operation::LaunchGroup};
use prost::Message;

use super::{ExecutorSpec, TaskSpec};
use crate::{Invalid, Name, invalid::refuse, quoted};

/// Each task carries a copy of the executor's description.
const MOST_COPIED_BYTES: usize = 16 << 20;

/// What Mesos demands of a group's executor.
const LEAST_CPUS: f64 = 0.01;
const LEAST_MEMORY: f64 = 32.0;

/// Tasks that start together or not at all. They have passed every check that needs no offer.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupSpec {
    /// At least one, with distinct ids and the same executor.
    pub tasks: Vec<TaskSpec>,
}

impl GroupSpec {
    /// Checks a LAUNCH_GROUP of that framework. The error names the task and the field at fault.
    pub fn parse(LaunchGroup { executor, task_group }: LaunchGroup, framework: &str) -> Result<Self, Invalid> {
        if executor.r#type() == executor_info::Type::Unknown {
            refuse!("executor: the 'type' must be DEFAULT or CUSTOM");
        }
        if executor.encoded_len().saturating_mul(task_group.tasks.len()) > MOST_COPIED_BYTES {
            refuse!("executor: its size times the number of tasks is over {} MiB", MOST_COPIED_BYTES >> 20);
        }
        ExecutorSpec::parse(executor.clone(), framework).map_err(|fault| fault.within("executor"))?;
        let member = |mut task: v1::TaskInfo| {
            let name = format!("task {}", quoted(&task.task_id.value));
            if **task.executor.get_or_insert_with(|| executor.clone().into()) != executor {
                refuse!("{name}: its 'executor' differs from the group's");
            }
            TaskSpec::parse_member(task, framework).map_err(|fault| fault.within(name))
        };
        Self::new(task_group.tasks.into_iter().map(member).collect::<Result<_, _>>()?)
    }

    /// Checks that tasks from [`TaskSpec::parse_member`] fit together.
    pub fn new(tasks: Vec<TaskSpec>) -> Result<Self, Invalid> {
        let Some((first, executor)) = tasks.first().and_then(|first| Some((first, first.executor()?))) else {
            refuse!("a task group needs a task and an executor");
        };
        check_executor(executor).map_err(|fault| fault.within("executor"))?;
        let mut ids = BTreeSet::new();
        for task in &tasks {
            if !ids.insert(&task.id) {
                refuse!("task_id: two tasks of the group have the id {}", task.id);
            }
            if task.executor() != Some(executor) {
                refuse!("task {}: its 'executor' differs from the group's", quoted(task.id.as_str()));
            }
            if shares_cgroups(&task.info) != shares_cgroups(&first.info) {
                refuse!("'share_cgroups' must be the same for all tasks of a group");
            }
        }
        Ok(Self { tasks })
    }

    /// The executor of all its tasks.
    ///
    /// # Panics
    ///
    /// If `tasks` has been emptied.
    pub fn executor(&self) -> &ExecutorSpec {
        self.tasks.first().and_then(TaskSpec::executor).expect("a group has a task with an executor")
    }
}

fn shares_cgroups(task: &v1::TaskInfo) -> bool {
    task.container.as_ref().and_then(|own| own.linux_info.as_ref()).is_none_or(|linux| linux.share_cgroups())
}

fn is_docker(container: Option<&v1::ContainerInfo>) -> bool {
    container.is_some_and(|own| own.r#type() == container_info::Type::Docker)
}

/// What a task must not have in a group, though it may on its own.
pub(super) fn check_member(task: &v1::TaskInfo) -> Result<(), Invalid> {
    if is_docker(task.container.as_deref()) {
        refuse!("container: the type must be MESOS in a group; an image goes in 'mesos.image'");
    }
    if !task.limits.is_empty() && shares_cgroups(task) {
        refuse!("limits: a task of a group can have them only with 'container.linux_info.share_cgroups' false");
    }
    Ok(())
}

fn check_executor(executor: &ExecutorSpec) -> Result<(), Invalid> {
    let container = executor.info.container.as_deref();
    if is_docker(container) {
        refuse!("container: the type must be MESOS for the executor of a group");
    }
    if container.and_then(|own| own.linux_info.as_ref()?.share_cgroups) == Some(true) {
        refuse!("container: 'share_cgroups' cannot be true for an executor, which has no parent");
    }
    let has = |name| executor.resources.quantity(&name).to_f64();
    if has(Name::CPUS) < LEAST_CPUS || has(Name::MEM) < LEAST_MEMORY || has(Name::DISK) == 0.0 {
        refuse!(
            "resources: the executor of a group needs at least cpus:{LEAST_CPUS}, mem:{LEAST_MEMORY} and some disk"
        );
    }
    Ok(())
}
