//! RECONCILE_OPERATIONS. The master answers for agents that it cannot ask, and refers all else to the agent.

use std::collections::BTreeMap;

use mesolith_model::{AgentId, FrameworkId, scheduler::NamedOperation};
use mesolith_wire::{
    link::{self, operation_questions::Question, to_agent::Message},
    v1::{self, OperationState},
};

use super::{Master, events, feedback::last_word};

/// Questions that an agent has been sent.
#[derive(Debug)]
pub(super) struct Referral {
    framework: FrameworkId,
    questions: Vec<NamedOperation>,
}

impl Master {
    /// What an empty list asks about.
    pub(super) fn all_operations_of(&self, framework: &FrameworkId) -> Vec<NamedOperation> {
        let named = self.operations.of(framework).filter_map(|(agent, operation)| {
            Some(NamedOperation { id: operation.name()?.1.into(), agent: Some(agent.to_string()), provider: None })
        });
        named.collect()
    }

    /// Sees to it that each question gets one answer.
    pub(super) fn refer(&mut self, framework: &FrameworkId, questions: Vec<NamedOperation>) {
        let mut by_agent = BTreeMap::<_, Vec<_>>::new();
        for named in questions {
            let named = self.locate(framework, named);
            match named.agent.as_deref().and_then(|id| self.agents.get(id)) {
                Some(agent) if agent.connected && agent.revision > 0 => {
                    by_agent.entry(agent.facts.id.clone()).or_default().push(named);
                }
                _ => self.answer_alone(framework, named),
            }
        }
        for (agent, questions) in by_agent {
            let ask =
                |own: &NamedOperation| Question { operation_id: own.id.clone(), provider_id: own.provider.clone() };
            let (ticket, framework_id) = (self.next_run().0, framework.to_string());
            let order =
                link::OperationQuestions { ticket, framework_id, questions: questions.iter().map(ask).collect() };
            self.order(&agent, Message::OperationQuestions(order));
            self.frameworks.get_mut(framework).into_iter().for_each(|entry| entry.referred += questions.len());
            if let Some(agent) = self.agents.get_mut(&agent) {
                agent.referrals.insert(ticket, Referral { framework: framework.clone(), questions });
            }
        }
    }

    pub(super) fn referral_answered(&mut self, agent: &AgentId, answers: link::OperationAnswers) {
        if let Some(referral) = self.agents.get_mut(agent).and_then(|own| own.referrals.remove(&answers.ticket)) {
            self.close_referral(referral, answers.statuses);
        }
    }

    /// Answers what an agent was asked on a link that has ended.
    pub(super) fn answer_in_place_of(&mut self, agent: &AgentId) {
        let referrals = self.agents.get_mut(agent).map(|own| std::mem::take(&mut own.referrals)).unwrap_or_default();
        referrals.into_values().for_each(|referral| self.close_referral(referral, Vec::new()));
    }

    fn close_referral(&mut self, Referral { framework, questions }: Referral, answers: Vec<v1::OperationStatus>) {
        let Some(entry) = self.frameworks.get_mut(&framework) else { return };
        entry.referred -= questions.len();
        // An agent and its provider manager each answer their part, so the order is not that of the questions.
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for status in answers {
            let id = status.operation_id.as_ref().map(|id| id.value.clone()).unwrap_or_default();
            by_name.entry(id).or_default().push(status);
        }
        for named in questions {
            match by_name.get_mut(&named.id).and_then(|statuses| take_answer(statuses, &named)) {
                Some(status) => self.notify(&framework, events::operation_update(about(named, status))),
                None => self.answer_alone(&framework, named),
            }
        }
        self.resume_answers(&framework);
    }

    /// Where an operation really is counts for more than where the framework believes it to be.
    fn locate(&self, framework: &FrameworkId, named: NamedOperation) -> NamedOperation {
        let is_elsewhere = |agent: &AgentId| named.agent.as_deref() != Some(agent.as_str());
        match self.operations.named(framework, &named.id).min_by_key(|(agent, _)| is_elsewhere(agent)) {
            Some((agent, own)) => {
                NamedOperation { agent: Some(agent.to_string()), provider: own.provider().map(String::from), ..named }
            }
            None => named,
        }
    }

    fn answer_alone(&mut self, framework: &FrameworkId, named: NamedOperation) {
        let agent = named.agent.as_deref();
        let (state, why) = self.standing_of(agent);
        let message = format!("Reconciliation: {why}");
        let known = self.operations.named(framework, &named.id).find(|(own, _)| Some(own.as_str()) == agent);
        let status = match known {
            Some((agent, operation)) => last_word(agent, operation, state, &message),
            None => v1::OperationStatus { state: state.into(), message: Some(message), ..Default::default() },
        };
        self.notify(framework, events::operation_update(about(named, status)));
    }

    fn standing_of(&self, agent: Option<&str>) -> (OperationState, &'static str) {
        use OperationState::*;
        let Some(id) = agent else {
            return match self.roll.absent.is_empty() {
                true => (OperationUnknown, "no registered agent has the operation"),
                false => {
                    (OperationUnknown, "no agent that has come back has the operation; name its agent to learn more")
                }
            };
        };
        match self.agents.get(id) {
            Some(agent) if agent.connected => (OperationUnknown, "the agent does not have the operation"),
            Some(_) => (OperationUnreachable, "the agent is disconnected"),
            None if self.roll.absent.contains_key(id) => {
                (OperationRecovering, "the agent has not come back to this master yet")
            }
            None if self.roll.unreachable.get(id).is_some() => (OperationUnreachable, "the agent is unreachable"),
            None if self.roll.gone.get(id).is_some() => (OperationGoneByOperator, "the agent has been marked as gone"),
            None => (OperationUnknown, "the master knows no such agent"),
        }
    }
}

/// One id may be asked about with several providers.
fn take_answer(statuses: &mut Vec<v1::OperationStatus>, named: &NamedOperation) -> Option<v1::OperationStatus> {
    let fits =
        |own: &v1::OperationStatus| own.resource_provider_id.as_ref().map(|id| &id.value) == named.provider.as_ref();
    let at = statuses.iter().rposition(fits).or(statuses.len().checked_sub(1))?;
    Some(statuses.swap_remove(at))
}

/// A status as the answer to a question, which needs no acknowledgement.
fn about(named: NamedOperation, status: v1::OperationStatus) -> v1::OperationStatus {
    let provider = named.provider.map(|value| v1::ResourceProviderId { value });
    v1::OperationStatus {
        operation_id: Some(v1::OperationId { value: named.id }),
        agent_id: named.agent.map(|value| v1::AgentId { value }),
        resource_provider_id: status.resource_provider_id.or(provider),
        uuid: None,
        ..status
    }
}
