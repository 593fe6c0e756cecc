//! Containers on the Docker Engine.

/// The agent's settings for Docker.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {}
