//! Which parts of a `ContainerInfo` an agent can honour.

use std::{
    collections::BTreeSet,
    path::{Component, Path},
};

use mesolith_wire::v1::{
    self, image,
    linux_info::IpcMode,
    mount_propagation,
    volume::source::{Type, sandbox_path},
};

use super::mounts;
use crate::{Invalid, invalid::refuse, quoted};

/// The most volumes of one container.
const MOST_VOLUMES: usize = 256;
const LONGEST_PATH: usize = 4095;

/// What a volume of a container without an image shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source<'a> {
    /// An absolute path of the agent's machine.
    Host(&'a Path),
    /// A path within the container's sandbox.
    Sandbox(&'a Path),
    /// A path within the sandbox of the container in which it is nested.
    ParentSandbox(&'a Path),
    /// A file with these contents.
    Secret(&'a [u8]),
}

/// Refuses what no agent can do. Whether the isolators for the rest are on, only the agent knows.
pub fn check_supported(container: Option<&v1::ContainerInfo>) -> Result<(), Invalid> {
    let Some(container) = container else { return Ok(()) };
    check_common(container).map_err(|fault| fault.within("container"))?;
    if super::docker::has_image(container) {
        return super::docker::check(container);
    }
    check_without_image(container).map_err(|fault| fault.within("container"))
}

fn check_common(container: &v1::ContainerInfo) -> Result<(), Invalid> {
    let seccomp = container.linux_info.as_ref().and_then(|linux| linux.seccomp.as_ref());
    if seccomp.is_some_and(|own| own.profile_name.is_some() || own.unconfined == Some(false)) {
        refuse!("seccomp profiles are not supported");
    }
    let own_image = container.mesos.as_ref().and_then(|mesos| mesos.image.as_ref());
    let mut images = container.volumes.iter().filter_map(|volume| volume.image.as_ref()).chain(own_image);
    if images.any(|own| own.r#type() == image::Type::Appc) {
        refuse!("Appc images are not supported");
    }
    if container.volumes.iter().filter_map(|volume| volume.source.as_ref()).any(|own| own.r#type() == Type::CsiVolume) {
        refuse!("CSI volumes are not supported");
    }
    if container.volumes.len() > MOST_VOLUMES {
        refuse!("it has {} volumes, and may have at most {MOST_VOLUMES}", container.volumes.len());
    }
    container.linux_info.as_ref().map_or(Ok(()), check_linux)
}

#[allow(deprecated)]
fn check_linux(linux: &v1::LinuxInfo) -> Result<(), Invalid> {
    if linux.capability_info.is_some() && linux.effective_capabilities.is_some() {
        refuse!("linux_info: give 'effective_capabilities' or the older 'capability_info', not both");
    }
    if linux.shm_size.is_some() && linux.ipc_mode() != IpcMode::Private {
        refuse!("linux_info: 'shm_size' needs the 'ipc_mode' PRIVATE");
    }
    Ok(())
}

fn check_without_image(container: &v1::ContainerInfo) -> Result<(), Invalid> {
    if container.network_infos.iter().any(|network| network.name.is_some()) {
        refuse!("named networks (CNI) are not supported; without an image a container is on the host's network");
    }
    if container.hostname.is_some() {
        refuse!("a host name is not supported on the host's network");
    }
    if container.tty_info.is_some() {
        refuse!("terminals are not supported for tasks and executors; `mesolith exec -it` opens one in a task");
    }
    let mut taken = BTreeSet::new();
    for volume in &container.volumes {
        let within = |fault: Invalid| fault.within(quoted(&volume.container_path)).within("volumes");
        source(volume).map_err(within)?;
        let place = match Path::new(&volume.container_path) {
            path if path.is_absolute() => plain(&volume.container_path, "container_path").map(Path::to_owned),
            _ => mounts::within_sandbox(&volume.container_path),
        };
        if !taken.insert(place.map_err(within)?) {
            return Err(within(Invalid("another volume has the same container_path".into())));
        }
    }
    Ok(())
}

/// Reads a volume of a container without an image.
pub fn source(volume: &v1::Volume) -> Result<Source<'_>, Invalid> {
    let source = match (&volume.host_path, &volume.image, &volume.source) {
        (Some(path), None, None) if path.starts_with('/') => return host(path),
        (Some(path), None, None) => return relative(path).map(Source::Sandbox),
        (None, Some(_), None) => refuse!("a volume that holds an image is not supported"),
        (None, None, Some(source)) => source,
        _ => refuse!("it needs one of 'host_path', 'image' and 'source'"),
    };
    match (source.r#type(), &source.host_path, &source.sandbox_path, &source.secret) {
        (Type::HostPath, Some(own), ..) => match own.mount_propagation.as_ref().map(v1::MountPropagation::mode) {
            Some(mount_propagation::Mode::Bidirectional) => refuse!("BIDIRECTIONAL propagation is not supported"),
            _ => host(&own.path),
        },
        (Type::SandboxPath, _, Some(own), _) => match own.r#type() {
            sandbox_path::Type::Self_ => relative(&own.path).map(Source::Sandbox),
            sandbox_path::Type::Parent => relative(&own.path).map(Source::ParentSandbox),
            sandbox_path::Type::Unknown => refuse!("the type of a 'sandbox_path' must be SELF or PARENT"),
        },
        (Type::Secret, .., Some(secret)) => match (secret.r#type(), &secret.value, &secret.reference) {
            (v1::secret::Type::Value, Some(value), None) => Ok(Source::Secret(&value.data)),
            (v1::secret::Type::Reference, ..) => refuse!("secrets by reference are not supported"),
            _ => refuse!("a secret needs the type VALUE and a 'value', and no 'reference'"),
        },
        (Type::DockerVolume, ..) => refuse!("a DOCKER_VOLUME is not supported without an image"),
        (Type::CsiVolume, ..) => refuse!("CSI volumes are not supported"),
        _ => refuse!("'source' needs a 'type', and the field of that name"),
    }
}

fn host(text: &str) -> Result<Source<'_>, Invalid> {
    if !text.starts_with('/') || text.len() > LONGEST_PATH || text.contains('\0') {
        refuse!("the path of the host {} must be absolute, and have at most {LONGEST_PATH} bytes", quoted(text));
    }
    Ok(Source::Host(Path::new(text)))
}

fn relative(text: &str) -> Result<&Path, Invalid> {
    if text.starts_with('/') {
        refuse!("the path in the sandbox {} must be relative", quoted(text));
    }
    plain(text, "the path in the sandbox")
}

fn plain<'a>(text: &'a str, what: &str) -> Result<&'a Path, Invalid> {
    let path = Path::new(text);
    if text.len() > LONGEST_PATH || text.contains('\0') || path.components().any(|part| part == Component::ParentDir) {
        refuse!("{what} {} must not hold \"..\" or a NUL character, nor more than {LONGEST_PATH} bytes", quoted(text));
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn check(mut container: Value) -> Result<(), String> {
        container["type"] = json!("MESOS");
        let info = mesolith_wire::json::from_slice(container.to_string().as_bytes()).unwrap().message;
        check_supported(Some(&info)).map_err(|fault| fault.to_string())
    }

    fn volume(place: &str, source: Value) -> Value {
        json!({"volumes": [{"mode": "RW", "container_path": place, "source": source}]})
    }

    fn host(path: &str) -> Value {
        json!({"type": "HOST_PATH", "host_path": {"path": path}})
    }

    #[test]
    fn what_an_isolator_can_do_passes() {
        let parent = json!({"type": "SANDBOX_PATH", "sandbox_path": {"type": "PARENT", "path": "."}});
        let secret = json!({"type": "SECRET", "secret": {"type": "VALUE", "value": {"data": ""}}});
        let linux = json!({"linux_info": {"ipc_mode": "PRIVATE", "shm_size": 1, "seccomp": {"unconfined": true}}});
        for container in [volume("/mnt", host("/srv")), volume("./a/b", parent), volume("key", secret), linux] {
            assert_eq!(check(container), Ok(()));
        }
    }

    #[test]
    fn what_none_can_do_is_named() {
        let outside = json!({"type": "SANDBOX_PATH", "sandbox_path": {"type": "SELF", "path": "a/../.."}});
        let at = |place| json!({"mode": "RO", "container_path": place, "host_path": "/srv"});
        let cases = [
            (json!({"network_infos": [{"name": "overlay"}]}), "(CNI) are not supported"),
            (json!({"linux_info": {"seccomp": {"profile_name": "a"}}}), "seccomp profiles are not supported"),
            (json!({"mesos": {"image": {"type": "APPC", "appc": {"name": "a"}}}}), "Appc images are not supported"),
            (json!({"linux_info": {"shm_size": 1}}), "PRIVATE"),
            (volume("a", json!({"type": "CSI_VOLUME"})), "CSI volumes are not supported"),
            (volume("a", json!({"type": "HOST_PATH"})), "the field of that name"),
            (volume("a", json!({"type": "SECRET", "secret": {"type": "REFERENCE"}})), "by reference"),
            (volume("a", host("srv")), "must be absolute"),
            (volume("/mnt", outside), "must not hold \"..\""),
            (volume("../a", host("/srv")), "within the sandbox"),
            (volume("stdout", host("/srv")), "output"),
            (json!({"volumes": [at("a/"), at("./a")]}), "the same container_path"),
            (json!({"volumes": vec![at("a"); MOST_VOLUMES + 1]}), "at most 256"),
        ];
        for (container, words) in cases {
            let fault = check(container).unwrap_err();
            assert!(fault.starts_with("container: ") && fault.contains(words), "{fault}");
        }
    }
}
