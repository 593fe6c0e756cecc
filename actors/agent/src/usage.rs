//! What each running container uses, and what it was given.

use std::sync::OnceLock;

use actix::{MailboxError, WeakRecipient};
use mesolith_containerizer::{
    docker,
    usage::{Measure, Usage},
};
use mesolith_model::Name;
use mesolith_wire::v1;

use crate::{Config, state::snapshot::Occupant};

/// The containerizer, once it has started.
pub(crate) type Meter = OnceLock<WeakRecipient<Measure>>;

pub(crate) struct Measured {
    pub occupant: Occupant,
    pub status: v1::ContainerStatus,
    pub statistics: v1::ResourceStatistics,
}

pub(crate) async fn measure(all: Vec<Occupant>, meter: &Meter, config: &Config) -> Result<Vec<Measured>, MailboxError> {
    let meter = meter.get().and_then(WeakRecipient::upgrade).ok_or(MailboxError::Closed)?;
    let usages = meter.send(Measure(all.iter().map(|own| own.subject.clone()).collect())).await?;
    let measured = all.into_iter().zip(usages).map(|(occupant, usage)| Measured {
        status: v1::ContainerStatus {
            container_id: Some(occupant.address.to_wire()),
            executor_pid: Some(occupant.subject.pid).filter(|pid| *pid != 0),
            network_infos: occupant.networks.clone(),
            ..Default::default()
        },
        statistics: statistics(&usage, &occupant, config),
        occupant,
    });
    Ok(measured.collect())
}

/// A limit that no cgroup holds is the one that the tasks state, or else their request. An infinite one is all that the
/// agent has.
fn statistics(
    usage: &Usage,
    Occupant { allowance, subject, has_image, .. }: &Occupant,
    config: &Config,
) -> v1::ResourceStatistics {
    let (mut statistics, total) = (usage.statistics(), |name| config.resources.quantity(&name).to_f64());
    let cpus = allowance.cpu_limit.map(|limit| if limit.is_finite() { limit } else { total(Name::CPUS) });
    let memory =
        allowance.memory_limit.map(|limit| if limit < u64::MAX { limit } else { (total(Name::MEM) as u64) << 20 });
    statistics.cpus_limit.get_or_insert(cpus.unwrap_or(allowance.cpus));
    statistics.mem_limit_bytes.get_or_insert(memory.unwrap_or(allowance.memory));
    statistics.cpus_soft_limit = Some(allowance.cpus);
    statistics.mem_soft_limit_bytes = Some(allowance.memory);
    if *has_image {
        docker::traffic(subject.pid, &mut statistics);
    }
    statistics
}
