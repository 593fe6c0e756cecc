//! What a container's cgroups hold it to.

use std::io::{self, ErrorKind};

use prost::Message;

use super::{
    CONTROLLED, Cgroups,
    figures::{entry, number},
    read, write,
};
use crate::{Allowance, isolation::Config};

/// The kernel's default period for a quota, in microseconds.
const PERIOD: f64 = 100_000.0;
/// Less memory than this would not even start most programs.
const LEAST_MEMORY: u64 = 32 << 20;
/// The share of a container that has no processors at all.
const TOKEN_CPUS: f64 = 0.1;
/// More processors than any machine has. The kernel refuses a quota that is far larger.
const COUNTLESS_CPUS: f64 = 1e6;

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Limits {
    #[prost(double, tag = "1")]
    cpus: f64,
    #[prost(double, optional, tag = "2")]
    most_cpus: Option<f64>,
    #[prost(uint64, tag = "3")]
    memory: u64,
    #[prost(uint64, optional, tag = "4")]
    most_memory: Option<u64>,
    #[prost(bool, tag = "5")]
    counts_swap: bool,
    #[prost(uint64, optional, tag = "6")]
    most_pids: Option<u64>,
}

impl Limits {
    /// `None` if no isolator would enforce them.
    pub fn of(config: &Config, allowance: &Allowance) -> Option<Self> {
        let cpus = if allowance.cpus > 0.0 { allowance.cpus } else { TOKEN_CPUS };
        let most_memory = allowance.memory_limit.unwrap_or(allowance.memory).max(LEAST_MEMORY);
        CONTROLLED.iter().any(|isolator| config.has(*isolator)).then_some(Self {
            cpus,
            most_cpus: allowance.cpu_limit.or(config.enable_cfs.then_some(cpus)).filter(|most| *most < COUNTLESS_CPUS),
            memory: allowance.memory.max(LEAST_MEMORY),
            most_memory: Some(most_memory).filter(|most| *most < i64::MAX as u64),
            counts_swap: config.limit_swap,
            most_pids: config.pids_limit,
        })
    }
}

impl Cgroups {
    /// Sets the limits, if it has its own. The one on memory is not lowered below what the container is using.
    pub fn limit(&self, limits: &Limits, is_new: bool) -> io::Result<()> {
        if !self.has_own_limits {
            return Ok(());
        }
        let memory = self.memory.as_deref().map(|folder| match self.is_unified {
            true => limit_memory_v2(folder, limits, is_new),
            false => limit_memory_v1(folder, limits, is_new),
        });
        let cpu = self.cpu.as_deref().map(|folder| self.limit_cpu(folder, limits, is_new));
        let pids =
            self.pids.as_ref().zip(limits.most_pids).map(|(own, most)| write(own, "pids.max", &most.to_string()));
        [memory, cpu, pids].into_iter().flatten().collect()
    }

    fn limit_cpu(&self, folder: &str, limits: &Limits, is_new: bool) -> io::Result<()> {
        let scaled = |unit: f64, least, most| ((limits.cpus * unit).round() as u64).clamp(least, most).to_string();
        match self.is_unified {
            true => write(folder, "cpu.weight", &scaled(100.0, 1, 10_000))?,
            false => write(folder, "cpu.shares", &scaled(1024.0, 2, 1 << 18))?,
        }
        match limits.most_cpus.map(|cpus| ((cpus * PERIOD).round() as u64).max(1000).to_string()) {
            // A kernel may have shares without quotas.
            None if is_new || !(read(folder, "cpu.max") + &read(folder, "cpu.cfs_quota_us")).contains('\n') => Ok(()),
            quota if self.is_unified => write(folder, "cpu.max", quota.as_deref().unwrap_or("max")),
            quota => match write(folder, "cpu.cfs_quota_us", quota.as_deref().unwrap_or("-1")) {
                // Version 1 refuses a quota above that of a cgroup further up, which then holds anyway.
                Err(error) if is_new && error.kind() == ErrorKind::InvalidInput => Ok(()),
                outcome => outcome,
            },
        }
    }
}

fn limit_memory_v1(folder: &str, limits: &Limits, is_new: bool) -> io::Result<()> {
    const WITH_SWAP: &str = "memory.memsw.limit_in_bytes";
    // Some kernels have given up soft limits.
    let _ = write(folder, "memory.soft_limit_in_bytes", &limits.memory.to_string());
    let most = limits.most_memory.map_or("-1".into(), |most| most.to_string());
    // The limit with swap may never be below the one without, so it goes first when they rise and last when they fall.
    if limits.counts_swap && !is_new {
        let _ = write(folder, WITH_SWAP, &most);
    }
    let outcome = write(folder, "memory.limit_in_bytes", &most);
    match outcome.and_then(|()| if limits.counts_swap { write(folder, WITH_SWAP, &most) } else { Ok(()) }) {
        Err(error) if error.kind() == ErrorKind::ResourceBusy => Ok(()),
        outcome => outcome,
    }
}

fn limit_memory_v2(folder: &str, limits: &Limits, is_new: bool) -> io::Result<()> {
    write(folder, "memory.low", &limits.memory.to_string())?;
    if is_new {
        write(folder, "memory.oom.group", "1")?;
        if limits.counts_swap {
            write(folder, "memory.swap.max", "0")?;
        }
    }
    match limits.most_memory {
        Some(most) if !is_new && needed_memory(folder) > most => Ok(()),
        most => write(folder, "memory.max", &most.map_or("max".into(), |most| most.to_string())),
    }
}

/// What a cgroup of version 2 uses, less the cache that the kernel can take back.
fn needed_memory(folder: &str) -> u64 {
    let stat = read(folder, "memory.stat");
    let cache = ["active_file", "inactive_file"].into_iter().filter_map(|key| entry(&stat, key)).sum();
    number(folder, "memory.current").unwrap_or(0).saturating_sub(cache)
}
