//! The facts that a master keeps across restarts, and the election of the master that may change them.
//!
//! [`Registry::open`] reads them all from a file, and [`zookeeper::Journal`] from ZooKeeper. After that the
//! [`RegistryActor`] takes [`Record`]s, and [`Recorded`] follows once they would survive a power loss. It judges
//! nothing: the master has checked each fact.

mod actor;
pub mod backup;
mod fact;
pub mod file;
#[cfg(test)]
mod tests;
pub mod zookeeper;

pub use actor::{Record, Recorded, Registry, RegistryActor};
pub use fact::Fact;
