//! A machine on which agents isolate, and what the tests of that share.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use mesolith_containerizer::{
    Event, Launch, Limit, Limitation, StartError,
    isolation::{Config, Isolator},
};
use serde_json::Value;
use tempfile::TempDir;

use crate::agent::{Agent, eventually, id, set_mode, skip};

pub const MEGABYTE: u64 = 1 << 20;
pub const IDLE: &str = "exec sleep 600";
/// Waits for the file `go`.
pub const WAIT: &str = "until test -e go; do sleep 0.02; done";

/// Dropping it, after its agents, checks that no cgroup and no mount is left.
pub struct Machine {
    pub work_dir: TempDir,
    pub config: Config,
}

impl Machine {
    pub fn new(isolators: &str) -> Self {
        let work_dir = tempfile::Builder::new().prefix("mesolith-test-").tempdir().unwrap();
        set_mode(work_dir.path(), 0o755);
        let (isolators, cgroups_root) =
            (Isolator::parse_list(isolators).unwrap(), work_dir.path().file_name().unwrap().into());
        Self { work_dir, config: Config { isolators, cgroups_root, ..Config::default() } }
    }

    /// `None` if the test must be skipped.
    pub fn start(&self) -> Option<Agent> {
        match self.try_start(&[]) {
            Err(StartError::Isolation(reason)) => {
                skip(&reason);
                None
            }
            other => Some(other.unwrap()),
        }
    }

    pub fn try_start(&self, expected: &[&str]) -> Result<Agent, StartError> {
        Agent::try_isolating(&self.work_dir, expected, Duration::from_secs(60), self.config.clone())
    }

    /// Makes a folder that everyone can write to.
    pub fn folder(&self, name: &str) -> PathBuf {
        let folder = self.work_dir.path().canonicalize().unwrap().join(name);
        fs::create_dir_all(&folder).unwrap();
        set_mode(&folder, 0o777);
        folder
    }

    /// The cgroups that are or would be the root of its containers, one for each hierarchy.
    fn roots(&self) -> Vec<PathBuf> {
        let own = fs::read_to_string("/proc/self/cgroup").unwrap();
        let root = |line: &str| {
            let (names, path) = line.split_once(':')?.1.split_once(":/")?;
            let base = Path::new("/sys/fs/cgroup").join(names).join(path.trim_end_matches("mesolith-agent"));
            Some(base.join(&self.config.cgroups_root))
        };
        own.lines().filter_map(root).collect()
    }

    pub fn has_cgroup(&self, path: &str) -> bool {
        self.roots().iter().any(|root| root.join(path).exists())
    }

    /// The first word in the first of these files that a container's cgroups have.
    pub fn setting(&self, path: &str, files: &[&str]) -> String {
        let paths = self.roots().into_iter().flat_map(|root| files.iter().map(move |file| root.join(path).join(file)));
        let text = paths.into_iter().find_map(|path| fs::read_to_string(path).ok()).expect("a file of the cgroup");
        text.split_ascii_whitespace().next().unwrap().into()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            eventually(|| !self.has_cgroup(""));
            let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
            assert!(!mounts.contains(self.config.cgroups_root.to_str().unwrap()), "{mounts}");
        }
    }
}

/// Gives a launch a `ContainerInfo` with these fields.
pub fn asking(mut launch: Launch, mut fields: Value) -> Launch {
    fields["type"] = "MESOS".into();
    launch.confinement.info =
        Some(Box::new(mesolith_wire::json::from_slice(fields.to_string().as_bytes()).unwrap().message));
    launch
}

pub fn given(mut launch: Launch, cpus: f64, megabytes: u64) -> Launch {
    (launch.confinement.allowance.cpus, launch.confinement.allowance.memory) = (cpus, megabytes * MEGABYTE);
    launch
}

pub fn go(agent: &Agent, sandbox: &str) {
    fs::write(agent.sandbox(sandbox).join("go"), "").unwrap();
}

#[track_caller]
pub fn limited(agent: &Agent, name: &str, kind: Limit) -> Limitation {
    match agent.next() {
        Event::Limited(container, limitation) if container == id(name) && limitation.kind == kind => limitation,
        other => panic!("expected {name} to go over its limit: {other:?}"),
    }
}
