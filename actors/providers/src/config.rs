//! Settings and bounds.

use std::{path::PathBuf, time::Duration};

/// How the manager's actor is started.
#[derive(Clone, Debug)]
pub struct Config {
    /// The file of its store.
    pub store: PathBuf,
    /// How many bytes of events may wait for a provider that does not read.
    pub max_stream_buffer: usize,
    /// The bounds of its state.
    pub limits: Limits,
}

/// What the manager holds at most. The bytes keep an agent's registration within one message of its link.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Providers that are connected.
    pub connected: usize,
    /// Providers that are connected or may return. A new one displaces one that is away and has nothing pending.
    pub known: usize,
    /// Removed providers. The oldest is forgotten, and then counts as never seen.
    pub removed: usize,
    /// Operations that are pending or await an acknowledgement.
    pub operations: usize,
    /// Pending operations of one provider.
    pub pending_per_provider: usize,
    /// The encoded size of all operations, past which no new one is taken.
    pub operation_bytes: usize,
    /// The encoded size of the resources that the connected providers have stated.
    pub resource_bytes: usize,
    /// How long a provider may take to publish resources.
    pub publish_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connected: 1_000,
            known: 2_000,
            removed: 10_000,
            operations: 10_000,
            pending_per_provider: 1_000,
            operation_bytes: 32 << 20,
            resource_bytes: 16 << 20,
            publish_time: Duration::from_secs(60),
        }
    }
}
