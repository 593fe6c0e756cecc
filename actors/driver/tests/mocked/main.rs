//! The drivers against servers that each test scripts, on loopback.

mod executor;
mod sandbox;
mod scheduler;
mod server;
