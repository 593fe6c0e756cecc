//! Runs an operator's hooks around the life of a task, in master and agent.
//!
//! A [`Chain`] is loaded from the flags. The [`HookManager`] owns its programs, its calls in flight and its counts. It
//! takes [`Call`]s through a [`Hooks`] handle and sends [`Answers`]; [`Dispatcher`] is the state inside, which has no
//! I/O and no clock. Programs, webhooks and Rust code are all behind the [`Hook`] trait.
//!
//! ```
//! use mesolith_hooks::{Chain, Daemon, Modules, Point, Registry};
//!
//! let mut modules = Modules::default();
//! modules.add(r#"{"hooks": [{"name": "cap", "builtin": "policy", "parameters": {"max_resources": "cpus:4"}}]}"#)?;
//! let chain = Chain::load("cap, audit", &modules, &Registry::default(), Daemon::Master)?;
//! assert!(chain.points().has(Point::PreMasterLaunchTask));
//! # Ok::<(), mesolith_model::Invalid>(())
//! ```

mod actor;
mod chain;
mod desk;
mod handle;
mod hook;
mod kinds;
mod members;
mod message;
mod point;
mod protocol;
mod registry;
mod runner;
mod shipped;
mod state;
#[cfg(test)]
mod tests;

pub use actor::HookManager;
pub use chain::{Chain, Modules};
pub use handle::{Hooks, Session};
pub use hook::{Context, Hook, Stop, Verdict};
pub use mesolith_wire::v1;
pub use message::{Answer, Answers, Call, Outcome, Subject};
pub use point::{Daemon, Point, Points};
#[doc(hidden)]
pub use protocol::read_reply;
pub use registry::{Parameters, Registry};
pub use runner::panic_is_contained;
pub use state::{Dispatcher, Effect, Reply, Request};
