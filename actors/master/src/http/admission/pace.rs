//! Calls that wait for their turn under one rate. It has no clock and does no I/O.

use std::{collections::VecDeque, time::Duration};

use mesolith_runtime::Time;

use crate::rate_limits::Rate;

/// How late a turn may be taken without delaying the next. Timers tick once a millisecond, and would cap every rate.
const SLACK: Duration = Duration::from_millis(2);

pub(super) struct Pace<T> {
    rate: Rate,
    /// When the next call may go.
    due: Time,
    /// With the size of each.
    waiting: VecDeque<(T, usize)>,
    bytes: usize,
}

#[derive(Debug, PartialEq)]
pub(super) enum Arrival<T> {
    /// It may go now.
    Free(T),
    Queued,
    /// So many calls wait already, which is the capacity.
    Dropped(u64),
}

impl<T> Pace<T> {
    pub fn new(rate: Rate) -> Self {
        Self { rate, due: Time::default(), waiting: VecDeque::new(), bytes: 0 }
    }

    pub fn arrive(&mut self, call: T, size: usize, now: Time) -> Arrival<T> {
        if self.waiting.is_empty() && self.take_turn(now) {
            return Arrival::Free(call);
        }
        if let Some(capacity) = self.rate.capacity.filter(|most| self.waiting.len() as u64 >= *most) {
            return Arrival::Dropped(capacity);
        }
        self.bytes += size;
        self.waiting.push_back((call, size));
        Arrival::Queued
    }

    /// The oldest call, if its turn has come.
    pub fn release(&mut self, now: Time) -> Option<T> {
        let (call, size) = (!self.waiting.is_empty() && self.take_turn(now)).then(|| self.waiting.pop_front())??;
        self.bytes -= size;
        Some(call)
    }

    /// When the oldest call may go, if any waits.
    pub fn next_turn(&self) -> Option<Time> {
        self.waiting.front().map(|_| self.due)
    }

    /// Whether a capacity bounds the calls that wait, and they take no more than `bytes`.
    pub fn is_within(&self, bytes: usize) -> bool {
        self.rate.capacity.is_some() && self.bytes <= bytes
    }

    fn take_turn(&mut self, now: Time) -> bool {
        let has_come = self.due <= now;
        if has_come {
            self.due = if now.since(self.due) <= SLACK { self.due } else { now } + self.rate.interval;
        }
        has_come
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn at(micros: u64) -> Time {
        Time::from_nanos((1_000_000 + micros) * 1000)
    }

    fn pace(micros: u64, capacity: Option<u64>) -> Pace<usize> {
        Pace::new(Rate { interval: Duration::from_micros(micros), capacity })
    }

    #[test]
    fn a_call_past_the_capacity_is_dropped_and_those_before_it_keep_their_turns() {
        let mut pace = pace(100_000, Some(2));
        let arrivals = [0, 1, 2, 3].map(|call| pace.arrive(call, 10, at(0)));
        assert_eq!(arrivals, [Arrival::Free(0), Arrival::Queued, Arrival::Queued, Arrival::Dropped(2)]);
        assert_eq!((pace.is_within(19), pace.is_within(20), pace.next_turn()), (false, true, Some(at(100_000))));
        assert_eq!([99_999, 100_000, 100_000].map(|now| pace.release(at(now))), [None, Some(1), None]);
        assert_eq!(pace.arrive(4, 10, at(900_000)), Arrival::Queued);
        assert_eq!([900_000, 900_000, 1_000_000].map(|now| pace.release(at(now))), [Some(2), None, Some(4)]);
        assert_eq!((pace.is_within(0), pace.next_turn()), (true, None));
    }

    #[test]
    fn a_rate_finer_than_the_timer_is_reached() {
        let mut pace = pace(100, None);
        (0..2000).for_each(|call| _ = pace.arrive(call, 0, at(0)));
        let released = (1..=100).map(|tick| std::iter::from_fn(|| pace.release(at(1000 * tick))).count());
        assert_eq!(released.sum::<usize>(), 1000);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Default::default() })]

        #[test]
        fn calls_go_in_order_and_no_stretch_of_them_beats_the_rate(
            interval in 1..20_000u64,
            steps in prop::collection::vec((prop_oneof![Just(0), 0..30_000u64], any::<bool>()), 0..80),
        ) {
            let (mut pace, mut now, mut arrived, mut gone) = (pace(interval, None), 0, 0, Vec::new());
            for (delay, arrives) in steps {
                now += delay;
                let free = match arrives.then(|| pace.arrive(arrived, 1, at(now))) {
                    Some(Arrival::Free(call)) => Some(call),
                    Some(_) => None,
                    None => pace.release(at(now)),
                };
                arrived += usize::from(arrives);
                gone.extend(free.map(|call| (call, now)));
            }
            for (place, (call, time)) in gone.iter().enumerate() {
                prop_assert_eq!(place, *call);
                for (count, (_, later)) in gone[place..].iter().enumerate() {
                    prop_assert!(later - time + SLACK.as_micros() as u64 >= count as u64 * interval);
                }
            }
        }
    }
}
