//! The v0 protocol. A test plays the driver.

pub mod driver;
mod executors;
pub mod party;
mod refusals;
mod schedulers;
