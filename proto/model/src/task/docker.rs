//! The parts of a `ContainerInfo` that need Docker.

use mesolith_wire::v1::{self, container_info::Type};

/// Whether the container runs an image. Its volumes and networks are then checked here.
pub fn has_image(container: &v1::ContainerInfo) -> bool {
    container.r#type() == Type::Docker || container.mesos.as_ref().is_some_and(|mesos| mesos.image.is_some())
}

/// Checks a container that [has an image](has_image).
pub(super) fn check(_container: &v1::ContainerInfo) -> Result<(), crate::Invalid> {
    crate::invalid::refuse!("container: images are not supported; a task runs as a plain process")
}
