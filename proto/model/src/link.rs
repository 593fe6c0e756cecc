//! What master and agent must agree on before they exchange the messages of [`mesolith_wire::link`].

/// Where on the master's port an agent opens its link.
pub const PATH: &str = "/link";

/// Raised when an older peer could misread a message.
pub const PROTOCOL: u32 = 1;

/// Raised when agents learn new orders. A master does not ask an older agent for what it cannot do.
pub const REVISION: u32 = 3;

/// The first revision that runs task groups, checks, images and confined containers.
pub const GROUPS_REVISION: u32 = 2;

/// The first revision that filters what a master reads for somebody.
pub const READERS_REVISION: u32 = 3;
