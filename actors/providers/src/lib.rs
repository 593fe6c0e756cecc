//! The resource providers of one agent, past and present, and the operations on their resources.
//!
//! The agent sends [`Request`]s through the [`Providers`] handle and gets [`Reports`], most of which it only passes on
//! to the master. Providers speak to `/api/v1/resource_provider`. [`Manager`] is the state behind both.
//!
//! The resources in a provider's UPDATE_STATE hold the results of its finished operations, and none of the pending.

mod actor;
mod call;
mod config;
mod http;
mod message;
mod state;

pub use actor::{Providers, StartError};
pub use call::{Call, Incoming, Subscription};
pub use config::{Config, Limits};
pub use message::{Effect, Report, Reports, Request, StreamId};
pub use state::{Manager, Snapshot};
