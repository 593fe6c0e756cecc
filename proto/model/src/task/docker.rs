//! The parts of a `ContainerInfo` that need Docker.

use std::{
    collections::BTreeSet,
    path::{Component, Path},
};

use mesolith_wire::v1::{
    self,
    container_info::{DockerInfo, Type, docker_info::Network},
    volume::source,
};

use crate::{Amount, Invalid, Name, Resources, invalid::refuse, quoted};

const LONGEST_IMAGE_NAME: usize = 512;

/// Whether the container runs an image. Its volumes and networks are then checked here.
pub fn has_image(container: &v1::ContainerInfo) -> bool {
    container.r#type() == Type::Docker || container.mesos.as_ref().is_some_and(|mesos| mesos.image.is_some())
}

/// The name of the Docker image that the container runs, as its framework wrote it.
pub fn image_name(container: &v1::ContainerInfo) -> Option<&str> {
    match container.r#type() {
        Type::Docker => Some(&container.docker.as_ref()?.image),
        Type::Mesos => Some(&container.mesos.as_ref()?.image.as_ref()?.docker.as_ref()?.name),
    }
}

/// The mappings of a DOCKER container may use only the ports of the host that are among `resources`.
pub fn check_ports(container: &v1::ContainerInfo, resources: &Resources) -> Result<(), Invalid> {
    let docker = container.docker.iter().filter(|_| container.r#type() == Type::Docker);
    for port in docker.flat_map(|docker| &docker.port_mappings).map(|mapping| u64::from(mapping.host_port)) {
        let holds = |amount: &Amount| {
            let Amount::Ranges(ranges) = amount else { return false };
            let spans = ranges.spans();
            spans.get(spans.partition_point(|(_, last)| *last < port)).is_some_and(|(first, _)| *first <= port)
        };
        if !resources.iter().any(|resource| *resource.name() == Name::PORTS && holds(resource.amount())) {
            refuse!("container: port_mappings: the host_port {port} is not among the task's ports");
        }
    }
    Ok(())
}

/// Checks a container that [has an image](has_image).
pub(super) fn check(container: &v1::ContainerInfo) -> Result<(), Invalid> {
    check_whole(container).map_err(|fault| fault.within("container"))
}

fn check_whole(container: &v1::ContainerInfo) -> Result<(), Invalid> {
    match (container.r#type(), &container.docker) {
        (Type::Docker, Some(docker)) => check_docker(container, docker)?,
        (Type::Docker, None) => refuse!("'docker' is missing: it names the image of a DOCKER container"),
        (Type::Mesos, _) => check_mesos(container)?,
    }
    check_image_name(image_name(container).unwrap_or_default())?;
    if container.linux_info.as_ref().and_then(|linux| linux.seccomp.as_ref()).is_some() {
        refuse!("linux_info: seccomp is not supported");
    }
    for limit in container.rlimit_info.iter().flat_map(|info| &info.rlimits) {
        let is_known = limit.r#type() != v1::r_limit_info::r_limit::Type::Unknown;
        if !is_known || limit.soft.is_some() != limit.hard.is_some() || limit.soft > limit.hard {
            refuse!("rlimit_info: a limit needs a type, and both 'soft' and a 'hard' that is no lower, or neither");
        }
    }
    let within = |volume: &v1::Volume, fault: Invalid| fault.within(quoted(&volume.container_path)).within("volumes");
    container.volumes.iter().try_for_each(|volume| check_volume(volume).map_err(|fault| within(volume, fault)))
}

/// Refuses what cannot name an image. The name becomes part of the path of a request to the daemon.
pub fn check_image_name(name: &str) -> Result<(), Invalid> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:@[]".contains(&byte);
    let is_part = |part: &str| !part.is_empty() && !part.starts_with(['.', ':', '@']) && part.bytes().all(is_allowed);
    if name.len() > LONGEST_IMAGE_NAME || !name.split('/').all(is_part) {
        refuse!("{} is not the name of an image, such as registry.example.com/team/app:1.2", quoted(name));
    }
    Ok(())
}

fn check_mesos(container: &v1::ContainerInfo) -> Result<(), Invalid> {
    let Some(image) = container.mesos.as_ref().and_then(|mesos| mesos.image.as_ref()) else { return Ok(()) };
    if image.r#type() == v1::image::Type::Appc {
        refuse!("Appc images are not supported");
    }
    let Some(docker) = &image.docker else { refuse!("'mesos.image.docker' is missing: it names the image") };
    if docker.config.as_ref().is_some_and(|secret| secret.value.is_none()) {
        refuse!("the 'config' of an image needs a 'value': secrets by reference are not supported");
    }
    if container.network_infos.iter().any(|network| network.name.is_some()) {
        refuse!("named networks (CNI) are not supported; a DOCKER container can join a network of Docker's");
    }
    Ok(())
}

fn check_docker(container: &v1::ContainerInfo, docker: &DockerInfo) -> Result<(), Invalid> {
    if docker.parameters.iter().any(|parameter| parameter.key == "name") {
        refuse!("parameters: \"name\" cannot be set, since the agent names its containers");
    }
    let is_named = matches!(&container.network_infos[..], [network] if network.name.is_some());
    if docker.network() == Network::User && !is_named {
        refuse!("the network USER needs exactly one entry in 'network_infos', with the name of a network of Docker's");
    }
    let is_replaced = docker.parameters.iter().any(|parameter| matches!(&*parameter.key, "net" | "network"));
    let has_address = is_replaced || matches!(docker.network(), Network::Bridge | Network::User);
    if !docker.port_mappings.is_empty() && !has_address {
        refuse!("port_mappings need the network BRIDGE or USER");
    }
    let mut taken = BTreeSet::new();
    for mapping in &docker.port_mappings {
        let protocol = mapping.protocol.as_deref().unwrap_or("tcp").to_ascii_lowercase();
        if !matches!(&*protocol, "tcp" | "udp" | "sctp") {
            refuse!("port_mappings: the protocol {} is none of tcp, udp and sctp", quoted(&protocol));
        }
        let ports = [mapping.host_port, mapping.container_port];
        if let Some(port) = ports.iter().find(|port| !(1..=65535).contains(*port)) {
            refuse!("port_mappings: {port} is not a port from 1 to 65535");
        }
        if !taken.insert((mapping.host_port, protocol)) {
            refuse!("port_mappings: the host_port {} is mapped twice", mapping.host_port);
        }
    }
    Ok(())
}

fn check_volume(volume: &v1::Volume) -> Result<(), Invalid> {
    check_path("container_path", &volume.container_path)?;
    let source = match (&volume.host_path, &volume.source, &volume.image) {
        (.., Some(_)) => refuse!("volumes from images are not supported"),
        (Some(path), None, _) => return check_path("host_path", path),
        (None, Some(source), _) => source,
        _ => refuse!("a volume needs either a 'host_path' or a 'source'"),
    };
    match (source.r#type(), &source.host_path, &source.sandbox_path, &source.docker_volume) {
        (source::Type::HostPath, Some(host), ..) if host.path.starts_with('/') => check_path("path", &host.path),
        (source::Type::HostPath, ..) => refuse!("a HOST_PATH needs a 'host_path' with an absolute path"),
        (source::Type::SandboxPath, _, Some(own), _) if !own.path.starts_with('/') => check_path("path", &own.path),
        (source::Type::SandboxPath, ..) => refuse!("a SANDBOX_PATH needs a 'sandbox_path' with a relative path"),
        (source::Type::DockerVolume, .., Some(named)) if !named.name.is_empty() => Ok(()),
        (source::Type::DockerVolume, ..) => refuse!("a DOCKER_VOLUME needs a 'docker_volume' with a name"),
        (source::Type::Secret, ..) => refuse!("volumes of secrets are not supported"),
        (source::Type::CsiVolume, ..) => refuse!("CSI volumes are not supported"),
        (source::Type::Unknown, ..) => refuse!("the 'source' needs a type"),
    }
}

fn check_path(field: &str, text: &str) -> Result<(), Invalid> {
    let leaves = Path::new(text).is_relative() && Path::new(text).components().any(|part| part == Component::ParentDir);
    if text.is_empty() || text.contains('\0') || leaves {
        refuse!("{field}: {} is neither an absolute path nor one within the sandbox", quoted(text));
    }
    Ok(())
}

#[cfg(test)]
mod tests;
