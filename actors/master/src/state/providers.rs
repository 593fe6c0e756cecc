//! The resources that connected providers add to an agent. The master keeps nothing of a provider that has left.

use std::{collections::BTreeSet, sync::Arc};

use mesolith_model::{AgentId, Conversion, Invalid, Resource, ResourceProviderId, Resources};
use mesolith_wire::{
    link::{self, to_agent::Message},
    v1,
};
use tracing::warn;

use super::{Master, agent::AgentFacts, metrics::Counter};
use crate::registration::ProviderAccount;

#[derive(Clone, Debug)]
pub(crate) struct Provider {
    pub info: Arc<v1::ResourceProviderInfo>,
    /// Names the statement that `total` began with.
    pub epoch: u64,
    pub total: Resources,
}

impl AgentFacts {
    pub(super) fn add_provider(&mut self, ProviderAccount { id, info, epoch, total, ledger, .. }: ProviderAccount) {
        self.ledger.replace(id.as_str(), &ledger);
        self.providers.insert(id, Provider { info: info.into(), epoch, total });
    }

    /// Refuses a conversion of resources that their provider has withdrawn.
    pub(super) fn check_provided(&self, conversion: &Conversion) -> Result<(), Invalid> {
        let Some(id) = conversion.provider() else { return Ok(()) };
        match self.providers.get(id) {
            Some(provider) if provider.total.contains(&conversion.consumed) => Ok(()),
            Some(_) => Err(Invalid(format!("the resource provider {id} does not have {}", conversion.consumed))),
            None => Err(Invalid(format!("no resource provider {} is connected", mesolith_model::quoted(id)))),
        }
    }

    /// Its own resources, and those of its connected providers.
    fn declared(&self) -> Resources {
        let own = self.total.filter(|resource| resource.provider().is_none());
        self.providers.values().map(|provider| &provider.total).chain([&own]).sum()
    }
}

impl Master {
    pub(super) fn provider_stated(&mut self, agent: &AgentId, state: link::ProviderState) {
        self.counters.count(Counter::UpdateAgent);
        let mut account = match ProviderAccount::parse(state) {
            Ok(account) => account,
            Err(fault) => return warn!(%agent, %fault, "passing over the state of a resource provider"),
        };
        self.rescind_provided(agent, account.id.as_str());
        for operation in std::mem::take(&mut account.operations) {
            self.learn_of_operation(agent, operation);
        }
        self.amend_facts(agent, |facts| facts.add_provider(account));
        self.restock(agent);
    }

    pub(super) fn provider_left(&mut self, agent: &AgentId, id: &str) {
        self.counters.count(Counter::UpdateAgent);
        if self.agents[agent].facts.providers.contains_key(id) {
            self.rescind_provided(agent, id);
            self.amend_facts(agent, |facts| _ = facts.providers.remove(id));
            self.restock(agent);
        }
    }

    /// Takes what the end of an operation has changed. The caller must then restock the agent.
    pub(super) fn provider_converted(&mut self, agent: &AgentId, provider: &str, wire: &link::Convert) {
        let (mut fits, now) = (false, wire.time);
        let caller = wire.framework_id.as_deref().and_then(|id| id.parse().ok());
        self.amend_facts(agent, |facts| {
            let (Some(own), Ok(conversion)) = (facts.providers.get_mut(provider), Conversion::from_wire(wire)) else {
                return;
            };
            fits = conversion.produced.iter().all(|resource| resource.provider() == Some(provider))
                && conversion.apply(&mut own.total);
            if fits {
                facts.ledger.record(&conversion, caller.as_ref(), now);
            }
        });
        if let (false, Ok(id)) = (fits, ResourceProviderId::parse(provider)) {
            warn!(%agent, provider = %id, "the end of an operation does not fit; asking for the provider's state");
            self.order(agent, Message::RestateProvider(link::RestateProvider { provider_id: id.to_string() }));
        }
    }

    /// Brings an agent's books into line with its providers, here and in the allocator.
    pub(super) fn restock(&mut self, id: &AgentId) {
        if self.agents.contains_key(id) {
            self.take_stock(id);
            self.reset_allocator(id, None);
            self.watch_claims(id);
            self.note_agent_changed(id);
        }
    }

    /// Recomputes what an agent has and what is free. What a provider has withdrawn stays in the total for as long as
    /// a task uses it, and is never free.
    pub(super) fn take_stock(&mut self, id: &AgentId) {
        let declared = self.agents[id].facts.declared();
        self.operations.withhold_sources(id, &declared);
        let in_use = self.in_use_on(&self.agents[id]);
        let used: Resources = in_use.iter().map(|holding| &holding.resources).sum();
        // A disk that is stated in another form than a task uses it in is still that disk.
        let busy: BTreeSet<_> = used.without(&declared).iter().filter_map(disk_name).collect();
        let hidden: BTreeSet<_> = declared.iter().filter_map(disk_name).filter(|name| busy.contains(name)).collect();
        let declared = declared.filter(|own| disk_name(own).is_none_or(|name| !hidden.contains(&name)));
        let withdrawn = used.without(&declared);
        let mut free = declared.clone().exclusive().without(&used);
        for offer in self.agents[id].offers.clone() {
            let own = &self.offers[&offer];
            if !declared.contains(&own.shared) || !free.take(&own.holding.resources) {
                self.rescind(&offer);
            }
        }
        let (now, has_withdrawn) = (self.now.as_nanos(), !withdrawn.is_empty());
        self.amend_facts(id, |facts| {
            facts.total = [declared, withdrawn].iter().sum();
            facts.ledger.fit(&facts.total, now);
        });
        self.due.restocks.remove(id);
        let Some(agent) = self.agents.get_mut(id) else { return };
        (agent.free, agent.has_withdrawn) = (free, has_withdrawn);
        // The ledger has forgotten who reserved a disk while that was hidden.
        let before = std::mem::replace(&mut agent.hidden, hidden);
        for provider_id in
            before.difference(&agent.hidden).map(|(provider, _)| provider.clone()).collect::<BTreeSet<_>>()
        {
            self.order(id, Message::RestateProvider(link::RestateProvider { provider_id }));
        }
    }

    fn rescind_provided(&mut self, agent: &AgentId, provider: &str) {
        let has_any = |id: &&_| {
            let offer = &self.offers[*id];
            offer.holding.resources.iter().chain(offer.shared.iter()).any(|own| own.provider() == Some(provider))
        };
        let offers: Vec<_> = self.agents[agent].offers.iter().filter(has_any).cloned().collect();
        offers.iter().for_each(|offer| self.rescind(offer));
    }
}

/// The provider and the id of a disk that has both.
fn disk_name(resource: &Resource) -> Option<(String, String)> {
    Some((resource.provider()?.into(), resource.disk()?.source.as_ref()?.id.clone()?))
}
