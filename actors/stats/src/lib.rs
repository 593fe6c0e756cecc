//! Stores and serves the statistics that executors and tasks export.
//!
//! The stats actor owns the latest JSON object of every executor and task on one agent, and the bounds on them. It
//! takes [`Change`]s from the agent, exports from the HTTP workers, and reads. It sends nothing by itself.
//! [`Stats`] is the handle on it; [`Store`] is the state inside, which has no I/O and no clock.

mod actor;
mod config;
mod document;
pub mod http;
mod leaves;
mod message;
mod rejection;
mod state;
mod token;

pub use actor::Stats;
pub use config::Config;
pub use leaves::for_each_leaf;
pub use message::{Change, Cursor, Export, Exporter, Filter, Page, Summary, Users};
pub use rejection::Rejection;
pub use state::Store;
pub use token::Token;
