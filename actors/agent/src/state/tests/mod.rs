//! The agent's state, driven by a test that plays master, containerizer, hooks and executor.

mod access;
mod callbacks;
mod checks;
mod commands;
mod confinement;
mod departures;
mod drains;
mod executors;
mod fixtures;
mod groups;
mod harness;
mod hooks;
mod links;
mod nested;
mod operations;
mod recovery;
mod volumes;
