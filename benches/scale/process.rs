//! The daemons under test, and what a process uses.

use std::{env, fs, net::SocketAddr, path::Path, time::Duration};

use rustix::time::{ClockId, clock_gettime};

use crate::{Result, daemon::Daemon};

/// A master or an agent. Dropping it kills it.
pub struct Server {
    pub address: SocketAddr,
    pub process: Process,
    _daemon: Daemon,
}

impl Server {
    /// Waits until it listens. Its work_dir is `folder/kind`.
    pub fn start(kind: &str, folder: &Path, flags: &[&str]) -> Result<Self> {
        let program = env::var_os("MESOLITH_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_mesolith").into());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let daemon = runtime.block_on(Daemon::start(program.as_ref(), kind, folder, flags));
        let daemon = daemon.map_err(|fault| format!("{}: {fault}", program.display()))?;
        Ok(Self { address: daemon.address.parse()?, process: Process(daemon.child.id()), _daemon: daemon })
    }
}

#[derive(Clone, Copy)]
pub struct Process(u32);

impl Process {
    pub fn own() -> Self {
        Self(std::process::id())
    }

    /// How long its threads have run.
    pub fn cpu(self) -> Result<Duration> {
        // The scheduler's count is exact, but forgets threads that have ended. The other is whole, in coarse ticks.
        let threads = fs::read_dir(format!("/proc/{}/task", self.0))?.flatten();
        let counts = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        let exact = counts.filter_map(|text| text.split(' ').next()?.parse::<u64>().ok()).sum();
        let ticks = self.stat(14)? + self.stat(15)?;
        Ok(Duration::from_nanos(exact)
            .max(Duration::from_millis(1000 * ticks / rustix::param::clock_ticks_per_second())))
    }

    /// A field of `/proc/PID/stat`, as proc(5) numbers them.
    fn stat(self, number: usize) -> Result<u64> {
        let text = fs::read_to_string(format!("/proc/{}/stat", self.0))?;
        let field = text.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(number - 3));
        Ok(field.ok_or("a process's stat is too short")?.parse()?)
    }

    /// In bytes.
    pub fn resident(self) -> Result<f64> {
        self.memory("VmRSS:")
    }

    /// The most bytes that were ever resident.
    pub fn peak(self) -> Result<f64> {
        self.memory("VmHWM:")
    }

    fn memory(self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0))?;
        let size = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Ok(size.ok_or_else(|| format!("the process {} has ended", self.0))?.parse::<f64>()? * 1024.0)
    }

    pub fn descriptors(self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.0))?.count())
    }

    pub fn first_child(self) -> Result<Self> {
        let all = fs::read_dir("/proc")?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let children = all.map(Self).filter(|own| own.stat(4).is_ok_and(|parent| parent == u64::from(self.0)));
        Ok(children.min_by_key(|own| own.stat(22).ok()).ok_or_else(|| format!("{} has no child", self.0))?)
    }
}

/// How long the calling thread has run.
pub fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub const MIB: f64 = (1 << 20) as f64;
