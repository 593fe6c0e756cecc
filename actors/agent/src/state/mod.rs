//! The agent's state. Each public method takes one input and the time, and queues [`Effect`]s.

mod check;
mod command;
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
mod hooks;
mod kill;
mod launch;
mod metrics;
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

use mesolith_containerizer::{Command, Event as ContainerEvent, volumes};
use mesolith_model::{AgentId, ContainerId, FrameworkId, Run, TaskCounts};
use mesolith_providers::Request;
use mesolith_runtime::{Deadlines, Time, store::Write};
use mesolith_wire::{
    link::{ToAgent, to_agent, to_master},
    v1::{self, executor::Event},
};
use uuid::Uuid;

use self::{
    container::{Container, Phase},
    frameworks::{FrameworkEntry, History},
    metrics::Counters,
    register::Link,
    updates::TaskEntry,
};
pub use self::{
    reconfiguration::Reconfiguration,
    recovery::{RecoveryError, Stored},
};
use crate::Config;

/// Names one subscription of an executor. No two may have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub u64);

/// Something that the state wants done. The others must wait until the writes of the same step are committed.
#[derive(Clone, Debug, PartialEq)]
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
        /// Where.
        sandbox: PathBuf,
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
    /// Sends an event to an executor.
    Event(StreamId, Box<Event>),
    /// Asks for a call of [`Agent::stream_drained`] when the executor has read the events that were sent.
    AwaitReader(StreamId),
    /// Ends a stream after the events that were sent.
    EndStream(StreamId),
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
        self.processes.keys()
    }

    /// The sandboxes that are not [released](Effect::Release).
    pub fn sandboxes(&self) -> impl Iterator<Item = PathBuf> {
        self.containers.values().map(|container| self.sandbox(&container.facts))
    }

    /// Takes the effects that have queued up.
    pub fn effects(&mut self) -> impl Iterator<Item = Effect> + use<> {
        self.estate.take_effect().into_iter().chain(std::mem::take(&mut self.effects))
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
            Launch(launch) | LaunchGroup(launch) => self.launch(launch),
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
        self.now = now;
        match event {
            ContainerEvent::Prepared(container) => self.prepared(&container),
            ContainerEvent::Started { container, pid } => {
                let Some(&run) = self.processes.get(&container) else { return };
                self.unreported.remove(&container);
                self.count_fetch(run, true);
                self.containers.entry(run).and_modify(|own| (own.phase, own.preparation) = (Phase::Running(pid), None));
                self.process_started(run);
            }
            ContainerEvent::Failed { container, stage, message } => {
                self.process_ended(container, container::Outcome::NotStarted { stage, message });
            }
            ContainerEvent::Networked(..) | ContainerEvent::Limited(..) => {}
            ContainerEvent::Expired(container) => self.expired(container),
            ContainerEvent::Exited { container, status, stderr_tail } => {
                self.process_ended(container, container::Outcome::Exited { status, stderr_tail });
            }
        }
    }

    /// Sends a report if there is a link. What is lost without one, the next registration makes up for.
    fn report(&mut self, report: to_master::Message) {
        if !matches!(self.link, Link::Down | Link::Opening) {
            self.effects.push(Effect::Report(report.into()));
        }
    }
}
