//! The truth about operations that have an id.

use mesolith_model::{Conversion, OperationStateExt};
use mesolith_wire::v1::{self, OperationState};

use super::Oracle;
use crate::env::Env;

#[derive(Debug, Default)]
pub struct OperationTruth {
    pub agent: String,
    pub host: usize,
    pub is_provided: bool,
    /// The volume that it makes on the agent's own disk.
    pub volume: Option<String>,
    /// How its provider has ended it.
    pub end: Option<OperationState>,
    /// The end that its framework was sent.
    pub reported_end: Option<OperationState>,
    /// Its agent has been removed, or has given up its id.
    pub is_excused: bool,
}

impl Oracle {
    /// A framework asks for an operation.
    pub fn intend(&mut self, id: Option<&str>, agent: &str, host: usize, conversion: &Conversion) {
        for volume in conversion.destroyed().filter_map(|own| own.volume_id()) {
            self.volumes.remove(volume);
            self.doomed_volumes.insert(volume.into());
        }
        let is_provided = conversion.provider().is_some();
        let volume = conversion.created().find_map(|own| own.volume_id()).filter(|_| !is_provided).map(String::from);
        let truth = OperationTruth { agent: agent.into(), host, is_provided, volume, ..Default::default() };
        self.operations.extend(id.map(|id| (id.into(), truth)));
    }

    /// A framework has the answer to its one question about an operation that never was.
    pub fn answered(&mut self, id: &str) {
        assert!(self.answered.insert(id.into()), "the question about {id} is answered twice");
    }

    pub fn provider_ends(&mut self, id: &str, end: OperationState) {
        let operation = self.operations.get_mut(id).unwrap();
        assert!(operation.end.replace(end).is_none(), "{id} is carried out twice");
        operation.assert_truthful(id);
    }
}

impl OperationTruth {
    /// GONE_BY_OPERATOR says nothing of what the provider has done.
    fn assert_truthful(&self, id: &str) {
        let Some(told) = self.reported_end.filter(|told| *told != OperationState::OperationGoneByOperator) else {
            return;
        };
        let [was_done, is_called_done] =
            [self.end, Some(told)].map(|end| end == Some(OperationState::OperationFinished));
        assert!(!self.is_provided || was_done == is_called_done, "{id} is called {told:?}, and was {:?}", self.end);
    }
}

pub(super) fn judge(status: &v1::OperationStatus, env: &mut Env) {
    let (id, state) = (&status.operation_id.as_ref().unwrap().value, status.state());
    env.note(state.as_str_name());
    let oracle = &mut env.oracle;
    let Some(operation) = oracle.operations.get_mut(id) else { return };
    // Nothing is kept of an operation that is done with, so a question about it gets the fate of its agent or provider.
    let is_about_owner =
        state == OperationState::OperationGoneByOperator && status.message().starts_with("Reconciliation");
    if !state.is_terminal() || is_about_owner {
        return;
    }
    let first = *operation.reported_end.get_or_insert(state);
    assert_eq!(first, state, "{id} has two ends");
    operation.assert_truthful(id);
    let made = operation.volume.clone().filter(|_| state == OperationState::OperationFinished);
    oracle.volumes.extend(made.filter(|own| !oracle.doomed_volumes.contains(own)).map(|own| (own, operation.host)));
}
