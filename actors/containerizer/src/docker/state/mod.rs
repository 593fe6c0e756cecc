//! The actor's logic: where each container with an image stands between the agent, the keeper and the daemon.

mod ending;
mod starting;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    rc::Rc,
};

use mesolith_model::ContainerId;

use super::{
    plan::{Host, Limits, Plan, name_of},
    pull::Pull,
};
use crate::{Allowance, Command, Event, Stage, Volume};

/// What the actor is to do next.
#[derive(Default)]
pub struct Effects {
    /// For the containerizer.
    pub commands: Vec<Command>,
    /// For the agent.
    pub events: Vec<Event>,
    pub jobs: Vec<Job>,
}

/// Work with the daemon.
pub enum Job {
    /// Ends in `Created`. The flag says that its image has just been pulled.
    Create(ContainerId, Rc<Plan>, bool),
    /// Ends in `Pulled`, unless it is abandoned.
    Pull(Pull),
    Abandon(Pull),
    /// Ends in `Seen`, if the container starts.
    Watch(ContainerId),
    /// Ends in `Resized`.
    Resize(ContainerId, Limits),
    Signal(ContainerId, i32),
    /// Ends in `Closed`, and removes the container.
    Close(ContainerId),
    Remove(ContainerId),
}

/// What came of a [`Job`].
pub enum Outcome {
    Created(ContainerId, Rc<Plan>, Result<Creation, String>),
    Pulled(Pull, Result<(), String>),
    Seen(ContainerId, Sighting),
    Resized(ContainerId),
    Closed(ContainerId, Remains),
}

pub enum Creation {
    Done,
    Needs(Pull),
}

/// A container that has started.
pub struct Sighting {
    /// None if it has ended already.
    pub pid: Option<u32>,
    pub addresses: Vec<(String, IpAddr)>,
}

/// What the daemon knows of a container whose attendant has ended.
pub enum Remains {
    /// It is gone, or the daemon is.
    Unknown,
    NeverStarted(Option<String>),
    /// With the limit on its memory, if that is what ended it.
    Ended {
        code: u8,
        exhausted: Option<u64>,
    },
}

enum Phase {
    /// The keeper makes the sandbox. The flag says that the agent wants a pause after that.
    Preparing(Rc<Plan>, bool),
    Paused(Rc<Plan>),
    Creating(Rc<Plan>),
    Pulling(Rc<Plan>, Pull),
    /// The keeper is to give up the launch, with this as the cause if it is no kill.
    Cancelling(Option<String>),
    /// The container exists, and its attendant is to start it.
    Starting,
    Running,
    /// The attendant has ended, with this status and this end of `stderr`.
    Closing(Option<i32>, Option<String>),
}

struct Container {
    phase: Phase,
    parent: Option<ContainerId>,
    attendant: Option<u32>,
    /// Whether the agent has heard of its start, or expects it from an earlier run. It can then only exit.
    is_known: bool,
    is_killed: bool,
    wants_stderr: bool,
    is_resizing: bool,
    next_limits: Option<Limits>,
}

impl Container {
    fn new(phase: Phase, parent: Option<ContainerId>, wants_stderr: bool) -> Self {
        let (attendant, is_known, is_killed, is_resizing, next_limits) = Default::default();
        Self { phase, parent, attendant, is_known, is_killed, wants_stderr, is_resizing, next_limits }
    }
}

/// A container of either kind in which some with an image are nested.
#[derive(Default)]
struct Nest {
    children: usize,
    /// Its own exit, which waits until theirs have been told.
    exit: Option<Event>,
}

pub struct State {
    host: Rc<Host>,
    containers: BTreeMap<ContainerId, Container>,
    visits: BTreeSet<ContainerId>,
    /// The launches that wait for each.
    pulls: BTreeMap<Pull, BTreeSet<ContainerId>>,
    /// Of all containers that have any, since those nested in them may mount them.
    volumes: BTreeMap<ContainerId, Vec<Volume>>,
    parents: BTreeMap<ContainerId, Nest>,
    pub effects: Effects,
}

impl State {
    /// `found` are the daemon's containers of this work_dir, each with its parent.
    pub fn new(
        host: Rc<Host>,
        found: impl IntoIterator<Item = (ContainerId, Option<ContainerId>)>,
        expected: &[ContainerId],
    ) -> Self {
        let (containers, visits, pulls, volumes, parents, effects) = Default::default();
        let mut state = Self { host, containers, visits, pulls, volumes, parents, effects };
        let expected: BTreeSet<_> = expected.iter().collect();
        for (id, parent) in found {
            match expected.contains(&id) {
                true => state.add(id, Container { is_known: true, ..Container::new(Phase::Starting, parent, true) }),
                false => state.effects.jobs.push(Job::Remove(id)),
            }
        }
        state
    }

    /// From the agent.
    pub fn command(&mut self, command: Command) {
        if let Command::Resize(id, _, volumes) = &command {
            self.note_volumes(id, volumes);
        }
        match command {
            Command::Launch(launch) => self.launch(launch),
            Command::Resume(id) if self.containers.contains_key(&id) => self.resume(id),
            Command::Terminate(id) if self.containers.contains_key(&id) => self.end(id, Command::Terminate),
            Command::Kill(id) if self.containers.contains_key(&id) => self.end(id, Command::Kill),
            Command::Signal(id, number) if self.containers.contains_key(&id) || self.visits.contains(&id) => {
                self.signal(id, number);
            }
            Command::Resize(id, allowance, volumes) if self.containers.contains_key(&id) => {
                self.effects.commands.push(Command::Resize(id.clone(), disk_of(&allowance), volumes));
                let limits = Limits::of(&allowance, &self.host.isolation);
                self.containers.entry(id.clone()).and_modify(|container| container.next_limits = Some(limits));
                self.resize(id);
            }
            other => self.effects.commands.push(other),
        }
    }

    /// From the containerizer.
    pub fn event(&mut self, event: Event) {
        if let Event::Exited { container, .. } = &event
            && let Some(nest) = self.parents.get_mut(container)
        {
            nest.exit = Some(event);
            return;
        }
        if let Event::Failed { container, .. } | Event::Exited { container, .. } = &event {
            self.visits.remove(container);
            self.volumes.remove(container);
        }
        let is_own = |id| self.containers.contains_key(id);
        match &event {
            Event::Prepared(id) if is_own(id) => self.prepared(id.clone()),
            Event::Started { container, pid } if is_own(container) => self.attended(container.clone(), *pid),
            Event::Failed { container, stage, message } if is_own(container) => self.failed(container, *stage, message),
            Event::Exited { container, status, stderr_tail } if is_own(container) => {
                self.exited(container, *status, stderr_tail.clone());
            }
            _ => self.effects.events.push(event),
        }
    }

    /// From the daemon.
    pub fn outcome(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Created(id, plan, creation) => self.created(id, plan, creation),
            Outcome::Pulled(pull, result) => self.pulled(&pull, &result),
            Outcome::Seen(id, sighting) => self.seen(id, sighting),
            Outcome::Resized(id) => {
                self.containers.entry(id.clone()).and_modify(|container| container.is_resizing = false);
                self.resize(id);
            }
            Outcome::Closed(id, remains) => self.closed(id, remains),
        }
    }

    /// One change at a time, so that the last one stands.
    fn resize(&mut self, id: ContainerId) {
        let is_ready = |container: &&mut Container| matches!(container.phase, Phase::Running) && !container.is_resizing;
        let Some(container) = self.containers.get_mut(&id).filter(is_ready) else { return };
        container.is_resizing = container.next_limits.is_some();
        self.effects.jobs.extend(container.next_limits.take().map(|limits| Job::Resize(id, limits)));
    }

    fn add(&mut self, id: ContainerId, container: Container) {
        if let Some(parent) = &container.parent {
            self.parents.entry(parent.clone()).or_default().children += 1;
        }
        self.containers.insert(id, container);
    }

    /// Forgets a container whose end has been told.
    fn retire(&mut self, id: &ContainerId) {
        self.enter(id, Phase::Cancelling(None));
        let Some(parent) = self.containers.remove(id).and_then(|container| container.parent) else { return };
        let Some(nest) = self.parents.get_mut(&parent) else { return };
        nest.children -= 1;
        if nest.children == 0
            && let Some(exit) = self.parents.remove(&parent).and_then(|nest| nest.exit)
        {
            self.event(exit);
        }
    }

    fn note_volumes(&mut self, id: &ContainerId, volumes: &[Volume]) {
        match volumes {
            [] => self.volumes.remove(id),
            _ => self.volumes.insert(id.clone(), volumes.to_vec()),
        };
    }

    fn enter(&mut self, id: &ContainerId, phase: Phase) {
        let Some(container) = self.containers.get_mut(id) else { return };
        let Phase::Pulling(_, pull) = std::mem::replace(&mut container.phase, phase) else { return };
        if self.pulls.get_mut(&pull).is_some_and(|waiting| waiting.remove(id) && waiting.is_empty()) {
            self.pulls.remove(&pull);
            self.effects.jobs.push(Job::Abandon(pull));
        }
    }

    fn phase(&self, id: &ContainerId) -> Option<&Phase> {
        self.containers.get(id).map(|container| &container.phase)
    }

    fn name_if_own(&self, id: &ContainerId) -> Option<String> {
        self.containers.contains_key(id).then(|| name_of(id))
    }

    fn refuse(&mut self, container: ContainerId, message: String) {
        self.effects.events.push(Event::Failed { container, stage: Stage::Isolation, message });
    }
}

/// What the keeper watches of a container with an image.
fn disk_of(allowance: &Allowance) -> Allowance {
    Allowance { disk: allowance.disk, ..Allowance::default() }
}

#[cfg(test)]
mod tests;
