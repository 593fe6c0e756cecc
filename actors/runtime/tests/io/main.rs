//! The parts of the runtime that touch sockets and files.

mod calls;
mod connections;
mod daemons;
mod events;
mod harness;
mod large;
mod links;
mod peers;
mod pipelines;
mod stores;
mod tls;
