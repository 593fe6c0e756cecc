//! What the kernel has counted in a container's cgroups.

use mesolith_wire::v1;

use super::{Cgroups, read};
use crate::protocol::OutOfMemory;

/// Version 1 shows "no limit" as a number above this.
const ENDLESS: u64 = 1 << 62;

/// The number in a file. `max` and `-1` are none.
pub(super) fn number(folder: &str, file: &str) -> Option<u64> {
    read(folder, file).trim().parse().ok().filter(|number| *number < ENDLESS)
}

/// The number in the line that starts with `key`.
pub(super) fn entry(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
}

/// How many processes the kernel has killed for lack of memory, on the whole machine.
pub fn oom_kills() -> Option<u64> {
    entry(&read("/proc", "vmstat"), "oom_kill")
}

/// A size as messages give it.
pub fn megabytes(bytes: u64) -> String {
    format!("{}MB", (bytes as f64 / f64::from(1 << 20) * 10.0).round() / 10.0)
}

impl Cgroups {
    pub fn limits_memory(&self) -> bool {
        self.has_own_limits && self.memory.is_some()
    }

    /// Whether a process has been killed for lack of memory, in the cgroup that limits this container.
    pub fn out_of_memory(&self) -> Option<OutOfMemory> {
        let folder = self.memory.as_deref()?;
        let counts = |text: &str, key| entry(text, key).is_some_and(|count| count > 0);
        let (happened, limit, peak) = if self.is_unified {
            // `memory.events` also counts nested containers that have gone over limits of their own.
            let own = read(folder, "memory.events.local");
            let below = || counts(&own, "oom") && counts(&read(folder, "memory.events"), "oom_kill");
            (counts(&own, "oom_kill") || below(), "memory.max", "memory.peak")
        } else {
            let own = read(folder, "memory.oom_control");
            (counts(&own, "oom_kill"), "memory.limit_in_bytes", "memory.max_usage_in_bytes")
        };
        happened.then(|| {
            let limit = number(folder, limit);
            OutOfMemory { limit, peak: number(folder, peak).or(limit).unwrap_or(0) }
        })
    }

    /// Puts the figures that it has in place of those in `all`.
    pub fn measure(&self, all: &mut v1::ResourceStatistics) {
        if self.is_unified {
            self.measure_v2(all);
        } else if self.has_own_limits {
            self.measure_v1(all);
        }
    }

    fn measure_v1(&self, all: &mut v1::ResourceStatistics) {
        if let Some(folder) = &self.cpuacct {
            let (stat, second) = (read(folder, "cpuacct.stat"), rustix::param::clock_ticks_per_second() as f64);
            let seconds = |key| entry(&stat, key).map(|ticks| ticks as f64 / second);
            all.cpus_user_time_secs = seconds("user").or(all.cpus_user_time_secs);
            all.cpus_system_time_secs = seconds("system").or(all.cpus_system_time_secs);
        }
        if let Some(folder) = &self.cpu {
            let quota = number(folder, "cpu.cfs_quota_us").zip(number(folder, "cpu.cfs_period_us"));
            throttling(all, quota, &read(folder, "cpu.stat"), "throttled_time", 1e9);
        }
        if let Some(folder) = &self.memory {
            let keys = ["total_rss", "total_cache", "total_mapped_file", "total_unevictable"];
            let stat = read(folder, "memory.stat");
            memory(all, keys.map(|key| entry(&stat, key)));
            all.mem_swap_bytes = entry(&stat, "total_swap");
            all.mem_total_bytes = number(folder, "memory.usage_in_bytes");
            all.mem_total_memsw_bytes = number(folder, "memory.memsw.usage_in_bytes");
            all.mem_kmem_usage_bytes = number(folder, "memory.kmem.usage_in_bytes");
            all.mem_limit_bytes = number(folder, "memory.limit_in_bytes");
        }
    }

    fn measure_v2(&self, all: &mut v1::ResourceStatistics) {
        let stat = read(&self.tree, "cpu.stat");
        let seconds = |key| entry(&stat, key).map(|microseconds| microseconds as f64 / 1e6);
        all.cpus_user_time_secs = seconds("user_usec").or(all.cpus_user_time_secs);
        all.cpus_system_time_secs = seconds("system_usec").or(all.cpus_system_time_secs);
        if let Some(folder) = self.cpu.as_ref().filter(|_| self.has_own_limits) {
            let most = read(folder, "cpu.max");
            let mut numbers = most.split_ascii_whitespace().map(|word| word.parse().ok());
            throttling(all, numbers.next().flatten().zip(numbers.next().flatten()), &stat, "throttled_usec", 1e6);
        }
        if let Some(folder) = self.memory.as_ref().filter(|_| self.has_own_limits) {
            let stat = read(folder, "memory.stat");
            memory(all, ["anon", "file", "file_mapped", "unevictable"].map(|key| entry(&stat, key)));
            all.mem_swap_bytes = number(folder, "memory.swap.current");
            all.mem_total_bytes = number(folder, "memory.current");
            all.mem_total_memsw_bytes = all.mem_total_bytes.zip(all.mem_swap_bytes).map(|(own, swap)| own + swap);
            all.mem_kmem_usage_bytes = entry(&stat, "kernel");
            all.mem_limit_bytes = number(folder, "memory.max");
        }
    }
}

fn throttling(all: &mut v1::ResourceStatistics, quota: Option<(u64, u64)>, stat: &str, time: &str, second: f64) {
    let Some((quota, period)) = quota else { return };
    all.cpus_limit = Some(quota as f64 / period as f64);
    all.cpus_nr_periods = entry(stat, "nr_periods").map(|count| count as u32);
    all.cpus_nr_throttled = entry(stat, "nr_throttled").map(|count| count as u32);
    all.cpus_throttled_time_secs = entry(stat, time).map(|time| time as f64 / second);
}

fn memory(all: &mut v1::ResourceStatistics, [anonymous, cache, mapped, unevictable]: [Option<u64>; 4]) {
    (all.mem_rss_bytes, all.mem_anon_bytes) = (anonymous.or(all.mem_rss_bytes), anonymous);
    (all.mem_cache_bytes, all.mem_file_bytes) = (cache, cache);
    (all.mem_mapped_file_bytes, all.mem_unevictable_bytes) = (mapped, unevictable);
}
