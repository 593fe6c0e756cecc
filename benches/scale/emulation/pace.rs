//! When the things of a series are due.

use std::time::Duration;

/// How many launches may be on their way when they go as fast as they can.
const WINDOW: usize = 10_000;

#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub count: usize,
    /// The most in one call.
    pub batch: usize,
    /// How many are due in a second, however slow the master is. Without it they go as fast as it takes them.
    rate: Option<f64>,
}

impl Pace {
    pub fn at_once(count: usize, batch: usize) -> Self {
        Self { count, batch, rate: None }
    }

    pub fn steady(rate: usize, time: Duration, batch: usize) -> Self {
        Self { count: (rate as f64 * time.as_secs_f64()).ceil() as usize, batch, rate: Some(rate as f64) }
    }
}

/// A series under way. Its things are numbered on from those of the series before.
#[derive(Default)]
pub struct Series {
    pace: Pace,
    began: Duration,
    first: usize,
    /// The number of the next to be sent.
    pub next: usize,
}

impl Series {
    pub fn begin(&mut self, pace: Pace, now: Duration) {
        *self = Self { pace, began: now, first: self.next, next: self.next };
    }

    pub fn end(&self) -> usize {
        self.first + self.pace.count
    }

    /// A latency counts from here, and not from when the thing was sent, so that a stall counts for all that it delays.
    pub fn due(&self, number: usize) -> Option<Duration> {
        let (rate, position) = (self.pace.rate?, number.checked_sub(self.first)?);
        Some(self.began + Duration::from_secs_f64((position - position % self.pace.batch) as f64 / rate))
    }

    /// When the next is due, if that is still to come.
    pub fn deadline(&self, now: Duration) -> Option<Duration> {
        self.due(self.next).filter(|due| *due > now && self.next < self.end())
    }

    /// How many the next call may have, when `done` of all those sent are done.
    pub fn ready(&self, now: Duration, done: usize) -> usize {
        let Pace { batch, .. } = self.pace;
        let most = match self.due(self.next) {
            Some(due) if due <= now => batch - (self.next - self.first) % batch,
            None if self.next - done < WINDOW => batch,
            _ => 0,
        };
        most.min(self.end() - self.next)
    }
}
