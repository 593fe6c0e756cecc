//! The manager's state. Each public method takes one input and the time, and queues [`Effect`]s.

mod check;
mod entry;
mod holdings;
mod link;
mod members;
mod operations;
mod publish;
mod reconcile;
mod records;
mod snapshot;
mod statuses;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{AgentId, CallError, ResourceProviderId, Run};
use mesolith_runtime::{Deadlines, Time};
use mesolith_wire::v1::resource_provider::Event;
use uuid::Uuid;

pub use self::snapshot::Snapshot;
use self::{
    entry::Entry,
    link::Link,
    members::{Provider, Rank, Removed},
    publish::Publications,
    records::Key,
};
use crate::{Call, Effect, Limits, Request, StreamId, call::Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    /// An operation's oldest status has not been acknowledged.
    Resend(Uuid),
    /// A provider has not published the resources of a task or executor.
    Publish(Run),
}

/// All that an agent knows about resource providers.
pub struct Manager {
    limits: Limits,
    new_uuid: Box<dyn FnMut() -> Uuid + Send>,
    now: Time,
    agent: Option<AgentId>,
    link: Link,
    /// The last number that was given to an operation or a removal.
    sequence: u64,
    last_epoch: u64,

    providers: BTreeMap<ResourceProviderId, Provider>,
    streams: BTreeMap<StreamId, ResourceProviderId>,
    /// The providers that may be forgotten to make room, the least missed first.
    dispensable: BTreeSet<(Rank, ResourceProviderId)>,
    removed: Removed,
    /// The providers whose resources may have changed since they were last compared with the master's view.
    changed: BTreeSet<ResourceProviderId>,

    operations: BTreeMap<Uuid, Entry>,
    /// By framework and operation id.
    named: BTreeMap<(String, String), Uuid>,
    operation_bytes: usize,
    resource_bytes: usize,
    publications: Publications,

    subscriptions: u64,
    deadlines: Deadlines<Timer>,
    unstored: BTreeSet<Key>,
    effects: Vec<Effect>,
}

impl Manager {
    /// A manager that knows no provider. `new_uuid` is its only source of randomness.
    pub fn new(limits: Limits, new_uuid: impl FnMut() -> Uuid + Send + 'static, now: Time) -> Self {
        Self {
            limits,
            new_uuid: Box::new(new_uuid),
            now,
            agent: None,
            link: Link::Closed,
            sequence: 0,
            // So that it does not repeat the epochs of an earlier run.
            last_epoch: now.as_nanos(),
            providers: BTreeMap::new(),
            streams: BTreeMap::new(),
            dispensable: BTreeSet::new(),
            removed: Removed::default(),
            changed: BTreeSet::new(),
            operations: BTreeMap::new(),
            named: BTreeMap::new(),
            operation_bytes: 0,
            resource_bytes: 0,
            publications: Publications::default(),
            subscriptions: 0,
            deadlines: Deadlines::default(),
            unstored: BTreeSet::new(),
            effects: Vec::new(),
        }
    }

    /// Takes a request of the agent.
    pub fn request(&mut self, request: Request, now: Time) {
        self.now = now;
        match request {
            Request::LinkOpened { link, agent } => self.link_opened(link, agent),
            Request::Registered(agent) => self.registered(agent),
            Request::LinkClosed => self.link = Link::Closed,
            Request::Apply(order) => self.apply(*order),
            Request::Restate(order) => self.restate(&order.provider_id),
            Request::Acknowledge(order) => self.acknowledge(&order),
            Request::Questions { questions, answered } => self.answer(questions, answered),
            Request::Resend(framework) => self.resend_to(&framework),
            Request::Publish { run, needed, in_use } => self.publish(run, &needed, &in_use),
        }
    }

    /// Takes a call of a subscribed provider. A refused one changes nothing. The remark says why one had no effect.
    pub fn call(
        &mut self,
        provider: &ResourceProviderId,
        stream: Option<StreamId>,
        Call(call): Call,
        now: Time,
    ) -> Result<Option<String>, CallError> {
        self.now = now;
        self.check_caller(provider, stream)?;
        match call {
            Kind::State(state) => self.update_state(provider, state).map(|()| None),
            Kind::Status(news) => self.update_status(provider, *news),
            Kind::Published { request, succeeded } => Ok(self.published(provider, request, succeeded)),
        }
    }

    /// Does what is due.
    pub fn wake(&mut self, now: Time) {
        self.now = now;
        while let Some(timer) = self.deadlines.pop_due(now) {
            match timer {
                Timer::Resend(operation) => self.resend(operation),
                Timer::Publish(run) => self.publication_is_overdue(run),
            }
        }
    }

    /// When [`wake`](Self::wake) is next needed.
    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.next()
    }

    /// What the inputs so far ask for. The writes come first, and must be committed all or none.
    pub fn effects(&mut self) -> Vec<Effect> {
        while let Some(provider) = self.changed.pop_first() {
            self.refresh(&provider);
        }
        let mut effects: Vec<_> = self.writes().map(Effect::Store).collect();
        effects.append(&mut self.effects);
        effects
    }

    /// Whether the agent has an id, before which no provider can subscribe.
    pub fn is_admitted(&self) -> bool {
        self.agent.is_some()
    }

    fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    /// Does nothing unless the provider is connected.
    fn notify(&mut self, provider: &ResourceProviderId, event: Event) {
        let session = self.providers.get(provider).and_then(|provider| provider.session.as_ref());
        self.effects.extend(session.map(|session| Effect::Event(session.stream, event.into())));
    }
}
