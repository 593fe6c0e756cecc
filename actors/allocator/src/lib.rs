//! Decides which framework is offered which resources, and says why another is not.
//!
//! The allocator owns the free resources of every agent, the shares of roles and frameworks, what roles have consumed
//! of their quota, and what frameworks have refused. It takes [`Change`]s, [`Explain`] and [`Measure`], and sends
//! [`Proposals`], which the master checks again before it acts on them. It knows nothing of tasks or HTTP.

mod actor;
mod config;
mod explanation;
mod message;
mod state;

pub use actor::{Allocation, AllocatorActor, Explain, Measure, Proposals};
pub use config::Config;
pub use explanation::{Cause, Example, Group, Question, RoleExplanation};
pub use message::{AgentKey, Change, Eviction, Holding, OpenOffer, Proposal, Refusal};
pub use state::Allocator;
