//! The calls of the scheduler API, checked.

mod accept;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

pub use accept::{Accept, Rejected, Step};
use mesolith_wire::v1::{
    self,
    scheduler::{self as wire, call::Type},
};
use uuid::Uuid;

use crate::{
    CallError, Constraints, Framework, Invalid, Role,
    call::{call_type, payload, uuid},
    invalid::refuse,
    quoted, units,
};

const DEFAULT_REFUSAL: Duration = Duration::from_secs(5);
const LONGEST_REFUSAL: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a scheduler has posted.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// A SUBSCRIBE. Clients expect a fault in its content as an ERROR event, not as an HTTP status.
    Subscribe(Result<Box<Subscription>, Invalid>),
    /// Any other call.
    Call {
        /// The id of the caller, as it came.
        framework: String,
        /// What it wants.
        call: Call,
    },
}

/// What a framework subscribes with.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    /// The framework.
    pub framework: Framework,
    /// Those of its roles for which it wants no offers yet.
    pub suppressed: BTreeSet<Role>,
    /// The agents that it wants, for the roles in which it does not want all.
    pub constraints: BTreeMap<Role, Constraints>,
}

/// A task as a call names it. Such a task need not exist, so its ids are plain text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    /// The task's id.
    pub task: String,
    /// Where the framework believes it to be.
    pub agent: Option<String>,
}

/// An operation as a call names it. It need not exist, so its ids are plain text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedOperation {
    /// The operation's id.
    pub id: String,
    /// Where the framework believes it to be.
    pub agent: Option<String>,
    /// Whose resources the framework believes it to be on.
    pub provider: Option<String>,
}

/// A call of a framework that has subscribed.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// Ends the framework and its tasks.
    Teardown,
    /// Replaces all that the framework has subscribed with.
    UpdateFramework(Box<Subscription>),
    /// Uses offers.
    Accept(Accept),
    /// Gives offers back.
    Decline {
        /// Their ids.
        offers: Vec<String>,
        /// How long their resources should stay away.
        refusal: Duration,
    },
    /// Asks for offers again in these roles, or in all if there are none.
    Revive(Vec<String>),
    /// Asks for no more offers in these roles, or in all if there are none.
    Suppress(Vec<String>),
    /// Ends a task.
    Kill {
        /// Which one.
        task: Named,
        /// Replaces the task's own grace period.
        grace_period: Option<Duration>,
    },
    /// Ends an executor.
    Shutdown(wire::call::Shutdown),
    /// Confirms a status update.
    Acknowledge {
        /// The task of the update.
        task: Named,
        /// The uuid of the update.
        uuid: Uuid,
    },
    /// Asks for the state of these tasks, or of all if there are none.
    Reconcile(Vec<Named>),
    /// Confirms a status of an operation.
    AcknowledgeOperation {
        /// The operation, with its agent.
        operation: NamedOperation,
        /// The uuid of the status.
        uuid: Uuid,
    },
    /// Asks for the state of these operations, or of all if there are none.
    ReconcileOperations(Vec<NamedOperation>),
    /// Says whether the framework can leave machines that are due for maintenance.
    AnswerInverseOffers {
        /// The ids of the inverse offers.
        offers: Vec<String>,
        /// Whether it can.
        accepted: bool,
        /// How long it should not be asked again.
        refusal: Duration,
    },
    /// Sends bytes to an executor.
    Message(wire::call::Message),
    /// Hints at the resources that the framework would like. The API lets an allocator ignore that.
    Request,
}

impl Request {
    /// Checks all that can be checked without the master's state.
    pub fn parse(wire: wire::Call) -> Result<Self, CallError> {
        let kind: Type = call_type(wire.r#type)?;
        let framework = wire.framework_id.as_ref().map(|id| id.value.clone());
        if kind == Type::Subscribe {
            let subscribe = payload(wire.subscribe, kind.as_str_name())?;
            let inner = subscribe.framework_info.id.as_ref().map_or("", |id| &id.value);
            if framework.unwrap_or_default() != inner {
                return Err(CallError::invalid("'framework_id' and 'subscribe.framework_info.id' must be the same"));
            }
            return Ok(Self::Subscribe(Subscription::parse(subscribe).map(Box::new)));
        }
        let framework = framework.ok_or_else(|| CallError::invalid("'framework_id' is missing; SUBSCRIBED has it"))?;
        Ok(Self::Call { call: Call::parse(kind, wire, &framework)?, framework })
    }
}

impl Subscription {
    fn parse(wire: wire::call::Subscribe) -> Result<Self, Invalid> {
        let framework = Framework::parse(wire.framework_info).map_err(|fault| fault.within("framework_info"))?;
        let own = |name: &String| match framework.roles().get(name.as_str()) {
            Some(role) => Ok(role.clone()),
            None => refuse!("suppressed_roles: {} is not one of the framework's roles", quoted(name)),
        };
        let suppressed = wire.suppressed_roles.iter().map(own).collect::<Result<_, _>>()?;
        let constraints = Constraints::of_roles(wire.offer_constraints.unwrap_or_default(), &framework);
        Ok(Self { framework, suppressed, constraints: constraints.map_err(|fault| fault.within("offer_constraints"))? })
    }
}

impl Call {
    fn parse(kind: Type, wire: wire::Call, framework: &str) -> Result<Self, CallError> {
        let name = kind.as_str_name();
        Ok(match kind {
            Type::Teardown => Self::Teardown,
            Type::UpdateFramework => {
                let wire::call::UpdateFramework { framework_info, suppressed_roles, offer_constraints } =
                    payload(wire.update_framework, name)?;
                if framework_info.id.as_ref().is_none_or(|id| id.value != framework) {
                    return Err(CallError::invalid("'framework_id' and 'framework_info.id' must be the same"));
                }
                let whole = wire::call::Subscribe { framework_info, suppressed_roles, offer_constraints };
                Self::UpdateFramework(Subscription::parse(whole)?.into())
            }
            Type::Accept => Self::Accept(Accept::parse(payload(wire.accept, name)?, framework)),
            Type::Decline => {
                let decline = payload(wire.decline, name)?;
                Self::Decline { offers: offer_ids(decline.offer_ids), refusal: refusal(decline.filters) }
            }
            Type::Revive => Self::Revive(wire.revive.unwrap_or_default().roles),
            Type::Suppress => Self::Suppress(wire.suppress.unwrap_or_default().roles),
            Type::Kill => {
                let kill = payload(wire.kill, name)?;
                let grace_period =
                    units::grace_period(kill.kill_policy.as_ref()).map_err(|fault| fault.within("kill"))?;
                Self::Kill { task: Named::new(kill.task_id, kill.agent_id), grace_period }
            }
            Type::Shutdown => Self::Shutdown(payload(wire.shutdown, name)?),
            Type::Acknowledge => {
                let own = payload(wire.acknowledge, name)?;
                let uuid = uuid(&own.uuid).map_err(|fault| fault.within("acknowledge"))?;
                Self::Acknowledge { task: Named::new(own.task_id, Some(own.agent_id)), uuid }
            }
            Type::Reconcile => {
                let tasks = payload(wire.reconcile, name)?.tasks.into_iter();
                Self::Reconcile(tasks.map(|task| Named::new(task.task_id, task.agent_id)).collect())
            }
            Type::AcknowledgeOperationStatus => {
                let own = payload(wire.acknowledge_operation_status, name)?;
                let uuid = uuid(&own.uuid).map_err(|fault| fault.within("acknowledge_operation_status"))?;
                if own.agent_id.is_none() {
                    return Err(CallError::invalid(
                        "acknowledge_operation_status: 'agent_id' is missing; the status has it",
                    ));
                }
                let operation = NamedOperation::new(own.operation_id, own.agent_id, own.resource_provider_id);
                Self::AcknowledgeOperation { operation, uuid }
            }
            Type::ReconcileOperations => {
                let entries = payload(wire.reconcile_operations, name)?.operations.into_iter();
                let named =
                    entries.map(|own| NamedOperation::new(own.operation_id, own.agent_id, own.resource_provider_id));
                Self::ReconcileOperations(named.collect())
            }
            Type::AcceptInverseOffers => {
                let own = payload(wire.accept_inverse_offers, name)?;
                Self::answer_inverse_offers(own.inverse_offer_ids, true, own.filters)
            }
            Type::DeclineInverseOffers => {
                let own = payload(wire.decline_inverse_offers, name)?;
                Self::answer_inverse_offers(own.inverse_offer_ids, false, own.filters)
            }
            Type::Message => Self::Message(payload(wire.message, name)?),
            Type::Request => payload(wire.request, name).map(|_| Self::Request)?,
            _ => return Err(CallError::Unsupported(format!("the scheduler call {name}"))),
        })
    }

    fn answer_inverse_offers(ids: Vec<v1::OfferId>, accepted: bool, filters: Option<v1::Filters>) -> Self {
        Self::AnswerInverseOffers { offers: offer_ids(ids), accepted, refusal: refusal(filters) }
    }

    /// The type that it came with.
    pub fn kind(&self) -> Type {
        match self {
            Self::Teardown => Type::Teardown,
            Self::UpdateFramework(_) => Type::UpdateFramework,
            Self::Accept(_) => Type::Accept,
            Self::Decline { .. } => Type::Decline,
            Self::Revive(_) => Type::Revive,
            Self::Suppress(_) => Type::Suppress,
            Self::Kill { .. } => Type::Kill,
            Self::Shutdown(_) => Type::Shutdown,
            Self::Acknowledge { .. } => Type::Acknowledge,
            Self::Reconcile(_) => Type::Reconcile,
            Self::AcknowledgeOperation { .. } => Type::AcknowledgeOperationStatus,
            Self::ReconcileOperations(_) => Type::ReconcileOperations,
            Self::AnswerInverseOffers { accepted: true, .. } => Type::AcceptInverseOffers,
            Self::AnswerInverseOffers { accepted: false, .. } => Type::DeclineInverseOffers,
            Self::Message(_) => Type::Message,
            Self::Request => Type::Request,
        }
    }
}

impl NamedOperation {
    fn new(id: v1::OperationId, agent: Option<v1::AgentId>, provider: Option<v1::ResourceProviderId>) -> Self {
        Self { id: id.value, agent: agent.map(|id| id.value), provider: provider.map(|id| id.value) }
    }
}

impl Named {
    fn new(task: v1::TaskId, agent: Option<v1::AgentId>) -> Self {
        Self { task: task.value, agent: agent.map(|id| id.value) }
    }
}

fn offer_ids(ids: Vec<v1::OfferId>) -> Vec<String> {
    ids.into_iter().map(|id| id.value).collect()
}

/// A negative time means the default, and a huge one "for ever", as frameworks written for Mesos expect.
fn refusal(filters: Option<v1::Filters>) -> Duration {
    match filters.and_then(|filters| filters.refuse_seconds) {
        Some(seconds) if seconds >= 0.0 => Duration::from_secs_f64(seconds.min(LONGEST_REFUSAL.as_secs_f64())),
        _ => DEFAULT_REFUSAL,
    }
}
