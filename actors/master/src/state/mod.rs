//! The master's state. Each public method takes one input and the time, and queues [`Effect`]s.

mod abilities;
mod accept;
pub(crate) mod addresses;
mod agent;
mod arrears;
mod audit;
mod backlog;
mod by_offer;
mod calls;
mod check;
mod claims;
mod commands;
mod contention;
mod directory;
mod doubts;
mod drain;
mod events;
mod executors;
mod feedback;
mod framework;
mod groups;
mod hooks;
pub(crate) mod inquiry;
mod inverse_offers;
mod launch;
mod loss;
mod maintenance;
mod metrics;
mod offers;
mod operations;
mod outbox;
mod permissions;
pub(crate) mod policy;
mod providers;
mod rebalance;
mod recall;
mod recent;
mod reconcile;
mod referrals;
mod refused;
mod register;
mod roll;
pub(crate) mod sight;
pub(crate) mod snapshot;
mod subscribe;
pub(crate) mod tally;
mod tasks;
#[cfg(test)]
mod tests;
pub(crate) mod tracked;
mod update;
pub(crate) mod usage;
mod waiting;
pub(crate) mod watch;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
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
    agent::AgentEntry, by_offer::ByOffer, directory::Directory, framework::FrameworkEntry, metrics::Counters,
    offers::Offer, recent::Recent, snapshot::FrameworkView,
};
use crate::Config;

pub use self::watch::News;

/// How many ids of removed frameworks, and how many addresses of agents, are remembered.
const REMEMBERED: usize = 102_400;
const REMEMBERED_OPERATIONS: usize = 16_384;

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
    /// Tells the operators that follow the event stream.
    Publish(News),
    /// Stops the master, for this reason.
    Fail(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Heartbeat(FrameworkId),
    Failover(FrameworkId),
    Offer(OfferId),
    Ping(AgentId),
    /// A framework may be asked again about an agent's maintenance.
    Notice(AgentId, FrameworkId),
    /// The providers of an agent may be asked again to release reservations.
    Release(AgentId),
    /// The next overdue agent's turn.
    Removal,
    /// The look for agents that have been away for too long to remember.
    Forget,
    /// Those of an earlier master have had their time to come back.
    Return,
    /// Offers wait no longer for frameworks.
    AwaitFrameworks,
    /// Offers wait no longer for agents.
    AwaitAgents,
}

/// The agents to look at before the next effects go out.
#[derive(Debug, Default)]
struct Due {
    restocks: BTreeSet<AgentId>,
    drains: BTreeSet<AgentId>,
    notices: BTreeSet<AgentId>,
    changed: BTreeSet<AgentId>,
}

/// The last number that was given to each kind of thing.
#[derive(Debug, Default)]
struct Serials {
    framework: u64,
    agent: u64,
    offer: u64,
    run: u64,
    operation: u64,
}

/// All that a master knows.
#[derive(Debug)]
pub struct Master {
    config: Arc<Config>,
    id: Uuid,
    info: v1::MasterInfo,
    election: Option<u64>,
    started: Time,
    elected: Time,
    now: Time,

    frameworks: BTreeMap<FrameworkId, FrameworkEntry>,
    streams: BTreeMap<StreamId, FrameworkId>,
    most_unacknowledged: usize,
    /// Frameworks that may not subscribe again.
    removed: Recent<FrameworkId, ()>,
    completed: VecDeque<(Arc<FrameworkView>, tally::FrameworkTally)>,

    agents: Directory<AgentId, AgentEntry>,
    links: Directory<AgentKey, AgentId>,
    /// The latest agent to register at each address.
    addresses: BTreeMap<Node, AgentId>,
    roll: roll::Roll,
    warmup: recall::Warmup,
    doubts: doubts::Doubts,
    maintenance: maintenance::Maintenance,
    notices: inverse_offers::Notices,
    operations: tracked::Operations,
    /// The operations whose ends were last acknowledged, since a repetition may cross that.
    acknowledged: Recent<Uuid, ()>,

    offers: ByOffer<Arc<Offer>>,
    claims: claims::Claims,
    hooks: hooks::HookCalls,
    contention: contention::Contention,
    policy: policy::Policy,
    unrecorded: policy::Unrecorded,
    serials: Serials,
    counters: Counters,
    deadlines: Deadlines<Timer>,
    due: Due,
    is_watched: bool,
    effects: Vec<Effect>,
    outbox: outbox::Outbox,
}

impl Master {
    /// A master that knows nobody yet. `id` must be new, since the ids that it issues begin with it.
    pub fn new(config: Arc<Config>, id: Uuid, now: Time) -> Self {
        Self {
            info: config.master_info(id),
            roll: roll::Roll::new(&config.recovery),
            config,
            id,
            election: None,
            started: now,
            elected: now,
            now,
            frameworks: BTreeMap::new(),
            streams: BTreeMap::new(),
            most_unacknowledged: arrears::MOST_UNACKNOWLEDGED,
            removed: Recent::new(REMEMBERED),
            completed: VecDeque::new(),
            agents: Directory::default(),
            links: Directory::default(),
            addresses: BTreeMap::new(),
            warmup: Default::default(),
            doubts: Default::default(),
            maintenance: Default::default(),
            notices: Default::default(),
            operations: Default::default(),
            acknowledged: Recent::new(REMEMBERED_OPERATIONS),
            offers: ByOffer::default(),
            claims: Default::default(),
            hooks: Default::default(),
            contention: Default::default(),
            policy: Default::default(),
            unrecorded: Default::default(),
            // Agents keep the runs of earlier masters, none of which launched a task every nanosecond.
            serials: Serials { run: now.as_nanos(), ..Serials::default() },
            counters: Counters::default(),
            deadlines: Deadlines::default(),
            due: Due::default(),
            is_watched: false,
            effects: Vec::new(),
            outbox: Default::default(),
        }
    }

    /// Makes it the winner of an election, in a process that began at `started`. Agents refuse lower numbers.
    #[must_use]
    pub fn elected(self, election: u64, started: Time) -> Self {
        Self { election: Some(election), started, ..self }
    }

    /// Finishes the work that the last inputs have made due, and takes the effects that have queued up.
    pub fn effects(&mut self) -> impl Iterator<Item = Effect> + use<> {
        loop {
            while let Some(id) = self.due.restocks.pop_first() {
                self.restock(&id);
            }
            if !self.release_due_claims() {
                break;
            }
        }
        std::mem::take(&mut self.due.drains).iter().for_each(|id| self.finish_drain_if_empty(id));
        std::mem::take(&mut self.due.notices).iter().for_each(|id| self.make_inverse_offers(id));
        std::mem::take(&mut self.due.changed).iter().for_each(|id| self.publish_agent(id));
        self.pause_while_warming_up();
        self.outbox.sort(std::mem::take(&mut self.effects)).into_iter()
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
                Timer::Notice(agent, _) => self.watch_notices(&agent),
                Timer::Release(agent) => self.watch_claims(&agent),
                Timer::Removal => self.remove_overdue_agents(),
                Timer::Forget => self.forget_old_agents(),
                Timer::Return => self.stop_awaiting_returns(),
                Timer::AwaitFrameworks => self.stop_awaiting_framework(None),
                Timer::AwaitAgents => self.stop_awaiting_agents(),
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
            Some(to_master::Message::TaskEnded(ended)) => self.task_ended(&id, Run(ended.run), ended.state()),
            Some(to_master::Message::ExecutorExited(exit)) => self.executor_exited(&id, Run(exit.run), exit.status),
            Some(to_master::Message::Data(data)) => self.relay_to_scheduler(&id, data),
            Some(to_master::Message::Leave(_)) => {
                self.remove_agent(&id, loss::Fate::Left, format!("The agent {id} has left the cluster"));
            }
            Some(to_master::Message::OperationUpdate(update)) => self.operation_updated(&id, update),
            Some(to_master::Message::OperationAnswers(answers)) => self.referral_answered(&id, answers),
            Some(to_master::Message::ProviderState(state)) => self.provider_stated(&id, state),
            Some(to_master::Message::ProviderLeft(left)) => self.provider_left(&id, &left.provider_id),
            Some(to_master::Message::Register(_)) | None => {}
        }
    }

    fn next_run(&mut self) -> Run {
        self.serials.run += 1;
        Run(self.serials.run)
    }

    /// Sends an event if the framework is connected.
    fn notify(&mut self, framework: &FrameworkId, event: Event) {
        if let Some(entry) = self.frameworks.get_mut(framework)
            && let Some(stream) = entry.stream().map(|stream| stream.id)
        {
            entry.tally.events[event.r#type() as usize] += 1;
            self.effects.push(Effect::Event(stream, event.into()));
        }
    }

    /// Sends an order if the agent is connected, and returns whether it is.
    fn order(&mut self, agent: &AgentId, order: to_agent::Message) -> bool {
        let key = self.agents.get(agent).filter(|agent| agent.connected).map(|agent| agent.key);
        self.effects.extend(key.map(|key| Effect::Order(key, order)));
        key.is_some()
    }
}
