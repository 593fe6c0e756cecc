//! Providers coming, leaving and being removed.

use std::collections::BTreeMap;

use mesolith_access::{Caller, Denied};
use mesolith_model::{CallError, Resource, ResourceProviderId, quoted};
use mesolith_runtime::Time;
use mesolith_wire::v1::{
    self, OperationState,
    resource_provider::{
        Event,
        event::{Subscribed, Type},
    },
};
use tracing::{info, warn};
use uuid::Uuid;

use super::{Manager, holdings::Holdings, link::Told, records::Key};
use crate::{Effect, StreamId, Subscription};

/// A provider that is connected or may return.
#[derive(Debug)]
pub(super) struct Provider {
    pub info: v1::ResourceProviderInfo,
    /// The first under which it has subscribed. No other may speak for it.
    pub principal: Option<String>,
    pub holdings: Holdings,
    /// Its pending operations, by sequence.
    pub pending: BTreeMap<u64, Uuid>,
    pub subscribed: Time,
    /// When it was last known to be connected.
    pub seen: Time,
    pub session: Option<Session>,
}

#[derive(Debug)]
pub(super) struct Session {
    pub stream: StreamId,
    /// That of its last state on this stream. Without one, its resources are not offered.
    pub version: Option<Uuid>,
    /// The encoded size of the resources in that state.
    pub bytes: usize,
    pub told: Option<Told>,
}

/// Whether a provider has reservations or disks, and when it was last seen.
pub(super) type Rank = (bool, Time);

impl Provider {
    pub fn new(info: v1::ResourceProviderInfo, holdings: Holdings, subscribed: Time) -> Self {
        Self { info, principal: None, holdings, pending: BTreeMap::new(), subscribed, seen: subscribed, session: None }
    }

    /// None if it must not be forgotten.
    pub fn rank(&self) -> Option<Rank> {
        let is_disk = |own: &Resource| own.disk().and_then(|disk| disk.source.as_ref()?.id.as_ref()).is_some();
        let is_in_use = || self.holdings.settled.total.iter().any(|own| own.role().is_some() || is_disk(own));
        (self.session.is_none() && self.pending.is_empty()).then(|| (is_in_use(), self.seen))
    }

    pub fn has_stated(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.version.is_some())
    }
}

/// The providers that were last marked gone.
#[derive(Debug, Default)]
pub(super) struct Removed {
    pub by_id: BTreeMap<ResourceProviderId, u64>,
    pub in_order: BTreeMap<u64, ResourceProviderId>,
}

impl Removed {
    pub fn insert(&mut self, id: ResourceProviderId, sequence: u64) {
        self.by_id.insert(id.clone(), sequence);
        self.in_order.insert(sequence, id);
    }
}

impl Manager {
    /// Takes a SUBSCRIBE. It ends an earlier stream of the same provider.
    pub fn subscribe(&mut self, stream: StreamId, subscription: Subscription, now: Time) -> Result<(), CallError> {
        self.now = now;
        let Subscription { id, mut info, principal } = subscription;
        let takes_over = self.check_subscriber(id.as_ref(), &info)?;
        if !takes_over && self.streams.len() >= self.limits.connected {
            let most = self.limits.connected;
            return Err(CallError::Unavailable(format!("an agent can have at most {most} connected providers")));
        }
        let id = match id {
            Some(id) => id,
            None => self.admit(&info)?,
        };
        self.disconnect(&id, "it has subscribed again");
        let provider = self.providers.get_mut(&id).expect("it was checked or admitted");
        if let Some(rank) = provider.rank() {
            self.dispensable.remove(&(rank, id.clone()));
        }
        info.id = Some(id.to_wire());
        info!(principal, provider = %id, r#type = info.r#type, name = info.name, "a resource provider has subscribed");
        provider.principal = provider.principal.take().or(principal);
        (provider.info, provider.subscribed) = (*info, now);
        provider.session = Some(Session { stream, version: None, bytes: 0, told: None });
        self.streams.insert(stream, id.clone());
        self.unstored.insert(Key::Provider(id.clone()));
        self.subscriptions += 1;
        let subscribed = Some(Subscribed { provider_id: id.to_wire() });
        self.notify(&id, Event { r#type: Some(Type::Subscribed.into()), subscribed, ..Default::default() });
        Ok(())
    }

    /// Refuses a caller who speaks for the provider of another principal. On an open route nobody has one.
    pub fn check_principal(&self, id: &ResourceProviderId, caller: &Caller) -> Result<(), Denied> {
        let owner = self.providers.get(id).and_then(|provider| provider.principal.as_deref());
        match owner.zip(caller.principal()) {
            Some((owner, given)) if owner != given => {
                Err(caller.refuse(format_args!("speak for the provider {id}, which has another principal")))
            }
            _ => Ok(()),
        }
    }

    /// Returns whether it is connected already.
    fn check_subscriber(
        &self,
        id: Option<&ResourceProviderId>,
        info: &v1::ResourceProviderInfo,
    ) -> Result<bool, CallError> {
        if !self.is_admitted() {
            return Err(CallError::Unavailable("the agent has not registered with a master yet".into()));
        }
        let Some(id) = id else { return Ok(false) };
        match self.providers.get(id) {
            Some(known) if (&known.info.r#type, &known.info.name) == (&info.r#type, &info.name) => {
                Ok(known.session.is_some())
            }
            Some(known) => Err(CallError::Conflict(format!(
                "the provider {id} has the type {} and the name {}, and neither can change",
                quoted(&known.info.r#type),
                quoted(&known.info.name)
            ))),
            None if self.removed.by_id.contains_key(id) => {
                Err(CallError::Conflict(format!("an operator has marked the provider {id} gone")))
            }
            None => Err(CallError::NotSubscribed(format!(
                "this agent knows no provider {id}; a new one subscribes without an id"
            ))),
        }
    }

    fn admit(&mut self, info: &v1::ResourceProviderInfo) -> Result<ResourceProviderId, CallError> {
        while self.providers.len() >= self.limits.known {
            let Some((_, id)) = self.dispensable.pop_first() else {
                let most = self.limits.known;
                return Err(CallError::Unavailable(format!(
                    "the agent has {most} providers that are connected or have pending operations; mark some gone"
                )));
            };
            warn!(provider = %id, "forgetting a disconnected resource provider to make room for a new one");
            self.providers.remove(&id);
            self.unstored.insert(Key::Provider(id));
        }
        let id = ResourceProviderId::parse(&(self.new_uuid)().to_string()).expect("a uuid is an id");
        self.providers.insert(id.clone(), Provider::new(info.clone(), Holdings::default(), self.now));
        Ok(id)
    }

    pub(super) fn check_caller(&self, id: &ResourceProviderId, stream: Option<StreamId>) -> Result<(), CallError> {
        match self.providers.get(id).and_then(|provider| provider.session.as_ref()) {
            Some(session) if Some(session.stream) == stream => Ok(()),
            Some(_) => Err(CallError::invalid(format!(
                "the header Mesos-Stream-Id is missing, or is not that of the last subscription of the provider {id}"
            ))),
            None => Err(CallError::invalid(format!("the provider {id} is not subscribed"))),
        }
    }

    /// Takes the news that a stream's connection has closed.
    pub fn stream_closed(&mut self, stream: StreamId, now: Time) {
        self.now = now;
        if let Some(id) = self.streams.get(&stream).cloned() {
            self.disconnect(&id, "it has disconnected");
        }
    }

    fn disconnect(&mut self, id: &ResourceProviderId, cause: &str) {
        let Some(provider) = self.providers.get_mut(id) else { return };
        let Some(session) = provider.session.take() else { return };
        info!(provider = %id, "withdrawing a resource provider, since {cause}");
        if provider.holdings.settle() {
            self.unstored.insert(Key::Provider(id.clone()));
        }
        provider.seen = self.now;
        self.dispensable.extend(provider.rank().map(|rank| (rank, id.clone())));
        self.changed.remove(id);
        self.streams.remove(&session.stream);
        self.resource_bytes -= session.bytes;
        self.effects.push(Effect::EndStream(session.stream));
        if session.told.is_some() {
            self.withdraw(id);
        }
        self.fail_publications_of(id, cause);
    }

    /// Takes an operator's MARK_RESOURCE_PROVIDER_GONE. One for a provider that is not known has no effect.
    pub fn mark_gone(&mut self, id: &ResourceProviderId, now: Time) -> Result<(), CallError> {
        self.now = now;
        let Some(provider) = self.providers.get(id) else { return Ok(()) };
        if provider.has_stated() && !provider.holdings.total().is_empty() {
            return Err(CallError::Conflict(format!(
                "the provider {id} is connected and has resources; stop it, or have it give them up, first"
            )));
        }
        self.notify(id, Event { r#type: Some(Type::Teardown.into()), ..Default::default() });
        self.disconnect(id, "an operator has marked it gone");
        let provider = self.providers.remove(id).expect("it was there above");
        if let Some(rank) = provider.rank() {
            self.dispensable.remove(&(rank, id.clone()));
        }
        for operation in provider.pending.into_values() {
            let message = "An operator has marked the operation's resource provider gone";
            self.end(operation, OperationState::OperationGoneByOperator, message.into());
        }
        let sequence = self.next_sequence();
        self.removed.insert(id.clone(), sequence);
        self.unstored.extend([Key::Provider(id.clone()), Key::Removed(id.clone())]);
        while self.removed.in_order.len() > self.limits.removed {
            let (_, oldest) = self.removed.in_order.pop_first().expect("it is not empty");
            self.removed.by_id.remove(&oldest);
            self.unstored.insert(Key::Removed(oldest));
        }
        Ok(())
    }
}
