//! The v0 protocol. A test plays the driver.

mod executors;
pub mod party;
