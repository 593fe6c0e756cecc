//! Schedulers that listen at an address, where the edge calls them. The address tells them from their successors.

use std::{sync::Arc, time::Duration};

use mesolith_allocator::Change;
use mesolith_model::{Framework, Invalid, OfferId, scheduler::Subscription};
use mesolith_runtime::Time;
use mesolith_wire::v1::{FrameworkInfo, scheduler::call::Type};
use tracing::info;

use super::{
    Effect, Master, StreamId,
    framework::{FrameworkEntry, Presence},
    metrics::Counter,
    watch::Happening,
};

/// How long a scheduler may take to notice a new master: one that watches its address, and one that asks ZooKeeper.
const TIME_TO_NOTICE: Duration = Duration::from_secs(5);
const TIME_TO_NOTICE_ELECTION: Duration = Duration::from_secs(30);

/// Where a subscriber listens.
#[derive(Debug)]
pub(crate) struct Origin {
    pub address: Arc<str>,
    /// Whether it may take the framework from a scheduler elsewhere.
    pub takes_over: bool,
}

impl Master {
    /// Like [`subscribe`](Self::subscribe). If the framework's last scheduler had the same address, it returns the
    /// offers that this has made void.
    pub(crate) fn subscribe_from(
        &mut self,
        stream: StreamId,
        mut subscription: Result<Box<Subscription>, Invalid>,
        Origin { address, takes_over }: Origin,
        now: Time,
    ) -> Option<Vec<OfferId>> {
        let earlier = subscription.as_ref().ok().and_then(|own| self.frameworks.get(own.framework.id()?));
        let earlier = earlier.filter(|entry| !matches!(entry.presence, Presence::Recovered));
        let own = earlier.filter(|entry| entry.address.as_ref() == Some(&address));
        if earlier.is_some() && own.is_none() && !takes_over {
            subscription = Err(Invalid("Framework failed over: another scheduler has subscribed with its id".into()));
        }
        let void = own.map(|entry| entry.offers.keys().cloned().collect());
        subscription
            .iter_mut()
            .filter(|own| own.framework.id().is_none())
            .for_each(|own| self.recognize(&mut own.framework, &address));
        self.subscribe(stream, subscription, now);
        self.frameworks.get_mut(self.streams.get(&stream)?)?.address = Some(address);
        void
    }

    /// A scheduler whose welcome was lost asks again without an id. It gets the same framework, or each attempt would
    /// leave one behind for the length of its failover timeout.
    fn recognize(&self, framework: &mut Framework, address: &str) {
        let is_unused = |entry: &&FrameworkEntry| {
            self.has_lost(entry.id.as_str(), address)
                && entry.tally.calls.iter().sum::<u64>() == entry.tally.calls[Type::Subscribe as usize]
                && entry.runs().is_empty()
                && FrameworkInfo { id: None, ..entry.spec.info().clone() } == *framework.info()
        };
        if let Some(entry) = self.frameworks.values().find(is_unused) {
            framework.set_id(entry.id.clone());
        }
    }

    /// Stops a subscriber's offers until it subscribes again or updates its framework. Its failover timeout does not
    /// begin, and it may still call.
    pub(crate) fn deactivate_subscriber(&mut self, stream: StreamId, now: Time) {
        self.now = now;
        let Some(entry) = self.streams.get(&stream).and_then(|id| self.frameworks.get_mut(id)) else { return };
        entry.stream_mut().into_iter().for_each(|own| own.is_active = false);
        let (id, offers) = (entry.id.clone(), entry.offers.clone());
        info!(framework = %id, "a framework has deactivated itself");
        self.counters.count(Counter::DeactivateFramework);
        self.effects.push(Effect::Allocator(Change::Deactivate(id.clone())));
        offers.keys().for_each(|offer| self.rescind(offer));
        self.publish_framework(&id, Happening::FrameworkUpdated);
    }

    /// Whether a framework is disconnected, and its last scheduler was the one at `address`.
    pub(crate) fn has_lost(&self, framework: &str, address: &str) -> bool {
        let entry = self.frameworks.get(framework);
        entry.is_some_and(|entry| entry.stream().is_none() && entry.address.as_deref() == Some(address))
    }

    /// Whether a framework has never subscribed with this master, though it has had the time.
    pub(crate) fn misses(&self, framework: &str, now: Time) -> bool {
        let patience = if self.election.is_some() { TIME_TO_NOTICE_ELECTION } else { TIME_TO_NOTICE };
        let is_absent = self.frameworks.get(framework).is_none_or(|own| matches!(own.presence, Presence::Recovered));
        is_absent && now >= self.elected + patience
    }

    pub(crate) fn has_removed(&self, framework: &str) -> bool {
        self.removed.get(framework).is_some()
    }
}
