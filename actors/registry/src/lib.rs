//! The facts that a master keeps across restarts: the weights and the quota of roles.
//!
//! [`Registry::open`] reads them all. After that the [`RegistryActor`] takes [`Record`]s, and sends [`Recorded`] once
//! they would survive a power loss. It judges nothing: the master has checked each fact.

mod actor;
mod fact;
#[cfg(test)]
mod tests;

pub use actor::{Record, Recorded, Registry, RegistryActor};
pub use fact::Fact;
