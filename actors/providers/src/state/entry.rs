//! One operation, and its statuses on their way to the framework.

use mesolith_model::{AgentId, Conversion, FrameworkId, Operation, OperationStateExt, ResourceProviderId, Resources};
use mesolith_wire::v1::{self, OperationState, OperationStatus};
use uuid::Uuid;

use super::holdings::Step;
use crate::call::wire_uuid;

/// More wait with the provider, which repeats them. A terminal one always has room.
const MOST_STATUSES: usize = 32;

/// An operation that is pending, or whose end awaits its acknowledgement.
#[derive(Debug)]
pub(super) struct Entry {
    pub provider: ResourceProviderId,
    /// All its `statuses` have a uuid, and only the last can be terminal.
    pub wire: v1::Operation,
    pub checked: Operation,
    pub sequence: u64,
    pub time: u64,
    /// How many of the first statuses are acknowledged.
    pub acknowledged: usize,
    /// The manager has dropped it, so its provider has never heard of it.
    pub withheld: bool,
    pub retries: u32,
    pub bytes: usize,
}

/// What a provider's status calls for.
#[derive(Debug, PartialEq)]
pub(super) enum Receipt {
    /// It is the oldest that awaits its acknowledgement.
    Send,
    /// It needs no acknowledgement, and no other is ahead of it.
    SendOnce(Box<OperationStatus>),
    /// No framework will acknowledge it, or one has.
    Acknowledge(v1::Uuid),
    Nothing,
}

impl Entry {
    pub fn new(
        provider: ResourceProviderId,
        wire: v1::Operation,
        checked: Operation,
        sequence: u64,
        time: u64,
    ) -> Self {
        Self { provider, wire, checked, sequence, time, acknowledged: 0, withheld: false, retries: 0, bytes: 0 }
    }

    pub fn is_pending(&self) -> bool {
        !self.wire.latest_status.state().is_terminal()
    }

    /// Its framework and its id, if it has both.
    pub fn name(&self) -> Option<(String, String)> {
        Some((self.wire.framework_id.as_ref()?.value.clone(), self.wire.info.id.as_ref()?.value.clone()))
    }

    /// The oldest status that awaits its acknowledgement.
    pub fn oldest(&self) -> Option<&OperationStatus> {
        self.wire.statuses.get(self.acknowledged)
    }

    pub fn without_statuses(&self) -> v1::Operation {
        let v1::Operation { framework_id, agent_id, info, latest_status, uuid, statuses: _ } = &self.wire;
        v1::Operation {
            framework_id: framework_id.clone(),
            agent_id: agent_id.clone(),
            info: info.clone(),
            latest_status: latest_status.clone(),
            statuses: Vec::new(),
            uuid: uuid.clone(),
        }
    }

    /// What it does to the provider's resources, unless it has failed or that is not known yet.
    pub fn step(&self) -> Option<Step> {
        let (latest, Conversion { consumed, produced }) = (&self.wire.latest_status, &self.checked.conversion);
        let finished = latest.state() == OperationState::OperationFinished;
        let produced = match self.checked.is_speculative() {
            true if finished || self.is_pending() => produced.clone(),
            false if finished => Resources::from_wire(&latest.converted_resources).ok()?,
            _ => return None,
        };
        let caller = self.wire.framework_id.as_ref().and_then(|id| FrameworkId::parse(&id.value).ok());
        Some(Step {
            conversion: Conversion { consumed: consumed.clone(), produced },
            caller,
            time: self.time,
            finished,
        })
    }

    /// No framework hears of it any more. What it reserves is still that of its framework.
    pub fn silence(&mut self) {
        self.wire.info.id = None;
    }

    /// Fills in the ids, which a provider may leave out.
    pub fn stamp(&mut self, agent: Option<&AgentId>) {
        self.wire.agent_id = agent.map(AgentId::to_wire);
        for status in self.wire.statuses.iter_mut().chain([&mut self.wire.latest_status]) {
            status.operation_id.clone_from(&self.wire.info.id);
            status.agent_id.clone_from(&self.wire.agent_id);
            status.resource_provider_id = Some(self.provider.to_wire());
        }
    }

    /// The first end that it hears of stands.
    pub fn receive(&mut self, status: OperationStatus) -> Receipt {
        let surplus = |status: OperationStatus| status.uuid.map_or(Receipt::Nothing, Receipt::Acknowledge);
        match self.wire.statuses.iter().position(|own| own.uuid == status.uuid) {
            Some(place) if place < self.acknowledged => return surplus(status),
            Some(place) => return if place == self.acknowledged { Receipt::Send } else { Receipt::Nothing },
            None if self.has_queued_its_end() => return surplus(status),
            None => {}
        }
        let (is_first, ends) = (self.oldest().is_none(), status.state().is_terminal());
        if self.is_pending() {
            self.wire.latest_status = status.clone();
        }
        if ends && status.state != self.wire.latest_status.state {
            return surplus(status);
        }
        if status.uuid.is_none() {
            return if is_first && self.is_pending() { Receipt::SendOnce(status.into()) } else { Receipt::Nothing };
        }
        if self.wire.statuses.len() >= MOST_STATUSES && self.acknowledged > 0 {
            self.wire.statuses.remove(0);
            self.acknowledged -= 1;
        }
        if ends {
            self.wire.latest_status.uuid = status.uuid;
            self.wire.statuses.push(self.wire.latest_status.clone());
        } else if self.wire.statuses.len() < MOST_STATUSES {
            self.wire.statuses.push(status);
        }
        if is_first { Receipt::Send } else { Receipt::Nothing }
    }

    pub fn has_queued_its_end(&self) -> bool {
        self.wire.statuses.last().is_some_and(|last| last.state().is_terminal())
    }

    /// Queues an end that is known only as the latest status.
    pub fn queue_end(&mut self, spare_uuid: Uuid) {
        let v1::Operation { latest_status, statuses, .. } = &mut self.wire;
        if latest_status.uuid.is_none() || statuses.iter().any(|own| own.uuid == latest_status.uuid) {
            latest_status.uuid = Some(wire_uuid(spare_uuid));
        }
        statuses.push(latest_status.clone());
    }
}
