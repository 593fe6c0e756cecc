//! What the master knows of one framework.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use mesolith_allocator::Holding;
use mesolith_model::{AgentId, ExecutorId, ExecutorSpec, Framework, FrameworkId, Role, Run, Task, TaskId};
use mesolith_runtime::Time;
use mesolith_wire::v1::scheduler::OfferConstraints;

use super::{
    StreamId, by_offer::ByOffer, directory::Directory, recent::Recent, reconcile::Questions, refused::Refused,
    tally::Tally,
};
use crate::Config;

#[derive(Debug)]
pub(super) struct FrameworkEntry {
    pub id: FrameworkId,
    pub spec: Arc<Framework>,
    pub constraints: Arc<OfferConstraints>,
    pub presence: Presence,
    /// Where its latest scheduler listens, if that is one that does.
    pub address: Option<Arc<str>>,
    pub registered: Time,
    pub reregistered: Option<Time>,
    /// When its failover timeout began, as the registry has it.
    pub away_since: Option<Time>,
    pub offers: ByOffer<()>,
    /// Tasks that run, or whose last update awaits its acknowledgement.
    pub tasks: BTreeMap<TaskId, TaskEntry>,
    /// Tasks that hooks hold up.
    pub waiting: BTreeMap<TaskId, super::waiting::Place>,
    pub executors: Directory<AgentId, BTreeMap<ExecutorId, Arc<Executor>>>,
    pub unreachable: Recent<TaskId, Arc<Task>>,
    pub completed: VecDeque<Arc<Task>>,
    /// Its latest refused operations, oldest first.
    pub refused: VecDeque<Refused>,
    /// How many of its questions on operations await an agent's answer.
    pub referred: usize,
    /// It gets no offers, since too many of its ended tasks await their acknowledgement.
    pub is_in_arrears: bool,
    pub tally: Tally,
}

#[derive(Debug)]
pub(super) enum Presence {
    Subscribed(Stream),
    Disconnected,
    /// Known only from the registry, or from an agent that runs something of it.
    Recovered,
}

#[derive(Debug)]
pub(super) struct Stream {
    pub id: StreamId,
    pub is_active: bool,
    pub suppressed: BTreeSet<Role>,
    pub questions: Questions,
    pub backlog: super::backlog::Backlog,
}

#[derive(Debug)]
pub(super) struct TaskEntry {
    /// Shared with snapshots, and copied only when it changes under one.
    pub record: Arc<Task>,
    pub pending: Pending,
}

/// What the master waits for on behalf of a task.
#[derive(Debug, PartialEq)]
pub(super) enum Pending {
    Nothing,
    /// The task's end after a KILL, which is repeated if the agent registers again.
    Kill(Option<Duration>),
    /// The acknowledgement of the terminal update with this uuid.
    LastAcknowledgement([u8; 16]),
}

#[derive(Debug)]
pub(crate) struct Executor {
    pub run: Run,
    pub agent: AgentId,
    pub role: Role,
    pub spec: ExecutorSpec,
}

impl Executor {
    pub fn holding(&self, framework: &FrameworkId) -> Holding {
        Holding { framework: framework.clone(), role: self.role.clone(), resources: self.spec.resources.clone() }
    }
}

pub(super) fn holding_of(task: &Task) -> Holding {
    Holding { framework: task.framework_id.clone(), role: task.role.clone(), resources: task.resources.clone() }
}

impl FrameworkEntry {
    pub fn new(id: FrameworkId, spec: Arc<Framework>, config: &Config, now: Time) -> Self {
        Self {
            id,
            spec,
            constraints: Arc::default(),
            presence: Presence::Recovered,
            address: None,
            registered: now,
            reregistered: None,
            away_since: None,
            offers: ByOffer::default(),
            tasks: BTreeMap::new(),
            waiting: BTreeMap::new(),
            executors: Directory::default(),
            unreachable: Recent::new(config.max_unreachable_tasks_per_framework),
            completed: VecDeque::new(),
            refused: VecDeque::new(),
            referred: 0,
            is_in_arrears: false,
            tally: Tally::default(),
        }
    }

    pub fn stream(&self) -> Option<&Stream> {
        if let Presence::Subscribed(stream) = &self.presence { Some(stream) } else { None }
    }

    pub fn stream_mut(&mut self) -> Option<&mut Stream> {
        if let Presence::Subscribed(stream) = &mut self.presence { Some(stream) } else { None }
    }

    pub fn is_active(&self) -> bool {
        self.stream().is_some_and(|stream| stream.is_active)
    }

    pub fn wants_offers(&self, role: &Role) -> bool {
        !self.is_in_arrears
            && self.spec.roles().contains(role)
            && self.stream().is_some_and(|stream| stream.is_active && !stream.suppressed.contains(role))
    }

    pub fn executor(&self, agent: &str, id: &str) -> Option<&Arc<Executor>> {
        self.executors.get(agent)?.get(id)
    }

    /// Its tasks and executors, by the agent that has them.
    pub fn runs(&self) -> BTreeMap<AgentId, Vec<Run>> {
        let tasks = self.tasks.values().map(|task| (&task.record.agent_id, task.record.run));
        let executors = self.executors.values().flat_map(BTreeMap::values).map(|own| (&own.agent, own.run));
        let mut runs = Directory::<_, Vec<_>>::default();
        for (agent, run) in tasks.chain(executors) {
            runs.or_default(agent).push(run);
        }
        runs.into_entries().map(|(agent, runs)| (agent.clone(), runs)).collect()
    }
}
