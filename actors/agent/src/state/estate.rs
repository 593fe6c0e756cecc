//! The agent's resources as operations have left them: reservations, who made them, and persistent volumes.

use std::{
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use mesolith_containerizer::volumes::Link;
use mesolith_model::{
    Conversion, Format, FrameworkId, Invalid, Ledger, Resource, Resources, Run, TaskStateExt, mount_point,
};
use mesolith_runtime::Time;
use mesolith_wire::{
    link,
    store::{self, chore::Kind},
    v1::{TaskState, task_status::Reason},
};
use tracing::error;

use super::{
    Agent, Effect,
    container::{Container, Phase},
    groups, nested,
    updates::News,
};

#[derive(Debug)]
pub(super) struct Estate {
    pub total: Resources,
    ledger: Ledger,
    /// What operations have left to do on disk, if there were any since the estate was last stored.
    pub unstored: Option<Vec<store::Chore>>,
}

impl Estate {
    pub fn new(total: Resources) -> Self {
        Self { total, ledger: Ledger::default(), unstored: None }
    }

    pub fn to_wire(&self) -> link::Estate {
        link::Estate { total: self.total.to_wire(Format::Refined, None), ledger: self.ledger.to_wire() }
    }

    /// One write for all the operations since the last.
    pub fn take_effect(&mut self) -> Option<Effect> {
        let chores = self.unstored.take()?;
        Some(Effect::Estate(store::Estate { estate: self.to_wire(), chores }.into()))
    }
}

impl Agent {
    /// Gives a new agent the reservations and volumes that its last run has stored.
    pub fn restore_estate(&mut self, stored: &link::Estate) -> Result<(), Invalid> {
        let total = Resources::from_wire(&stored.total)?;
        self.estate = Estate { ledger: Ledger::from_wire(&stored.ledger, &total)?, total, unstored: None };
        Ok(())
    }

    pub(super) fn convert(&mut self, order: link::Convert) {
        let outcome = self.try_convert(&order);
        if let Err(fault) = &outcome {
            error!(%fault, "cannot carry out the master's operation on reservations or volumes");
            // The master counts it as done, and only a registration sets that right.
            self.effects.push(Effect::DropLink);
        }
        if let Some(operation) = order.operation {
            self.end_operation(operation, outcome.map(|()| order.produced));
        }
    }

    fn try_convert(&mut self, order: &link::Convert) -> Result<(), Invalid> {
        let conversion = Conversion::from_wire(order)?;
        let caller = order.framework_id.as_deref().map(FrameworkId::parse).transpose()?;
        if !conversion.apply(&mut self.estate.total) {
            return Err(Invalid(format!("this agent does not have {}", conversion.consumed)));
        }
        self.estate.ledger.record(&conversion, caller.as_ref(), order.time);
        let removals =
            conversion.destroyed().map(|volume| (volume, if volume.is_mount() { Kind::Empty } else { Kind::Remove }));
        let chores =
            removals.chain(conversion.created().map(|volume| (volume, Kind::Make))).filter_map(|(volume, kind)| {
                let folder = volume.volume_folder(&self.config.work_dir)?.into_os_string().into_vec();
                Some(store::Chore { kind: kind.into(), folder })
            });
        self.estate.unstored.get_or_insert_default().extend(chores);
        Ok(())
    }

    /// The resources of a task, or of an executor itself.
    pub(super) fn resources_of(&self, run: Run) -> Option<&Resources> {
        let executor = self.containers.get(&run).and_then(|container| container.facts.executor.as_ref());
        executor.map(|own| &own.resources).or(self.tasks.get(&run).map(|task| &task.record.resources))
    }

    /// Those of the tasks and executors that have not ended.
    pub(super) fn resources_in_use(&self) -> impl Iterator<Item = (Run, &Resources)> {
        let tasks = self.tasks.iter().filter(|(_, task)| !task.record.state.is_terminal());
        let executor = |run: &Run| Some((*run, &self.containers[run].facts.executor.as_ref()?.resources));
        tasks.map(|(run, task)| (*run, &task.record.resources)).chain(self.processes.values().filter_map(executor))
    }

    pub(super) fn links_of(&self, run: Run) -> Vec<Link> {
        let link = |volume: &Resource| {
            let hand_over = !volume.is_shared() || self.other_users(volume, run).next().is_none();
            Some(Link {
                folder: volume.volume_folder(&self.config.work_dir)?,
                place: mount_point(volume).ok()?,
                hand_over,
            })
        };
        self.resources_of(run).into_iter().flat_map(Resources::volumes).filter_map(link).collect()
    }

    /// The volumes that a running container has now. `container` is its id, or `latest`.
    pub(crate) fn volumes_of(&self, framework: &str, executor: &str, container: &str) -> Vec<Link> {
        let is_meant = |(_, own): &(&Run, &Container)| {
            own.facts.executor_id.as_str() == executor
                && own.pod().is_none()
                && [own.facts.id.as_str(), "latest"].contains(&container)
                && self.processes.contains_key(&own.facts.id)
        };
        let runs = self.frameworks.get(framework).into_iter().flat_map(|own| own.runs.iter().rev());
        let Some((run, own)) = runs.filter_map(|run| self.containers.get_key_value(run)).find(is_meant) else {
            return Vec::new();
        };
        if own.is_pod() {
            return self.members(*run).flat_map(|own| self.links_of_member(own)).chain(self.links_of(*run)).collect();
        }
        let tasks = own.tasks.values().filter(|task| *task != run && !self.tasks[task].record.state.is_terminal());
        tasks.chain([run]).flat_map(|run| self.links_of(*run)).collect()
    }

    /// As its pod's sandbox shows them, which is by two paths.
    fn links_of_member(&self, (run, member): (Run, &Container)) -> Vec<Link> {
        let by_task = Path::new(groups::TASKS).join(self.tasks[&run].record.id.as_str());
        let folders = [by_task, nested::folder(&member.facts.id)];
        let both =
            |link: Link| folders.each_ref().map(|folder| Link { place: folder.join(&link.place), ..link.clone() });
        self.links_of(run).into_iter().flat_map(both).collect()
    }

    fn other_users<'a>(&'a self, volume: &'a Resource, run: Run) -> impl Iterator<Item = Run> + 'a {
        // Tasks that start together must not each leave the folder to the other.
        let has_started = |state: TaskState| state != TaskState::TaskStaging && !state.is_terminal();
        let live = self.tasks.iter().filter(move |(other, task)| **other != run && has_started(task.record.state));
        live.filter(move |(_, task)| task.record.resources.volumes().any(|own| own == volume)).map(|(other, _)| *other)
    }

    /// Has the volumes of `run` linked into a container's sandbox, and returns whether there are any.
    pub(super) fn link_volumes(&mut self, container: Run, run: Run) -> bool {
        let links = self.links_of(run);
        if links.is_empty() {
            return false;
        }
        let own = &self.containers[&container];
        let sandbox = self.sandbox(&self.containers[&own.pod().unwrap_or(container)].facts);
        let inner = own.pod().map(|_| nested::folder(&own.facts.id)).unwrap_or_default();
        self.effects.push(Effect::Link { run, sandbox, inner, links });
        true
    }

    /// Takes the outcome of an [`Effect::Link`].
    pub fn linked(&mut self, run: Run, outcome: Result<(), String>, now: Time) {
        self.now = now;
        let failure = |cause| News::from_agent(TaskState::TaskFailed, Reason::ContainerLaunchFailed, cause);
        match (self.containers.get(&run).map(|container| container.phase), outcome) {
            (Some(Phase::Starting), Ok(())) => self.volumes_are_in_place(run),
            (Some(Phase::Starting), Err(cause)) => self.resume(run, Some(failure(cause))),
            (Some(_), _) => {}
            (None, outcome) => self.task_linked(run, outcome.err().map(failure)),
        }
    }

    /// An executor outlives its task, and must not keep that task's volumes in sight.
    pub(super) fn unlink_volumes(&mut self, run: Run) {
        let Some(executor) = self.tasks[&run].container.filter(|container| *container != run) else { return };
        let mut links = self.links_of(run);
        if links.is_empty() {
            return;
        }
        let others =
            self.containers[&executor].tasks.values().filter(|task| !self.tasks[task].record.state.is_terminal());
        let needed: Vec<PathBuf> = others.flat_map(|task| self.links_of(*task)).map(|link| link.place).collect();
        links.retain(|link| !needed.contains(&link.place));
        self.effects.push(Effect::Unlink { sandbox: self.sandbox(&self.containers[&executor].facts), links });
    }
}
