//! Notices containers that have run out of memory.
//!
//! With cgroups of version 1 the kernel kills only one process, and with either a container may have none of its own.
//! So the keeper ends it. It looks at the containers only when the machine's count of such kills has risen, which needs
//! no descriptor and costs a launch nothing.

use std::time::{Duration, Instant};

use super::Keeper;
use crate::{
    isolation::cgroups,
    protocol::{OutOfMemory, Run},
};

const POLL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Watch {
    look_at: Option<Instant>,
    /// The counts at the last two looks. The machine's rises a moment before the cgroup's, so a rise is followed twice.
    kills: [Option<u64>; 2],
}

impl Watch {
    pub fn include(&mut self, run: &Run) {
        if is_watched(run) {
            self.look_at.get_or_insert_with(|| Instant::now() + POLL);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.look_at
    }
}

fn is_watched(run: &Run) -> bool {
    run.cgroups.as_ref().is_some_and(|cgroups| cgroups.limits_memory())
}

/// Whether that is why a container ends.
pub fn ran_out(run: &Run) -> Option<OutOfMemory> {
    run.cgroups.as_ref().filter(|_| !run.is_visit())?.out_of_memory()
}

impl Keeper {
    pub(super) fn watch_memory(&mut self, now: Instant) {
        if self.memory.look_at.take_if(|due| *due <= now).is_none() {
            return;
        }
        let ([before, last], kills) = (self.memory.kills, cgroups::oom_kills());
        self.memory.kills = [last, kills];
        if kills != before || kills.is_none() {
            self.kill_all(|run| is_watched(run) && ran_out(run).is_some());
        }
        self.memory.look_at = self.containers.values().any(is_watched).then_some(now + POLL);
    }
}
