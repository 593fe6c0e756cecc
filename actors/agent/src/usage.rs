//! What each running container uses, and what it was given.

use std::{sync::Arc, time::UNIX_EPOCH};

use mesolith_containerizer::usage::{self, Usage};
use mesolith_model::{Framework, Name, Resources};
use mesolith_wire::v1;

use crate::state::snapshot::{ContainerView, Snapshot};

pub(crate) struct Measured {
    pub framework: Arc<Framework>,
    pub container: Arc<ContainerView>,
    pub status: v1::ContainerStatus,
    pub statistics: v1::ResourceStatistics,
}

/// Blocks for one walk of `/proc`.
pub(crate) fn measure(snapshot: &Snapshot) -> Vec<Measured> {
    let all = snapshot.frameworks.iter().flat_map(|own| own.containers.iter().map(move |view| (&own.spec, view)));
    let running: Vec<_> =
        all.filter_map(|(spec, view)| Some((spec, view, view.pid?, snapshot.sandbox(view)?))).collect();
    let usages =
        usage::measure(&running.iter().map(|(.., pid, sandbox)| (*pid, sandbox.as_path())).collect::<Vec<_>>());
    let measured = running.into_iter().zip(usages).map(|((framework, container, pid, _), usage)| Measured {
        framework: framework.clone(),
        container: container.clone(),
        status: v1::ContainerStatus {
            container_id: Some(container.facts.id.to_wire()),
            executor_pid: Some(pid),
            ..Default::default()
        },
        statistics: statistics(usage, &container.resources()),
    });
    measured.collect()
}

fn statistics(usage: Usage, given: &Resources) -> v1::ResourceStatistics {
    let memory = Some((given.quantity(&Name::MEM).to_f64() * f64::from(1 << 20)) as u64);
    v1::ResourceStatistics {
        timestamp: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
        processes: Some(usage.processes),
        threads: Some(usage.threads),
        cpus_user_time_secs: Some(usage.user_time.as_secs_f64()),
        cpus_system_time_secs: Some(usage.system_time.as_secs_f64()),
        cpus_soft_limit: Some(given.quantity(&Name::CPUS).to_f64()),
        mem_rss_bytes: Some(usage.resident),
        mem_limit_bytes: memory,
        mem_soft_limit_bytes: memory,
        ..Default::default()
    }
}
