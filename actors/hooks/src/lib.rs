//! Runs an operator's hooks around the life of a task, in master and agent.

mod manager;
mod message;
mod point;

pub use manager::{Chain, HookManager, Hooks};
pub use message::{Answer, Answers, Call, Outcome, Subject};
pub use point::{Daemon, Point, Points};
