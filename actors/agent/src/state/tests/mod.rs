//! The agent's state, driven by a test that plays master, containerizer, hooks and executor.

mod commands;
mod executors;
mod harness;
mod hooks;
mod volumes;
