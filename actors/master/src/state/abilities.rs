//! What an agent of an earlier version cannot do for a task.

use mesolith_model::{Invalid, Resources, TaskSpec, link::GROUPS_REVISION};
use mesolith_wire::v1::{self, container_info, volume::Mode};

/// Refuses a task that an agent with this revision of the link would ignore, or run without what it asks for.
pub(super) fn check(revision: u32, task: &TaskSpec) -> Result<(), Invalid> {
    if revision >= GROUPS_REVISION {
        return Ok(());
    }
    let info = &task.info;
    let (command, container) = match task.executor() {
        Some(executor) => (&executor.info.command, &executor.info.container),
        None => (&info.command, &info.container),
    };
    let wishes = [
        ("task groups", task.in_group),
        ("checks of command tasks", task.executor().is_none() && (info.health_check.is_some() || info.check.is_some())),
        ("images and the other settings of 'container'", container.as_deref().is_some_and(is_more_than_a_process)),
        ("secrets by reference", command.as_ref().is_some_and(refers_to_secret)),
        (
            "volumes that are read-only or at an absolute path",
            needs_mount(&task.resources) || task.executor().is_some_and(|own| needs_mount(&own.resources)),
        ),
    ];
    match wishes.iter().find(|(_, wished)| *wished) {
        Some((what, _)) => {
            Err(Invalid(format!("{what} are not supported by the agent's version of Mesolith; upgrade the agent")))
        }
        None => Ok(()),
    }
}

fn is_more_than_a_process(container: &v1::ContainerInfo) -> bool {
    container.r#type() == container_info::Type::Docker
        || container.docker.is_some()
        || container.mesos.as_ref().is_some_and(|own| own.image.is_some())
        || !container.volumes.is_empty()
        || container.hostname.is_some()
        || container.network_infos.iter().any(|network| network.name.is_some())
        || container.linux_info.as_ref().is_some_and(|own| *own != Default::default())
        || container.rlimit_info.as_ref().is_some_and(|own| !own.rlimits.is_empty())
}

fn refers_to_secret(command: &v1::CommandInfo) -> bool {
    let mut variables = command.environment.iter().flat_map(|environment| &environment.variables);
    variables.any(|variable| variable.secret.as_ref().is_some_and(|secret| secret.reference.is_some()))
}

fn needs_mount(resources: &Resources) -> bool {
    let mut volumes = resources.volumes().filter_map(|own| own.disk()?.volume.as_ref());
    volumes.any(|volume| volume.mode() == Mode::Ro || volume.container_path.starts_with('/'))
}
