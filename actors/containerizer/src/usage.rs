//! What the processes of containers use, as `/proc` tells it.

use std::{
    collections::{HashMap, HashSet},
    os::unix::ffi::OsStrExt,
    path::Path,
    time::Duration,
};

use crate::keeper::procfs::{self, Process};

/// The sum over a container's processes. Times include the children that these have waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// How many there are.
    pub processes: u32,
    /// Their threads.
    pub threads: u32,
    /// Processor time in their own code.
    pub user_time: Duration,
    /// Processor time in the kernel.
    pub system_time: Duration,
    /// Resident memory in bytes. A page that several of them share counts for each.
    pub resident: u64,
}

/// Measures containers, each given by its main process and its sandbox, in one walk of `/proc`. Blocks.
///
/// A process belongs where its parent does, or else to the container that its session or its `MESOS_SANDBOX` names.
pub fn measure(containers: &[(u32, &Path)]) -> Vec<Usage> {
    let processes: HashMap<_, _> = procfs::all().into_iter().map(|process| (process.pid, process)).collect();
    let sessions: HashMap<_, _> = containers.iter().zip(0..).map(|((pid, _), at)| (pid.cast_signed(), at)).collect();
    let sandboxes: HashMap<_, _> =
        containers.iter().zip(0..).map(|((_, sandbox), at)| (sandbox.as_os_str().as_bytes(), at)).collect();
    let keepers: HashSet<_> = sessions.keys().filter_map(|pid| Some(processes.get(pid)?.parent)).collect();
    let owner = |process: &Process| {
        let is_orphan = keepers.contains(&process.parent);
        let by_sandbox = || sandboxes.get(is_orphan.then(|| procfs::sandbox_of(process.pid))??.as_slice());
        sessions.get(&process.session).or_else(by_sandbox).copied()
    };
    let mut usages = vec![Usage::default(); containers.len()];
    for (process, at) in procfs::attribute::<usize>(&processes, owner) {
        usages[at].add(&process);
    }
    usages
}

impl Usage {
    fn add(&mut self, process: &Process) {
        let time = |ticks| Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
        self.processes += 1;
        self.threads += process.threads;
        self.user_time += time(process.user_ticks);
        self.system_time += time(process.system_ticks);
        self.resident += process.resident_pages * rustix::param::page_size() as u64;
    }
}
