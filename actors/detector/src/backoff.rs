//! Pauses between attempts.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(5);

/// Delays that double from 5 ms. Each is cut by up to half at random, so that clients do not return all at once.
#[derive(Clone, Debug)]
pub struct Backoff {
    step: Duration,
    longest: Duration,
}

impl Backoff {
    /// Delays that never pass `longest`.
    pub fn new(longest: Duration) -> Self {
        Self { step: SHORTEST.min(longest), longest }
    }

    /// How long to wait before the next attempt.
    pub fn next_delay(&mut self) -> Duration {
        let step = self.step;
        self.step = step.saturating_mul(2).min(self.longest);
        step - step.mul_f64(fastrand::f64() / 2.0)
    }

    /// Starts over, after a success.
    pub fn reset(&mut self) {
        *self = Self::new(self.longest);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_longest_and_start_over_on_reset() {
        let mut backoff = Backoff::new(Duration::from_millis(30));
        for _ in 0..2 {
            for step in [5, 10, 20, 30, 30].map(Duration::from_millis) {
                assert!((step / 2..=step).contains(&backoff.next_delay()));
            }
            backoff.reset();
        }
    }

    #[test]
    fn extreme_limits_are_kept() {
        assert_eq!(Backoff::new(Duration::ZERO).next_delay(), Duration::ZERO);
        let mut endless = Backoff::new(Duration::MAX);
        assert!((0..100).map(|_| endless.next_delay()).last().unwrap() >= Duration::MAX / 3);
    }
}
