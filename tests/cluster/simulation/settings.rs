//! The daemons' settings. No timeout runs out unless a step lets much time pass.

use std::{num::NonZeroU32, time::Duration};

use mesolith_model::Node;

const SECOND: Duration = Duration::from_secs(1);
const NEVER: Duration = Duration::from_secs(1_000_000);

fn node(port: u16) -> Node {
    Node { hostname: "localhost".into(), address: ([127, 0, 0, 1], port).into() }
}

pub fn master() -> mesolith_master::Config {
    mesolith_master::Config {
        node: node(5050),
        cluster: None,
        flags: Default::default(),
        offer_timeout: None,
        agent_ping_timeout: NEVER,
        max_agent_ping_timeouts: 1,
        max_completed_frameworks: 1,
        max_completed_tasks_per_framework: 3,
        max_unreachable_tasks_per_framework: 3,
        max_request_size: 1 << 20,
        max_stream_buffer: 1 << 20,
        hooks: Default::default(),
        registry: None,
        sharing: Default::default(),
        recovery: Default::default(),
        serving: Default::default(),
        allocator: mesolith_allocator::Config {
            allocation_interval: SECOND,
            min_allocatable_resources: Vec::new(),
            filter_gpu_resources: true,
            fair_sharing_excluded_resource_names: Default::default(),
        },
    }
}

pub fn agent() -> mesolith_agent::Config {
    mesolith_agent::Config {
        node: node(5051),
        work_dir: "/work_dir".into(),
        resources: "cpus:16".parse().unwrap(),
        attributes: Default::default(),
        domain: None,
        flags: Default::default(),
        switch_user: false,
        task_path: "/bin".into(),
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
        max_stream_buffer: 1 << 20,
        hooks: Default::default(),
        recovery: Default::default(),
        collection: Default::default(),
    }
}
