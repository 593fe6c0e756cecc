//! The subcommands that talk to a master, a file for each.
//!
//! Each has a `command` with its options, and a `run` that returns what to print. [`master`] makes their requests,
//! [`names`] finds what a word means, [`format`] writes values, and [`options`] holds the options that they share.

pub mod agents;
mod container;
pub mod drain;
pub mod events;
pub mod exec;
pub mod explain;
mod format;
pub mod frameworks;
pub mod kill;
pub mod logs;
mod master;
mod names;
pub mod operations;
pub mod options;
pub mod providers;
pub mod quota;
pub mod reservations;
pub mod roles;
mod sandbox;
pub mod stats;
pub mod status;
pub mod task;
pub mod tasks;
pub mod teardown;
mod unanswered;
pub mod weights;

use std::process::ExitCode;

use clap::ArgMatches;

pub use self::{
    master::{AgentApi, Master},
    options::{master, master_option},
};
use crate::terminal;

/// The work of a subcommand. It returns its text, or its complaint.
pub type Run = fn(&Master, &ArgMatches) -> Result<String, String>;

/// Runs a subcommand against the master that its options or the environment name.
pub fn main(name: &str, matches: &ArgMatches, run: Run) -> ExitCode {
    with_master(name, matches, |master| run(master, matches).and_then(terminal::print).map(|_| 0))
}

/// Like [`main`], for work that writes its own output and returns its exit code.
fn with_master(name: &str, matches: &ArgMatches, work: impl FnOnce(&Master) -> Result<u8, String>) -> ExitCode {
    let outcome = master(matches, std::env::var_os("MESOS_MASTER")).map_err(|fault| (fault, 2)).and_then(|at| {
        let master = Master::new(at).map_err(|fault| (fault, 1))?;
        work(&master).map_err(|fault| (fault + master.advice(), 1))
    });
    outcome.map_or_else(
        |(fault, code)| {
            terminal::remark(name, &fault);
            ExitCode::from(code)
        },
        ExitCode::from,
    )
}

/// The outcome of a command that may have done only part of its work. What it did is printed in any case.
fn partly(done: String, faults: &[String]) -> Result<String, String> {
    if faults.is_empty() { Ok(done) } else { terminal::print(done).and(Err(faults.join("\n"))) }
}
