//! The calls of one hook at one point. Each point has its own, so that a stuck post hook delays no launch.

use std::time::Duration;

use mesolith_runtime::Time;

use super::queue::Queue;

/// The longest wait in a queue that keeps moving, in timeouts.
pub const LONGEST_WAIT: u32 = 60;

#[derive(Default)]
pub struct Lane {
    pub in_flight: usize,
    pub queue: Queue,
    /// When the hook last gave a usable reply here.
    pub last_reply: Time,
}

impl Lane {
    /// The deadline of a call that came at `since`. Time behind calls that were answered does not count, so a healthy
    /// hook works off a burst, and with a stuck one the whole burst fails at once.
    pub fn deadline(&self, since: Time, timeout: Duration) -> Time {
        since.max(self.last_reply) + timeout
    }

    /// When the oldest call in the queue fails.
    pub fn expiry(&self, timeout: Duration) -> Option<Time> {
        let since = self.queue.oldest()?;
        Some(self.deadline(since, timeout).min(since + timeout.saturating_mul(LONGEST_WAIT)))
    }
}
