//! What the processes of containers use, as `/proc` and their cgroups tell it.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use mesolith_model::ContainerId;
use mesolith_wire::v1;

use crate::{
    isolation::cgroups::{Cgroups, Mounts},
    keeper::procfs::{self, Process},
};

/// Asks the [`Containerizer`](crate::Containerizer) what containers use. It answers in the same order.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure(pub Vec<Subject>);

impl actix::Message for Measure {
    type Result = Vec<Usage>;
}

/// A container to measure, with those nested in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Subject {
    /// Which.
    pub container: ContainerId,
    /// Its main process. A container that the keeper does not hold is measured by the cgroups of this.
    pub pid: u32,
    /// Its sandbox.
    pub sandbox: PathBuf,
}

/// The sum over a container's processes. Times include the children that these have waited for.
#[derive(Clone, Debug, Default, PartialEq)]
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
    /// What its cgroups and the watch on its disk say. Where this has a figure, it is the better one.
    pub figures: Box<v1::ResourceStatistics>,
}

/// What the actor knows of the containers that are to be measured.
pub(crate) struct Survey {
    pub wanted: Vec<Wanted>,
    /// The main process and the sandbox of each container that has no cgroups.
    pub plain: Vec<(u32, PathBuf)>,
}

pub(crate) struct Wanted {
    pub means: Means,
    /// The bytes that its sandbox may take, and those that it does.
    pub disk: (Option<u64>, Option<u64>),
}

pub(crate) enum Means {
    Cgroups(Box<Cgroups>),
    /// The cgroups that this process is in.
    Foreign(u32),
    /// The sum over these of [`Survey::plain`].
    Walk(Vec<usize>),
}

impl Survey {
    /// Blocks.
    pub fn measure(self) -> Vec<Usage> {
        let plain: Vec<_> = self.plain.iter().map(|(pid, sandbox)| (*pid, sandbox.as_path())).collect();
        let (walked, mounts) = (LazyCell::new(|| measure(&plain)), LazyCell::new(|| Mounts::read(Path::new("/"))));
        let own = LazyCell::new(|| mounts.limiting(std::process::id()));
        let one = |wanted: &Wanted| {
            let mut usage = match &wanted.means {
                Means::Cgroups(cgroups) => Usage::of(cgroups),
                Means::Walk(members) => members.iter().fold(Usage::default(), |sum, at| sum.plus(&walked[*at])),
                Means::Foreign(pid) => match mounts.limiting(*pid).filter(|theirs| Some(theirs) != own.as_ref()) {
                    Some(cgroups) => Usage::of(&cgroups),
                    None => Process::read(pid.cast_signed()).iter().fold(Usage::default(), Usage::with),
                },
            };
            (usage.figures.disk_limit_bytes, usage.figures.disk_used_bytes) = wanted.disk;
            usage
        };
        self.wanted.iter().map(one).collect()
    }
}

/// Measures containers, each given by its main process and its sandbox, in one walk of `/proc`. Blocks.
///
/// A process belongs where its parent does, or else to the container that its session or its `MESOS_SANDBOX` names.
pub fn measure(containers: &[(u32, &Path)]) -> Vec<Usage> {
    let processes: HashMap<_, _> = procfs::all().into_iter().map(|process| (process.pid, process)).collect();
    let mut sessions: HashMap<_, _> =
        containers.iter().zip(0..).map(|((pid, _), at)| (pid.cast_signed(), at)).collect();
    // The kernel's threads have this session, and a container without a process has this pid.
    sessions.remove(&0);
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
    /// All that has been measured, as the API shows it. A limit is there only if something enforces or watches it.
    pub fn statistics(&self) -> v1::ResourceStatistics {
        let figures = v1::ResourceStatistics::clone(&self.figures);
        v1::ResourceStatistics {
            timestamp: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            processes: Some(self.processes),
            threads: Some(self.threads),
            cpus_user_time_secs: figures.cpus_user_time_secs.or(Some(self.user_time.as_secs_f64())),
            cpus_system_time_secs: figures.cpus_system_time_secs.or(Some(self.system_time.as_secs_f64())),
            mem_rss_bytes: figures.mem_rss_bytes.or(Some(self.resident)),
            ..figures
        }
    }

    fn of(cgroups: &Cgroups) -> Self {
        let mut usage = Self::default();
        cgroups.processes().into_iter().filter_map(Process::read).for_each(|process| usage.add(&process));
        cgroups.measure(&mut usage.figures);
        usage
    }

    fn plus(mut self, other: &Self) -> Self {
        self.processes += other.processes;
        self.threads += other.threads;
        self.user_time += other.user_time;
        self.system_time += other.system_time;
        self.resident += other.resident;
        self
    }

    fn with(mut self, process: &Process) -> Self {
        self.add(process);
        self
    }

    fn add(&mut self, process: &Process) {
        let time = |ticks| Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
        self.processes += 1;
        self.threads += process.threads;
        self.user_time += time(process.user_ticks);
        self.system_time += time(process.system_ticks);
        self.resident += process.resident_pages * rustix::param::page_size() as u64;
    }
}
