//! The answers to RECONCILE_OPERATIONS that depend on a provider.

use mesolith_model::AgentId;
use mesolith_wire::{
    link::{OperationAnswers, OperationQuestions, operation_questions::Question, to_master::Message},
    v1::{self, OperationState, OperationStatus},
};

use super::{Manager, entry::Entry};

const DISCONNECTED: &str = "Reconciliation: the resource provider is disconnected";

impl Manager {
    pub(super) fn answer(&mut self, questions: OperationQuestions, mut statuses: Vec<OperationStatus>) {
        let OperationQuestions { ticket, framework_id, questions } = questions;
        let mut name = (framework_id, String::new());
        for question in questions {
            name.1.clone_from(&question.operation_id);
            statuses.push(match self.named.get(&name) {
                Some(operation) => self.answer_for(&self.operations[operation]),
                None => self.answer_for_unknown(question),
            });
        }
        self.tell_master(Message::OperationAnswers(OperationAnswers { ticket, statuses }));
    }

    fn answer_for(&self, entry: &Entry) -> OperationStatus {
        let mut status = OperationStatus { uuid: None, ..entry.wire.latest_status.clone() };
        if entry.is_pending() && self.providers[&entry.provider].session.is_none() {
            status.set_state(OperationState::OperationUnreachable);
            status.message = Some(DISCONNECTED.into());
        }
        status.message.get_or_insert_with(|| "Reconciliation: the latest status of the operation".into());
        status
    }

    fn answer_for_unknown(&self, Question { operation_id, provider_id }: Question) -> OperationStatus {
        use OperationState::{OperationGoneByOperator, OperationUnknown, OperationUnreachable};
        let (state, message) = match provider_id.as_deref().map(|id| (id, self.providers.get(id))) {
            None => (OperationUnknown, "Reconciliation: the agent does not know the operation"),
            Some((_, Some(provider))) if provider.session.is_some() => {
                (OperationUnknown, "Reconciliation: the resource provider does not know the operation")
            }
            Some((_, Some(_))) => (OperationUnreachable, DISCONNECTED),
            Some((id, None)) if self.removed.by_id.contains_key(id) => {
                (OperationGoneByOperator, "Reconciliation: an operator has marked the resource provider gone")
            }
            Some((_, None)) => (OperationUnknown, "Reconciliation: the agent does not know the resource provider"),
        };
        OperationStatus {
            operation_id: Some(v1::OperationId { value: operation_id }),
            state: state.into(),
            message: Some(message.into()),
            agent_id: self.agent.as_ref().map(AgentId::to_wire),
            resource_provider_id: provider_id.map(|value| v1::ResourceProviderId { value }),
            ..Default::default()
        }
    }
}
