//! Why a framework gets no offers.

use std::collections::BTreeMap;

use mesolith_model::{AgentId, FrameworkId, Resources, Role};
use mesolith_runtime::Time;

use crate::OpenOffer;

/// Asks what keeps each agent from a framework.
#[derive(Clone, Debug)]
pub struct Question {
    /// The framework.
    pub framework: FrameworkId,
    /// Those of its roles to answer for.
    pub roles: Vec<Role>,
    /// All offers that are open, to anyone.
    pub offers: Vec<OpenOffer>,
}

/// What keeps an agent from a framework in one role. They are in the order of the stages that find them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The framework has no subscription.
    Disconnected,
    /// The framework has suppressed the role.
    Suppressed,
    /// The agent has lost its link.
    AgentDisconnected,
    /// An operator has deactivated the agent, or drains it.
    AgentDeactivated,
    /// The agent has gpus, and the framework lacks GPU_RESOURCES.
    HasGpus,
    /// The agent is in another region, and the framework is not REGION_AWARE.
    RemoteRegion,
    /// The agent fails the role's offer constraints.
    Constraint,
    /// Tasks use it.
    InUse,
    /// What is free is reserved for other roles.
    ReservedForOthers,
    /// What is free is revocable or has refined reservations, and the framework lacks that capability.
    LacksCapability,
    /// What is free is less than the smallest offer.
    BelowMinimum,
    /// The role has reached the limit of its quota.
    QuotaLimit,
    /// What is free is held back for the guarantees of other roles.
    HeldForGuarantee,
    /// The framework has declined it.
    Filtered,
    /// It sits in an offer to another framework, or to another role of this one.
    OfferedToOther,
    /// The framework has an offer of it.
    Offered,
    /// A new master waits for frameworks and agents to come back.
    MasterRecovering,
    /// Nothing but a pause after repeated declines, or a round that is about to run.
    Pending,
}

/// The answer for one role.
#[derive(Clone, Debug, PartialEq)]
pub struct RoleExplanation {
    /// The role.
    pub role: Role,
    /// The framework's dominant share in it.
    pub share: f64,
    /// Every agent is in one group.
    pub groups: BTreeMap<Cause, Group>,
}

/// The agents that have one cause in common.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    /// How many there are.
    pub count: usize,
    /// The first ten.
    pub examples: Vec<Example>,
}

/// One agent of a [`Group`].
#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    /// Its id.
    pub agent: AgentId,
    /// Its host's name.
    pub hostname: String,
    /// What is neither offered nor in use.
    pub free: Resources,
    /// When the filter or the pause ends.
    pub until: Option<Time>,
    /// The oldest offer that is in the way.
    pub offer: Option<OpenOffer>,
}
