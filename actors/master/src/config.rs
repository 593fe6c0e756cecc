//! The master's settings.

use std::{collections::BTreeMap, time::Duration};

use mesolith_model::Node;

/// The master's settings. Most fields are the flag of the same name.
#[derive(Clone, Debug)]
pub struct Config {
    /// The name and address that it advertises.
    pub node: Node,
    /// The cluster's name, for people.
    pub cluster: Option<String>,
    /// The flags as text, for `/state`.
    pub flags: BTreeMap<String, String>,
    /// How long a framework may hold an offer.
    pub offer_timeout: Option<Duration>,
    /// The time between pings to an agent.
    pub agent_ping_timeout: Duration,
    /// How many pings an agent may miss before it is unreachable.
    pub max_agent_ping_timeouts: u32,
    /// How many removed frameworks `/state` shows.
    pub max_completed_frameworks: usize,
    /// How many ended tasks of each framework `/state` shows.
    pub max_completed_tasks_per_framework: usize,
    /// How many unreachable tasks of each framework are remembered.
    pub max_unreachable_tasks_per_framework: usize,
    /// The largest request body, in bytes.
    pub max_request_size: usize,
    /// How many bytes of events may wait for one reader.
    pub max_stream_buffer: usize,
    /// The hooks that `--hooks` chooses.
    pub hooks: mesolith_hooks::Chain,
    /// The registry's file. Without one, the registry is in memory.
    pub registry: Option<std::path::PathBuf>,
    /// Who may share the cluster, and how.
    pub sharing: crate::Sharing,
    /// The allocator's settings.
    pub allocator: mesolith_allocator::Config,
}
