//! An agent with what surrounds it: its stores, a containerizer without processes, and executors that obey.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;
use mesolith_agent::{Agent, Effect, StreamId};
use mesolith_containerizer::{Command, Event, Launch, Stage};
use mesolith_hooks::{Call, Points};
use mesolith_model::{
    AgentId, ContainerId,
    executor::{self, Caller, Subscription},
};
use mesolith_providers::{Report, Request};
use mesolith_runtime::{Time, store::Write};
use mesolith_wire::{
    link::{self, to_master},
    v1::{self, TaskState, executor::event::Type, task_status::Source},
};
use uuid::Uuid;

use super::{scheduler::Scheduler, settings};

enum Work {
    Account(u64),
    Command(Command),
    Event(Event),
    Subscribe(ContainerId),
    Report(ContainerId, v1::TaskId, TaskState),
}

struct Process {
    launch: Launch,
    is_running: bool,
    /// The tasks that an executor has been given, in order.
    tasks: Vec<String>,
}

impl Process {
    fn variable(&self, name: &str) -> String {
        self.launch.environment.iter().find(|(own, _)| own == name).unwrap().1.clone()
    }

    fn caller(&self) -> Caller {
        Caller { framework: self.variable("MESOS_FRAMEWORK_ID"), executor: self.variable("MESOS_EXECUTOR_ID") }
    }
}

pub struct Machine {
    pub agent: Agent,
    pub reports: VecDeque<to_master::Message>,
    pub calls: Vec<Call>,
    points: Points,
    serial: u64,
    id: Option<AgentId>,
    estate: Option<link::Estate>,
    store: BTreeMap<Vec<u8>, Vec<u8>>,
    work: VecDeque<Work>,
    processes: BTreeMap<ContainerId, Process>,
    streams: BTreeMap<StreamId, ContainerId>,
    started: BTreeSet<String>,
}

fn new_agent(id: Option<AgentId>, points: Points, seed: u64, now: Time) -> Agent {
    let mut rng = Rng::with_seed(seed);
    Agent::new(settings::agent().into(), id, move || Uuid::from_u128(rng.u128(..)), now).with_hooks(points)
}

impl Machine {
    pub fn new(points: Points, now: Time) -> Self {
        let (reports, calls, id, estate, store, work, processes, streams, started) = Default::default();
        Self {
            agent: new_agent(None, points, 0, now),
            reports,
            calls,
            points,
            serial: 0,
            id,
            estate,
            store,
            work,
            processes,
            streams,
            started,
        }
    }

    pub fn is_bare(&self) -> bool {
        let has_reservations = self.estate.as_ref().is_some_and(|estate| !estate.ledger.is_empty());
        self.store.is_empty() && self.processes.is_empty() && self.agent.processes().len() == 0 && !has_reservations
    }

    pub fn collect(&mut self, scheduler: &Scheduler) {
        self.agent.assert_consistent();
        for effect in self.agent.effects() {
            match effect {
                Effect::Identify(info) => self.id = info.id.map(|id| id.value.parse().unwrap()),
                Effect::Estate(stored) => self.estate = Some(stored.estate),
                Effect::Store(Write::Put(key, value)) => _ = self.store.insert(key, value),
                Effect::Store(Write::Delete(key)) => _ = self.store.remove(&key),
                Effect::Report(report) => self.reports.push_back(*report),
                Effect::Providers(Request::LinkOpened { link, .. }) => self.work.push_back(Work::Account(link)),
                Effect::Hook(call) => self.calls.push(*call),
                Effect::Container(command) => {
                    if let Command::Launch(launch) = &command {
                        let name = launch.sandbox.iter().nth_back(2).unwrap().to_string_lossy();
                        (name != "e").then(|| self.note_start(&name, scheduler));
                    }
                    self.work.push_back(Work::Command(command));
                }
                Effect::Event(stream, event) => self.obey(self.streams[&stream].clone(), *event, scheduler),
                _ => {}
            }
        }
    }

    fn note_start(&mut self, task: &str, scheduler: &Scheduler) {
        assert!(self.started.insert(task.into()), "{task} starts twice");
        assert!(!scheduler.was_turned_down(task), "{task} starts after its end");
    }

    fn obey(&mut self, container: ContainerId, event: v1::executor::Event, scheduler: &Scheduler) {
        match (event.r#type(), event.launch, event.kill) {
            (_, Some(launch), _) => {
                let id = launch.task.task_id;
                self.note_start(&id.value, scheduler);
                if let Some(process) = self.processes.get_mut(&container) {
                    process.tasks.push(id.value.clone());
                    assert!(
                        process.tasks.is_sorted(),
                        "an executor's tasks have overtaken each other: {:?}",
                        process.tasks
                    );
                }
                self.work.push_back(Work::Report(container, id, TaskState::TaskRunning));
            }
            (_, _, Some(kill)) => self.work.push_back(Work::Report(container, kill.task_id, TaskState::TaskKilled)),
            (Type::Shutdown, ..) => self.work.push_back(Work::Command(Command::Kill(container))),
            _ => {}
        }
    }

    pub fn step(&mut self, rng: &mut Rng, now: Time) -> Option<()> {
        self.serial += 1;
        match self.work.pop_front()? {
            Work::Account(link) => {
                self.agent.providers_reported(Report::Account { link, providers: vec![], operations: vec![] }, now);
            }
            Work::Command(command) => self.command(command),
            Work::Event(event) => self.agent.container_event(event, now),
            Work::Subscribe(id) => {
                let Some(process) = self.processes.get(&id) else { return Some(()) };
                let own = Subscription { tasks: process.tasks.iter().cloned().collect(), ..Subscription::default() };
                self.streams.insert(StreamId(self.serial), id);
                _ = self.agent.subscribe(&process.caller(), StreamId(self.serial), own, now);
            }
            Work::Report(id, task_id, state) => {
                let Some(process) = self.processes.get(&id) else { return Some(()) };
                let (source, uuid) = (Some(Source::Executor.into()), Some(rng.u128(..).to_le_bytes().into()));
                let status = v1::TaskStatus { task_id, state: state.into(), source, uuid, ..Default::default() };
                _ = self.agent.call(&process.caller(), executor::Call::Update(status.into()), now);
            }
        }
        Some(())
    }

    fn command(&mut self, command: Command) {
        match command {
            Command::Launch(launch) => {
                let (id, pauses) = (launch.container.clone(), launch.pauses);
                self.processes.insert(id.clone(), Process { launch, is_running: false, tasks: Vec::new() });
                if pauses { self.work.push_back(Work::Event(Event::Prepared(id))) } else { self.run(id) }
            }
            Command::Resume(id) => self.run(id),
            Command::Terminate(container) | Command::Kill(container) => {
                let event = self.processes.remove(&container).map(|process| match process.is_running {
                    true => Event::Exited { container, status: Some(9), stderr_tail: None },
                    false => Event::Failed { container, stage: Stage::Cancelled, message: String::new() },
                });
                self.work.extend(event.map(Work::Event));
            }
            Command::Forget(_) => {}
        }
    }

    fn run(&mut self, container: ContainerId) {
        let Some(process) = self.processes.get_mut(&container) else { return };
        process.is_running = true;
        self.work.push_back(Work::Event(Event::Started { container: container.clone(), pid: 1 }));
        self.work.extend((process.caller().executor == "e").then_some(Work::Subscribe(container)));
    }

    pub fn end_a_process(&mut self, rng: &mut Rng) {
        let running: Vec<_> =
            self.processes.iter().filter(|(_, process)| process.is_running).map(|(id, _)| id.clone()).collect();
        rng.choice(running).into_iter().for_each(|id| self.command(Command::Kill(id)));
    }

    /// Only the stores, and the running processes of frameworks that checkpoint, are left.
    pub fn crash(&mut self, now: Time) {
        self.serial += 1;
        (self.work, self.calls) = Default::default();
        self.agent = new_agent(self.id.clone(), self.points, self.serial, now);
        self.estate.iter().for_each(|estate| self.agent.restore_estate(estate).unwrap());
        self.agent.restore(self.store.values().map(Vec::as_slice)).unwrap();
        self.processes.retain(|_, process| process.is_running && process.launch.survives_agent);
        for container in self.agent.processes().cloned().collect::<Vec<_>>() {
            match self.processes.contains_key(&container) {
                true => self.run(container),
                false => self.work.push_back(Work::Event(Event::Exited { container, status: None, stderr_tail: None })),
            }
        }
    }
}
