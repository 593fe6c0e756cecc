//! What a container may use and see.

use std::path::PathBuf;

use mesolith_model::ContainerId;
use mesolith_wire::v1;

/// All that sets a container apart from a plain process. The default is a plain process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Confinement {
    /// What its framework has asked for. The checks of `mesolith_model` have passed it.
    pub info: Option<Box<v1::ContainerInfo>>,
    /// What it may use.
    pub allowance: Allowance,
    /// The container within which it runs. It joins that one's cgroups and namespaces as `info` says, and ends with it.
    pub parent: Option<Parent>,
    /// Its persistent volumes, which the agent links into the sandbox.
    pub volumes: Vec<Volume>,
    /// Where its standard streams lead.
    pub streams: Streams,
    /// Its program only attends a container that runs elsewhere. It runs as the agent's user without isolation, and gets
    /// SIGUSR1 in place of SIGKILL.
    pub stands_in: bool,
    /// The user whom its sandbox is to be [labelled](crate::ownership) with, since it does not run as that user.
    pub label: Option<String>,
}

/// The resources of a container, with those of its tasks. Zero means that it has none of a kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allowance {
    /// Its share of the processors.
    pub cpus: f64,
    /// Memory, in bytes.
    pub memory: u64,
    /// Room in its sandbox, in bytes.
    pub disk: u64,
    /// The most processors that it may use, if its tasks state `limits`. It may be infinite.
    pub cpu_limit: Option<f64>,
    /// Likewise for memory, where `u64::MAX` is infinite.
    pub memory_limit: Option<u64>,
}

/// A running container in which another is nested.
#[derive(Clone, Debug, PartialEq)]
pub struct Parent {
    /// Which.
    pub container: ContainerId,
    /// The nested one is a check or a debugging session: it shares all of the parent's namespaces and cgroups, and
    /// its `sandbox` is the parent's, in which nothing is made.
    pub is_visit: bool,
}

/// A persistent volume that a container uses.
#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    /// Its folder on the agent.
    pub folder: PathBuf,
    /// Where it appears, relative to the sandbox.
    pub mount_point: PathBuf,
    /// Whether the container may only read it.
    pub read_only: bool,
    /// Its size, in bytes.
    pub size: u64,
}

/// Where a container's standard streams lead.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Streams {
    /// No input, and output to the files `stdout` and `stderr` in its sandbox.
    #[default]
    Sandbox,
    /// No input, and no output.
    Nowhere,
    /// Named pipes, whose other ends the agent holds open.
    Pipes {
        /// Its input.
        stdin: PathBuf,
        /// Its output.
        stdout: PathBuf,
        /// Its errors.
        stderr: PathBuf,
    },
    /// A pseudo-terminal below `/dev/pts`, whose master the agent holds. It becomes the controlling terminal.
    Terminal(PathBuf),
}

/// A limit that a container has gone over.
#[derive(Clone, Debug, PartialEq)]
pub struct Limitation {
    /// Which.
    pub kind: Limit,
    /// The most that it used, in bytes.
    pub used: u64,
    /// The limit and the use, for the task's owner to read.
    pub message: String,
}

/// A kind of limit for which a container is killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// Its memory.
    Memory,
    /// The room in its sandbox, or in a volume.
    Disk,
}
