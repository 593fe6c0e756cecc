//! Turns a launch into the daemon's description of a container. It does no I/O.

mod limits;
mod linux;
mod mounts;
mod parameters;

use std::{
    fmt::Write,
    net::{IpAddr, SocketAddr, UdpSocket},
    path::PathBuf,
};

use bollard::{ClientVersion, models::ContainerCreateBody};
use mesolith_model::{ContainerId, docker::image_name};
use mesolith_wire::v1::{
    self,
    container_info::{DockerInfo, Type, docker_info::Network},
};
use serde_json::{Value, json};

pub use self::{limits::Limits, mounts::Folder};
use super::{
    Config, Logins,
    image::{self, DOCKER_HUB},
};
use crate::{Launch, Streams, Volume, isolation};

/// Holds the work_dir. Sandboxes are mounted by their paths, so no two agents of one daemon can have the same.
pub const OWNER_LABEL: &str = "mesolith.work_dir";
pub const CONTAINER_LABEL: &str = "mesolith.container";
pub const PARENT_LABEL: &str = "mesolith.parent";
/// Lists the limits that parameters have set, which a resize leaves as they are.
pub const FIXED_LABEL: &str = "mesolith.fixed";
/// Holds the address at which the container expects the agent.
pub const DOOR_LABEL: &str = "mesolith.door";

/// All that is the same for every container of an agent.
pub struct Host {
    pub config: Config,
    pub isolation: isolation::Config,
    /// Without links.
    pub work_dir: String,
    pub version: ClientVersion,
    pub has_init: bool,
}

/// What is known of the container in which another is nested.
#[derive(Default)]
pub struct Outer<'a> {
    /// Whether there is one.
    pub exists: bool,
    /// Its name, if it is one of Docker's.
    pub name: Option<String>,
    pub volumes: &'a [Volume],
}

/// A container to create.
pub struct Plan {
    pub name: String,
    pub image: String,
    pub forces_pull: bool,
    /// The credentials that came with the image.
    pub logins: Logins,
    pub is_mesos: bool,
    pub user: Option<String>,
    /// The outermost sandbox, and the path from that to its own.
    pub sandbox: (PathBuf, PathBuf),
    /// The sources of volumes that may have to be made.
    pub folders: Vec<Folder>,
    /// The agent's address, if the container's network does not lead there.
    pub unreachable_agent: Option<SocketAddr>,
    pub body: ContainerCreateBody,
}

/// Docker's name for a container. Tools that were made for Mesos know the prefix.
pub fn name_of(id: &ContainerId) -> String {
    id.as_str().bytes().fold("mesos-".into(), |mut name: String, byte| {
        match byte.is_ascii_alphanumeric() || b".-".contains(&byte) {
            true => name.push(byte.into()),
            false => _ = write!(name, "_{byte:02x}"),
        }
        name
    })
}

impl Plan {
    pub fn new(launch: &Launch, info: &v1::ContainerInfo, outer: &Outer, host: &Host) -> Result<Self, String> {
        check(launch, info, outer)?;
        let docker = info.docker.as_ref().filter(|_| info.r#type() == Type::Docker);
        let wanted = info.mesos.as_ref().and_then(|mesos| mesos.image.as_ref()).filter(|_| docker.is_none());
        let mut image = image_name(info).unwrap_or_default().to_owned();
        if let (None, None, Some(registry)) = (docker, image::registry(&image), &host.config.registry) {
            image = format!("{registry}/{image}");
        }
        let (name, limits) = (name_of(&launch.container), Limits::of(&launch.confinement.allowance, &host.isolation));

        // `Env` is an object and `Endpoint` stands apart until `finish`, so that parameters can replace their parts.
        let mut body = json!({"Image": image, "Hostname": info.hostname, "HostConfig": {"NetworkMode": "host"}});
        describe_process(launch, &name, &host.config, &mut body);
        linux::describe(info, outer, &host.isolation, &mut body["HostConfig"])?;
        let folders = mounts::describe(launch, info, outer, host, &mut body["HostConfig"])?;
        match docker {
            Some(docker) => describe_docker(info, docker, &host.config, &mut body)?,
            None => describe_mesos(outer, host, &mut body),
        }
        body["Labels"][FIXED_LABEL] = json!(limits.complete(&mut body["HostConfig"]));
        body["Labels"][OWNER_LABEL] = json!(host.work_dir);
        body["Labels"][CONTAINER_LABEL] = json!(launch.container.as_str());
        body["Labels"][PARENT_LABEL] =
            json!(launch.confinement.parent.as_ref().map_or("", |own| own.container.as_str()));
        body["Labels"][DOOR_LABEL] = json!("");
        let unreachable_agent = settle_network(&mut body);
        Ok(Self {
            forces_pull: docker.is_some_and(DockerInfo::force_pull_image) || wanted.is_some_and(|own| !own.cached()),
            logins: logins(wanted.and_then(|own| own.docker.as_ref()), &image)?,
            is_mesos: docker.is_none(),
            user: launch.user.clone(),
            sandbox: mounts::anchor(&launch.sandbox),
            body: finish(body, limits)?,
            name,
            image,
            folders,
            unreachable_agent,
        })
    }
}

fn check(launch: &Launch, info: &v1::ContainerInfo, outer: &Outer) -> Result<(), String> {
    let allowance = &launch.confinement.allowance;
    if outer.exists && allowance.memory == 0 && allowance.cpus == 0.0 {
        return Err(
            "with an image it cannot share its parent's cgroups: it needs 'share_cgroups' false, and resources".into(),
        );
    }
    if info.tty_info.is_some() {
        return Err("terminals are not supported for tasks and executors; `mesolith exec -it` opens one".into());
    }
    Ok(())
}

fn describe_process(launch: &Launch, name: &str, config: &Config, body: &mut Value) {
    let skipped = usize::from(!launch.program.is_empty());
    if !launch.program.is_empty() {
        body["Entrypoint"] = json!([launch.program]);
    }
    if launch.argv.len() > skipped {
        body["Cmd"] = json!(launch.argv[skipped..]);
    }
    body["Env"] = launch.environment.iter().cloned().collect();
    body["Env"]["MESOS_CONTAINER_NAME"] = json!(name);
    for variable in ["MESOS_SANDBOX", "MESOS_DIRECTORY"] {
        body["Env"][variable] = json!(config.sandbox_directory);
    }
    let streams = &launch.confinement.streams;
    let has_input = matches!(streams, Streams::Pipes { .. } | Streams::Terminal(_));
    (body["OpenStdin"], body["StdinOnce"]) = (json!(has_input), json!(has_input));
    body["Tty"] = json!(matches!(streams, Streams::Terminal(_)));
}

/// With an init process, signals act as they do on a task without an image.
fn describe_mesos(outer: &Outer, host: &Host, body: &mut Value) {
    if host.has_init && body["HostConfig"]["PidMode"].is_null() {
        body["HostConfig"]["Init"] = json!(true);
        body["Env"]["TINI_KILL_PROCESS_GROUP"] = json!("1");
    }
    if let Some(name) = &outer.name {
        body["HostConfig"]["NetworkMode"] = json!(format!("container:{name}"));
    }
}

fn describe_docker(
    info: &v1::ContainerInfo,
    docker: &DockerInfo,
    config: &Config,
    body: &mut Value,
) -> Result<(), String> {
    let joined = info.network_infos.first().filter(|_| docker.network() == Network::User);
    let network = joined.map_or(docker.network().as_str_name().to_ascii_lowercase(), |own| own.name().into());
    body["HostConfig"]["NetworkMode"] = json!(network);
    body["HostConfig"]["Privileged"] = json!(docker.privileged());
    for address in joined.iter().flat_map(|own| &own.ip_addresses).filter_map(|own| own.ip_address.as_ref()) {
        parameters::apply(if address.contains(':') { "ip6" } else { "ip" }, address, body)?;
    }
    for mapping in &docker.port_mappings {
        let protocol = mapping.protocol.as_deref().unwrap_or("tcp").to_ascii_lowercase();
        parameters::apply("publish", &format!("{}:{}/{protocol}", mapping.host_port, mapping.container_port), body)?;
    }
    docker.parameters.iter().try_for_each(|parameter| parameters::apply(&parameter.key, &parameter.value, body))?;
    if !docker.parameters.iter().any(|parameter| parameter.key.starts_with("dns")) {
        let defaults = config.dns.of(body["HostConfig"]["NetworkMode"].as_str().unwrap_or_default());
        defaults.iter().try_for_each(|(key, value)| parameters::apply(key, value, body))?;
    }
    Ok(())
}

/// Returns the agent's address, if that is on a loopback which the container does not share.
fn settle_network(body: &mut Value) -> Option<SocketAddr> {
    let mut network = body["HostConfig"]["NetworkMode"].as_str().unwrap_or_default().to_owned();
    if network == "default" {
        network = "bridge".into();
        body["HostConfig"]["NetworkMode"] = json!(network);
    }
    if !body["Endpoint"].is_null() {
        body["NetworkingConfig"]["EndpointsConfig"][&network] = body["Endpoint"].take();
    }
    if network == "host" {
        return None;
    }
    // A driver cannot listen on an address of the host there.
    let is_hosts = |ip: IpAddr| !ip.is_unspecified() && UdpSocket::bind((ip, 0)).is_ok();
    if body["Env"]["LIBPROCESS_IP"].as_str().is_some_and(|ip| ip.parse().is_ok_and(is_hosts)) {
        body["Env"].as_object_mut()?.remove("LIBPROCESS_IP");
    }
    let agent: SocketAddr = body["Env"]["MESOS_AGENT_ENDPOINT"].as_str()?.parse().ok()?;
    (agent.ip().is_loopback() && network != "none" && !network.starts_with("container:")).then_some(agent)
}

fn finish(mut body: Value, limits: Limits) -> Result<ContainerCreateBody, String> {
    let entry = |(name, value): (&String, &Value)| format!("{name}={}", value.as_str().unwrap_or_default());
    body["Env"] = body["Env"].as_object().into_iter().flatten().map(entry).collect();
    let mut body: ContainerCreateBody = serde_json::from_value(body).map_err(|error| format!("parameters: {error}"))?;
    let settings = body.host_config.get_or_insert_default();
    if let Some(memory) = settings.memory.filter(|memory| *memory > 0) {
        settings.memory_swap.get_or_insert(limits.with_swap(memory));
        settings.memory_reservation = settings.memory_reservation.min(Some(memory));
    }
    Ok(body)
}

#[allow(deprecated)]
fn logins(wanted: Option<&v1::image::Docker>, image: &str) -> Result<Logins, String> {
    let secret = wanted.and_then(|own| own.config.as_ref()?.value.as_ref());
    match (secret, wanted.and_then(|own| own.credential.as_ref())) {
        (Some(secret), _) => Logins::parse(&secret.data).map_err(|fault| format!("the 'config' of its image: {fault}")),
        (None, Some(credential)) => {
            let registry = image::registry(image).unwrap_or(DOCKER_HUB);
            Ok(Logins::of_one(registry, &credential.principal, credential.secret.as_deref()))
        }
        (None, None) => Ok(Logins::default()),
    }
}

#[cfg(test)]
pub(super) mod tests;
