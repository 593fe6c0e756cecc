//! The messages between a scheduler and the master.

use mesolith_model::Invalid;
use mesolith_wire::v1::{self, scheduler::call};

use super::{
    Message,
    codec::{self, Budget, Raw, Value},
};

messages! {
    "mesos.internal"

    /// A SUBSCRIBE without an id.
    RegisterFrameworkMessage {
        1 required framework: v1::FrameworkInfo,
    }

    /// A SUBSCRIBE with an id. `failover` is its `force`.
    ReregisterFrameworkMessage {
        2 required framework: v1::FrameworkInfo,
        3 required failover: bool,
    }

    /// A TEARDOWN.
    UnregisterFrameworkMessage {
        1 required framework_id: v1::FrameworkId,
    }

    /// The driver has aborted, and wants no more offers.
    DeactivateFrameworkMessage {
        1 required framework_id: v1::FrameworkId,
    }

    /// A REQUEST.
    ResourceRequestMessage {
        1 required framework_id: v1::FrameworkId,
        2 repeated requests: v1::Request,
    }

    /// An ACCEPT, or without tasks, a DECLINE.
    LaunchTasksMessage {
        1 required framework_id: v1::FrameworkId,
        3 repeated tasks: v1::TaskInfo,
        5 required filters: v1::Filters,
        6 repeated offer_ids: v1::OfferId,
    }

    /// A REVIVE.
    ReviveOffersMessage {
        1 required framework_id: v1::FrameworkId,
        2 repeated roles: String,
    }

    /// A RECONCILE.
    ReconcileTasksMessage {
        1 required framework_id: v1::FrameworkId,
        2 repeated statuses: v1::TaskStatus,
        3 optional framework: v1::FrameworkInfo,
    }

    /// The welcome of a scheduler that is new, or new to this master.
    FrameworkRegisteredMessage {
        1 required framework_id: v1::FrameworkId,
        2 required master_info: v1::MasterInfo,
    }

    /// The welcome of a scheduler that this master knows already.
    FrameworkReregisteredMessage {
        1 required framework_id: v1::FrameworkId,
        2 required master_info: v1::MasterInfo,
    }

    /// Offers, and for each the pid that takes messages for the executors of its agent.
    ResourceOffersMessage {
        1 repeated offers: v1::Offer,
        2 repeated pids: String,
    }

    /// Takes an offer back.
    RescindResourceOfferMessage {
        1 required offer_id: v1::OfferId,
    }

    /// An agent is lost.
    LostSlaveMessage {
        1 required slave_id: v1::AgentId,
    }

    /// An executor has exited.
    ExitedExecutorMessage {
        1 required slave_id: v1::AgentId,
        2 required framework_id: v1::FrameworkId,
        3 required executor_id: v1::ExecutorId,
        4 required status: i32,
    }

    /// Makes the driver abort.
    FrameworkErrorMessage {
        2 required message: String,
    }

    /// Makes an agent of Mesos end its tasks and exit.
    ShutdownMessage {
        1 optional message: String,
    }
}

messages! {
    "mesos.scheduler"

    /// What libmesos sends. Only its `subscribe` differs from the v1 call.
    Call {
        1 optional framework_id: v1::FrameworkId,
        2 optional kind: i32,
        3 optional subscribe: Subscribe,
        4 optional accept: call::Accept,
        5 optional decline: call::Decline,
        6 optional kill: call::Kill,
        7 optional shutdown: call::Shutdown,
        8 optional acknowledge: call::Acknowledge,
        9 optional reconcile: call::Reconcile,
        10 optional message: call::Message,
        11 optional request: call::Request,
        13 optional accept_inverse_offers: call::AcceptInverseOffers,
        14 optional decline_inverse_offers: call::DeclineInverseOffers,
        15 optional revive: call::Revive,
        16 optional suppress: call::Suppress,
        17 optional acknowledge_operation_status: call::AcknowledgeOperationStatus,
        18 optional reconcile_operations: call::ReconcileOperations,
        19 optional update_framework: call::UpdateFramework,
    }

    /// Without `force`, it does not take the framework from a scheduler at another pid.
    Subscribe {
        1 required framework_info: v1::FrameworkInfo,
        2 optional force: bool,
        3 repeated suppressed_roles: String,
        4 optional offer_constraints: v1::scheduler::OfferConstraints,
    }
}
