//! Cgroups, namespaces, mounts and limits.

/// The agent's settings for isolation. The default isolates nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {}
