//! A framework's description of an executor.

use std::time::Duration;

use mesolith_wire::v1::{self, executor_info::Type};

use super::{Program, container, docker, mounts};
use crate::{ExecutorId, Framework, Invalid, Resources, Role, invalid::refuse, quoted, units};

/// An `ExecutorInfo` that has been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct ExecutorSpec {
    /// Its id.
    pub id: ExecutorId,
    /// What it needs for itself, beside its tasks.
    pub resources: Resources,
    /// How it is started. The DEFAULT executor has no program: the agent plays it.
    pub program: Option<Program>,
    /// How long it may take to exit after SHUTDOWN, in place of the agent's flag.
    pub shutdown_grace_period: Option<Duration>,
    /// The rest of the message. Its `resources` are empty, so that equal executors are `==` in any format.
    pub info: v1::ExecutorInfo,
}

impl ExecutorSpec {
    /// Checks an executor of that framework, and fills in `framework_id` and `type`.
    pub fn parse(mut info: v1::ExecutorInfo, framework: &str) -> Result<Self, Invalid> {
        let id = ExecutorId::parse(&info.executor_id.value).map_err(|fault| fault.within("executor_id"))?;
        let owner = info.framework_id.get_or_insert_with(|| v1::FrameworkId { value: framework.into() });
        if owner.value != framework {
            refuse!("framework_id: {} is not the id of this framework", quoted(&owner.value));
        }
        if info.r#type() != Type::Default {
            info.set_type(Type::Custom);
        }
        let program = program(&info)?;
        container::check_supported(info.container.as_deref())?;
        let resources = Resources::from_wire(&std::mem::take(&mut info.resources)).and_then(check_resources);
        let grace = info.shutdown_grace_period.as_ref().map(units::duration_from_wire).transpose();
        Ok(Self {
            id,
            program,
            resources: resources.map_err(|fault| fault.within("resources"))?,
            shutdown_grace_period: grace.map_err(|fault| fault.within("shutdown_grace_period"))?,
            info,
        })
    }

    /// Whether it is the DEFAULT executor, which runs the commands of task groups.
    pub fn is_default(&self) -> bool {
        self.program.is_none()
    }

    /// The whole message, with resources as the framework reads them, allocated to `role`.
    pub fn to_wire(&self, framework: &Framework, role: &Role) -> v1::ExecutorInfo {
        v1::ExecutorInfo { resources: self.resources.to_wire(framework.format(), Some(role)), ..self.info.clone() }
    }
}

fn program(info: &v1::ExecutorInfo) -> Result<Option<Program>, Invalid> {
    let (command, container) = (info.command.as_ref(), info.container.as_deref());
    match (info.r#type(), command, container.is_some_and(docker::has_image)) {
        (Type::Default, Some(_), _) => refuse!("the DEFAULT executor must not have a 'command'"),
        (Type::Default, _, true) => {
            refuse!("container: the DEFAULT executor cannot have an image; give it to the tasks")
        }
        (Type::Default, ..) => Ok(None),
        (_, None, false) => refuse!("'command' is missing: it says how to start the executor"),
        _ => Program::parse_in(command, container).map(Some).map_err(|fault| fault.within("command")),
    }
}

fn check_resources(resources: Resources) -> Result<Resources, Invalid> {
    if let Some(shared) = resources.shared().iter().next() {
        refuse!("{shared}: only a task can use a shared volume");
    }
    mounts::check(&resources).map(|()| resources)
}
