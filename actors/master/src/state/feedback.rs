//! The statuses of operations, on their way from agents to frameworks, and the acknowledgements on their way back.

use std::{collections::BTreeSet, sync::Arc};

use mesolith_model::{AgentId, FrameworkId, OperationStateExt, quoted, scheduler::NamedOperation};
use mesolith_wire::{
    link::{self, to_agent::Message},
    v1::{self, OperationState},
};
use tracing::warn;
use uuid::Uuid;

use super::{Master, events, metrics::Counter, tracked::Tracked};

impl Master {
    /// The operations of the registered agents.
    pub(crate) fn operations(&self) -> Vec<Arc<v1::Operation>> {
        let registered = self.operations.all().filter(|(agent, _)| self.agents.contains_key(*agent));
        registered.map(|(_, operation)| operation.wire.clone()).collect()
    }

    pub(super) fn operation_updated(&mut self, agent: &AgentId, update: link::OperationUpdate) {
        self.counters.count(Counter::OperationUpdate);
        let stated = match Tracked::parse(update.operation) {
            Ok(stated) => stated,
            Err(fault) => {
                self.counters.count(Counter::InvalidOperationUpdate);
                return warn!(%agent, %fault, "passing over the status of an operation");
            }
        };
        self.counters.count(Counter::ValidOperationUpdate);
        let (uuid, status) = (stated.uuid, stated.complete(agent, update.status));
        let latest = if status.state().is_terminal() { &status } else { &stated.wire.latest_status };
        let latest = stated.complete(agent, latest.clone());
        let mut is_stale = self.learn_of_operation(agent, stated);
        let Some(operation) = self.operations.get_mut(agent, uuid) else { return };
        let (had_ended, held) = (operation.has_ended(), operation.holding().is_some());
        operation.advance(&status, latest);
        let operation = operation.clone();
        if operation.has_ended() && !had_ended {
            self.counters.count_end(operation.wire.info.r#type(), operation.wire.latest_status.state());
            self.note_failed_release(agent, &operation);
            is_stale |= held;
        }
        if let (Some(provider), Some(convert)) = (operation.provider(), &update.convert) {
            self.provider_converted(agent, provider, convert);
            is_stale = true;
        }

        let listener = operation
            .name()
            .map(|(framework, _)| framework)
            .filter(|id| self.removed.get(*id).is_none() && self.acknowledged.get(&uuid).is_none());
        match (&status.uuid, listener) {
            (Some(own), None) => self.pass_acknowledgement(agent, &operation, &own.value),
            (None, _) if status.state().is_terminal() => self.forget_operation(agent, uuid),
            _ => {}
        }
        listener.into_iter().for_each(|framework| self.notify(framework, events::operation_update(status.clone())));
        if is_stale {
            self.restock(agent);
        }
    }

    /// Notes an operation unless it is known. Returns whether the agent must be restocked for it.
    pub(super) fn learn_of_operation(&mut self, agent: &AgentId, operation: Tracked) -> bool {
        let is_new = self.operations.get_mut(agent, operation.uuid).is_none();
        let withholds = operation.holding().is_some();
        if is_new {
            self.operations.insert(agent, operation);
        }
        is_new && withholds
    }

    pub(super) fn acknowledge_operation(
        &mut self,
        framework: &FrameworkId,
        named: &NamedOperation,
        uuid: Uuid,
    ) -> Result<(), String> {
        let known = self.operations.named(framework, &named.id);
        let here = known.filter(|(agent, _)| named.agent.as_deref() == Some(agent.as_str()));
        let here: Vec<_> = here.map(|(agent, operation)| (agent.clone(), operation.clone())).collect();
        if here.is_empty() {
            self.counters.count(Counter::InvalidOperationAcknowledgement);
            return Err(format!(
                "no status of an operation {} on that agent awaits an acknowledgement",
                quoted(&named.id)
            ));
        }
        self.counters.count(Counter::ValidOperationAcknowledgement);
        here.iter().for_each(|(agent, operation)| self.pass_acknowledgement(agent, operation, uuid.as_bytes()));
        Ok(())
    }

    fn pass_acknowledgement(&mut self, agent: &AgentId, operation: &Tracked, status: &[u8]) {
        let order = link::AcknowledgeOperation { operation_uuid: operation.uuid.into(), status_uuid: status.into() };
        self.order(agent, Message::AcknowledgeOperation(order));
        if operation.ends_with(status) {
            self.acknowledged.insert(operation.uuid, ());
            self.forget_operation(agent, operation.uuid);
        }
    }

    /// Acknowledges for a framework that is removed. Later statuses are acknowledged as they come.
    pub(super) fn acknowledge_operations_of(&mut self, framework: &FrameworkId) {
        let all = self.operations.of(framework).map(|(agent, operation)| (agent.clone(), operation.clone()));
        for (agent, operation) in all.collect::<Vec<_>>() {
            if let Some(uuid) = operation.wire.statuses.last().and_then(|status| status.uuid.as_ref()) {
                self.pass_acknowledgement(&agent, &operation, &uuid.value);
            }
        }
    }

    /// Replaces the mirror of an agent's operations with its own account. What that lacks never reached it.
    pub(super) fn audit_operations(&mut self, agent: &AgentId, stated: Vec<Tracked>) {
        let kept: BTreeSet<_> = stated.iter().map(|operation| operation.uuid).collect();
        let lost = self.operations.on(agent).filter(|operation| !kept.contains(&operation.uuid));
        for operation in lost.cloned().collect::<Vec<_>>() {
            if !operation.has_ended() {
                let message = "The operation was lost with the link to the agent";
                self.tell_of_operation(agent, &operation, OperationState::OperationDropped, message);
            }
            self.operations.remove(agent, operation.uuid);
        }
        for operation in stated {
            if operation.has_ended()
                && self.operations.get_mut(agent, operation.uuid).is_some_and(|own| !own.has_ended())
            {
                self.counters.count_end(operation.wire.info.r#type(), operation.wire.latest_status.state());
            }
            self.operations.insert(agent, operation);
        }
    }

    /// Tells frameworks what has become of their operations on an agent that is removed.
    pub(super) fn tell_of_operations(&mut self, agent: &AgentId, state: OperationState, message: &str) {
        for operation in self.operations.on(agent).cloned().collect::<Vec<_>>() {
            self.tell_of_operation(agent, &operation, state, message);
        }
    }

    fn tell_of_operation(&mut self, agent: &AgentId, operation: &Tracked, state: OperationState, message: &str) {
        if state.is_terminal() && !operation.has_ended() {
            self.counters.count_end(operation.wire.info.r#type(), state);
        }
        if let Some((framework, _)) = operation.name() {
            self.notify(framework, events::operation_update(last_word(agent, operation, state, message)));
        }
    }

    pub(super) fn forget_operations(&mut self, agent: &AgentId) {
        let uuids: Vec<_> = self.operations.on(agent).map(|operation| operation.uuid).collect();
        uuids.into_iter().for_each(|uuid| _ = self.operations.remove(agent, uuid));
    }

    fn forget_operation(&mut self, agent: &AgentId, uuid: Uuid) {
        self.operations.remove(agent, uuid);
        self.watch_drain(agent);
    }
}

/// The master's own word on an operation, unless its true end is known. It has no uuid, and is not sent again.
pub(super) fn last_word(
    agent: &AgentId,
    operation: &Tracked,
    state: OperationState,
    message: &str,
) -> v1::OperationStatus {
    let status = match &operation.wire.latest_status {
        end if operation.has_ended() => {
            let message = end.message.clone().unwrap_or_else(|| "The operation has ended".into());
            v1::OperationStatus { uuid: None, message: Some(message), ..end.clone() }
        }
        _ => v1::OperationStatus { state: state.into(), message: Some(message.into()), ..Default::default() },
    };
    operation.complete(agent, status)
}
