//! Decides which framework is offered which resources.
//!
//! The allocator owns the free resources of every agent, the shares of roles and frameworks, and what they have
//! refused. It takes [`Changes`] and [`Measure`], and sends [`Proposals`], which the master checks again before it
//! makes offers of them. It knows nothing of offers, tasks or HTTP.

mod actor;
mod config;
mod message;
mod state;

pub use actor::{AllocatorActor, Changes, Measure, Proposals};
pub use config::Config;
pub use message::{AgentKey, Change, Holding, Proposal, Refusal};
pub use state::Allocator;
