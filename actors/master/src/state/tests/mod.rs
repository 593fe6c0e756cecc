//! The master's state, driven together with the real allocator's. Both are checked after every step.

mod addresses;
mod agents;
mod careless;
mod commands;
mod failover;
mod frameworks;
mod groups;
mod harness;
mod hooks;
mod launches;
mod operations;
mod permissions;
mod policy;
mod reconciliation;
mod reservations;
mod roles;
