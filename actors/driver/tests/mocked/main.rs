//! The drivers against servers that each test scripts, on loopback.

mod closed;
mod executor;
mod provider;
mod sandbox;
mod scheduler;
mod server;
