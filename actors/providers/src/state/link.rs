//! Keeps the master's view of each provider right.
//!
//! That view is the last ProviderState, with the conversion of each Apply under its epoch and of each OperationUpdate.
//! [`Told`] follows it, and a new ProviderState goes out only when it differs from the provider's holdings.

use mesolith_model::{AgentId, ResourceProviderId, Resources};
use mesolith_wire::link::{ProviderLeft, ProviderState, to_master::Message};

use super::{Manager, records::Key};
use crate::{Effect, Report};

#[derive(Debug)]
pub(super) enum Link {
    Closed,
    /// The master has the account, and can be told no more until it has admitted the agent.
    Registering {
        number: u64,
        left: Vec<ResourceProviderId>,
    },
    Open(u64),
}

/// The master's view of a provider, once the messages in flight have arrived.
#[derive(Debug)]
pub(super) struct Told {
    pub epoch: u64,
    /// None if it is wrong, or lacks an operation.
    pub total: Option<Resources>,
}

impl Manager {
    pub(super) fn link_opened(&mut self, number: u64, agent: Option<AgentId>) {
        self.belong_to(agent);
        self.link = Link::Registering { number, left: Vec::new() };
        let connected: Vec<_> = self.streams.values().cloned().collect();
        let providers = connected.iter().filter_map(|id| self.state_of(id)).collect();
        let account = Report::Account { link: number, providers, operations: self.operations_in_order() };
        self.effects.push(Effect::Report(account));
    }

    pub(super) fn registered(&mut self, agent: AgentId) {
        self.belong_to(Some(agent));
        let Link::Registering { number, left } = &mut self.link else { return };
        let left = std::mem::take(left);
        self.link = Link::Open(*number);
        left.iter().for_each(|id| self.withdraw(id));
        self.send_again(self.operations.keys().copied().collect());
        self.changed.extend(self.streams.values().cloned());
    }

    /// Frameworks were told of the end of an earlier agent's operations, but providers may still be at work on them.
    fn belong_to(&mut self, agent: Option<AgentId>) {
        if self.agent == agent {
            return;
        }
        self.agent = agent;
        self.unstored.insert(Key::Agent);
        self.named.clear();
        for operation in self.operations.keys().copied().collect::<Vec<_>>() {
            self.operations.entry(operation).and_modify(|entry| entry.silence());
            self.store_operation(operation);
        }
    }

    pub(super) fn is_linked(&self) -> bool {
        matches!(self.link, Link::Open(_))
    }

    pub(super) fn tell_master(&mut self, message: Message) {
        if let Link::Open(link) = self.link {
            self.effects.push(Effect::Report(Report::Link { link, message: message.into() }));
        }
    }

    pub(super) fn withdraw(&mut self, id: &ResourceProviderId) {
        match &mut self.link {
            Link::Registering { left, .. } => left.push(id.clone()),
            _ => self.tell_master(Message::ProviderLeft(ProviderLeft { provider_id: id.to_string() })),
        }
    }

    pub(super) fn told(&mut self, id: &str) -> Option<&mut Told> {
        self.providers.get_mut(id)?.session.as_mut()?.told.as_mut()
    }

    pub(super) fn restate(&mut self, id: &str) {
        if let Some(told) = self.told(id) {
            told.total = None;
            self.changed.extend(ResourceProviderId::parse(id));
        }
    }

    pub(super) fn refresh(&mut self, id: &ResourceProviderId) {
        let Some(provider) = self.providers.get_mut(id) else { return };
        if provider.holdings.settle() {
            self.unstored.insert(Key::Provider(id.clone()));
        }
        let total = provider.holdings.total();
        if !self.is_linked() || self.told(id.as_str()).is_some_and(|told| told.total == Some(total)) {
            return;
        }
        if let Some(mut state) = self.state_of(id) {
            let pending = self.providers[id].pending.values();
            state.operations = pending.map(|own| self.operations[own].without_statuses()).collect();
            self.tell_master(Message::ProviderState(state));
        }
    }

    /// Begins an epoch, unless the provider has yet to state its resources.
    fn state_of(&mut self, id: &ResourceProviderId) -> Option<ProviderState> {
        let provider = self.providers.get_mut(id).filter(|provider| provider.has_stated())?;
        self.last_epoch += 1;
        let (view, epoch) = (provider.holdings.view(), self.last_epoch);
        let state = ProviderState { info: provider.info.clone(), epoch, estate: view.to_wire(), operations: vec![] };
        provider.session.as_mut()?.told = Some(Told { epoch, total: Some(view.total) });
        Some(state)
    }
}
