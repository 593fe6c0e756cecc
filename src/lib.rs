//! Mesolith is a cluster resource manager that speaks the APIs of Apache Mesos.
//!
//! This library starts a [`Master`], an [`Agent`] or a whole [`local::LocalCluster`] in the calling process, inside an
//! actix system. An agent starts its own binary again as the parent of its tasks, so a program that holds one must
//! call [`run_helper_if_asked`] before anything else.
//!
//! ```no_run
//! use mesolith::{Agent, Master};
//!
//! fn main() -> Result<(), mesolith::Error> {
//!     mesolith::run_helper_if_asked();
//!     actix::System::new().block_on(async {
//!         let master = Master::start(["--work_dir=/tmp/demo/master", "--port=0"])?;
//!         let address = master.address().to_string();
//!         let agent = Agent::start(["--master", &address, "--work_dir=/tmp/demo/agent", "--port=0"])?;
//!         agent.registered().await;
//!         agent.stop().await;
//!         master.stop().await;
//!         Ok(())
//!     })
//! }
//! ```

mod access;
mod agent;
mod cli;
mod client;
mod containers;
mod disks;
mod endpoint;
mod export;
mod flags;
pub mod hooks;
mod libprocess;
pub mod local;
mod logging;
mod master;
mod operator;
mod process;
mod provider;
mod recovery;
mod registry;
mod resources;
mod run;
mod secure;
mod security;
mod serving;
mod sharing;
mod terminal;
mod work_dir;

pub use agent::Agent;
pub use cli::{main, main_with_hooks};
pub use master::Master;
pub use mesolith_containerizer::run_helper_if_asked;

/// Why something did not start, or had to stop: a line for each cause, which names the flag and value behind it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);
