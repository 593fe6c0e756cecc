//! The cgroups of a container, of either version: making, entering, emptying and removing them.
//!
//! Each container has a *tree*, a cgroup that holds its processes and the trees of its nested containers. In version 1
//! that is in the freezer's hierarchy, and its limits are in the others. In version 2 the tree has the limits too.

mod figures;
mod layout;
mod limits;

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, ErrorKind},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use prost::Message;
use rustix::{
    fs::{Mode, OFlags},
    process::{Pid, Signal, kill_process},
};

pub use self::{
    figures::{megabytes, oom_kills},
    layout::{Layout, Mounts},
    limits::Limits,
};
use super::Isolator;
use crate::protocol::cause;

/// The isolators that need a controller.
pub const CONTROLLED: [Isolator; 3] = [Isolator::Cpu, Isolator::Memory, Isolator::Pids];
/// In version 2 a cgroup that hands controllers down can hold no process, so a container's are in this one below it.
const LEAF: &str = "leaf";
const LONGEST_NAME: usize = 255;

/// The folders of a container's cgroups. Journals hold this, so its tags never change.
#[derive(Clone, PartialEq, Message)]
pub struct Cgroups {
    #[prost(string, tag = "1")]
    tree: String,
    /// This and the next three are its own, or those of the container whose limits it shares.
    #[prost(string, optional, tag = "2")]
    cpu: Option<String>,
    #[prost(string, optional, tag = "3")]
    cpuacct: Option<String>,
    #[prost(string, optional, tag = "4")]
    memory: Option<String>,
    #[prost(string, optional, tag = "5")]
    pids: Option<String>,
    #[prost(bool, tag = "6")]
    pub has_own_limits: bool,
    /// Whether they are of version 2.
    #[prost(bool, tag = "7")]
    is_unified: bool,
    #[prost(bool, tag = "8")]
    has_leaf: bool,
}

/// How a new process gets into its cgroups.
pub enum Entrance {
    /// It writes `0` to each of these files. Moving only the writing thread spares the kernel a lock on all processes.
    Tasks(Vec<OwnedFd>),
    /// It is born in this folder.
    Birth(OwnedFd),
}

impl Cgroups {
    /// The cgroups of a container within this one.
    pub fn nested(&self, container: &str, has_own_limits: bool) -> Self {
        // The prefix keeps any id apart from the kernel's files.
        let mut name = format!("nested-{container}");
        if name.len() > LONGEST_NAME {
            let mut hasher = DefaultHasher::new();
            container.hash(&mut hasher);
            name = format!("nested-{:016x}", hasher.finish());
        }
        self.below(&name, has_own_limits)
    }

    fn below(&self, name: &str, has_own_limits: bool) -> Self {
        let below = |folder: &String| if has_own_limits { format!("{folder}/{name}") } else { folder.clone() };
        let [cpu, cpuacct, memory, pids] = self.controllers().map(|folder| folder.map(below));
        let (tree, is_unified) = (format!("{}/{name}", self.tree), self.is_unified);
        Self { tree, cpu, cpuacct, memory, pids, has_own_limits, is_unified, has_leaf: false }
    }

    fn controllers(&self) -> [Option<&String>; 4] {
        [&self.cpu, &self.cpuacct, &self.memory, &self.pids].map(Option::as_ref)
    }

    /// Where its processes are, in each hierarchy once. The tree comes first.
    fn folders(&self) -> Vec<&Path> {
        let mut folders = vec![Path::new(&self.tree)];
        for folder in self.controllers().into_iter().flatten().map(Path::new) {
            if !folders.iter().any(|known| known.starts_with(folder)) {
                folders.push(folder);
            }
        }
        folders
    }

    fn own_folders(&self) -> Vec<&Path> {
        if self.has_own_limits { self.folders() } else { vec![Path::new(&self.tree)] }
    }

    fn home(&self) -> PathBuf {
        Path::new(&self.tree).join(if self.has_leaf { LEAF } else { "" })
    }

    /// Lets the cgroups below a folder of version 2 have the controllers that these have.
    fn hand_down(&self, folder: &Path) -> io::Result<()> {
        let wanted = [("+cpu", &self.cpu), ("+memory", &self.memory), ("+pids", &self.pids)];
        let names: Vec<_> = wanted.into_iter().filter(|(_, own)| own.is_some()).map(|(name, _)| name).collect();
        if self.is_unified && !names.is_empty() {
            write(folder, "cgroup.subtree_control", &names.join(" "))
        } else {
            Ok(())
        }
    }

    /// Makes them. After a failure some may be there, and it can be called again.
    pub fn create(&self, limits: Option<&Limits>) -> io::Result<Entrance> {
        if let Some(parent) = Path::new(&self.tree).parent().filter(|_| self.has_own_limits && !self.has_leaf) {
            self.hand_down(parent)?;
        }
        self.own_folders().into_iter().try_for_each(make)?;
        limits.map(|limits| self.limit(limits, true)).transpose()?;
        if self.has_leaf {
            make(&self.home())?;
        }
        match self.is_unified {
            true => open(&self.home(), OFlags::PATH).map(Entrance::Birth),
            false => {
                let tasks = self.folders().into_iter().map(|folder| open(&folder.join("tasks"), OFlags::WRONLY));
                tasks.collect::<Result<_, _>>().map(Entrance::Tasks)
            }
        }
    }

    pub fn exist(&self) -> bool {
        self.own_folders().into_iter().any(Path::exists)
    }

    /// The processes of the container and of those within it.
    pub fn processes(&self) -> Vec<i32> {
        subtree(Path::new(&self.tree)).iter().flat_map(|folder| members(folder)).collect()
    }

    /// Signals the container's own processes.
    pub fn signal(&self, signal: Signal) {
        signal_members(&self.home(), signal);
    }

    /// Kills the processes of the container and of those within it, in a way that no fork outruns.
    pub fn kill(&self) {
        let tree = Path::new(&self.tree);
        if self.is_unified && write(tree, "cgroup.kill", "1").is_ok() {
            return;
        }
        let (file, frozen, thawed) =
            if self.is_unified { ("cgroup.freeze", "1", "0") } else { ("freezer.state", "FROZEN", "THAWED") };
        let _ = write(tree, file, frozen);
        self.own_folders().into_iter().flat_map(subtree).for_each(|folder| signal_members(&folder, Signal::KILL));
        subtree(tree).iter().for_each(|folder| _ = write(folder, file, thawed));
    }

    /// Removes them with all below them, and says whether they are gone. One that holds a process stays.
    pub fn remove(&self) -> bool {
        let is_removed =
            |folder: &Path| fs::remove_dir(folder).err().is_none_or(|error| error.kind() == ErrorKind::NotFound);
        if self.has_leaf {
            is_removed(&self.home());
        }
        let remove_all = |top: &Path| is_removed(top) || subtree(top).iter().rev().all(|folder| is_removed(folder));
        self.own_folders().into_iter().all(remove_all)
    }
}

/// A cgroup and all below it, parents first.
fn subtree(top: &Path) -> Vec<PathBuf> {
    let (mut folders, mut next) = (vec![top.to_owned()], 0);
    while let Some(entries) = folders.get(next).map(fs::read_dir) {
        let inner =
            entries.into_iter().flatten().flatten().filter(|own| own.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
        next += 1;
    }
    folders
}

fn members(folder: &Path) -> Vec<i32> {
    read(folder, "cgroup.procs").lines().filter_map(|line| line.parse().ok()).filter(|pid| *pid > 0).collect()
}

fn signal_members(folder: &Path, signal: Signal) {
    members(folder).into_iter().filter_map(Pid::from_raw).for_each(|pid| _ = kill_process(pid, signal));
}

fn failed(what: String, error: impl Into<io::Error>) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("cannot {what}: {}", cause(error)))
}

fn make(folder: &Path) -> io::Result<()> {
    match fs::create_dir(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(failed(format!("make {folder:?}"), error)),
        _ => Ok(()),
    }
}

fn open(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())
        .map_err(|errno| failed(format!("open {path:?}"), errno))
}

fn write(folder: impl AsRef<Path>, file: &str, value: &str) -> io::Result<()> {
    let path = folder.as_ref().join(file);
    let written = rustix::io::write(open(&path, OFlags::WRONLY)?, value.as_bytes());
    written.map(drop).map_err(|errno| failed(format!("write {value:?} to {path:?}"), errno))
}

/// A file that is not there reads as empty.
fn read(folder: impl AsRef<Path>, file: &str) -> String {
    fs::read_to_string(folder.as_ref().join(file)).unwrap_or_default()
}
