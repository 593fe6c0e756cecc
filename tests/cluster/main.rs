//! Tests with real processes and sockets, all on loopback.

mod api;
mod chaos;
mod cli;
mod endpoints;
mod examples;
mod executors;
mod export;
mod files;
mod harness;
mod hooks;
mod hooks_try;
mod providers;
mod recovery;
mod registry;
mod reservations;
mod restarts;
mod roles;
mod run;
mod tasks;
mod ui;
mod zookeeper;
