//! What containers use, and what follows when that is too much.

use std::{collections::BTreeMap, path::PathBuf};

use mesolith_model::ContainerId;

use super::{Container, State};
use crate::{
    Allowance, Event, Limit, Limitation, Volume,
    isolation::{self, Isolator, cgroups::megabytes},
    protocol::{self, OutOfMemory, Run},
    usage::{Means, Subject, Survey, Wanted},
};

/// A container's sandbox and persistent volumes.
pub type Folders = Vec<PathBuf>;
/// The bytes in those that could be measured.
pub type Sizes = BTreeMap<PathBuf, u64>;

/// What a container has on disk.
pub struct Room {
    /// The bytes that its sandbox may take, if that is watched and it has any.
    limit: Option<u64>,
    pub used: Option<u64>,
    volumes: Vec<Volume>,
}

impl Room {
    /// `None` if there is nothing to remember.
    pub fn new(config: &isolation::Config, allowance: &Allowance, volumes: Vec<Volume>) -> Option<Box<Self>> {
        let limit = Some(allowance.disk).filter(|bytes| *bytes > 0 && config.has(Isolator::Disk));
        (config.has(Isolator::Disk) || !volumes.is_empty()).then(|| Box::new(Self { limit, used: None, volumes }))
    }

    fn excess(&self, sizes: &Sizes) -> Option<Limitation> {
        let sandbox = self.limit.zip(self.used).map(|(limit, used)| ("its sandbox".to_owned(), limit, used));
        let volumes = self.volumes.iter().filter(|volume| !volume.read_only && volume.size > 0).filter_map(|volume| {
            Some((format!("its volume {:?}", volume.mount_point), volume.size, *sizes.get(&volume.folder)?))
        });
        let (what, limit, used) = sandbox.into_iter().chain(volumes).find(|(_, limit, used)| used > limit)?;
        let message =
            format!("Disk limit exceeded: {what} may take {}, and took {}", megabytes(limit), megabytes(used));
        Some(Limitation { kind: Limit::Disk, used, message })
    }
}

impl Container {
    pub(super) fn volumes(&self) -> &[Volume] {
        self.room.as_ref().map_or(&[], |room| &room.volumes)
    }
}

pub fn memory_limitation(OutOfMemory { limit, peak }: OutOfMemory) -> Limitation {
    // The kernel charges in batches, and gives up on a large request before the limit is quite reached.
    let message = match limit.filter(|limit| peak >= limit - limit / 8) {
        Some(limit) => {
            format!("Memory limit exceeded: the limit is {}, and the peak was {}", megabytes(limit), megabytes(peak))
        }
        None => format!(
            "Out of memory: the machine or an enclosing cgroup had none left; the limit is {}, and the peak was {}",
            limit.map_or("infinite".into(), megabytes),
            megabytes(peak)
        ),
    };
    Limitation { kind: Limit::Memory, used: peak, message }
}

/// The running containers, each under the id of its parent.
type Families<'a> = BTreeMap<&'a str, Vec<&'a Run>>;

/// A container and all that are nested in it, at any depth.
fn family<'a>(families: &Families<'a>, run: &'a Run) -> Vec<&'a Run> {
    let (mut all, mut next) = (vec![run], 0);
    while let Some(run) = all.get(next) {
        all.extend(families.get(run.container.as_str()).into_iter().flatten());
        next += 1;
    }
    all
}

impl State {
    fn families(&self) -> Families<'_> {
        let mut families = Families::new();
        for run in self.containers.values().filter_map(Container::run) {
            run.parent().into_iter().for_each(|parent| families.entry(parent).or_default().push(run));
        }
        families
    }

    /// What there is to measure. A nested sandbox counts for the outermost one, in which it lies.
    pub fn folders(&self) -> Vec<(ContainerId, Folders)> {
        let folders = |(id, container): (&ContainerId, &Container)| {
            let (run, room) = container.run().zip(container.room.as_ref())?;
            let sandbox = run.nesting.is_none().then(|| protocol::path(&run.sandbox).to_owned());
            let volumes = room.volumes.iter().filter(|_| self.isolation.enforce_disk_quota);
            Some((id.clone(), sandbox.into_iter().chain(volumes.map(|volume| volume.folder.clone())).collect()))
        };
        self.containers.iter().filter_map(folders).collect()
    }

    pub fn measured(&mut self, all: Vec<(ContainerId, Sizes)>) {
        for (id, sizes) in all {
            let Some(container) = self.containers.get_mut(&id).filter(|own| !own.limited) else { continue };
            let Some(sandbox) = container.run().map(|run| sizes.get(protocol::path(&run.sandbox)).copied()) else {
                continue;
            };
            let Some(room) = &mut container.room else { continue };
            room.used = sandbox;
            if let Some(limitation) = room.excess(&sizes).filter(|_| self.isolation.enforce_disk_quota) {
                self.limit(id, &limitation);
            }
        }
    }

    fn limit(&mut self, id: ContainerId, limitation: &Limitation) {
        let Some(run) = self.containers.get(&id).and_then(Container::run) else { return };
        let members = family(&self.families(), run).into_iter().filter(|run| !run.is_visit());
        for member in members.map(|run| run.container.clone()).collect::<Vec<_>>() {
            if let Some((member, container)) = self.find(&member).filter(|(_, container)| !container.limited) {
                container.limited = true;
                self.effects.events.push(Event::Limited(member, limitation.clone()));
            }
        }
        self.signal(id, true);
    }

    pub fn survey(&self, subjects: Vec<Subject>) -> Survey {
        let families = self.families();
        let runs = self.containers.values().filter_map(Container::run).filter(|run| run.cgroups.is_none());
        // Where a visit has its parent's sandbox, the later one gets the processes that only the sandbox shows.
        let (visits, others): (Vec<_>, Vec<_>) = runs.partition(|run| run.is_visit());
        let plain: Vec<_> = visits.into_iter().chain(others).collect();
        let places: BTreeMap<_, _> = plain.iter().map(|run| run.container.as_str()).zip(0..).collect();
        let wanted = |subject: Subject| {
            let container = self.containers.get(&subject.container);
            let means = match container.and_then(Container::run).filter(|run| !run.stands_in) {
                Some(Run { cgroups: Some(cgroups), .. }) => Means::Cgroups(cgroups.clone()),
                Some(run) => Means::Walk(
                    family(&families, run)
                        .iter()
                        .filter_map(|own| places.get(own.container.as_str()).copied())
                        .collect(),
                ),
                None => Means::Foreign(subject.pid),
            };
            let room = container.and_then(|own| own.room.as_ref());
            Wanted { means, disk: room.map_or((None, None), |room| (room.limit, room.used)) }
        };
        let wanted = subjects.into_iter().map(wanted).collect();
        let plain = plain.iter().map(|run| (run.process.pid.unsigned_abs(), protocol::path(&run.sandbox).to_owned()));
        Survey { wanted, plain: plain.collect() }
    }
}
