//! The agent.

mod config;

pub use config::Config;
