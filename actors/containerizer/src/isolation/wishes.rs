//! Turns what a framework asks for into what the keeper is to do, or says why this agent cannot.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Component, Path},
};

use mesolith_model::container::{self, Source};
use mesolith_wire::v1::{self, linux_info::IpcMode};
use prost::Message;

use super::{
    Config, Isolator,
    cgroups::Limits,
    privileges::{self, Capabilities},
};
use crate::{
    Launch, Streams, Volume,
    protocol::{self, Run},
};

/// What sets a container apart, besides its cgroups.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct Wishes {
    /// The namespaces that it does not share with its parent or the agent, as flags of `clone`.
    #[prost(int32, tag = "1")]
    pub namespaces: i32,
    /// The bytes in a `/dev/shm` of its own. Zero is the kernel's default.
    #[prost(uint64, optional, tag = "2")]
    pub own_shm: Option<u64>,
    #[prost(bool, tag = "3")]
    pub parents_shm: bool,
    #[prost(message, repeated, tag = "4")]
    pub mounts: Vec<Mount>,
    /// The folders of the persistent volumes that it may only read.
    #[prost(bytes = "vec", repeated, tag = "5")]
    pub read_only: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "6")]
    pub rlimits: Vec<v1::r_limit_info::RLimit>,
    #[prost(message, optional, tag = "7")]
    pub capabilities: Option<Capabilities>,
    #[prost(bool, tag = "8")]
    pub no_new_privileges: bool,
    #[prost(uint32, optional, tag = "9")]
    pub oom_score: Option<u32>,
}

/// A volume of a `ContainerInfo`.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct Mount {
    /// Below this folder no link is followed. Without one, `path` is the host's.
    #[prost(bytes = "vec", optional, tag = "1")]
    pub root: Option<Vec<u8>>,
    #[prost(bytes = "vec", tag = "2")]
    pub path: Vec<u8>,
    /// The contents of a file that stands in for `path`.
    #[prost(bytes = "vec", optional, tag = "3")]
    pub secret: Option<Vec<u8>>,
    /// Absolute, or relative to the sandbox.
    #[prost(string, tag = "4")]
    pub target: String,
    #[prost(bool, tag = "5")]
    pub read_only: bool,
    /// Whether a missing path of the host is made.
    #[prost(bool, tag = "6")]
    pub may_create: bool,
}

/// The container within which another is to run, and its persistent volumes.
pub type Surroundings<'a> = Option<(&'a Run, &'a [Volume])>;

/// The limits of a container, unless it shares its parent's.
pub fn limits(config: &Config, launch: &Launch, parent: Surroundings) -> Result<Option<Limits>, String> {
    let shares = linux_info(launch).is_none_or(v1::LinuxInfo::share_cgroups);
    match parent {
        Some(_) if shares || is_visit(launch) => Ok(None),
        Some((run, _)) if run.nesting.is_some() => {
            Err("'share_cgroups' can be false only directly within an executor's container".into())
        }
        _ => Ok(Limits::of(config, &launch.confinement.allowance)),
    }
}

/// `None` for a container that needs nothing.
pub fn wishes(config: &Config, launch: &Launch, parent: Surroundings) -> Result<Option<Box<Wishes>>, String> {
    let (info, linux) = (launch.confinement.info.as_deref(), linux_info(launch));
    if info.is_some_and(|own| own.tty_info.is_some()) && !matches!(launch.confinement.streams, Streams::Terminal(_)) {
        return Err("a terminal is supported only for a nested container".into());
    }
    let mut wishes = Wishes { no_new_privileges: config.has(Isolator::NoNewPrivileges), ..Wishes::default() };
    wishes.limit_privileges(config, info, linux)?;
    let volumes = info.map_or(&[][..], |own| &own.volumes);
    if let Some((run, _)) = parent.filter(|_| is_visit(launch)) {
        if !volumes.is_empty() || linux.is_some_and(|own| own.ipc_mode() == IpcMode::Private) {
            return Err("a check or a session shares its parent's namespaces, and has no volumes of its own".into());
        }
        if !linux.is_some_and(names_capabilities) {
            wishes.capabilities = run.capabilities;
        }
    } else {
        wishes.choose_namespaces(config, linux, parent.is_some())?;
        config.check_volumes(&launch.confinement.volumes)?;
        wishes.read_only = folders(&launch.confinement.volumes, true);
        wishes.mounts = volumes.iter().map(|own| mount(config, launch, parent, own)).collect::<Result<_, _>>()?;
        // A volume that lies within another comes after it.
        wishes.mounts.sort_by_key(|mount| Path::new(&mount.target).components().count());
        wishes.oom_score = oom_score(config, launch);
    }
    Ok((wishes != Wishes::default()).then(|| Box::new(wishes)))
}

/// The folders of the volumes that are read-only, or of those that are not. One that is listed both ways is read-only.
pub fn folders(volumes: &[Volume], read_only: bool) -> Vec<Vec<u8>> {
    let is_read_only = |volume: &Volume| volumes.iter().any(|own| own.read_only && own.folder == volume.folder);
    volumes.iter().filter(|volume| is_read_only(volume) == read_only).map(|volume| bytes(&volume.folder)).collect()
}

fn linux_info(launch: &Launch) -> Option<&v1::LinuxInfo> {
    launch.confinement.info.as_ref()?.linux_info.as_ref()
}

fn is_visit(launch: &Launch) -> bool {
    launch.confinement.parent.as_ref().is_some_and(|parent| parent.is_visit)
}

#[allow(deprecated)]
fn names_capabilities(linux: &v1::LinuxInfo) -> bool {
    linux.capability_info.is_some() || linux.effective_capabilities.is_some() || linux.bounding_capabilities.is_some()
}

fn bytes(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().into()
}

/// When the machine runs out of memory, a container that uses more than it was given is the first to go.
fn oom_score(config: &Config, launch: &Launch) -> Option<u32> {
    let allowance = &launch.confinement.allowance;
    (config.has(Isolator::Memory) && allowance.memory_limit? > allowance.memory).then(|| {
        let machine = rustix::system::sysinfo();
        let part = allowance.memory as f64 / (machine.totalram as f64 * f64::from(machine.mem_unit));
        (1000.0 * (1.0 - part)) as u32
    })
}

impl Wishes {
    fn limit_privileges(
        &mut self,
        config: &Config,
        info: Option<&v1::ContainerInfo>,
        linux: Option<&v1::LinuxInfo>,
    ) -> Result<(), String> {
        if let Some(asked) = info.and_then(|own| own.rlimit_info.as_ref()).filter(|own| !own.rlimits.is_empty()) {
            config.require(Isolator::Rlimits, "an rlimit")?;
            privileges::check_rlimits(&asked.rlimits)?;
            self.rlimits.clone_from(&asked.rlimits);
        }
        if config.has(Isolator::Capabilities) || linux.is_some_and(names_capabilities) {
            config.require(Isolator::Capabilities, "a set of capabilities")?;
            self.capabilities = Capabilities::choose(config, linux)?;
        }
        Ok(())
    }

    fn choose_namespaces(
        &mut self,
        config: &Config,
        linux: Option<&v1::LinuxInfo>,
        is_nested: bool,
    ) -> Result<(), String> {
        let forbidden = |kind| Err(format!("this agent does not let a container share its {kind} namespace"));
        match linux.and_then(|own| own.share_pid_namespace) {
            Some(true) if !is_nested && config.disallow_sharing_pids => return forbidden("pid"),
            Some(true) => {}
            None if !config.has(Isolator::PidNamespace) => {}
            _ => {
                config.require(Isolator::PidNamespace, "a pid namespace of its own")?;
                self.namespaces |= libc::CLONE_NEWPID;
            }
        }
        match linux.map_or(IpcMode::Unknown, v1::LinuxInfo::ipc_mode) {
            IpcMode::ShareParent if !is_nested && config.disallow_sharing_ipc => return forbidden("IPC"),
            IpcMode::ShareParent => self.parents_shm = is_nested && config.has(Isolator::IpcNamespace),
            IpcMode::Private => {
                config.require(Isolator::IpcNamespace, "an IPC namespace of its own")?;
                let asked = linux.and_then(|own| own.shm_size).map(|megabytes| u64::from(megabytes) << 20);
                self.own_shm = Some(asked.or(config.default_shm_size).unwrap_or(0));
                self.namespaces |= libc::CLONE_NEWIPC;
            }
            IpcMode::Unknown if is_nested || !config.has(Isolator::IpcNamespace) => {}
            IpcMode::Unknown => self.namespaces |= libc::CLONE_NEWIPC,
        }
        if config.has(Isolator::Filesystem) {
            self.namespaces |= libc::CLONE_NEWNS;
        }
        Ok(())
    }
}

fn mount(config: &Config, launch: &Launch, parent: Surroundings, volume: &v1::Volume) -> Result<Mount, String> {
    let read_only = volume.mode() == v1::volume::Mode::Ro;
    let mut mount = Mount { target: volume.container_path.clone(), read_only, ..Mount::default() };
    match container::source(volume).map_err(|fault| fault.to_string())? {
        Source::Host(path) => {
            config.require(Isolator::HostPath, "a volume with a path of the host")?;
            let is_plain = !path.components().any(|part| part == Component::ParentDir);
            mount.may_create = is_plain && config.host_path_creation.iter().any(|top| path.starts_with(top));
            mount.path = bytes(path);
        }
        Source::Secret(data) => {
            config.require(Isolator::Secret, "a volume with a secret")?;
            mount.secret = Some(data.into());
        }
        Source::Sandbox(path) => {
            let top = parent.map_or(&*launch.sandbox, |(run, _)| run.anchor().0);
            mount.show(protocol::anchor(&launch.sandbox, top), &launch.confinement.volumes, path);
        }
        Source::ParentSandbox(path) => {
            let (run, volumes) = parent.ok_or("only a nested container can have a volume of its PARENT's sandbox")?;
            mount.show(run.anchor(), volumes, path);
        }
    }
    if mount.root.is_some() {
        config.require(Isolator::SandboxPath, "a volume with a path of a sandbox")?;
    }
    // Any other can be a link.
    if mount.read_only || Path::new(&mount.target).is_absolute() {
        config.require(Isolator::Filesystem, "a volume that is read-only or outside the sandbox")?;
    }
    Ok(mount)
}

impl Mount {
    /// The links in a sandbox are not to be trusted, so a persistent volume is reached by its folder.
    fn show(&mut self, (top, sandbox): (&Path, &Path), volumes: &[Volume], path: &Path) {
        let path = path.strip_prefix(".").unwrap_or(path);
        let within = volumes.iter().find_map(|volume| Some((volume, path.strip_prefix(&volume.mount_point).ok()?)));
        (self.root, self.path) = match within {
            Some((volume, rest)) => (Some(bytes(&volume.folder)), bytes(rest)),
            None => (Some(bytes(top)), bytes(&sandbox.join(path))),
        };
        self.read_only |= within.is_some_and(|(volume, _)| volume.read_only);
    }
}
