//! Sandboxes and processes of a Mesolith agent.
//!
//! The [`Containerizer`] actor takes [`Commands`] and reports [`Events`]. It touches no process itself: that is the
//! work of the *keeper*, a small single-threaded copy of this binary that is the parent of every container and can
//! outlive the agent. Downloads run in a third process, the *fetcher*, as the container's user.
//!
//! [`isolation`] keeps containers apart, the [`collector`] deletes old sandboxes, and [`usage`] measures what containers use.
//!
//! A binary that starts a containerizer calls [`run_helper_if_asked`] first thing in `main`.

mod actor;
mod beneath;
pub mod checks;
pub mod collector;
mod confinement;
pub mod docker;
pub mod fetcher;
mod frame;
mod helper;
pub mod isolation;
mod journal;
mod keeper;
mod link;
mod messages;
pub mod ownership;
mod presence;
mod protocol;
mod removal;
mod sandbox;
mod state;
mod survivors;
pub mod usage;
mod users;
pub mod volumes;

pub use actor::{Config, Containerizer, StartError};
pub use confinement::{Allowance, Confinement, Limit, Limitation, Parent, Streams, Volume};
pub use helper::run_helper_if_asked;
pub use keeper::seal_inherited_descriptors;
pub use mesolith_runtime::files;
pub use messages::{Command, Commands, Download, Event, Events, Launch, Stage};
pub use survivors::unexpected_survivors;

/// Where in its work_dir an agent with TLS keeps the certificates by which tasks verify it. The folder holds no secret.
pub const AUTHORITIES_FILE: &str = "tls/ca.pem";
/// The variable that names that file. A container with an image and this variable gets the folder mounted.
pub const AUTHORITIES_VARIABLE: &str = "LIBPROCESS_SSL_CA_FILE";
