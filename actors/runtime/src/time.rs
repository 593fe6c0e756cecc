//! Points in time, and the clock that an actor's shell reads them from.

use std::ops::Add;
use std::time::{Duration, Instant, SystemTime};

/// A point in time, in nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

impl Time {
    /// The time `nanos` nanoseconds after the epoch.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the epoch.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// Seconds since the epoch, the form of Mesos's timestamps.
    pub fn as_secs_f64(self) -> f64 {
        Duration::from_nanos(self.0).as_secs_f64()
    }

    /// How long after `earlier` this is, or zero if it is not after it.
    pub const fn since(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    /// Saturates, since callers choose timeouts.
    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)))
    }
}

/// Wall time at creation plus monotonic time since, so it never goes back when the system clock is set.
#[derive(Clone, Debug)]
pub struct Clock {
    wall: Time,
    started: Instant,
}

impl Clock {
    /// A clock that starts at the current wall time.
    pub fn new() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { wall: Time::default() + since_epoch, started: Instant::now() }
    }

    /// The current time.
    pub fn now(&self) -> Time {
        self.wall + self.started.elapsed()
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_saturates_at_both_ends() {
        let time = Time::from_nanos(1_500_000_000);
        assert_eq!(time.as_secs_f64(), 1.5);
        assert_eq!((time + Duration::MAX).as_nanos(), u64::MAX);
        assert_eq!(time.since(time + Duration::from_secs(1)), Duration::ZERO);
        assert_eq!((time + Duration::from_secs(1)).since(time), Duration::from_secs(1));
    }

    #[test]
    fn a_clock_starts_at_wall_time_and_never_goes_back() {
        let before = Time::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap();
        let clock = Clock::new();
        let first = clock.now();
        assert!(before <= first && first <= clock.clone().now());
    }
}
