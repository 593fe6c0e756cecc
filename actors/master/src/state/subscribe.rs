//! A framework's life: subscribing, failing over, disconnecting and being removed.

use std::{sync::Arc, time::Duration};

use mesolith_allocator::Change;
use mesolith_model::{Framework, FrameworkId, Invalid, scheduler::Subscription};
use mesolith_registry::Fact;
use mesolith_runtime::Time;
use mesolith_wire::{
    link::to_agent::Message,
    registry,
    v1::{TaskState, scheduler::call::Type, task_status::Reason},
};
use tracing::{info, warn};

use super::{
    Effect, Master, StreamId, Timer,
    events::{self, Verdict},
    framework::{FrameworkEntry, Presence, Stream},
    metrics::Counter,
    reconcile::Questions,
    snapshot::FrameworkView,
    watch::Happening,
};

pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);

/// How long a framework has to come back to a new master if it has stated no failover timeout. It has lost its
/// stream through no fault of its own.
pub(super) const RECOVERY_GRACE: Duration = Duration::from_secs(600);

impl Master {
    /// Takes a SUBSCRIBE. A refused one gets an ERROR on its stream, and leaves any earlier subscription as it is.
    pub fn subscribe(&mut self, stream: StreamId, subscription: Result<Box<Subscription>, Invalid>, now: Time) {
        self.now = now;
        let principal = subscription.as_ref().ok().and_then(|own| own.framework.info().principal.clone());
        match subscription.and_then(|subscription| self.admit(*subscription)) {
            Ok((id, subscription)) => self.connect(stream, id, subscription),
            Err(fault) => {
                warn!(principal, %fault, "refused a subscription");
                self.effects.push(Effect::Event(stream, events::error(fault.0).into()));
                self.effects.push(Effect::EndStream(stream));
            }
        }
    }

    /// Takes the end of a stream's connection, which starts the framework's failover timeout.
    pub fn stream_closed(&mut self, stream: StreamId, now: Time) {
        self.now = now;
        let Some(id) = self.streams.get(&stream).cloned() else { return };
        self.disconnect(&id);
        let timeout = self.frameworks[&id].spec.failover_timeout();
        info!(framework = %id, failover_timeout = ?timeout, "a framework has disconnected");
        if !timeout.is_zero() {
            self.note_away(&id, now);
        }
        self.publish_framework(&id, Happening::FrameworkUpdated);
        self.deadlines.set(Timer::Failover(id), now + timeout);
    }

    /// Stores when a framework's failover timeout began.
    pub(super) fn note_away(&mut self, id: &FrameworkId, since: Time) {
        if let Some(entry) = self.frameworks.get_mut(id) {
            entry.away_since = Some(since);
            self.outbox.note(entry.to_fact());
        }
    }

    fn admit(&mut self, mut subscription: Subscription) -> Result<(FrameworkId, Subscription), Invalid> {
        self.permit_framework(&subscription.framework).map_err(|denied| Invalid(denied.0))?;
        if self.vet(&mut subscription)? {
            let framework = subscription.framework.id().map(FrameworkId::as_str);
            warn!(framework, "a framework cannot change 'user' or 'checkpoint'; they stay as they were");
        }
        let framework = &mut subscription.framework;
        let Some(id) = framework.id().cloned() else {
            self.counters.count(Counter::RegisterFramework);
            let id = self.new_framework_id();
            framework.set_id(id.clone());
            return Ok((id, subscription));
        };
        self.counters.count(Counter::ReregisterFramework);
        if self.removed.get(&id).is_some() {
            // Frameworks look for the first words, and then drop the id that they have stored.
            return Err(Invalid(format!("Framework has been removed: {id} cannot return; subscribe without an id")));
        }
        Ok((id, subscription))
    }

    fn new_framework_id(&mut self) -> FrameworkId {
        loop {
            let id = FrameworkId::issue(self.id, self.serials.framework);
            self.serials.framework += 1;
            if !self.frameworks.contains_key(&id) && self.removed.get(&id).is_none() {
                return id;
            }
        }
    }

    fn connect(&mut self, stream: StreamId, id: FrameworkId, subscription: Subscription) {
        self.notify(&id, events::error("Framework failed over: another scheduler has subscribed with its id".into()));
        self.disconnect(&id);
        self.deadlines.cancel(&Timer::Failover(id.clone()));
        let info = subscription.framework.info();
        info!(framework = %id, name = ?info.name, principal = info.principal, "a framework has subscribed");

        let (spec, now) = (|| Arc::new(subscription.framework.clone()), self.now);
        let is_new = !self.frameworks.contains_key(&id);
        let entry = self.frameworks.entry(id.clone()).and_modify(|entry| entry.reregistered = Some(now));
        let entry = entry.or_insert_with(|| FrameworkEntry::new(id.clone(), spec(), &self.config, now));
        entry.address = None;
        entry.presence = Presence::Subscribed(Stream {
            id: stream,
            is_active: true,
            suppressed: Default::default(),
            questions: Questions::default(),
            backlog: Default::default(),
        });
        entry.tally.calls[Type::Subscribe as usize] += 1;
        if entry.away_since.take().is_some() || is_new {
            self.outbox.commit(entry.to_fact());
        }
        self.streams.insert(stream, id.clone());

        self.notify(&id, events::subscribed(&id, &self.info));
        self.beat(&id);
        self.adopt(&id, subscription);
        self.tell_agents(&id, Message::FrameworkSubscribed);
        self.publish_framework(&id, if is_new { Happening::FrameworkAdded } else { Happening::FrameworkUpdated });
        self.stop_awaiting_framework(Some(&id));
        self.watch_all_notices();
    }

    pub(super) fn beat(&mut self, id: &FrameworkId) {
        self.notify(id, events::heartbeat());
        self.deadlines.set(Timer::Heartbeat(id.clone()), self.now + HEARTBEAT_INTERVAL);
    }

    /// Ends the framework's stream, if it has one, and takes its offers back.
    fn disconnect(&mut self, id: &FrameworkId) {
        let Some(entry) = self.frameworks.get_mut(id) else { return };
        let Some(stream) = entry.stream().map(|stream| stream.id) else { return };
        entry.presence = Presence::Disconnected;
        let offers = entry.offers.clone();
        self.streams.remove(&stream);
        self.deadlines.cancel(&Timer::Heartbeat(id.clone()));
        self.effects.push(Effect::EndStream(stream));
        self.effects.push(Effect::Allocator(Change::Deactivate(id.clone())));
        offers.keys().for_each(|offer| self.rescind(offer));
        self.withdraw_inverse_offers(id);
    }

    /// Takes note of a framework that an agent runs something of, unless it is known or removed.
    pub(super) fn recover_framework(&mut self, id: FrameworkId, framework: Framework) {
        if !self.frameworks.contains_key(&id) && self.removed.get(&id).is_none() {
            let timeout = framework.failover_timeout().max(RECOVERY_GRACE);
            self.deadlines.set(Timer::Failover(id.clone()), self.now + timeout);
            let entry = FrameworkEntry::new(id.clone(), framework.into(), &self.config, self.now);
            self.outbox.note(entry.to_fact());
            self.frameworks.insert(id.clone(), entry);
            self.publish_framework(&id, Happening::FrameworkAdded);
        }
    }

    /// Ends a framework with all its tasks and executors.
    pub(super) fn remove_framework(&mut self, id: &FrameworkId, cause: &str) {
        self.disconnect(id);
        let Some(entry) = self.frameworks.get(id) else { return };
        info!(framework = %id, framework_principal = entry.spec.info().principal, cause, "removing a framework");
        let message = format!("The framework was removed: {cause}");
        let verdict = Verdict::new(TaskState::TaskKilled, Reason::FrameworkRemoved, message);
        let (runs, waiting) = (entry.runs(), entry.waiting.values().cloned().collect::<Vec<_>>());
        for place in waiting {
            self.cancel_waiting(&place.agent, place.accept, Reason::FrameworkRemoved, &verdict.message);
        }
        self.review_claims(id);
        for (agent, runs) in runs {
            self.abandon(&agent, runs, &verdict);
        }
        self.acknowledge_operations_of(id);
        self.forget_notices_to(id);
        self.stop_awaiting_framework(Some(id));
        self.deadlines.cancel(&Timer::Failover(id.clone()));
        let Some(entry) = self.frameworks.remove(id) else { return };
        let (registered, removed) = (entry.registered.as_nanos(), Some(self.now.as_nanos()));
        let record = registry::Framework { registered, removed, ..Default::default() };
        self.outbox.commit(Fact::Framework(id.clone(), Some(record.into())));
        self.list_as_removed(id.clone());
        self.publish(|_| Happening::FrameworkRemoved(entry.spec.clone()));
        let view = FrameworkView { unregistered: Some(self.now), ..self.view_of(&entry) };
        self.completed.push_back((view.into(), entry.to_tally()));
        if self.completed.len() > self.config.max_completed_frameworks {
            self.completed.pop_front();
        }
    }

    pub(super) fn list_as_removed(&mut self, id: FrameworkId) {
        if let Some((oldest, ())) = self.removed.insert(id, ()) {
            self.outbox.note(Fact::Framework(oldest, None));
        }
    }
}

impl FrameworkEntry {
    pub(super) fn to_fact(&self) -> Fact {
        let record = registry::Framework {
            info: Some(self.spec.info().clone()),
            registered: self.registered.as_nanos(),
            disconnected: self.away_since.map(Time::as_nanos),
            removed: None,
        };
        Fact::Framework(self.id.clone(), Some(record.into()))
    }
}
