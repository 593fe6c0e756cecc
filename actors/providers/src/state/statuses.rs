//! Statuses from a provider to the master, one at a time for each operation, and acknowledgements back.

use std::time::Duration;

use mesolith_model::{CallError, FrameworkId, OperationStateExt, ResourceProviderId};
use mesolith_wire::{
    link::{self, to_master::Message},
    v1::{
        self, OperationState, OperationStatus,
        resource_provider::{
            Event,
            event::{AcknowledgeOperationStatus, Type},
        },
    },
};
use uuid::Uuid;

use super::{Manager, Timer, entry::Receipt};
use crate::call::{News, wire_uuid};

const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(600);

impl Manager {
    pub(super) fn update_status(&mut self, id: &ResourceProviderId, news: News) -> Result<Option<String>, CallError> {
        self.check_owner(id, news.operation)?;
        let entry = self.operations.get(&news.operation);
        let is_stale = news.statuses.iter().any(|status| self.is_foreign(status.agent_id.as_ref()));
        if is_stale && entry.is_some_and(|entry| entry.name().is_some()) {
            return Ok(Some("The status is dropped, since its 'agent_id' is not that of this agent".into()));
        }
        let remark = entry.is_none().then(|| "The operation is not known, or its end has been acknowledged".into());
        self.take_news(id, news);
        Ok(remark)
    }

    pub(super) fn check_owner(&self, id: &ResourceProviderId, operation: Uuid) -> Result<(), CallError> {
        match self.operations.get(&operation) {
            Some(entry) if entry.provider != *id => {
                Err(CallError::invalid(format!("the operation {operation} is that of another provider")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_foreign(&self, agent: Option<&v1::AgentId>) -> bool {
        agent.is_some_and(|named| self.agent.as_ref().is_none_or(|own| own.as_str() != named.value))
    }

    pub(super) fn take_news(&mut self, id: &ResourceProviderId, News { operation, statuses, latest }: News) {
        let Some(entry) = self.operations.get_mut(&operation) else {
            // The acknowledgement was lost, and the provider would repeat itself for ever.
            let end = latest.filter(|latest| statuses.is_empty() && latest.state().is_terminal());
            let uuids = statuses.into_iter().chain(end).filter_map(|status| status.uuid);
            return uuids.for_each(|status| self.pass_acknowledgement(id, operation, status));
        };
        let (was_pending, before) = (entry.is_pending(), entry.wire.clone());
        let receipts: Vec<_> = statuses.into_iter().map(|status| entry.receive(status)).collect();
        if let Some(latest) = latest.filter(|_| entry.is_pending()) {
            entry.wire.latest_status = latest;
        }
        entry.stamp(self.agent.as_ref());
        let has_ended = was_pending && !entry.is_pending();
        if entry.wire != before {
            self.store_operation(operation);
        }
        if has_ended || receipts.contains(&Receipt::Send) {
            let convert = if has_ended { self.book_end(operation) } else { None };
            self.send_oldest(operation, convert);
        }
        for receipt in receipts {
            match receipt {
                Receipt::Acknowledge(status) => self.pass_acknowledgement(id, operation, status),
                Receipt::SendOnce(status) if !has_ended => self.send_once(operation, *status),
                _ => {}
            }
        }
    }

    /// Returns what the master must do to its view, if that is all it takes.
    fn book_end(&mut self, operation: Uuid) -> Option<link::Convert> {
        let (entry, is_linked) = (&self.operations[&operation], self.is_linked());
        let provider = self.providers.get_mut(&entry.provider)?;
        provider.pending.remove(&entry.sequence);
        provider.holdings.steps.remove(&entry.sequence);
        self.changed.insert(entry.provider.clone());
        let step = provider.holdings.steps.entry(entry.sequence).or_insert(entry.step()?);
        let told = provider.session.as_mut()?.told.as_mut()?.total.as_mut()?;
        let converts = is_linked && !entry.checked.is_speculative() && step.conversion.apply(told);
        converts.then(|| step.conversion.to_wire(step.caller.as_ref(), step.time))
    }

    /// Ends a pending operation whose provider no longer can.
    pub(super) fn end(&mut self, operation: Uuid, state: OperationState, message: String) {
        let end = OperationStatus { state: state.into(), message: Some(message), ..Default::default() };
        self.operations.entry(operation).and_modify(|entry| entry.wire.latest_status = end);
        self.store_operation(operation);
        self.send_oldest(operation, None);
    }

    pub(super) fn send_oldest(&mut self, operation: Uuid, convert: Option<link::Convert>) {
        let Some(entry) = self.operations.get_mut(&operation) else { return };
        if entry.oldest().is_none() && !entry.is_pending() {
            entry.queue_end((self.new_uuid)());
            self.store_operation(operation);
        }
        let entry = &self.operations[&operation];
        let Some(status) = entry.oldest().filter(|_| self.is_linked()) else { return };
        let wait = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(entry.retries)).min(LONGEST_RETRY);
        self.deadlines.set(Timer::Resend(operation), self.now + wait);
        self.send_status(entry.without_statuses(), status.clone(), convert);
    }

    fn send_once(&mut self, operation: Uuid, status: OperationStatus) {
        let wire = self.operations[&operation].without_statuses();
        let OperationStatus { state, message, .. } = status;
        let status = OperationStatus { state, message, uuid: None, ..wire.latest_status.clone() };
        self.send_status(wire, status, None);
    }

    pub(super) fn send_status(
        &mut self,
        operation: v1::Operation,
        status: OperationStatus,
        convert: Option<link::Convert>,
    ) {
        self.tell_master(Message::OperationUpdate(link::OperationUpdate { operation, status, convert }));
    }

    pub(super) fn resend(&mut self, operation: Uuid) {
        self.operations.entry(operation).and_modify(|entry| entry.retries += 1);
        self.send_oldest(operation, None);
    }

    pub(super) fn resend_to(&mut self, framework: &FrameworkId) {
        let from = self.named.range((framework.to_string(), String::new())..);
        self.send_again(from.take_while(|((own, _), _)| own == framework.as_str()).map(|(_, own)| *own).collect());
    }

    /// For a listener that is new, and may have missed them.
    pub(super) fn send_again(&mut self, mut operations: Vec<Uuid>) {
        operations.sort_by_cached_key(|operation| self.operations[operation].sequence);
        for operation in operations {
            self.operations.entry(operation).and_modify(|entry| entry.retries = 0);
            self.send_oldest(operation, None);
        }
    }

    pub(super) fn acknowledge(&mut self, order: &link::AcknowledgeOperation) {
        let Ok(operation) = Uuid::from_slice(&order.operation_uuid) else { return };
        let Some(entry) = self.operations.get_mut(&operation) else { return };
        let status = v1::Uuid { value: order.status_uuid.clone() };
        let Some(oldest) = entry.oldest().filter(|oldest| oldest.uuid.as_ref() == Some(&status)) else { return };
        let (is_last, provider) = (oldest.state().is_terminal(), entry.provider.clone());
        (entry.acknowledged, entry.retries) = (entry.acknowledged + 1, 0);
        let (has_next, is_pending) = (entry.oldest().is_some(), entry.is_pending());
        if !entry.withheld {
            self.pass_acknowledgement(&provider, operation, status);
        }
        if is_last {
            return self.remove_operation(operation);
        }
        self.store_operation(operation);
        if has_next {
            self.send_oldest(operation, None);
        } else if is_pending {
            self.deadlines.cancel(&Timer::Resend(operation));
        } else {
            // The end is known as the latest status. The provider gets a while to send what lies before it.
            self.deadlines.set(Timer::Resend(operation), self.now + FIRST_RETRY);
        }
    }

    fn pass_acknowledgement(&mut self, id: &ResourceProviderId, operation: Uuid, status_uuid: v1::Uuid) {
        let event = Event {
            r#type: Some(Type::AcknowledgeOperationStatus.into()),
            acknowledge_operation_status: Some(AcknowledgeOperationStatus {
                status_uuid,
                operation_uuid: wire_uuid(operation),
            }),
            ..Default::default()
        };
        self.notify(id, event);
    }
}
