//! Operations with an id on the agent's own resources. Each ends at once, and that is told until it is acknowledged.

use std::collections::BTreeMap;

use mesolith_model::{AgentId, FrameworkId, Invalid};
use mesolith_providers::Request;
use mesolith_runtime::store::Write;
use mesolith_wire::{
    link::{self, to_master::Message},
    store::{self, record::Value},
    v1::{self, OperationState},
};

use super::{Agent, Effect, Timer, records::put, updates::retry_delay};

#[derive(Debug, Default)]
pub(super) struct Operations {
    /// In the order of their coming, each with how often it has been repeated.
    by_sequence: BTreeMap<u64, (v1::Operation, u32)>,
    by_uuid: BTreeMap<Vec<u8>, u64>,
    /// By framework and id.
    by_name: BTreeMap<(String, String), u64>,
}

impl Operations {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &v1::Operation> {
        self.by_sequence.values().map(|(operation, _)| operation)
    }

    pub fn insert(&mut self, store::Operation { sequence, operation }: store::Operation) {
        self.by_uuid.insert(operation.uuid.value.clone(), sequence);
        self.by_name.insert(name(&operation), sequence);
        self.by_sequence.insert(sequence, (operation, 0));
    }

    fn remove(&mut self, sequence: u64) {
        let Some((operation, _)) = self.by_sequence.remove(&sequence) else { return };
        self.by_uuid.remove(&operation.uuid.value);
        // A master that had not heard of it may have let the id be used again.
        if self.by_name.get(&name(&operation)) == Some(&sequence) {
            self.by_name.remove(&name(&operation));
        }
    }
}

fn name(operation: &v1::Operation) -> (String, String) {
    let framework = operation.framework_id.as_ref().map(|id| id.value.clone());
    (framework.unwrap_or_default(), operation.info.id.as_ref().map(|id| id.value.clone()).unwrap_or_default())
}

fn key(sequence: u64) -> Vec<u8> {
    [&b"operation"[..], &sequence.to_be_bytes()].concat()
}

impl Agent {
    /// Its record is committed together with the estate that it has changed.
    pub(super) fn end_operation(&mut self, mut operation: v1::Operation, outcome: Result<Vec<v1::Resource>, Invalid>) {
        let (state, message, converted_resources) = match outcome {
            Ok(produced) => (OperationState::OperationFinished, None, produced),
            Err(fault) => (OperationState::OperationDropped, Some(format!("The agent cannot do it: {fault}")), vec![]),
        };
        operation.latest_status = v1::OperationStatus {
            operation_id: operation.info.id.clone(),
            state: state.into(),
            message,
            converted_resources,
            uuid: Some(v1::Uuid { value: (self.new_uuid)().into() }),
            agent_id: self.id.as_ref().map(AgentId::to_wire),
            resource_provider_id: None,
        };
        operation.statuses = vec![operation.latest_status.clone()];
        let sequence = self.operations.by_sequence.last_key_value().map_or(0, |(last, _)| last + 1);
        let stored = store::Operation { sequence, operation };
        self.effects.push(Effect::Persist(put(key(sequence), Value::Operation(stored.clone()))));
        self.operations.insert(stored);
        self.send_operation(sequence, |_| 0);
    }

    /// `retries` says how the count of its repetitions changes.
    pub(super) fn send_operation(&mut self, sequence: u64, retries: fn(u32) -> u32) {
        let is_registered = self.is_registered();
        let Some((own, count)) = self.operations.by_sequence.get_mut(&sequence).filter(|_| is_registered) else {
            return;
        };
        *count = retries(*count);
        self.deadlines.set(Timer::ResendOperation(sequence), self.now + retry_delay(*count));
        let (operation, status) = (v1::Operation { statuses: Vec::new(), ..own.clone() }, own.latest_status.clone());
        self.report(Message::OperationUpdate(link::OperationUpdate { operation, status, convert: None }));
    }

    /// Those of one framework, or with None all.
    pub(super) fn send_operations_again(&mut self, framework: Option<&FrameworkId>) {
        let mut sequences: Vec<_> = match framework.map(FrameworkId::as_str) {
            Some(id) => {
                let later = self.operations.by_name.range((id.to_owned(), String::new())..);
                later.take_while(|((own, _), _)| own == id).map(|(_, sequence)| *sequence).collect()
            }
            None => self.operations.by_sequence.keys().copied().collect(),
        };
        sequences.sort_unstable();
        sequences.into_iter().for_each(|sequence| self.send_operation(sequence, |_| 0));
    }

    pub(super) fn operation_acknowledged(&mut self, order: link::AcknowledgeOperation) {
        let Some(&sequence) = self.operations.by_uuid.get(&order.operation_uuid) else {
            return self.effects.push(Effect::Providers(Request::Acknowledge(order)));
        };
        let status = &self.operations.by_sequence[&sequence].0.latest_status;
        if status.uuid.as_ref().is_some_and(|uuid| uuid.value == order.status_uuid) {
            self.operations.remove(sequence);
            self.deadlines.cancel(&Timer::ResendOperation(sequence));
            self.effects.push(Effect::Persist(Write::Delete(key(sequence))));
        }
    }

    /// Answers for the agent's own operations. The provider manager adds the rest, and sends all.
    pub(super) fn answer_questions(&mut self, mut questions: link::OperationQuestions) {
        let mut answered = Vec::new();
        questions.questions.retain(|question| {
            let own = self.operations.by_name.get(&(questions.framework_id.clone(), question.operation_id.clone()));
            answered.extend(own.map(|sequence| {
                let status = self.operations.by_sequence[sequence].0.latest_status.clone();
                let message = status.message.clone().or_else(|| Some("The agent has carried it out".into()));
                v1::OperationStatus { uuid: None, message, ..status }
            }));
            own.is_none()
        });
        self.effects.push(Effect::Providers(Request::Questions { questions, answered }));
    }
}
