//! Decides which framework is offered which resources.

mod config;

pub use config::Config;
