//! Containers on the Docker Engine.
//!
//! An actor stands in front of the [`Containerizer`], and passes on all that has no image. For a launch with an image,
//! the keeper makes the sandbox and fetches the files; then the actor pulls and creates the container; and then the
//! keeper starts its *attendant*. That small process starts the container, copies its output, passes signals on and
//! exits with its code, so the keeper's rules for an agent that dies hold for these containers too.

mod actor;
mod attendant;
mod config;
mod creation;
mod doors;
mod engine;
mod image;
mod logins;
mod plan;
mod pull;
mod state;
mod traffic;

use std::{io, path::PathBuf};

use actix::{Addr, Recipient};
use mesolith_model::ContainerId;

pub(crate) use self::attendant::attend;
pub use self::{
    config::{Config, Dns},
    doors::Door,
    logins::Logins,
    traffic::traffic,
};
use crate::{Commands, Containerizer, Events};

/// Why Docker cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The daemon does not answer, or is too old.
    #[error("cannot use Docker at {0:?}: {1}; start its daemon, or name its socket with --docker_socket")]
    Daemon(PathBuf, String),
    /// The work_dir has no path that Docker could be told.
    #[error("cannot use {0:?} with Docker: {1}")]
    WorkDir(PathBuf, io::Error),
    /// The containerizer behind it did not start.
    #[error(transparent)]
    Containerizer(#[from] crate::StartError),
}

/// Starts a [`Containerizer`] on the current arbiter, and in front of it the actor that takes all [`Commands`].
/// Blocks until the daemon has answered.
///
/// Each `expected` container is reported as by the containerizer. Other ones of this work_dir are removed.
pub fn start(
    config: Config,
    behind: crate::Config,
    expected: Vec<ContainerId>,
    events: Recipient<Events>,
    door: Door,
) -> Result<(Recipient<Commands>, Addr<Containerizer>), StartError> {
    actor::start(config, behind, expected, events, door)
}
