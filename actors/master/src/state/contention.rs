//! Takes offers that have been held for too long to the allocator, and rescinds those that another framework needs.

use std::{collections::BTreeSet, time::Duration};

use mesolith_allocator::{Change, Eviction, OpenOffer};
use mesolith_model::OfferId;
use mesolith_runtime::Time;
use tracing::info;

use super::{Effect, Master, framework::FrameworkEntry, metrics::Counter, offers::Offer};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const OFFERS_PER_LOOK: usize = 2000;

/// The patrol of open offers.
#[derive(Debug, Default)]
pub(super) struct Contention {
    pub due: Option<Time>,
    /// Where the last look stopped, if it did not reach the end.
    cursor: Option<OfferId>,
}

impl Master {
    /// Sees to it that an offer that is made now will be looked at.
    pub(super) fn watch_offers(&mut self) {
        if let (None, Some(timeout)) = (self.contention.due, self.config.sharing.offer_contention_timeout) {
            self.contention.due = Some(self.now + timeout);
        }
    }

    pub(super) fn look_for_hoarders(&mut self) {
        let is_due = self.contention.due.is_some_and(|due| due <= self.now);
        let Some(timeout) = self.config.sharing.offer_contention_timeout.filter(|_| is_due) else { return };
        let pause = timeout.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.contention.due = (!self.offers.is_empty()).then_some(self.now + pause);

        let seen: Vec<_> = self.offers.after(self.contention.cursor.as_ref()).take(OFFERS_PER_LOOK).collect();
        self.contention.cursor = seen.get(OFFERS_PER_LOOK - 1).map(|last| last.id.clone());
        let is_hungry = |entry: &&FrameworkEntry| {
            entry.offers.is_empty()
                && entry.stream().is_some_and(|own| own.is_active && own.suppressed.len() < entry.spec.roles().len())
        };
        let hungry: BTreeSet<_> = self.frameworks.values().filter(is_hungry).map(|entry| entry.id.clone()).collect();
        let old = seen.into_iter().filter(|offer| !hungry.is_empty() && offer.made + timeout <= self.now);
        let offers: Vec<_> = old.map(|offer| self.open_offer(offer)).collect();
        if !offers.is_empty() {
            self.effects.push(Effect::Allocator(Change::Contest { offers, hungry }));
        }
    }

    /// Rescinds hoarded offers, unless they have been answered or their contender has been served meanwhile.
    pub fn evict(&mut self, evictions: Vec<Eviction>, now: Time) {
        self.now = now;
        for Eviction { offer, framework, role } in evictions {
            let waits =
                self.frameworks.get(&framework).is_some_and(|own| own.offers.is_empty() && own.wants_offers(&role));
            let Some(held) = self.offers.get(offer.as_str()).filter(|_| waits) else { continue };
            let (agent, holder) = (self.agents[&held.agent].key, held.holding.framework.clone());
            for offer in self.hoard(held) {
                info!(%offer, %holder, contender = %framework, "rescinding a hoarded offer");
                self.counters.count(Counter::OfferContended);
                self.rescind(&offer);
            }
            self.effects.push(Effect::Allocator(Change::Prefer { agent, framework, role }));
        }
    }

    /// An offer and its holder's other overdue ones for that role and agent. One fragment alone may fit no task.
    fn hoard(&self, held: &Offer) -> Vec<OfferId> {
        let timeout = self.config.sharing.offer_contention_timeout.unwrap_or_default();
        let alike = self.agents[&held.agent].offers.iter().map(|id| &self.offers[id]).filter(|other| {
            (&other.holding.framework, &other.holding.role) == (&held.holding.framework, &held.holding.role)
        });
        alike.filter(|other| other.made + timeout <= self.now).map(|other| other.id.clone()).collect()
    }

    pub(super) fn open_offer(&self, offer: &Offer) -> OpenOffer {
        let agent = self.agents[&offer.agent].key;
        OpenOffer { id: offer.id.clone(), agent, holding: offer.holding.clone(), made: offer.made }
    }
}
