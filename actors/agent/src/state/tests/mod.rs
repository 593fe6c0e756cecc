//! The agent's state, driven by a test that plays master, containerizer, hooks and executor.

mod commands;
mod departures;
mod drains;
mod executors;
mod fixtures;
mod harness;
mod hooks;
mod links;
mod operations;
mod recovery;
mod volumes;
