//! The containerizer and its keeper, without processes.

use std::collections::{BTreeMap, VecDeque};

use mesolith_agent::{Agent, StreamId};
use mesolith_containerizer::{Command, Event, Launch, Stage};
use mesolith_model::{ContainerId, executor::Caller};
use mesolith_wire::v1::TaskState;

use super::executor::Executor;
use crate::env::Env;

const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;

enum Phase {
    Fetching,
    Paused,
    Starting,
    /// With its executor, if it is a custom one.
    Running(Option<Box<Executor>>),
    /// In the journal, with its wait status.
    Ended(Option<i32>),
}

enum Kind {
    /// With the id of its task, which begins with a `t`.
    Command(String),
    Executor,
    /// The container of a DEFAULT executor, which runs nothing.
    Pod,
}

struct Process {
    caller: Caller,
    kind: Kind,
    /// The DEFAULT executor within which it runs.
    parent: Option<ContainerId>,
    survives_agent: bool,
    phase: Phase,
}

pub struct Keeper {
    host: usize,
    processes: BTreeMap<ContainerId, Process>,
    events: VecDeque<Event>,
}

impl Keeper {
    pub fn new(host: usize) -> Self {
        Self { host, processes: BTreeMap::new(), events: VecDeque::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn next_event(&mut self, env: &mut Env) -> Option<Event> {
        self.events.pop_front().inspect(|event| env.trace("keeper ->", event))
    }

    pub fn executors(&mut self) -> impl Iterator<Item = &mut Executor> {
        self.processes
            .values_mut()
            .filter_map(|own| if let Phase::Running(own) = &mut own.phase { own.as_deref_mut() } else { None })
    }

    pub fn executor_on(&mut self, stream: StreamId) -> Option<&mut Executor> {
        self.executors().find(|executor| executor.stream == Some(stream))
    }

    pub fn obey(&mut self, command: Command, env: &mut Env) {
        env.trace("keeper <-", &command);
        match command {
            Command::Launch(launch) => self.launch(launch),
            Command::Resume(id) => {
                let paused = self.processes.get_mut(&id).filter(|own| matches!(own.phase, Phase::Paused));
                paused.into_iter().for_each(|own| own.phase = Phase::Starting);
            }
            Command::Terminate(id) if self.is_running(&id) && env.one_in(4) => env.note("a process ignores SIGTERM"),
            Command::Terminate(id) => self.end(&id, Some(SIGTERM), env),
            Command::Resize(..) => {}
            Command::Signal(id, signal) => self.end(&id, Some(signal), env),
            Command::Kill(id) => self.end(&id, Some(SIGKILL), env),
            Command::Forget(id) => {
                assert!(!self.is_running(&id), "the agent forgets a process that runs");
                self.processes.remove(&id);
            }
        }
    }

    fn is_running(&self, id: &ContainerId) -> bool {
        self.processes.get(id).is_some_and(|own| matches!(own.phase, Phase::Running(_)))
    }

    fn launch(&mut self, launch: Launch) {
        let variable = |name| launch.environment.iter().find(|(own, _)| own == name).unwrap().1.clone();
        let caller = Caller { framework: variable("MESOS_FRAMEWORK_ID"), executor: variable("MESOS_EXECUTOR_ID") };
        let (phase, parent) = (
            if launch.pauses { Phase::Fetching } else { Phase::Starting },
            launch.confinement.parent.map(|own| own.container),
        );
        let kind = match variable("MESOS_EXPORT_URL").split_once("?task_id=") {
            Some((_, member)) => Kind::Command(member.into()),
            None if launch.program.is_empty() => Kind::Pod,
            None if caller.executor.starts_with('t') => Kind::Command(caller.executor.clone()),
            None => Kind::Executor,
        };
        let is_orphan = parent.as_ref().is_some_and(|parent| !self.is_running(parent));
        let process = Process { caller, kind, parent, survives_agent: launch.survives_agent, phase };
        assert!(self.processes.insert(launch.container.clone(), process).is_none(), "a container is launched twice");
        if is_orphan {
            self.fail(launch.container, Stage::Isolation);
        }
    }

    /// Takes a launch one step further, or lets an executor read its events.
    pub fn work(&mut self, env: &mut Env) -> Option<()> {
        for (id, process) in &mut self.processes {
            let container = id.clone();
            match &mut process.phase {
                Phase::Fetching | Phase::Starting if env.mishap(24) => self.fail(container, Stage::Exec),
                Phase::Fetching => {
                    process.phase = Phase::Paused;
                    self.events.push_back(Event::Prepared(container));
                }
                Phase::Starting => {
                    process.start(self.host, env);
                    self.events.push_back(Event::Started { container, pid: 1 });
                }
                Phase::Running(Some(executor)) if executor.wants_to_exit => self.end(&container, Some(0), env),
                Phase::Running(Some(executor)) if executor.has_events(env) => executor.listen(env),
                _ => continue,
            }
            return Some(());
        }
        None
    }

    fn fail(&mut self, container: ContainerId, stage: Stage) {
        self.processes.remove(&container);
        self.events.push_back(Event::Failed { container, stage, message: "as the seed wills".into() });
    }

    fn end(&mut self, id: &ContainerId, status: Option<i32>, env: &mut Env) {
        let inner = self.processes.iter().filter(|(_, own)| own.parent.as_ref() == Some(id)).map(|(id, _)| id.clone());
        for inner in inner.collect::<Vec<_>>() {
            self.end(&inner, status.and(Some(SIGKILL)), env);
        }
        let Some(process) = self.processes.get_mut(id) else { return };
        match (&process.phase, &process.kind) {
            (Phase::Ended(_), _) => return,
            (Phase::Running(Some(executor)), _) => executor.die(env),
            (Phase::Running(None), Kind::Command(task)) => {
                env.oracle.stop(task);
                let end =
                    status.map(|status| if status == 0 { TaskState::TaskFinished } else { TaskState::TaskFailed });
                end.into_iter().for_each(|end| env.oracle.record_end(task, end));
            }
            (Phase::Running(None), _) => {}
            _ => return self.fail(id.clone(), Stage::Cancelled),
        }
        env.trace("ends:", &(&process.caller.executor, status));
        process.phase = Phase::Ended(status);
        self.events.push_back(Event::Exited { container: id.clone(), status, stderr_tail: None });
    }

    /// Has a task or a process end by itself.
    pub fn stir(&mut self, has_agent: bool, env: &mut Env) -> Option<()> {
        let id = env.pick(self.processes.keys().filter(|id| self.is_running(id)))?.clone();
        if let Phase::Running(Some(executor)) = &mut self.processes.get_mut(&id)?.phase
            && !env.one_in(4)
        {
            return executor.finish_a_task(env);
        }
        if !has_agent {
            env.note("a process ends while its agent is down");
        }
        // There is no status if a keeper was killed.
        let status = env.pick([Some(0), Some(0), Some(0), Some(1 << 8), Some(1 << 8), None])?;
        self.end(&id, status, env);
        Some(())
    }

    /// The agent is gone.
    pub fn orphan(&mut self, env: &mut Env) {
        for (_, process) in self.processes.iter_mut().filter(|(_, own)| matches!(own.phase, Phase::Starting)) {
            if env.rng.bool() {
                process.start(self.host, env);
            }
        }
        let is_kept = |own: &Process| own.survives_agent && matches!(own.phase, Phase::Running(_) | Phase::Ended(_));
        self.keep_only(|_, own| is_kept(own), env);
        self.executors().for_each(|executor| executor.wire.server_leaves(&mut env.rng));
    }

    pub fn lose_power(&mut self, env: &mut Env) {
        self.keep_only(|_, _| false, env);
    }

    fn keep_only(&mut self, is_kept: impl Fn(&ContainerId, &Process) -> bool, env: &mut Env) {
        let doomed = self.processes.iter().filter(|(id, own)| !is_kept(id, own)).map(|(id, _)| id.clone());
        for id in doomed.collect::<Vec<_>>() {
            self.end(&id, None, env);
            self.processes.remove(&id);
        }
        self.events.clear();
    }

    /// Tells a new agent of the processes that it expects, and ends the others.
    pub fn greet(&mut self, agent: &Agent, env: &mut Env) {
        let is_expected = |id: &ContainerId| agent.processes().any(|own| own == id);
        for (id, process) in self.processes.iter().filter(|(id, _)| self.is_running(id)) {
            assert!(
                is_expected(id) || agent.id().is_none(),
                "{} runs, and its agent has not stored that",
                process.caller.executor
            );
        }
        self.keep_only(|id, _| is_expected(id), env);
        for container in agent.processes().cloned() {
            self.events.push_back(match self.processes.get(&container).map(|own| &own.phase) {
                Some(Phase::Running(_)) => {
                    env.note("a process outlives its agent");
                    Event::Started { container, pid: 1 }
                }
                Some(Phase::Ended(status)) => Event::Exited { container, status: *status, stderr_tail: None },
                _ => Event::Exited { container, status: None, stderr_tail: None },
            });
        }
    }
}

impl Process {
    fn start(&mut self, host: usize, env: &mut Env) {
        if let Kind::Command(task) = &self.kind {
            env.note(if self.parent.is_some() { "a task of a group starts" } else { "a command starts" });
            env.oracle.start(task, host);
        }
        let executor = matches!(self.kind, Kind::Executor).then(|| Executor::new(self.caller.clone(), host).into());
        self.phase = Phase::Running(executor);
    }
}
