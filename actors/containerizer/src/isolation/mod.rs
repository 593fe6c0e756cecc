//! Cgroups, namespaces, mounts and limits.
//!
//! The agent checks at its start that the machine can do what the [`Config`] asks, and turns each launch into *wishes*.
//! The keeper makes the container's cgroups, and the new process does the rest before it becomes the program.

pub(crate) mod cgroups;
pub(crate) mod disk;
pub(crate) mod enclosure;
pub(crate) mod host;
pub(crate) mod init;
mod mounts;
pub(crate) mod privileges;
pub(crate) mod wishes;

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use mesolith_wire::v1;

use crate::Volume;

/// One means of isolation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isolator {
    /// Shares and quota of the processors.
    Cpu,
    /// A limit on memory.
    Memory,
    /// A limit on processes and threads.
    Pids,
    /// A pid namespace for each container.
    PidNamespace,
    /// An IPC namespace for each container.
    IpcNamespace,
    /// A mount namespace for each container.
    Filesystem,
    /// Volumes that show a path of the host.
    HostPath,
    /// Volumes that show a path of the container's sandbox, or its parent's.
    SandboxPath,
    /// Volumes that hold a secret.
    Secret,
    /// POSIX resource limits.
    Rlimits,
    /// Linux capabilities.
    Capabilities,
    /// No program gains privileges by being run.
    NoNewPrivileges,
    /// Measures sandboxes and persistent volumes.
    Disk,
}

/// What each name in `--isolation` turns on. The first name that has an isolator alone is that isolator's own.
const NAMES: &[(&str, &[Isolator])] = {
    use Isolator::*;
    &[
        ("cgroups/cpu", &[Cpu]),
        ("cgroups/mem", &[Memory]),
        ("cgroups/pids", &[Pids]),
        ("cgroups/all", &[Cpu, Memory, Pids]),
        ("namespaces/pid", &[PidNamespace]),
        ("namespaces/ipc", &[IpcNamespace]),
        ("filesystem/linux", &[Filesystem]),
        ("volume/host_path", &[HostPath]),
        ("volume/sandbox_path", &[SandboxPath]),
        ("volume/secret", &[Secret]),
        ("posix/rlimits", &[Rlimits]),
        ("linux/capabilities", &[Capabilities]),
        ("linux/nnp", &[NoNewPrivileges]),
        ("disk/du", &[Disk]),
        ("posix/cpu", &[]),
        ("posix/mem", &[]),
        ("filesystem/posix", &[]),
        ("environment_secret", &[]),
        ("docker/runtime", &[]),
        ("docker/volume", &[]),
        ("cgroups", &[Cpu, Memory]),
        ("posix/disk", &[Disk]),
        ("process", &[]),
    ]
};

impl Isolator {
    /// Reads the names in `--isolation`, and adds the isolators that those imply.
    pub fn parse_list(text: &str) -> Result<BTreeSet<Self>, String> {
        let mut all = BTreeSet::new();
        for name in text.split([',', '\n']).map(str::trim).filter(|name| !name.is_empty()) {
            let Some((_, isolators)) = NAMES.iter().find(|(known, _)| *known == name) else {
                let known: Vec<_> = NAMES.iter().map(|(name, _)| *name).collect();
                return Err(format!("the isolator {name:?} is not supported; these are: {}", known.join(", ")));
            };
            all.extend(*isolators);
        }
        if all.iter().any(|own: &Self| own.needs_mounts()) {
            all.extend([Self::Filesystem, Self::HostPath, Self::SandboxPath]);
        }
        Ok(all)
    }

    /// Its name in `--isolation`.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, isolators)| *isolators == [self]).map_or("", |(name, _)| name)
    }

    /// Whether it works only in a mount namespace, and so only with the `linux` launcher.
    pub fn needs_mounts(self) -> bool {
        matches!(self, Self::PidNamespace | Self::IpcNamespace | Self::Filesystem | Self::HostPath | Self::Secret)
    }
}

/// The agent's settings for isolation. The default isolates nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// What is turned on.
    pub isolators: BTreeSet<Isolator>,
    /// Whether a cgroup holds the processes of each container even if no isolator needs one.
    pub linux_launcher: bool,
    /// Where cgroups are mounted.
    pub cgroups_hierarchy: PathBuf,
    /// The cgroup that holds those of all containers, relative to the agent's own.
    pub cgroups_root: PathBuf,
    /// How long the end of a container is held back while its processes refuse to die.
    pub destroy_timeout: Duration,
    /// Whether a container without a limit on processors is held to its share.
    pub enable_cfs: bool,
    /// Whether swap counts towards the limit on memory.
    pub limit_swap: bool,
    /// The most processes and threads in a container.
    pub pids_limit: Option<u64>,
    /// The size of a private `/dev/shm` that states none, in bytes.
    pub default_shm_size: Option<u64>,
    /// Whether a container that asks for the agent's pid namespace fails.
    pub disallow_sharing_pids: bool,
    /// Likewise for its IPC namespace.
    pub disallow_sharing_ipc: bool,
    /// Below these, the missing folder of a host volume is made.
    pub host_path_creation: Vec<PathBuf>,
    /// The capabilities of a container that names none.
    pub effective_capabilities: Option<v1::CapabilityInfo>,
    /// The most capabilities that a container can have.
    pub bounding_capabilities: Option<v1::CapabilityInfo>,
    /// The pause between two measurements of all sandboxes.
    pub disk_watch_interval: Duration,
    /// Whether a container that outgrows its disk is killed.
    pub enforce_disk_quota: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            isolators: BTreeSet::new(),
            linux_launcher: false,
            cgroups_hierarchy: "/sys/fs/cgroup".into(),
            cgroups_root: "mesos".into(),
            destroy_timeout: Duration::from_secs(60),
            enable_cfs: false,
            limit_swap: false,
            pids_limit: None,
            default_shm_size: None,
            disallow_sharing_pids: false,
            disallow_sharing_ipc: false,
            host_path_creation: Vec::new(),
            effective_capabilities: None,
            bounding_capabilities: None,
            disk_watch_interval: Duration::from_secs(15),
            enforce_disk_quota: false,
        }
    }
}

impl Config {
    /// Whether the isolator is on.
    pub fn has(&self, isolator: Isolator) -> bool {
        self.isolators.contains(&isolator)
    }

    /// Whether a container can be given these persistent volumes. The error is for the task's owner to read.
    pub fn check_volumes(&self, volumes: &[Volume]) -> Result<(), String> {
        match volumes.iter().any(|volume| volume.read_only) {
            true => self.require(Isolator::Filesystem, "a read-only volume"),
            false => Ok(()),
        }
    }

    fn require(&self, isolator: Isolator, wish: &str) -> Result<(), String> {
        match self.has(isolator) {
            true => Ok(()),
            false => Err(format!("{wish} is not supported on this agent: its --isolation lacks {}", isolator.name())),
        }
    }

    fn uses_cgroups(&self) -> bool {
        let needs_one = |own: &Isolator| own.needs_mounts() || cgroups::CONTROLLED.contains(own);
        self.linux_launcher || self.isolators.iter().any(needs_one)
    }
}

#[cfg(test)]
mod tests {
    use super::{Isolator::*, *};

    #[test]
    fn names_are_read_with_what_they_imply_and_an_unknown_one_is_named() {
        assert_eq!(Isolator::parse_list("posix/cpu, posix/mem,"), Ok([].into()));
        assert_eq!(Isolator::parse_list("cgroups\nposix/disk"), Ok([Cpu, Memory, Disk].into()));
        assert_eq!(Isolator::parse_list("volume/secret"), Ok([Secret, Filesystem, HostPath, SandboxPath].into()));
        assert!(Isolator::parse_list("cgroups/cpu,network/cni").unwrap_err().contains("\"network/cni\" is not supp"));
        assert_eq!((Disk.name(), Memory.name()), ("disk/du", "cgroups/mem"));
    }
}
