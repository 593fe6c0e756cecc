//! The daemons' settings. The timeouts are short enough to run out within a run, and in the order of their defaults.

use std::{num::NonZeroU32, time::Duration};

use mesolith_hooks::{Chain, Daemon};
use mesolith_model::Node;

use crate::{env::Env, hooks};

pub const SECOND: Duration = Duration::from_secs(1);
const NEVER: Duration = Duration::from_secs(1_000_000);

/// How long the master waits for the first message of a link.
pub const TIME_TO_REGISTER: Duration = Duration::from_secs(2);
/// How long an agent bears its master's silence.
pub const PATIENCE: Duration = Duration::from_secs(6);

pub const ROLES: [&str; 2] = ["dev", "ops"];
/// Those of each agent. A task takes one.
pub const CPUS: usize = 4;

fn node(hostname: String, port: u16) -> Node {
    Node { hostname, address: ([127, 0, 0, 1], port).into() }
}

pub fn hostname(host: usize) -> String {
    format!("host{host}")
}

pub fn master(env: &mut Env) -> mesolith_master::Config {
    mesolith_master::Config {
        node: node("master".into(), 5050),
        cluster: None,
        flags: Default::default(),
        offer_timeout: env.one_in(6).then_some(SECOND * 8),
        agent_ping_timeout: PATIENCE / 2,
        max_agent_ping_timeouts: 1,
        max_completed_frameworks: 1,
        max_completed_tasks_per_framework: 3,
        max_unreachable_tasks_per_framework: 100,
        max_request_size: 1 << 20,
        max_stream_buffer: 1 << 20,
        gate: Default::default(),
        libprocess: Default::default(),
        hooks: hooks::chain(Daemon::Master, env),
        registry: None,
        sharing: mesolith_master::Sharing {
            offer_contention_timeout: env.one_in(4).then_some(SECOND),
            ..Default::default()
        },
        recovery: mesolith_master::Recovery {
            agent_reregister_timeout: SECOND * 8,
            agent_removal_interval: if env.one_in(4) { SECOND * 2 } else { Duration::ZERO },
            allocator_recovery_timeout: SECOND * 8,
            ..Default::default()
        },
        serving: Default::default(),
        allocator: mesolith_allocator::Config {
            allocation_interval: SECOND / 4,
            min_allocatable_resources: Vec::new(),
            filter_gpu_resources: true,
            fair_sharing_excluded_resource_names: Default::default(),
        },
    }
}

pub fn agent(host: usize, hooks: Chain, env: &mut Env) -> mesolith_agent::Config {
    mesolith_agent::Config {
        node: node(hostname(host), 5051),
        work_dir: "/work_dir".into(),
        resources: format!("cpus:{CPUS};mem:100;disk:2;disk(dev):2;ports:[1-{CPUS}]").parse().unwrap(),
        attributes: Default::default(),
        domain: None,
        flags: Default::default(),
        switch_user: false,
        task_path: "/bin".into(),
        local_ip: Some([127, 0, 0, 1].into()),
        executor_environment_variables: Default::default(),
        executor_registration_timeout: SECOND * 6,
        executor_reregistration_timeout: SECOND * 2,
        executor_shutdown_grace_period: SECOND * 2,
        recovery_timeout: NEVER,
        registration_backoff_factor: SECOND,
        max_completed_executors_per_framework: 3,
        executor_stats: mesolith_stats::Config { max_size: 1, max_rate: NonZeroU32::MIN, memory: 1, retention: SECOND },
        executor_stats_poll_interval: NEVER,
        max_request_size: 1 << 20,
        // The small one lets an executor have one task on its way at a time.
        max_stream_buffer: if env.one_in(4) { 8 } else { 1 << 20 },
        gate: Default::default(),
        libprocess: Default::default(),
        credential: Default::default(),
        jwt_secret_key: None,
        hooks,
        recovery: Default::default(),
        collection: Default::default(),
        containers: Default::default(),
    }
}

pub fn providers() -> mesolith_providers::Limits {
    mesolith_providers::Limits { publish_time: SECOND * 4, ..Default::default() }
}
