//! A container: that of a command task or of an executor, from its launch until its tasks are done with.

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use mesolith_containerizer::{Command, Event, Stage};
use mesolith_hooks::Point;
use mesolith_model::{ContainerId, ExecutorId, ExecutorSpec, Framework, FrameworkId, Role, Run, Task, TaskId};
use mesolith_stats::{Change, Token};
use mesolith_wire::{
    store::{self, Ending},
    v1,
};

use super::{
    Agent, Effect, Life, Timer, checking::Checks, confinement::Load, executors::Session, frameworks::push_bounded,
    groups::Membership, nested, updates::News,
};

/// What does not change in a container's life.
#[derive(Debug)]
pub(crate) struct ContainerFacts {
    pub id: ContainerId,
    pub framework: FrameworkId,
    pub executor_id: ExecutorId,
    pub role: Role,
    /// None for a command task, whose run is also its container's.
    pub executor: Option<Box<ExecutorSpec>>,
    /// Set for a command task that runs within a DEFAULT executor.
    pub membership: Option<Membership>,
    /// How long a command task may run.
    pub time_allowed: Option<Duration>,
    pub export_token: Token,
}

impl ContainerFacts {
    /// Its id as frameworks and operators see it.
    pub fn wire_id(&self) -> v1::ContainerId {
        v1::ContainerId { parent: self.membership.as_ref().map(|own| own.parent.to_wire().into()), ..self.id.to_wire() }
    }

    /// Describes its executor. For a command that is made from its task.
    pub fn executor_info(&self, framework: &Framework, task: Option<&Task>) -> v1::ExecutorInfo {
        let of_command = || v1::ExecutorInfo {
            executor_id: self.executor_id.to_wire(),
            framework_id: Some(self.framework.to_wire()),
            name: task.map(|task| task.name.as_ref().into()),
            resources: task
                .map(|task| task.resources.to_wire(framework.format(), Some(&self.role)))
                .unwrap_or_default(),
            labels: task.and_then(|task| task.details()?.labels.clone()),
            ..Default::default()
        };
        self.executor.as_ref().map_or_else(of_command, |spec| spec.to_wire(framework, &self.role))
    }
}

#[derive(Debug)]
pub(super) struct Container {
    pub facts: Arc<ContainerFacts>,
    pub phase: Phase,
    /// Why the agent is ending it, if it is.
    pub ending: Option<Ending>,
    /// What its task is told of that, beside the exit status.
    pub remark: Option<Box<str>>,
    /// What its tasks are told, if the agent has cancelled its launch and that was no kill.
    pub objection: Option<Box<News>>,
    /// How a DEFAULT executor has ended, while it waits for the ends of its tasks.
    pub held_end: Option<Box<Outcome>>,
    pub limitation: Option<Box<store::Limitation>>,
    pub abandoned: bool,
    pub login: store::Login,
    /// Its own addresses, if it has any.
    pub networks: Vec<v1::NetworkInfo>,
    pub checks: Option<Box<Checks>>,
    /// What an executor's tasks use.
    pub load: Option<Box<Load>>,
    /// Set from its launch to its start, if that takes more than one step.
    pub preparation: Option<Box<super::prepare::Preparation>>,
    /// A custom executor's connection.
    pub session: Option<Box<Session>>,
    /// Those of a DEFAULT executor are also each in a container of their own.
    pub tasks: BTreeMap<TaskId, Run>,
    pub completed: VecDeque<Arc<Task>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Starting,
    /// With this process id, or with 0 if it needs no process.
    Running(u32),
    Ended,
}

/// How a container has ended.
#[derive(Debug)]
pub(super) enum Outcome {
    NotStarted {
        stage: Stage,
        message: String,
    },
    /// The agent itself has cancelled the launch, and this is what the tasks are told.
    Stopped(News),
    Exited {
        status: Option<i32>,
        stderr_tail: Option<String>,
    },
}

impl Container {
    pub fn new(facts: ContainerFacts) -> Self {
        Self {
            session: facts.executor.as_ref().filter(|own| !own.is_default()).map(|_| Default::default()),
            load: facts.executor.is_some().then(Default::default),
            facts: facts.into(),
            phase: Phase::Starting,
            ending: None,
            remark: None,
            objection: None,
            held_end: None,
            limitation: None,
            abandoned: false,
            login: Default::default(),
            networks: Vec::new(),
            checks: None,
            preparation: None,
            tasks: BTreeMap::new(),
            completed: VecDeque::new(),
        }
    }

    pub fn is_command(&self) -> bool {
        self.facts.executor.is_none()
    }

    /// Whether it is that of a DEFAULT executor.
    pub fn is_pod(&self) -> bool {
        self.facts.executor.as_ref().is_some_and(|own| own.is_default())
    }

    /// The DEFAULT executor within which it runs.
    pub fn pod(&self) -> Option<Run> {
        self.facts.membership.as_ref().map(|own| own.executor)
    }
}

impl Agent {
    pub(super) fn add_container(&mut self, run: Run, container: Container) {
        let facts = &container.facts;
        let Some(framework) = self.frameworks.get_mut(&facts.framework) else { return };
        framework.runs.insert(run);
        if container.phase != Phase::Ended {
            self.processes.insert(facts.id.clone(), run);
            framework.executors.extend(facts.executor.as_ref().map(|spec| (spec.id.clone(), run)));
        }
        self.containers.insert(run, container);
    }

    pub(super) fn sandbox(&self, facts: &ContainerFacts) -> PathBuf {
        let agent = self.id.as_ref().expect("an agent has an id before it has containers");
        let runs = self.config.runs_dir(agent, &facts.framework, &facts.executor_id);
        match &facts.membership {
            Some(own) => runs.join(own.parent.as_str()).join(nested::folder(&facts.id)),
            None => runs.join(facts.id.as_str()),
        }
    }

    /// A launch that the containerizer has not been given yet just ends here.
    pub(super) fn signal(&mut self, run: Run, command: fn(ContainerId) -> Command) {
        if let Some(launch) = self.preparation(run).and_then(|own| own.unsent.take()) {
            return self.process_ended(
                launch.container,
                Outcome::NotStarted { stage: Stage::Cancelled, message: String::new() },
            );
        }
        let live = self.containers.get(&run).filter(|container| container.phase != Phase::Ended);
        self.effects.extend(live.map(|container| Effect::Container(command(container.facts.id.clone()))));
    }

    /// Records why a container is being ended, and returns whether that is news. The first cause stands.
    pub(super) fn begin_ending(&mut self, run: Run, cause: Ending) -> bool {
        let live = self.containers.get_mut(&run).filter(|container| container.phase != Phase::Ended);
        let Some(container) = live.filter(|container| container.ending.is_none()) else { return false };
        container.ending = Some(cause);
        self.deadlines.cancel(&Timer::Overdue(run));
        self.stop_checks(run);
        self.store_container(run);
        true
    }

    /// Has a container killed after `grace`, unless that is due sooner.
    pub(super) fn escalate_within(&mut self, run: Run, grace: Duration) {
        let (timer, deadline) = (Timer::Escalate(run), self.now + grace);
        let is_live = self.containers.get(&run).is_some_and(|container| container.phase != Phase::Ended);
        if is_live && self.deadlines.get(&timer).is_none_or(|earlier| deadline < earlier) {
            self.deadlines.set(timer, deadline);
        }
    }

    pub(super) fn process_event(&mut self, run: Run, event: Event) {
        match event {
            Event::Prepared(_) => self.prepared(run),
            Event::Networked(_, addresses) => self.networked(run, addresses),
            Event::Started { container, pid } => self.process_started(run, &container, pid),
            Event::Failed { container, stage, message } => {
                self.process_ended(container, Outcome::NotStarted { stage, message });
            }
            Event::Expired(container) => self.expired(container),
            Event::Limited(_, limitation) => self.limited(run, limitation),
            Event::Exited { container, status, stderr_tail } => {
                self.process_ended(container, Outcome::Exited { status, stderr_tail });
            }
        }
    }

    /// Also called for a process that an earlier run of the agent has started.
    fn process_started(&mut self, run: Run, id: &ContainerId, pid: u32) {
        let is_recovered = self.unreported.remove(id);
        self.count_fetch(run, true);
        self.containers.entry(run).and_modify(|own| (own.phase, own.preparation) = (Phase::Running(pid), None));
        self.tell_watchers(id, || Life::Running);
        let container = &self.containers[&run];
        if is_recovered || !container.is_command() {
            self.resized.insert(run);
        }
        match (container.is_command(), container.is_pod()) {
            (true, _) => self.command_started(run),
            (_, true) => self.pod_started(run),
            _ => self.executor_started(run),
        }
    }

    pub(super) fn process_ended(&mut self, id: ContainerId, outcome: Outcome) {
        let Some(&run) = self.processes.get(&id) else { return };
        self.unreported.remove(&id);
        if let Outcome::NotStarted { stage: stage @ (Stage::Fetch | Stage::Exec), .. } = outcome {
            self.count_fetch(run, stage != Stage::Fetch);
        }
        let Some(container) = self.containers.get_mut(&run) else { return };
        container.preparation = None;
        let outcome = container.objection.take().map_or(outcome, |news| Outcome::Stopped(*news));
        let Some(outcome) = self.hold_end(run, outcome) else { return };

        self.wind_up(run, &id, &outcome);
        let facts = self.containers[&run].facts.clone();
        let casualty = match facts.executor {
            None => self.command_ended(run, outcome),
            Some(_) => {
                self.executor_ended(run, &outcome);
                None
            }
        };
        self.containers.entry(run).and_modify(|container| container.phase = Phase::Ended);
        if facts.executor.is_some() {
            self.store_container(run);
        }
        self.effects.push(Effect::Stats(Change::Ended(id.clone())));
        self.effects.push(Effect::Container(Command::Forget(id)));
        self.retire_container_if_done(run);
        if let Some(membership) = &facts.membership {
            self.member_ended(membership, casualty);
        }
    }

    /// Ends all that hangs on a container's process, and counts it.
    fn wind_up(&mut self, run: Run, id: &ContainerId, outcome: &Outcome) {
        self.processes.remove(id);
        for timer in [Timer::Escalate, Timer::Overdue, Timer::Absent, Timer::Heartbeat] {
            self.deadlines.cancel(&timer(run));
        }
        self.stop_checks(run);
        self.end_nested(run, outcome);
        if self.containers[&run].pod().is_none() {
            self.ask_about_sandbox(Point::ExecutorRemoved, run, None);
            self.counters.executors_terminated += 1;
        }
        if matches!(outcome, Outcome::NotStarted { stage, .. } if *stage != Stage::Cancelled) {
            self.counters.launch_errors += 1;
        }
    }

    /// Moves a container to its framework's history once its process has ended and its tasks are done with. That of a
    /// group's task leaves no history of its own, and its sandbox goes with its executor's.
    pub(super) fn retire_container_if_done(&mut self, run: Run) {
        let is_done = |container: &&Container| container.phase == Phase::Ended && container.tasks.is_empty();
        let Some(view) = self.containers.get(&run).filter(is_done).map(|container| self.view_of(container)) else {
            return;
        };
        let framework = view.facts.framework.clone();
        self.forget_nested(run);
        self.unstore_container(run);
        self.containers.remove(&run);
        if view.facts.membership.is_none() {
            self.effects.push(Effect::Release(self.sandbox(&view.facts)));
            if let Some(entry) = self.frameworks.get_mut(&framework) {
                push_bounded(&mut entry.completed, view.into(), self.config.max_completed_executors_per_framework);
            }
        }
        self.forget_run(&framework, run);
    }
}
