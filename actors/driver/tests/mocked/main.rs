//! The drivers against servers that each test scripts, on loopback.

mod executor;
mod provider;
mod sandbox;
mod scheduler;
mod server;
