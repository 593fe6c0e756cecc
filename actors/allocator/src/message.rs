//! What the master tells the allocator, and what it gets back.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use mesolith_model::{AgentId, Constraints, Framework, FrameworkId, OfferId, Profile, Quota, Resources, Role, Weight};
use mesolith_runtime::Time;

/// Names one registration of an agent. The next one gets another key, which makes late messages harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentKey(pub u64);

/// Resources that count against a framework in one role, be they offered or in use.
#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    /// Who holds them.
    pub framework: FrameworkId,
    /// In which role.
    pub role: Role,
    /// What is held.
    pub resources: Resources,
}

/// A framework's wish not to see resources again for a while.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Refusal {
    /// Its `refuse_seconds`.
    pub duration: Duration,
    /// Whether it launched something on the rest of the offer.
    pub launched: bool,
}

/// Something that has happened in the cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// A framework has subscribed, or has changed its subscription. What it has refused stays refused in the roles
    /// in which it wanted offers before.
    Activate {
        /// Its id.
        id: FrameworkId,
        /// Its description.
        framework: Arc<Framework>,
        /// The roles in which it wants none yet.
        suppressed: BTreeSet<Role>,
        /// The agents that it wants, for the roles in which it does not want all.
        constraints: BTreeMap<Role, Constraints>,
    },
    /// A framework has disconnected or is removed. What it holds counts until that is recovered.
    Deactivate(FrameworkId),
    /// A framework wants no offers in these roles.
    Suppress(FrameworkId, Vec<Role>),
    /// A framework wants offers in these roles again, also of what it has refused.
    Revive(FrameworkId, Vec<Role>),
    /// An agent has registered.
    AddAgent {
        /// The key of this registration.
        key: AgentKey,
        /// Its id.
        id: AgentId,
        /// What constraints can ask about it.
        profile: Box<Profile>,
        /// Whether it is in another region than the master.
        remote: bool,
        /// All its resources.
        total: Resources,
        /// Those in use.
        used: Vec<Holding>,
    },
    /// An operation has changed an agent's resources. What frameworks have refused of them still counts.
    Reset {
        /// Where.
        agent: AgentKey,
        /// Marks the proposals that follow. Earlier ones are void, and must not be recovered.
        generation: u64,
        /// All its resources.
        total: Resources,
        /// All that is offered or in use.
        held: Vec<Holding>,
    },
    /// An agent has disconnected. It is offered no more, and still counts toward shares.
    DeactivateAgent(AgentKey),
    /// An operator has taken a connected agent out of the offers, or with false, has put it back.
    Withhold(AgentKey, bool),
    /// Nothing is offered until this comes again with false.
    Pause(bool),
    /// An agent is gone, with all that was held on it.
    RemoveAgent(AgentKey),
    /// An offer has ended, or a proposal has not become one. Its resources stay held until they are recovered.
    CloseOffer(AgentKey, Holding),
    /// A role has a new weight.
    SetWeight(Role, Weight),
    /// These top-level roles have a new quota, or with the default, none.
    SetQuotas(Vec<(Role, Quota)>),
    /// Asks which of these offers should go to other frameworks. The answers are [`Eviction`]s.
    Contest {
        /// Offers that have been held for too long.
        offers: Vec<OpenOffer>,
        /// The frameworks that have no offer.
        hungry: BTreeSet<FrameworkId>,
    },
    /// A framework is the first to be asked about an agent in the next round.
    Prefer {
        /// Where.
        agent: AgentKey,
        /// Who.
        framework: FrameworkId,
        /// In which role.
        role: Role,
    },
    /// Resources are free again.
    Recover {
        /// Where.
        agent: AgentKey,
        /// Which, and who held them.
        holding: Holding,
        /// Set if they come from an offer that the framework has answered.
        refusal: Option<Refusal>,
    },
}

/// Resources that the allocator has set aside for an offer. The master must recover them if it makes none.
#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    /// The agent's registration.
    pub key: AgentKey,
    /// That of the agent's latest [`Change::Reset`], or 0.
    pub generation: u64,
    /// The agent.
    pub agent: AgentId,
    /// What to offer to whom.
    pub holding: Holding,
}

/// An offer that its framework has not answered.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenOffer {
    /// Its id.
    pub id: OfferId,
    /// The agent's registration.
    pub agent: AgentKey,
    /// What is offered to whom.
    pub holding: Holding,
    /// When it was made.
    pub made: Time,
}

/// An offer that should be rescinded, since a framework with a smaller share wants its resources.
#[derive(Clone, Debug, PartialEq)]
pub struct Eviction {
    /// The offer.
    pub offer: OfferId,
    /// Who wants it.
    pub framework: FrameworkId,
    /// In which role.
    pub role: Role,
}
