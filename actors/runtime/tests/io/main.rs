//! The parts of the runtime that touch sockets and files.

mod calls;
mod connections;
mod events;
mod harness;
mod links;
mod stores;
