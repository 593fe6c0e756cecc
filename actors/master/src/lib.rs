//! The Mesolith master.
//!
//! It owns frameworks, agents, offers and its view of their tasks, and serves the scheduler API. It takes
//! subscriptions and calls from schedulers, reports from agents and proposals from the allocator, and sends events,
//! orders and changes back. [`start`] runs it; [`Master`] is the state inside, which has no I/O and no clock.

mod actor;
mod command;
mod config;
mod demands;
mod http;
mod policy_change;
mod rate_limits;
mod registration;
mod running;
mod serving;
mod sharing;
mod state;
mod term;

pub use command::{Command, CommandError};
pub use config::{Config, Recovery};
pub use policy_change::{PolicyChange, PolicyError};
pub use rate_limits::RateLimits;
pub use registration::Registration;
pub use running::{Election, Running, stand, start};
pub use serving::Serving;
pub use sharing::Sharing;
pub use state::{Effect, Master, News, StreamId};
