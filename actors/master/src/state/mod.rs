//! The master's state. Each public method takes one input and the time, and queues [`Effect`]s.

mod accept;
mod agent;
mod backlog;
mod calls;
mod check;
mod claims;
mod contention;
mod events;
mod executors;
mod framework;
mod hooks;
pub(crate) mod inquiry;
mod launch;
mod loss;
mod metrics;
mod offers;
mod operations;
pub(crate) mod policy;
mod rebalance;
mod recent;
mod reconcile;
mod refused;
mod register;
pub(crate) mod snapshot;
mod subscribe;
mod tasks;
#[cfg(test)]
mod tests;
mod update;
pub(crate) mod usage;
mod waiting;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use mesolith_allocator::{AgentKey, Change};
use mesolith_model::{AgentId, FrameworkId, Node, OfferId, Run};
use mesolith_runtime::{Deadlines, Time};
use mesolith_wire::{
    link::{ToMaster, to_agent, to_master},
    v1::{self, scheduler::Event},
};
use uuid::Uuid;

use self::{
    agent::AgentEntry, framework::FrameworkEntry, metrics::Counters, offers::Offer, recent::Recent,
    snapshot::FrameworkView,
};
use crate::Config;

/// How many ids of removed frameworks, and how many unreachable agents, are remembered.
const REMEMBERED: usize = 102_400;

/// Names one subscription. It is the `Mesos-Stream-Id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub Uuid);

/// Something that the state wants done, in order.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "each task makes several orders, and a box would allocate for each")]
pub enum Effect {
    /// Sends an event to a scheduler.
    Event(StreamId, Box<Event>),
    /// Ends a stream after the events that were sent.
    EndStream(StreamId),
    /// States how many bytes of questions wait for their answers on a stream.
    Owe(StreamId, usize),
    /// Asks for a call of [`Master::stream_drained`] when the reader has caught up.
    AwaitReader(StreamId),
    /// Sends an order to an agent.
    Order(AgentKey, to_agent::Message),
    /// Ends a link after the orders that were sent.
    EndLink(AgentKey),
    /// Tells the allocator.
    Allocator(Change),
    /// Asks the hooks. The answer goes to [`Master::hook_answered`].
    Hook(Box<mesolith_hooks::Call>),
    /// Stores facts in the registry, and asks for a call of [`Master::recorded`] with the ticket.
    Record(u64, Vec<mesolith_registry::Fact>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Heartbeat(FrameworkId),
    Failover(FrameworkId),
    Offer(OfferId),
    Ping(AgentId),
}

/// The last number that was given to each kind of thing.
#[derive(Debug, Default)]
struct Serials {
    framework: u64,
    agent: u64,
    offer: u64,
    run: u64,
}

/// All that a master knows.
#[derive(Debug)]
pub struct Master {
    config: Arc<Config>,
    id: Uuid,
    info: v1::MasterInfo,
    election: Option<u64>,
    started: Time,
    now: Time,

    frameworks: BTreeMap<FrameworkId, FrameworkEntry>,
    streams: BTreeMap<StreamId, FrameworkId>,
    /// Frameworks that may not subscribe again.
    removed: Recent<FrameworkId, ()>,
    completed: VecDeque<Arc<FrameworkView>>,

    agents: BTreeMap<AgentId, AgentEntry>,
    links: BTreeMap<AgentKey, AgentId>,
    /// The latest agent to register at each address.
    addresses: BTreeMap<Node, AgentId>,
    unreachable: Recent<AgentId, Time>,

    offers: BTreeMap<OfferId, Arc<Offer>>,
    claims: claims::Claims,
    hooks: hooks::HookCalls,
    contention: contention::Contention,
    policy: policy::Policy,
    unrecorded: policy::Unrecorded,
    serials: Serials,
    counters: Counters,
    deadlines: Deadlines<Timer>,
    effects: Vec<Effect>,
}

impl Master {
    /// A master that knows nobody yet. `id` must be new, since the ids that it issues begin with it.
    pub fn new(config: Arc<Config>, id: Uuid, now: Time) -> Self {
        Self {
            info: v1::MasterInfo {
                domain: config.sharing.domain.as_ref().map(|own| own.to_wire()),
                ..config.node.master_info(id)
            },
            config,
            id,
            election: None,
            started: now,
            now,
            frameworks: BTreeMap::new(),
            streams: BTreeMap::new(),
            removed: Recent::new(REMEMBERED),
            completed: VecDeque::new(),
            agents: BTreeMap::new(),
            links: BTreeMap::new(),
            addresses: BTreeMap::new(),
            unreachable: Recent::new(REMEMBERED),
            offers: BTreeMap::new(),
            claims: Default::default(),
            hooks: Default::default(),
            contention: Default::default(),
            policy: Default::default(),
            unrecorded: Default::default(),
            // Agents keep the runs of earlier masters, none of which launched a task every nanosecond.
            serials: Serials { run: now.as_nanos(), ..Serials::default() },
            counters: Counters::default(),
            deadlines: Deadlines::default(),
            effects: Vec::new(),
        }
    }

    /// Makes it the winner of an election, in a process that began at `started`. Agents refuse lower numbers.
    #[must_use]
    pub fn elected(self, election: u64, started: Time) -> Self {
        Self { election: Some(election), started, ..self }
    }

    /// Finishes the work that the last inputs have made due, and takes the effects that have queued up.
    pub fn effects(&mut self) -> impl Iterator<Item = Effect> + use<> {
        self.release_due_claims();
        std::mem::take(&mut self.effects).into_iter()
    }

    /// When [`wake`](Self::wake) is due.
    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.next().into_iter().chain(self.contention.due).min()
    }

    /// Acts on the deadlines that have passed.
    pub fn wake(&mut self, now: Time) {
        self.now = now;
        self.look_for_hoarders();
        while let Some(timer) = self.deadlines.pop_due(now) {
            match timer {
                Timer::Heartbeat(id) => self.beat(&id),
                Timer::Failover(id) => self.remove_framework(&id, "its failover timeout has passed"),
                Timer::Offer(id) => self.rescind(&id),
                Timer::Ping(id) => self.ping(&id),
            }
        }
    }

    /// Takes a message from a registered agent. One from a link that has been replaced is dropped.
    pub fn report(&mut self, link: AgentKey, message: ToMaster, now: Time) {
        self.now = now;
        let Some(id) = self.links.get(&link).cloned() else { return };
        match message.message {
            Some(to_master::Message::Pong(_)) => self.pong(&id),
            Some(to_master::Message::Update(update)) => self.task_updated(&id, update),
            Some(to_master::Message::TaskEnded(ended)) => self.task_advanced(&id, Run(ended.run), ended.state()),
            Some(to_master::Message::ExecutorExited(exit)) => self.executor_exited(&id, Run(exit.run), exit.status),
            Some(to_master::Message::Data(data)) => self.relay_to_scheduler(&id, data),
            Some(_) | None => {}
        }
    }

    fn next_run(&mut self) -> Run {
        self.serials.run += 1;
        Run(self.serials.run)
    }

    /// Sends an event if the framework is connected.
    fn notify(&mut self, framework: &FrameworkId, event: Event) {
        if let Some(stream) = self.frameworks.get(framework).and_then(FrameworkEntry::stream) {
            self.effects.push(Effect::Event(stream.id, event.into()));
        }
    }

    /// Sends an order if the agent is connected, and returns whether it is.
    fn order(&mut self, agent: &AgentId, order: to_agent::Message) -> bool {
        let key = self.agents.get(agent).filter(|agent| agent.connected).map(|agent| agent.key);
        self.effects.extend(key.map(|key| Effect::Order(key, order)));
        key.is_some()
    }
}
