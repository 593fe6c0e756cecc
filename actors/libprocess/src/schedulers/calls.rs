//! Turns a driver's message into a call of the v1 API, which then goes through the same checks.

use mesolith_model::{
    CallError, Invalid,
    scheduler::{Call, Request, Step, Subscription},
};
use mesolith_runtime::http::Refusal;
use mesolith_wire::v1::{
    self,
    offer::{Operation, operation},
    scheduler::{
        Call as Wire,
        call::{self, Type},
    },
};

use crate::{Letter, Message, messages, messages::*};

/// What a driver wants.
#[derive(Debug, PartialEq)]
pub(super) enum Wish {
    Subscribe { subscription: Result<Box<Subscription>, Invalid>, force: bool },
    Call { framework: String, call: Order },
}

/// What a subscribed driver wants.
#[derive(Debug, PartialEq)]
pub(super) enum Order {
    Call(Call),
    /// An UPDATE_FRAMEWORK with this fault.
    BadUpdate(String),
    Deactivate,
}

pub(super) fn read(letter: &Letter) -> Result<Wish, Refusal> {
    match letter.kind.as_str() {
        messages::Call::NAME => {
            let call: messages::Call = letter.open()?;
            let force = call.subscribe.as_ref().and_then(|own| own.force).unwrap_or_default();
            parse(evolve(call), force)
        }
        RegisterFrameworkMessage::NAME => register(letter.open::<RegisterFrameworkMessage>()?.framework, None),
        ReregisterFrameworkMessage::NAME => {
            let ReregisterFrameworkMessage { framework, failover } = letter.open()?;
            register(framework, Some(failover))
        }
        DeactivateFrameworkMessage::NAME => {
            let DeactivateFrameworkMessage { framework_id } = letter.open()?;
            Ok(Wish::Call { framework: framework_id.value, call: Order::Deactivate })
        }
        _ => parse(older(letter)?, false),
    }
}

fn parse(wire: Wire, force: bool) -> Result<Wish, Refusal> {
    let (kind, framework) = (wire.r#type(), wire.framework_id.clone().unwrap_or_default().value);
    // A driver reads no response, so the faults that it must hear of go on to become messages.
    let call = match (Request::parse(wire), kind) {
        (_, Type::AcknowledgeOperationStatus | Type::ReconcileOperations) => {
            return Err(CallError::Unsupported(format!("{} on the v0 protocol", kind.as_str_name())).into());
        }
        (Ok(Request::Subscribe(subscription)), _) => return Ok(Wish::Subscribe { subscription, force }),
        (Ok(Request::Call { call, .. }), _) => Order::Call(without_feedback(call)),
        (Err(fault), Type::Subscribe) => {
            return Ok(Wish::Subscribe { subscription: Err(Invalid(fault.to_string())), force });
        }
        (Err(fault), Type::UpdateFramework) => Order::BadUpdate(fault.to_string()),
        (Err(fault), _) => return Err(fault.into()),
    };
    Ok(Wish::Call { framework, call })
}

/// No message carries the status of an operation, so one that asks for it could never be acknowledged.
fn without_feedback(mut call: Call) -> Call {
    if let Call::Accept(accept) = &mut call {
        for step in &mut accept.steps {
            if let Step::Follow(_, kind, _) = step {
                *step = Step::Operate(*kind, Err(Invalid("an operation with an 'id' needs the v1 API".into())));
            }
        }
    }
    call
}

/// `failover` is that of a registration with an id.
fn register(framework_info: v1::FrameworkInfo, failover: Option<bool>) -> Result<Wish, Refusal> {
    let framework_id = framework_info.id.clone().filter(|id| !id.value.is_empty());
    if framework_id.is_some() != failover.is_some() {
        let fault = "a RegisterFrameworkMessage has no framework id, and a ReregisterFrameworkMessage has one";
        return Ok(Wish::Subscribe { subscription: Err(Invalid(fault.into())), force: false });
    }
    let subscribe = Some(call::Subscribe { framework_info, ..Default::default() });
    let wire = Wire { r#type: Some(Type::Subscribe.into()), framework_id, subscribe, ..Wire::default() };
    parse(wire, failover.unwrap_or_default())
}

fn evolve(call: messages::Call) -> Wire {
    let subscribe = |Subscribe { framework_info, suppressed_roles, offer_constraints, .. }| call::Subscribe {
        framework_info,
        suppressed_roles,
        offer_constraints,
    };
    Wire {
        framework_id: call.framework_id,
        r#type: call.kind,
        subscribe: call.subscribe.map(subscribe),
        accept: call.accept,
        decline: call.decline,
        accept_inverse_offers: call.accept_inverse_offers,
        decline_inverse_offers: call.decline_inverse_offers,
        revive: call.revive,
        kill: call.kill,
        shutdown: call.shutdown,
        acknowledge: call.acknowledge,
        acknowledge_operation_status: call.acknowledge_operation_status,
        reconcile: call.reconcile,
        reconcile_operations: call.reconcile_operations,
        message: call.message,
        request: call.request,
        suppress: call.suppress,
        update_framework: call.update_framework,
    }
}

fn of(kind: Type, framework_id: v1::FrameworkId) -> Wire {
    Wire { r#type: Some(kind.into()), framework_id: Some(framework_id), ..Wire::default() }
}

/// The messages from before there was a `Call`.
fn older(letter: &Letter) -> Result<Wire, Refusal> {
    Ok(match letter.kind.as_str() {
        StatusUpdateAcknowledgementMessage::NAME => {
            let StatusUpdateAcknowledgementMessage { slave_id: agent_id, framework_id, task_id, uuid } =
                letter.open()?;
            let acknowledge = Some(call::Acknowledge { agent_id, task_id, uuid });
            Wire { acknowledge, ..of(Type::Acknowledge, framework_id) }
        }
        LaunchTasksMessage::NAME => launch(letter.open()?),
        KillTaskMessage::NAME => {
            let KillTaskMessage { framework_id, task_id, kill_policy } = letter.open()?;
            Wire { kill: Some(call::Kill { task_id, agent_id: None, kill_policy }), ..of(Type::Kill, framework_id) }
        }
        ReconcileTasksMessage::NAME => {
            let ReconcileTasksMessage { framework_id, statuses, .. } = letter.open()?;
            let task = |own: v1::TaskStatus| call::reconcile::Task { task_id: own.task_id, agent_id: own.agent_id };
            let reconcile = Some(call::Reconcile { tasks: statuses.into_iter().map(task).collect() });
            Wire { reconcile, ..of(Type::Reconcile, framework_id) }
        }
        ReviveOffersMessage::NAME => {
            let ReviveOffersMessage { framework_id, roles } = letter.open()?;
            Wire { revive: Some(call::Revive { roles }), ..of(Type::Revive, framework_id) }
        }
        FrameworkToExecutorMessage::NAME => {
            let FrameworkToExecutorMessage { slave_id: agent_id, framework_id, executor_id, data } = letter.open()?;
            Wire { message: Some(call::Message { agent_id, executor_id, data }), ..of(Type::Message, framework_id) }
        }
        ResourceRequestMessage::NAME => {
            let ResourceRequestMessage { framework_id, requests } = letter.open()?;
            Wire { request: Some(call::Request { requests }), ..of(Type::Request, framework_id) }
        }
        UnregisterFrameworkMessage::NAME => {
            of(Type::Teardown, letter.open::<UnregisterFrameworkMessage>()?.framework_id)
        }
        _ => return Err(letter.unsupported()),
    })
}

fn launch(LaunchTasksMessage { framework_id, tasks, filters, offer_ids }: LaunchTasksMessage) -> Wire {
    let filters = Some(filters);
    if tasks.is_empty() {
        return Wire { decline: Some(call::Decline { offer_ids, filters }), ..of(Type::Decline, framework_id) };
    }
    let operations = vec![Operation {
        r#type: Some(operation::Type::Launch.into()),
        launch: Some(operation::Launch { task_infos: tasks }),
        ..Operation::default()
    }];
    Wire { accept: Some(call::Accept { offer_ids, operations, filters }), ..of(Type::Accept, framework_id) }
}

#[cfg(test)]
mod tests;
