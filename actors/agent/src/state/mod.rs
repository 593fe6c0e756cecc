//! The agent's state. Each public method takes one input and the time, and queues [`Effect`]s.

mod access;
mod admission;
mod callbacks;
mod check;
mod checking;
mod command;
mod confinement;
mod container;
mod delivery;
mod departure;
mod drain;
mod environment;
mod estate;
mod events;
mod executor_api;
mod executors;
mod exports;
mod frameworks;
mod groups;
mod hooks;
mod kill;
mod launch;
mod metrics;
pub(crate) mod nested;
mod operations;
mod prepare;
mod providers;
mod reconfiguration;
mod records;
mod recovery;
mod register;
mod restore;
pub(crate) mod snapshot;
#[cfg(test)]
mod tests;
mod updates;
mod waiting;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use mesolith_containerizer::{Command, Event as ContainerEvent, checks::Network, volumes};
use mesolith_model::{AgentId, ContainerId, FrameworkId, Run, TaskCounts, check::Endpoint, executor::Caller};
use mesolith_providers::Request;
use mesolith_runtime::{Deadlines, Time, store::Write};
use mesolith_wire::{
    link::{ToAgent, to_agent, to_master},
    v1::{self, executor::Event},
};
use uuid::Uuid;

pub use self::{
    checking::ProbeId,
    nested::Life,
    reconfiguration::Reconfiguration,
    recovery::{RecoveryError, Stored},
};
use self::{
    container::Container,
    frameworks::{FrameworkEntry, History},
    metrics::Counters,
    register::Link,
    updates::TaskEntry,
};
use crate::Config;

/// Names one subscription of an executor. No two may have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub u64);

/// Something that the state wants done. The others must wait until the writes of the same step are committed.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "a box would cost each launch an allocation")]
pub enum Effect {
    /// Stores the agent's identity so that it survives a power loss.
    Identify(Box<v1::AgentInfo>),
    /// Stores reservations and volumes likewise, and then makes or removes the folders of volumes.
    Estate(Box<mesolith_wire::store::Estate>),
    /// Changes another record of that store.
    Persist(Write),
    /// Changes the store of tasks.
    Store(Write),
    /// Sends a report on the present link.
    Report(Box<to_master::Message>),
    /// Ends the present link. [`Agent::link_closed`] must follow, as for any other end.
    DropLink,
    /// Tells the provider manager. Its reports go to [`Agent::providers_reported`].
    Providers(Request),
    /// Lets a sandbox be deleted in time.
    Release(PathBuf),
    /// Tells the containerizer.
    Container(Command),
    /// Asks the hooks. The answer goes to [`Agent::hook_answered`].
    Hook(Box<mesolith_hooks::Call>),
    /// Makes volumes appear in a sandbox. The outcome goes to [`Agent::linked`].
    Link {
        /// The task or executor whose volumes they are.
        run: Run,
        /// That of an executor or a command task.
        sandbox: PathBuf,
        /// For a task of a DEFAULT executor, its own sandbox relative to that. A user can change this part.
        inner: PathBuf,
        /// Which.
        links: Vec<volumes::Link>,
    },
    /// Takes volumes out of a sandbox.
    Unlink {
        /// Where.
        sandbox: PathBuf,
        /// Which.
        links: Vec<volumes::Link>,
    },
    /// Makes a symbolic link in a sandbox.
    Alias {
        /// In which.
        sandbox: PathBuf,
        /// Where, relative to it.
        place: PathBuf,
        /// What the link holds.
        target: PathBuf,
    },
    /// Tries a port of a task. The outcome goes to [`Agent::probed`].
    Probe(ProbeId, Box<Endpoint>, Network),
    /// Gives that up.
    EndProbe(ProbeId),
    /// Tells those who watch a container.
    Life(ContainerId, Life),
    /// Sends an event to an executor.
    Event(StreamId, Box<Event>),
    /// Asks for a call of [`Agent::stream_drained`] when the executor has read the events that were sent.
    AwaitReader(StreamId),
    /// Ends a stream after the events that were sent.
    EndStream(StreamId),
    /// Asks an executor to subscribe again, at the callback that it has left.
    Invite(Caller, String),
    /// Tells the store of statistics. It waits for no write, so it is there before the executor can export.
    Stats(mesolith_stats::Change),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// A task's oldest update has not been acknowledged.
    Resend(Run),
    /// Nor has the end of the operation with this sequence number.
    ResendOperation(u64),
    /// A container's grace period is over.
    Escalate(Run),
    /// A command task has run for its `max_completion_time`.
    Overdue(Run),
    /// An executor has not subscribed.
    Absent(Run),
    Heartbeat(Run),
    /// An executor is to be asked for its statistics.
    Poll(Run),
    /// The check with this position among a task's has something to do.
    Check(Run, usize),
}

/// All that an agent knows.
pub struct Agent {
    config: Arc<Config>,
    new_uuid: Box<dyn FnMut() -> Uuid + Send>,
    id: Option<AgentId>,
    link: Link,
    links: register::Links,
    started: Time,
    now: Time,

    frameworks: BTreeMap<FrameworkId, FrameworkEntry>,
    completed_frameworks: VecDeque<History>,
    /// Tasks that run, or whose last update awaits its acknowledgement.
    tasks: BTreeMap<Run, TaskEntry>,
    waiting: waiting::Waiting,
    containers: BTreeMap<Run, Container>,
    /// The containers whose end the containerizer has yet to report.
    processes: BTreeMap<ContainerId, Run>,
    /// The running containers whose allowance the containerizer has yet to be told.
    resized: BTreeSet<Run>,
    /// The commands of checks whose end it has yet to report.
    probes: BTreeMap<ContainerId, ProbeId>,
    nested: nested::Table,
    streams: BTreeMap<StreamId, Run>,
    /// The agent is about to stop with all its tasks, and launches no more.
    closing: bool,
    /// Why it is leaving the cluster.
    departure: Option<String>,
    drain: Option<mesolith_wire::store::Drain>,
    /// The containers of its last run on which the containerizer has yet to report.
    unreported: BTreeSet<ContainerId>,

    estate: estate::Estate,
    operations: operations::Operations,
    hooks: hooks::HookCalls,
    task_counts: TaskCounts,
    counters: Counters,
    deadlines: Deadlines<Timer>,
    effects: Vec<Effect>,
}

impl Agent {
    /// An agent without tasks. `new_uuid` is its only source of randomness.
    pub fn new(
        config: Arc<Config>,
        id: Option<AgentId>,
        new_uuid: impl FnMut() -> Uuid + Send + 'static,
        now: Time,
    ) -> Self {
        Self {
            estate: estate::Estate::new(config.resources.clone()),
            hooks: Default::default(),
            waiting: Default::default(),
            config,
            new_uuid: Box::new(new_uuid),
            id,
            link: Link::Down,
            links: Default::default(),
            operations: Default::default(),
            started: now,
            now,
            frameworks: BTreeMap::new(),
            completed_frameworks: VecDeque::new(),
            tasks: BTreeMap::new(),
            containers: BTreeMap::new(),
            processes: BTreeMap::new(),
            resized: BTreeSet::new(),
            probes: BTreeMap::new(),
            nested: Default::default(),
            streams: BTreeMap::new(),
            closing: false,
            departure: None,
            drain: None,
            unreported: BTreeSet::new(),
            task_counts: TaskCounts::default(),
            counters: Counters::default(),
            deadlines: Deadlines::default(),
            effects: Vec::new(),
        }
    }

    /// Its id, once a master has given it one.
    pub fn id(&self) -> Option<&AgentId> {
        self.id.as_ref()
    }

    /// The containers that may have a process.
    pub fn processes(&self) -> impl ExactSizeIterator<Item = &ContainerId> {
        self.processes.keys().chain(self.nested.live.keys()).collect::<Vec<_>>().into_iter()
    }

    /// The sandboxes that are not [released](Effect::Release).
    pub fn sandboxes(&self) -> impl Iterator<Item = PathBuf> {
        self.containers.values().filter(|own| own.pod().is_none()).map(|own| self.sandbox(&own.facts))
    }

    /// Takes the effects that have queued up.
    pub fn effects(&mut self) -> impl Iterator<Item = Effect> + use<> {
        let resizes = self.take_resizes();
        self.estate.take_effect().into_iter().chain(resizes).chain(std::mem::take(&mut self.effects))
    }

    /// When [`wake`](Self::wake) is due.
    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.next()
    }

    /// Acts on the deadlines that have passed.
    pub fn wake(&mut self, now: Time) {
        self.now = now;
        if self.unreported.is_empty() {
            self.counters.recovery_time.get_or_insert(now.since(self.started));
        }
        while let Some(timer) = self.deadlines.pop_due(now) {
            match timer {
                Timer::Resend(run) => self.resend(run),
                Timer::ResendOperation(sequence) => self.send_operation(sequence, |retries| retries + 1),
                Timer::Escalate(run) => self.signal(run, Command::Kill),
                Timer::Overdue(run) => self.end_overdue(run),
                Timer::Absent(run) => self.end_absent(run),
                Timer::Heartbeat(run) => self.beat(run),
                Timer::Poll(run) => self.poll_stats(run),
                Timer::Check(run, position) => self.wake_check(run, position),
            }
        }
    }

    /// Takes an order from the master.
    pub fn order(&mut self, order: ToAgent, now: Time) {
        use to_agent::Message::*;
        self.now = now;
        match (order.message, &mut self.link) {
            (None, _) | (_, Link::Down | Link::Opening) => {}
            (Some(Ping(_)), _) => self.report(to_master::Message::Pong(Default::default())),
            _ if self.departure.is_some() => {}
            (Some(Registered(registered)), _) => self.registered(registered),
            (Some(Shutdown(own)), _) => {
                self.depart(format!("the master has shut it down: {}", own.reason), own.forget_id())
            }
            (Some(order), Link::Registering(early)) => early.push(order),
            (Some(order), Link::Up(_)) => self.obey(order),
        }
    }

    fn obey(&mut self, order: to_agent::Message) {
        use to_agent::Message::*;
        match order {
            Launch(launch) => self.launch(launch),
            LaunchGroup(launch) => self.launch_group(launch),
            Kill(kill) => self.kill(Run(kill.run), kill.grace_nanoseconds.map(Duration::from_nanos)),
            Acknowledge(own) => self.acknowledged(Run(own.run), &own.uuid),
            FrameworkSubscribed(own) => self.framework_subscribed(own.framework),
            FrameworkUpdated(own) => _ = self.framework_updated(own.framework),
            Abandon(abandon) => self.abandon(&abandon.runs.into_iter().map(Run).collect()),
            ShutdownExecutor(own) => self.shut_down(Run(own.run)),
            Data(data) => self.relay_to_executor(Run(data.run), data.data),
            Resend(own) => self.send_updates_again(vec![Run(own.run)]),
            Convert(order) => self.convert(order),
            Drain(config) => self.set_drain(Some(config)),
            Apply(order) => self.effects.push(Effect::Providers(Request::Apply(order.into()))),
            RestateProvider(order) => self.effects.push(Effect::Providers(Request::Restate(order))),
            AcknowledgeOperation(order) => self.operation_acknowledged(order),
            OperationQuestions(questions) => self.answer_questions(questions),
            Registered(_) | Shutdown(_) | Ping(_) | Refused(_) | OpenChannel(_) => {}
        }
    }

    /// Takes the containerizer's news of a process.
    pub fn container_event(&mut self, event: ContainerEvent, now: Time) {
        use ContainerEvent::*;
        self.now = now;
        let (Prepared(id)
        | Networked(id, _)
        | Expired(id)
        | Limited(id, _)
        | Started { container: id, .. }
        | Failed { container: id, .. }
        | Exited { container: id, .. }) = &event;
        match (self.processes.get(id), self.probes.get(id)) {
            (Some(&run), _) => self.process_event(run, event),
            (None, Some(&probe)) => self.probe_event(probe, event),
            (None, None) => self.nested_event(event),
        }
    }

    /// Sends a report if there is a link. What is lost without one, the next registration makes up for.
    fn report(&mut self, report: to_master::Message) {
        if !matches!(self.link, Link::Down | Link::Opening) {
            self.effects.push(Effect::Report(report.into()));
        }
    }
}
