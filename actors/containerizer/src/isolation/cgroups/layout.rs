//! Finds the cgroups of a process, and makes the place for those of containers beneath the agent's own.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Component, Path, PathBuf},
};

use prost::Message;

use super::{CONTROLLED, Cgroups, Limits, make, read, write};
use crate::{
    Allowance,
    isolation::{Config, Isolator},
    keeper::fork::can_fork_into_cgroup,
};

/// In version 2 the agent moves to this cgroup below its own, unless it was started in one of that name.
const AGENT: &str = "mesolith-agent";

/// The mounted hierarchies.
pub struct Mounts(Vec<Hierarchy>);

struct Hierarchy {
    /// The cgroup that is mounted, and where.
    root: PathBuf,
    point: PathBuf,
    /// Its options, which name its controllers. Version 2 has only the empty name.
    names: String,
}

impl Mounts {
    /// Those at or below a folder.
    pub fn read(top: &Path) -> Self {
        let top = top.canonicalize().unwrap_or_else(|_| top.into());
        Self::parse(&String::from_utf8_lossy(&fs::read("/proc/self/mountinfo").unwrap_or_default()), &top)
    }

    fn parse(mountinfo: &str, top: &Path) -> Self {
        let path = |text: &str| PathBuf::from(text.replace("\\040", " ").replace("\\134", "\\"));
        let hierarchy = |line: &str| {
            let (mount, system) = line.split_once(" - ")?;
            let names = match system.split(' ').collect::<Vec<_>>()[..] {
                ["cgroup", _, options] => options.into(),
                ["cgroup2", ..] => String::new(),
                _ => return None,
            };
            let mut fields = mount.split(' ').skip(3).map(path);
            Some(Hierarchy { root: fields.next()?, point: fields.next().filter(|own| own.starts_with(top))?, names })
        };
        // A later mount hides an earlier one.
        Self(mountinfo.lines().rev().filter_map(hierarchy).collect())
    }

    /// The cgroups that limit a process. In version 2 its own may be a leaf without controllers.
    pub fn limiting(&self, pid: u32) -> Option<Cgroups> {
        let own = self.cgroups_of(pid)?;
        let mut outer = Path::new(&own.tree).ancestors().filter(|_| own.is_unified);
        let limiting = outer.find(|folder| folder.join("memory.max").exists()).and_then(Path::to_str).map(unified);
        limiting.or(Some(own))
    }

    /// The cgroups of a process, with every controller that it has.
    fn cgroups_of(&self, pid: u32) -> Option<Cgroups> {
        self.locate(&read(format!("/proc/{pid}"), "cgroup"))
    }

    fn locate(&self, memberships: &str) -> Option<Cgroups> {
        let has = |names: &str, name| names.split(',').any(|own| own == name);
        let folder = |name| {
            let mut lines = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
            let path = Path::new(lines.find(|(names, _)| has(names, name))?.1);
            let mut mounts = self.0.iter().filter(|mount| has(&mount.names, name));
            let folder = mounts.find_map(|mount| Some(mount.point.join(path.strip_prefix(&mount.root).ok()?)))?;
            Some(folder.to_str()?.trim_end_matches('/').to_owned())
        };
        let Some(tree) = folder("freezer") else { return folder("").as_deref().map(unified) };
        let [cpu, cpuacct, memory, pids] = ["cpu", "cpuacct", "memory", "pids"].map(folder);
        Some(Cgroups { tree, cpu, cpuacct, memory, pids, has_own_limits: true, is_unified: false, has_leaf: false })
    }
}

/// A cgroup of version 2, with every controller.
fn unified(folder: &str) -> Cgroups {
    let [cpu, cpuacct, memory, pids] = [folder; 4].map(|own| Some(own.to_owned()));
    Cgroups { tree: folder.into(), cpu, cpuacct, memory, pids, has_own_limits: true, is_unified: true, has_leaf: false }
}

/// Where the cgroups of containers go.
#[derive(Clone, PartialEq, Message)]
pub struct Layout {
    /// The agent's own, with the controllers that are in use.
    #[prost(message, required, tag = "1")]
    base: Cgroups,
    /// `--cgroups_root`
    #[prost(string, tag = "2")]
    root: String,
}

impl Layout {
    /// Also makes and removes the cgroups of a container, to see that it can be done.
    pub fn prepare(config: &Config) -> Result<Self, String> {
        let names = config.isolators.iter().filter(|own| CONTROLLED.contains(own) || own.needs_mounts());
        let first = names.map(|isolator| isolator.name()).next().unwrap_or("--launcher=linux");
        let unusable = |reason: String| format!("{first} cannot work here: {reason}");
        let top = &config.cgroups_hierarchy;
        let base = Mounts::read(top).cgroups_of(std::process::id()).ok_or_else(|| {
            unusable(format!("neither cgroups of version 2 nor the freezer of version 1 are mounted below {top:?}"))
        })?;
        if base.is_unified && !can_fork_into_cgroup() {
            return Err(unusable("cgroups of version 2 need Linux 5.7 or later, and the system call clone3".into()));
        }
        let mut layout = Self { base, root: root_name(&config.cgroups_root)? };
        let must_move = layout.step_out_of_leaf();
        layout.choose_controllers(config)?;
        layout.try_out(config, must_move).map_err(|error| {
            unusable(match error.kind() {
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                    format!("{error}; run the agent as root, or in a cgroup that is delegated to its user")
                }
                ErrorKind::ResourceBusy => format!(
                    "{error}; other processes are in the agent's cgroup, so give it one of its own, \
                     as `systemd-run --scope -p Delegate=yes` does"
                ),
                _ => error.to_string(),
            })
        })?;
        Ok(layout)
    }

    /// Returns whether the agent is in a cgroup that cannot hand controllers down while it stays there.
    fn step_out_of_leaf(&mut self) -> bool {
        let Some(outer) = self.base.tree.strip_suffix(AGENT).and_then(|rest| rest.strip_suffix('/')) else {
            // The root of all has no type, and is exempt.
            return self.base.is_unified && Path::new(&self.base.tree).join("cgroup.type").exists();
        };
        if self.base.is_unified {
            self.base = unified(outer);
        }
        false
    }

    fn choose_controllers(&mut self, config: &Config) -> Result<(), String> {
        let Cgroups { tree, cpu, cpuacct, memory, pids, is_unified, .. } = &mut self.base;
        let offered = read(&*tree, "cgroup.controllers");
        cpuacct.take_if(|_| !config.has(Isolator::Cpu));
        for (isolator, (name, folder)) in CONTROLLED.into_iter().zip([("cpu", cpu), ("memory", memory), ("pids", pids)])
        {
            let reason = match folder {
                _ if !config.has(isolator) => {
                    *folder = None;
                    continue;
                }
                None => format!("the {name} controller is not mounted below {:?}", config.cgroups_hierarchy),
                Some(_) if *is_unified && !offered.split_ascii_whitespace().any(|own| own == name) => {
                    format!(
                        "the agent's cgroup {tree:?} lacks the {name} controller; a systemd unit needs Delegate=yes"
                    )
                }
                Some(_) => continue,
            };
            return Err(format!("{} cannot work here: {reason}", isolator.name()));
        }
        Ok(())
    }

    fn try_out(&self, config: &Config, must_move: bool) -> io::Result<()> {
        if must_move && self.has_controllers() {
            self.move_to_leaf()?;
        }
        // Agents that are embedded in one process each try their own.
        let thread = rustix::thread::gettid().as_raw_pid();
        let trial = self.container(&format!("trial-{thread}"));
        let outcome = self.create(&trial, Limits::of(config, &Allowance::default()).as_ref());
        trial.remove();
        self.remove_root();
        outcome.map(drop)
    }

    fn move_to_leaf(&self) -> io::Result<()> {
        let (outer, leaf) = (Path::new(&self.base.tree), Path::new(&self.base.tree).join(AGENT));
        make(&leaf)?;
        write(&leaf, "cgroup.procs", "0").and_then(|()| self.base.hand_down(outer)).inspect_err(|_| {
            let _ = write(outer, "cgroup.procs", "0").and_then(|()| fs::remove_dir(&leaf));
        })
    }

    fn has_controllers(&self) -> bool {
        self.base.controllers().iter().any(Option::is_some)
    }

    /// The cgroups of a container that is not nested.
    pub fn container(&self, id: &str) -> Cgroups {
        let cgroups = self.base.below(&format!("{}/{id}", self.root), true);
        Cgroups { has_leaf: cgroups.is_unified && self.has_controllers(), ..cgroups }
    }

    /// Only a tree, for a container within one that has no cgroups.
    pub fn tree(&self, id: &str) -> Cgroups {
        let Cgroups { tree, is_unified, .. } = self.base.clone();
        Cgroups { tree: format!("{tree}/{}", self.root), is_unified, ..Cgroups::default() }.nested(id, false)
    }

    /// Also makes the root if it is missing. Any agent that shares it removes it when it is empty.
    pub fn create(&self, cgroups: &Cgroups, limits: Option<&Limits>) -> io::Result<super::Entrance> {
        let mut outcome = cgroups.create(limits);
        for _ in 0..3 {
            outcome = outcome.or_else(|_| self.make_root().and_then(|()| cgroups.create(limits)));
        }
        outcome
    }

    fn make_root(&self) -> io::Result<()> {
        for base in self.base.folders() {
            let mut folder = base.to_owned();
            self.base.hand_down(&folder)?;
            for name in self.root.split('/') {
                folder.push(name);
                make(&folder)?;
                self.base.hand_down(&folder)?;
            }
        }
        match self.base.memory.as_ref().filter(|_| !self.base.is_unified) {
            // A cgroup inherits this setting, and with it on would hang where it should be killed.
            Some(base) if read(base, "memory.oom_control").contains("oom_kill_disable 1") => {
                write(Path::new(base).join(&self.root), "memory.oom_control", "0")
            }
            _ => Ok(()),
        }
    }

    /// Removes the root, if no container is left in it.
    pub fn remove_root(&self) {
        for base in self.base.folders() {
            let root = base.join(&self.root);
            root.ancestors().take_while(|folder| *folder != base).for_each(|folder| _ = fs::remove_dir(folder));
        }
    }
}

fn root_name(path: &Path) -> Result<String, String> {
    let parts = path.components().filter(|part| *part != Component::RootDir).map(|part| match part {
        Component::Normal(name) if name != AGENT => name.to_str(),
        _ => None,
    });
    let parts = parts.collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty());
    parts
        .map(|parts| parts.join("/"))
        .ok_or_else(|| format!("--cgroups_root: {path:?}: expected a name, such as mesos"))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const HYBRID: &str = "\
        36 27 0:32 / /sys/fs/cgroup rw - tmpfs tmpfs rw\n\
        37 36 0:33 / /sys/fs/cgroup/cpu,cpuacct rw shared:3 - cgroup cgroup rw,cpu,cpuacct\n\
        38 36 0:34 /outer /sys/fs/cgroup/my\\040memory rw - cgroup cgroup rw,memory\n\
        39 36 0:35 / /sys/fs/cgroup/freezer rw - cgroup cgroup rw,freezer\n\
        40 36 0:36 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n";
    const MEMBER: &str = "3:freezer:/\n2:memory:/outer/a:b\n1:cpu,cpuacct:/unit\n0::/unit/mesolith-agent\n";

    fn layout(top: &str) -> Layout {
        Layout { base: Mounts::parse(HYBRID, Path::new(top)).locate(MEMBER).unwrap(), root: "mesos".into() }
    }

    #[test]
    fn version_1_has_a_folder_in_each_hierarchy_and_a_nested_container_only_a_tree_of_its_own() {
        let cgroups = layout("/sys/fs/cgroup").container("id");
        let expected = ["freezer/mesos/id", "cpu,cpuacct/unit/mesos/id", "my memory/a:b/mesos/id"];
        assert_eq!(cgroups.own_folders(), expected.map(|folder| Path::new("/sys/fs/cgroup").join(folder)));
        let nested = cgroups.nested("tasks", false);
        assert_eq!(nested.own_folders(), [Path::new("/sys/fs/cgroup/freezer/mesos/id/nested-tasks")]);
        assert_eq!(nested.folders()[1..], cgroups.folders()[1..]);
        assert!(cgroups.nested(&"x".repeat(255), true).tree.len() < 100);
    }

    #[test]
    fn in_version_2_containers_lie_beside_the_agents_leaf() {
        let mut layout = layout("/sys/fs/cgroup/unified");
        assert!(!layout.step_out_of_leaf());
        let cgroups = layout.container("id");
        assert_eq!(cgroups.home(), Path::new("/sys/fs/cgroup/unified/unit/mesos/id/leaf"));
        assert_eq!(cgroups.nested("a", false).folders().len(), 1);
    }

    #[test]
    fn the_root_stays_beneath_the_agents_cgroup() {
        assert_eq!(root_name(Path::new("/a//b/")).as_deref(), Ok("a/b"));
        assert!(["", "/", "../a", "a/..", AGENT].iter().all(|name| root_name(Path::new(name)).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn files_that_are_cut_short_never_lead_outside_the_hierarchy(mounts in 0..HYBRID.len(), member in 0..MEMBER.len()) {
            let found = Mounts::parse(&HYBRID[..mounts], Path::new("/sys/fs/cgroup")).locate(&MEMBER[..member]);
            prop_assert!(found.iter().flat_map(Cgroups::folders).all(|folder| folder.starts_with("/sys/fs/cgroup")));
        }
    }
}
