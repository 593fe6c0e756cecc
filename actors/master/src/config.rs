//! The master's settings.

use std::{collections::BTreeMap, time::Duration};

use mesolith_access::Realm;
use mesolith_model::Node;
use mesolith_wire::v1::MasterInfo;
use uuid::Uuid;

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
    /// Who may reach its routes.
    pub gate: mesolith_runtime::http::Gate,
    /// Whether and where it speaks the v0 protocol.
    pub libprocess: mesolith_libprocess::Settings,
    /// The hooks that `--hooks` chooses.
    pub hooks: mesolith_hooks::Chain,
    /// The registry's file. Without one, the registry is in memory.
    pub registry: Option<std::path::PathBuf>,
    /// Who may share the cluster, and how.
    pub sharing: crate::Sharing,
    /// What becomes of agents that are away.
    pub recovery: Recovery,
    /// What the routes need beside the state.
    pub serving: crate::Serving,
    /// The allocator's settings.
    pub allocator: mesolith_allocator::Config,
}

impl Config {
    /// Describes a master with these settings, to its clients and in ZooKeeper alike.
    pub(crate) fn master_info(&self, id: Uuid) -> MasterInfo {
        MasterInfo { domain: self.sharing.domain.as_ref().map(|own| own.to_wire()), ..self.node.master_info(id) }
    }

    /// Whether a scheduler on either protocol must prove who it is.
    pub(crate) fn authenticates_frameworks(&self) -> bool {
        [Realm::Frameworks, Realm::Drivers].into_iter().any(|realm| self.gate.guard.is_closed(realm))
    }

    /// Whether it keeps some schedulers out, so that no message for an executor may bypass it.
    pub(crate) fn relays_all_messages(&self) -> bool {
        self.authenticates_frameworks() || self.gate.tls.as_ref().is_some_and(|tls| tls.settings().require_client_cert)
    }
}

/// How a master treats agents and frameworks that are away. The defaults are those of the flags.
#[derive(Clone, Debug, PartialEq)]
pub struct Recovery {
    /// `--agent_reregister_timeout`: how long the agents of an earlier master have to come back.
    pub agent_reregister_timeout: Duration,
    /// `--recovery_agent_removal_limit`, from 0 to 1: how many of those may fail to.
    pub agent_removal_limit: f64,
    /// `--agent_removal_rate_limit`, as the time between two agents becoming unreachable.
    pub agent_removal_interval: Duration,
    /// `--allocator_agent_recovery_factor`: where quota is set, offers wait for this part of the agents.
    pub agent_recovery_factor: f64,
    /// `--allocator_recovery_timeout`: how long they wait at most.
    pub allocator_recovery_timeout: Duration,
    /// `--registry_max_agent_count`: how many unreachable agents are remembered, and how many gone ones.
    pub max_agent_count: usize,
    /// `--registry_max_agent_age`: for how long.
    pub max_agent_age: Duration,
    /// `--registry_gc_interval`: how often those that are older are forgotten.
    pub gc_interval: Duration,
}

impl Default for Recovery {
    fn default() -> Self {
        let minutes = |count: u64| Duration::from_secs(60 * count);
        Self {
            agent_reregister_timeout: minutes(10),
            agent_removal_limit: 1.0,
            agent_removal_interval: Duration::ZERO,
            agent_recovery_factor: 0.8,
            allocator_recovery_timeout: minutes(10),
            max_agent_count: 102_400,
            max_agent_age: minutes(14 * 24 * 60),
            gc_interval: minutes(15),
        }
    }
}
