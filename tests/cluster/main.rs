//! Tests with real processes and sockets, all on loopback.

mod api;
mod examples;
mod executors;
mod export;
mod files;
mod harness;
mod hooks;
mod hooks_try;
mod reservations;
mod restarts;
mod roles;
mod run;
mod simulation;
mod tasks;
