//! The least that a task with cgroups can cost: make them, set the limits, run a shell in them, and remove them.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use crate::Result;

/// Those of either version. A cgroup gets the ones that it has.
const LIMITS: [(&str, &str); 4] =
    [("cpu.shares", "1024"), ("cpu.weight", "100"), ("memory.limit_in_bytes", "32M"), ("memory.max", "32M")];

pub struct Bare {
    /// The agent's root in each hierarchy, and the limits that can be set below it.
    roots: Vec<(PathBuf, Vec<(&'static str, &'static str)>)>,
    /// The file by which a process enters a cgroup fastest.
    entrance: &'static str,
}

impl Bare {
    /// Uses the hierarchies in which a task's `/proc/self/cgroup` lies below `root`.
    pub fn beside(memberships: &str, root: &str) -> Result<Self> {
        let folder = |line: &str| {
            let (names, path) = line.split_once(':')?.1.split_once(":/")?;
            Some(Path::new("/sys/fs/cgroup").join(names).join(path.split_once(root)?.0).join(root))
        };
        let with_limits = |root: PathBuf| {
            let limits = LIMITS.into_iter().filter(|(file, _)| root.join(file).exists()).collect();
            (root, limits)
        };
        let roots: Vec<_> = memberships.lines().filter_map(folder).map(with_limits).collect();
        let first = &roots.first().ok_or("the task was in no cgroup of its own")?.0;
        Ok(Self { entrance: if first.join("tasks").exists() { "tasks" } else { "cgroup.procs" }, roots })
    }

    pub fn run(&self, count: usize, at_once: usize) -> Result<Duration> {
        let began = Instant::now();
        thread::scope(|scope| {
            let lane = |first| scope.spawn(move || (first..count).step_by(at_once).try_for_each(|at| self.one(at)));
            (0..at_once)
                .map(lane)
                .collect::<Vec<_>>()
                .into_iter()
                .try_for_each(|lane| lane.join().map_err(|_| "a panic")?)
        })?;
        Ok(began.elapsed())
    }

    fn one(&self, number: usize) -> Result<()> {
        let (name, mut script) = (format!("bare-{number}"), String::new());
        for (root, limits) in &self.roots {
            let folder = root.join(&name);
            fs::create_dir(&folder)?;
            limits.iter().try_for_each(|(file, value)| fs::write(folder.join(file), value))?;
            script += &format!("echo 0 > {:?} && ", folder.join(self.entrance));
        }
        let status = Command::new("/bin/sh").args(["-c", &(script + "true")]).env_clear().status()?;
        for (root, _) in &self.roots {
            // A process leaves its cgroups a moment after its parent has learnt of its end.
            while fs::remove_dir(root.join(&name)).is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
                thread::yield_now();
            }
        }
        if status.success() { Ok(()) } else { Err(format!("the shell has ended with {status}").into()) }
    }
}
