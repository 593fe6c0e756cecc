//! Offers: made from the allocator's proposals, and ended by an answer or by the master.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use mesolith_allocator::{Change, Holding, Proposal, Refusal};
use mesolith_model::{AgentId, Capability, ExecutorId, Format, Framework, FrameworkId, OfferId, Resources};
use mesolith_runtime::Time;
use mesolith_wire::v1;

use super::{Effect, Master, Timer, agent::AgentFacts, events, tally::OfferEvent};

/// Keeps an event well below the 4 MiB that some clients take as the largest record.
const OFFERS_PER_EVENT: usize = 1000;

#[derive(Clone, Debug)]
pub(crate) struct Offer {
    pub id: OfferId,
    pub agent: AgentId,
    pub holding: Holding,
    /// The agent's shared volumes that the framework may use, which come with every offer.
    pub shared: Resources,
    pub made: Time,
}

impl Master {
    /// Makes offers of what the allocator has set aside, and hands back what has been overtaken by events.
    pub fn propose(&mut self, proposals: Vec<Proposal>, now: Time) {
        self.now = now;
        let mut made = BTreeMap::<FrameworkId, Vec<v1::Offer>>::new();
        for proposal in proposals {
            let framework = proposal.holding.framework.clone();
            let Some(offer) = self.make_offer(proposal) else { continue };
            let batch = made.entry(framework.clone()).or_default();
            batch.push(offer);
            if batch.len() == OFFERS_PER_EVENT {
                self.notify(&framework, events::offers(made.remove(&framework).unwrap_or_default()));
            }
        }
        for (framework, offers) in made {
            self.notify(&framework, events::offers(offers));
        }
    }

    fn make_offer(&mut self, Proposal { key, generation, agent: agent_id, holding }: Proposal) -> Option<v1::Offer> {
        let agent =
            self.agents.get_mut(&agent_id).filter(|agent| (agent.key, agent.generation) == (key, generation))?;
        let framework = self.frameworks.get_mut(&holding.framework);
        let is_active = agent.connected && !agent.facts.record.deactivated();
        let Some(framework) = framework.filter(|framework| is_active && framework.wants_offers(&holding.role)) else {
            self.effects.push(Effect::Allocator(Change::CloseOffer(key, holding.clone())));
            self.effects.push(Effect::Allocator(Change::Recover { agent: key, holding, refusal: None }));
            return None;
        };
        assert!(
            agent.free.take(&holding.resources),
            "the allocator proposed resources of {agent_id} that are not free"
        );

        let id = OfferId::issue(self.id, self.serials.offer);
        self.serials.offer += 1;
        if let Some(timeout) = self.config.offer_timeout {
            self.deadlines.set(Timer::Offer(id.clone()), self.now + timeout);
        }
        agent.offers.insert(id.clone());
        framework.offers.insert(id.clone(), ());
        let shared = agent.facts.total.filter(|volume| {
            let is_refined = volume.reservations().len() > 1;
            volume.is_shared()
                && volume.is_available_to(&holding.role)
                && framework.spec.can(Capability::SharedResources)
                && (!is_refined || framework.spec.can(Capability::ReservationRefinement))
        });
        let offer = Offer { id: id.clone(), agent: agent_id, holding, shared, made: self.now };
        let mut wire = offer.to_wire(&framework.spec, &agent.facts, framework.spec.format());
        let executors = framework.executors.get(&offer.agent).into_iter().flat_map(BTreeMap::keys);
        wire.executor_ids = executors.map(ExecutorId::to_wire).collect();
        framework.tally.offers[OfferEvent::Sent as usize] += 1;
        if wire.unavailability.is_some() {
            self.watch_notices(&offer.agent);
        }
        self.offers.insert(id, offer.into());
        self.watch_offers();
        Some(wire)
    }

    /// Removes an offer, and leaves its resources to the caller.
    fn withdraw(&mut self, id: &str, end: OfferEvent) -> Option<Offer> {
        let offer = Arc::unwrap_or_clone(self.offers.remove(id)?);
        if self.config.offer_timeout.is_some() {
            self.deadlines.cancel(&Timer::Offer(offer.id.clone()));
        }
        if let Some(agent) = self.agents.get_mut(&offer.agent) {
            agent.offers.remove(id);
            self.effects.push(Effect::Allocator(Change::CloseOffer(agent.key, offer.holding.clone())));
        }
        if let Some(framework) = self.frameworks.get_mut(&offer.holding.framework) {
            framework.offers.remove(id);
            framework.tally.offers[end as usize] += 1;
        }
        Some(offer)
    }

    /// Removes an offer that was made to this framework, and leaves those of others alone.
    pub(super) fn withdraw_own(&mut self, framework: &FrameworkId, id: &str, end: OfferEvent) -> Option<Offer> {
        self.offers.get(id).filter(|offer| offer.holding.framework == *framework)?;
        self.withdraw(id, end)
    }

    pub(super) fn rescind(&mut self, id: &OfferId) {
        let Some(offer) = self.withdraw(id.as_str(), OfferEvent::Rescinded) else { return };
        self.notify(&offer.holding.framework, events::rescind(id));
        self.release(&offer.agent, offer.holding, None);
    }

    pub(super) fn rescind_all_on(&mut self, agent: &AgentId) {
        let offers = self.agents.get(agent).map(|agent| agent.offers.clone()).unwrap_or_default();
        offers.iter().for_each(|offer| self.rescind(offer));
    }

    /// An offer that is gone already is no fault: a RESCIND may be on its way.
    pub(super) fn decline(&mut self, framework: &FrameworkId, ids: &[String], duration: Duration) {
        for id in ids {
            if let Some(offer) = self.withdraw_own(framework, id, OfferEvent::Declined) {
                self.release(&offer.agent, offer.holding, Some(Refusal { duration, launched: false }));
            }
        }
    }
}

impl Offer {
    /// It lacks `executor_ids`.
    pub fn to_wire(&self, framework: &Framework, agent: &AgentFacts, format: Format) -> v1::Offer {
        let role = framework.can(Capability::MultiRole).then_some(&self.holding.role);
        let resources = [&self.holding.resources, &self.shared].into_iter().flat_map(|own| own.to_wire(format, role));
        v1::Offer {
            id: self.id.to_wire(),
            framework_id: self.holding.framework.to_wire(),
            agent_id: agent.id.to_wire(),
            hostname: agent.node.hostname.clone(),
            url: Some(agent.url()),
            resources: resources.collect(),
            attributes: agent.attributes.as_wire().to_vec(),
            domain: agent.domain.as_ref().map(|own| own.to_wire()),
            unavailability: agent.unavailability,
            allocation_info: role.map(|role| v1::resource::AllocationInfo { role: Some(role.to_string()) }),
            executor_ids: Vec::new(),
        }
    }
}
