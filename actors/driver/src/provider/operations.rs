//! The operations that a provider answers for, and the repetition of their statuses.

use std::time::Duration;

use mesolith_model::OperationStateExt;
use tokio::time::Instant;
use uuid::Uuid;

use crate::v1::{self, OperationState, resource_provider::call::UpdateOperationStatus};

const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(600);

/// Gives a pending operation its last status: finished with the resources that it has produced, or failed with a cause.
///
/// Store the operation together with its effect on the provider's resources, and then report it with
/// [`update_operation`](crate::ResourceProviderDriver::update_operation).
pub fn end_operation(operation: &mut v1::Operation, outcome: Result<Vec<v1::Resource>, String>) {
    match outcome {
        Ok(produced) => add_status(operation, OperationState::OperationFinished, None, produced),
        Err(cause) => add_status(operation, OperationState::OperationFailed, Some(cause), Vec::new()),
    }
}

pub(super) fn add_status(
    operation: &mut v1::Operation,
    state: OperationState,
    message: Option<String>,
    converted_resources: Vec<v1::Resource>,
) {
    let latest = operation.latest_status.clone();
    let status =
        v1::OperationStatus { state: state.into(), message, converted_resources, uuid: Some(new_uuid()), ..latest };
    operation.statuses.push(status.clone());
    operation.latest_status = status;
}

pub(super) fn new_uuid() -> v1::Uuid {
    v1::Uuid { value: Uuid::new_v4().into() }
}

/// An operation that is pending, or whose end awaits its acknowledgement.
#[derive(Debug)]
pub(super) struct Open {
    pub operation: v1::Operation,
    /// The driver has dropped it, and the provider has never seen it.
    pub is_hidden: bool,
    acknowledged: usize,
    wait: Duration,
    /// When its oldest status is to be sent again.
    pub due: Option<Instant>,
}

impl Open {
    pub fn new(operation: v1::Operation) -> Self {
        Self { operation, is_hidden: false, acknowledged: 0, wait: FIRST_RETRY, due: None }
    }

    /// The call for its oldest unacknowledged status, if it has one.
    pub fn next_update(&mut self) -> Option<UpdateOperationStatus> {
        let v1::Operation { framework_id, latest_status, statuses, uuid, .. } = &self.operation;
        self.due = None;
        let status = statuses.get(self.acknowledged)?.clone();
        self.due = Some(Instant::now() + self.wait);
        self.wait = LONGEST_RETRY.min(2 * self.wait);
        let (framework_id, latest_status) = (framework_id.clone(), Some(latest_status.clone()));
        Some(UpdateOperationStatus { framework_id, status, latest_status, operation_uuid: uuid.clone() })
    }

    /// Returns None if the status is unknown or was acknowledged before, and otherwise whether it is the last.
    pub fn acknowledge(&mut self, status: &v1::Uuid) -> Option<bool> {
        let statuses = self.operation.statuses.iter().enumerate();
        let (place, status) = statuses.skip(self.acknowledged).find(|(_, own)| own.uuid.as_ref() == Some(status))?;
        (self.acknowledged, self.wait) = (place + 1, FIRST_RETRY);
        Some(status.state().is_terminal())
    }
}
