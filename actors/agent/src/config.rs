//! The agent's settings.

use std::{collections::BTreeMap, net::IpAddr, path::PathBuf, time::Duration};

use mesolith_model::{AgentId, Attributes, Domain, ExecutorId, Format, FrameworkId, Node, Resources};
use mesolith_wire::v1;

use crate::Reconfiguration;

/// The agent's settings. Most fields are the flag of the same name.
#[derive(Clone, Debug)]
pub struct Config {
    /// The name and address that it advertises.
    pub node: Node,
    /// Its address on this host, if it knows one. Behind NAT that is not the advertised one.
    pub local_ip: Option<IpAddr>,
    /// Holds sandboxes and stores. It must exist, and the path must be absolute and free of links.
    pub work_dir: PathBuf,
    /// What it offers, given or detected.
    pub resources: Resources,
    /// What it says about itself.
    pub attributes: Attributes,
    /// Where it stands.
    pub domain: Option<Domain>,
    /// The flags as text, for `/state`.
    pub flags: BTreeMap<String, String>,
    /// Runs tasks as the user that they name, not as the agent's.
    pub switch_user: bool,
    /// The `PATH` of tasks and executors, unless they or the next field set another.
    pub task_path: String,
    /// Variables for every task and executor, which these may override.
    pub executor_environment_variables: BTreeMap<String, String>,
    /// How long a new executor may take to subscribe.
    pub executor_registration_timeout: Duration,
    /// How long an executor may take to subscribe again after the agent has restarted.
    pub executor_reregistration_timeout: Duration,
    /// How long an executor may take to exit after SHUTDOWN.
    pub executor_shutdown_grace_period: Duration,
    /// How long the tasks of checkpointing frameworks run on without an agent.
    pub recovery_timeout: Duration,
    /// The longest wait between two attempts to reach the master.
    pub registration_backoff_factor: Duration,
    /// How many ended executors and command tasks of each framework `/state` shows.
    pub max_completed_executors_per_framework: usize,
    /// The bounds on exported statistics.
    pub executor_stats: mesolith_stats::Config,
    /// How often an executor that has asked for it is told to export.
    pub executor_stats_poll_interval: Duration,
    /// The largest request body, in bytes.
    pub max_request_size: usize,
    /// How many bytes of events may wait for one reader.
    pub max_stream_buffer: usize,
    /// What it shows to the master.
    pub credential: mesolith_access::OwnCredential,
    /// Signs the tokens of executors. Without it, an agent that authenticates them makes one and keeps it.
    pub jwt_secret_key: Option<mesolith_access::TokenKey>,
    /// Who may reach its routes.
    pub gate: mesolith_runtime::http::Gate,
    /// Whether and where it speaks the v0 protocol.
    pub libprocess: mesolith_libprocess::Settings,
    /// The hooks that `--hooks` chooses.
    pub hooks: mesolith_hooks::Chain,
    /// What it does with its last run's state.
    pub recovery: Recovery,
    /// When old sandboxes are deleted.
    pub collection: mesolith_containerizer::collector::Policy,
    /// How it runs containers.
    pub containers: Containers,
}

/// How an agent runs containers. By default they are plain processes.
#[derive(Clone, Debug, Default)]
pub struct Containers {
    /// How they are kept apart.
    pub isolation: mesolith_containerizer::isolation::Config,
    /// The fetcher's cache and limits.
    pub fetcher: mesolith_containerizer::fetcher::Config,
    /// Present if the agent runs images.
    pub docker: Option<mesolith_containerizer::docker::Config>,
    /// For tasks and executors that state none.
    pub default_info: Option<v1::ContainerInfo>,
}

/// What an agent does with its last run's state.
#[derive(Clone, Copy, Debug)]
pub struct Recovery {
    /// `--recover=cleanup`: it ends the old tasks and dials no master.
    pub cleans_up: bool,
    /// It refuses to start if any part cannot be read.
    pub strict: bool,
    /// Which changes of its flags it accepts.
    pub reconfiguration: Reconfiguration,
}

impl Default for Recovery {
    fn default() -> Self {
        Self { cleans_up: false, strict: true, reconfiguration: Reconfiguration::Equal }
    }
}

impl Config {
    /// Describes the agent, with the id that it has.
    pub(crate) fn info(&self, id: Option<&AgentId>, format: Format) -> v1::AgentInfo {
        v1::AgentInfo {
            id: id.map(AgentId::to_wire),
            hostname: self.node.hostname.clone(),
            port: Some(self.node.address.port().into()),
            resources: self.resources.to_wire(format, None),
            attributes: self.attributes.as_wire().to_vec(),
            domain: self.domain.as_ref().map(Domain::to_wire),
        }
    }

    /// The folder that holds a sandbox for each run of an executor or command task, and the link `latest`.
    pub(crate) fn runs_dir(&self, agent: &AgentId, framework: &FrameworkId, executor: &ExecutorId) -> PathBuf {
        self.work_dir.join(format!("slaves/{agent}/frameworks/{framework}/executors/{executor}/runs"))
    }
}
