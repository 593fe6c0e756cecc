//! Why an export is refused.

use mesolith_model::{quoted, units::format_size};

use crate::document::MAX_NESTING;

/// Why an export is refused. What was stored before stays.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// The executor has ended, or the token is wrong.
    #[error("No running executor or task exports at this address")]
    UnknownSender,
    /// The export names a task that is not the sender's.
    #[error("The task {} is not one of this executor's running or recently ended tasks", quoted(.0))]
    UnknownTask(String),
    /// The text is no JSON object.
    #[error("An export must be one JSON object: {0}")]
    Malformed(String),
    /// The object is nested too deeply.
    #[error("The export is nested deeper than the limit of {MAX_NESTING} levels")]
    TooDeep,
    /// The executor would hold too much.
    #[error(
        "With this export the executor and its running tasks would hold at least {size} bytes, and the limit is {} \
         (--executor_stats_max_size)",
        format_size(*.limit as u64)
    )]
    TooLarge {
        /// What it would hold, in bytes.
        size: usize,
        /// What it may hold.
        limit: usize,
    },
    /// The executor has used up its rate, which is given.
    #[error("An executor may export {0} times a second (--executor_stats_max_rate)")]
    TooFrequent(u32),
    /// Running executors fill the store, whose size is given.
    #[error(
        "The statistics of running executors fill the agent's {} (--executor_stats_memory)",
        format_size(*.0 as u64)
    )]
    Full(usize),
}
