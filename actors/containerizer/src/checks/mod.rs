//! Health checks and general checks.
//!
//! A [`Checker`] decides when to probe and what to report; it has no clock and does no I/O. Its owner runs the probes:
//! an HTTP or TCP one with [`probe`], and a command as a visit to the task's container.

mod checker;
mod outcome;
mod probe;
#[cfg(test)]
mod tests;

pub use checker::{Checker, Progress, Report, Step};
pub use outcome::Outcome;
pub use probe::{Network, probe};
