//! Which parts of a `ContainerInfo` an agent can honour.

use mesolith_wire::v1;

use crate::{Invalid, invalid::refuse};

/// Refuses whatever asks for more than a plain process, which would otherwise run without what it asked for.
pub(super) fn check_supported(container: Option<&v1::ContainerInfo>) -> Result<(), Invalid> {
    let Some(container) = container else { return Ok(()) };
    if super::docker::has_image(container) {
        return super::docker::check(container);
    }
    let wishes = [
        ("volumes", !container.volumes.is_empty()),
        ("host names", container.hostname.is_some()),
        ("named networks", container.network_infos.iter().any(|network| network.name.is_some())),
        ("the settings of 'linux_info'", container.linux_info.as_ref().is_some_and(|set| *set != Default::default())),
        ("rlimits", container.rlimit_info.as_ref().is_some_and(|info| !info.rlimits.is_empty())),
        ("terminals", container.tty_info.is_some()),
    ];
    match wishes.iter().find(|(_, wished)| *wished) {
        Some((what, _)) => refuse!("container: {what} are not supported; a task runs as a plain process"),
        None => Ok(()),
    }
}
