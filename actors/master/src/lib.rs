//! The master.

mod config;

pub use config::Config;
