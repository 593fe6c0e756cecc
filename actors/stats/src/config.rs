//! The bounds on exported statistics.

use std::{num::NonZeroU32, time::Duration};

/// The bounds on exported statistics. Each field is the agent's flag `--executor_stats_` of the same name.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// How many bytes of JSON one executor may hold, its tasks included.
    pub max_size: usize,
    /// How many exports one executor may send in a second.
    pub max_rate: NonZeroU32,
    /// How many bytes all entries may take, with their bookkeeping.
    pub memory: usize,
    /// How long the statistics of an executor or a task stay after its end.
    pub retention: Duration,
}
