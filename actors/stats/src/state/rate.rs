//! How often one executor may export.

use std::{num::NonZeroU32, time::Duration};

use mesolith_runtime::Time;

const BURST: Duration = Duration::from_secs(1);

/// A bucket that holds one second's exports, kept as the time at which it is full again.
#[derive(Debug, Default)]
pub(super) struct Allowance {
    full: Time,
}

impl Allowance {
    /// Takes one export out, if there is one.
    pub fn spend(&mut self, per_second: NonZeroU32, now: Time) -> bool {
        let full = self.full.max(now) + BURST / per_second.get();
        let is_allowed = full.since(now) <= BURST;
        if is_allowed {
            self.full = full;
        }
        is_allowed
    }
}
