//! A container: the process of a command task or of a custom executor, from its launch until its tasks are done with.

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use mesolith_containerizer::{Command, Stage};
use mesolith_hooks::Point;
use mesolith_model::{ContainerId, ExecutorId, ExecutorSpec, Framework, FrameworkId, Role, Run, Task, TaskId};
use mesolith_stats::{Change, Token};
use mesolith_wire::{store::Ending, v1};

use super::{Agent, Effect, Timer, executors::Session, frameworks::push_bounded};

/// What does not change in a container's life.
#[derive(Debug)]
pub(crate) struct ContainerFacts {
    pub id: ContainerId,
    pub framework: FrameworkId,
    pub executor_id: ExecutorId,
    pub role: Role,
    /// None for a command task, whose run is also its container's.
    pub executor: Option<Box<ExecutorSpec>>,
    /// How long a command task may run.
    pub time_allowed: Option<Duration>,
    pub export_token: Token,
}

impl ContainerFacts {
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
    pub abandoned: bool,
    /// Set from its launch to its start, if that takes more than one step.
    pub preparation: Option<Box<super::prepare::Preparation>>,
    /// A custom executor's connection.
    pub session: Option<Box<Session>>,
    pub tasks: BTreeMap<TaskId, Run>,
    pub completed: VecDeque<Arc<Task>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Starting,
    /// With this process id.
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
    Stopped(super::updates::News),
    Exited {
        status: Option<i32>,
        stderr_tail: Option<String>,
    },
}

impl Container {
    pub fn new(facts: ContainerFacts) -> Self {
        Self {
            session: facts.executor.is_some().then(Default::default),
            facts: facts.into(),
            phase: Phase::Starting,
            ending: None,
            abandoned: false,
            preparation: None,
            tasks: BTreeMap::new(),
            completed: VecDeque::new(),
        }
    }

    pub fn is_command(&self) -> bool {
        self.facts.executor.is_none()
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
        self.config.runs_dir(agent, &facts.framework, &facts.executor_id).join(facts.id.as_str())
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

    pub(super) fn process_started(&mut self, run: Run) {
        match self.containers[&run].is_command() {
            true => self.command_started(run),
            false => self.executor_started(run),
        }
    }

    pub(super) fn process_ended(&mut self, id: ContainerId, outcome: Outcome) {
        let Some(run) = self.processes.remove(&id) else { return };
        self.unreported.remove(&id);
        if let Outcome::NotStarted { stage: stage @ (Stage::Fetch | Stage::Exec), .. } = outcome {
            self.count_fetch(run, stage != Stage::Fetch);
        }
        for timer in [Timer::Escalate, Timer::Overdue, Timer::Absent, Timer::Heartbeat] {
            self.deadlines.cancel(&timer(run));
        }
        let preparation = self.containers.get_mut(&run).and_then(|container| container.preparation.take());
        let outcome = preparation.and_then(|own| own.objection).map_or(outcome, Outcome::Stopped);
        self.ask_about_sandbox(Point::ExecutorRemoved, run, None);
        self.counters.executors_terminated += 1;
        if matches!(outcome, Outcome::NotStarted { stage, .. } if stage != Stage::Cancelled) {
            self.counters.launch_errors += 1;
        }
        match self.containers[&run].is_command() {
            true => self.command_ended(run, outcome),
            false => self.executor_ended(run, outcome),
        }
        self.containers.entry(run).and_modify(|container| container.phase = Phase::Ended);
        if self.containers.get(&run).is_some_and(|container| !container.is_command()) {
            self.store_container(run);
        }
        self.effects.push(Effect::Stats(Change::Ended(id.clone())));
        self.effects.push(Effect::Container(Command::Forget(id)));
        self.retire_container_if_done(run);
    }

    /// Moves a container to its framework's history once its process has ended and its tasks are done with.
    pub(super) fn retire_container_if_done(&mut self, run: Run) {
        let is_done = |container: &&Container| container.phase == Phase::Ended && container.tasks.is_empty();
        let Some(view) = self.containers.get(&run).filter(is_done).map(|container| self.view_of(container)) else {
            return;
        };
        let framework = view.facts.framework.clone();
        self.unstore_container(&framework, run);
        self.effects.push(Effect::Release(self.sandbox(&view.facts)));
        self.containers.remove(&run);
        if let Some(entry) = self.frameworks.get_mut(&framework) {
            push_bounded(&mut entry.completed, view.into(), self.config.max_completed_executors_per_framework);
        }
        self.forget_run(&framework, run);
    }
}
