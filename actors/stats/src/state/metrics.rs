//! How often each bound was met, and how full the store is.

use mesolith_runtime::metrics::Metrics;

use super::Store;
use crate::Rejection;

const CAUSES: [&str; 6] = ["sender", "invalid", "nesting", "size", "rate", "memory"];

#[derive(Debug, Default)]
pub(super) struct Counters {
    accepted: u64,
    rejected: [u64; CAUSES.len()],
    pub evicted: u64,
    pub series_capped: u64,
    pub series_key_too_long: u64,
}

impl Counters {
    pub fn count(&mut self, rejection: Option<&Rejection>) {
        let [sender, invalid, nesting, size, rate, memory] = &mut self.rejected;
        *match rejection {
            None => &mut self.accepted,
            Some(Rejection::UnknownSender) => sender,
            Some(Rejection::UnknownTask(_) | Rejection::Malformed(_)) => invalid,
            Some(Rejection::TooDeep) => nesting,
            Some(Rejection::TooLarge { .. }) => size,
            Some(Rejection::TooFrequent(_)) => rate,
            Some(Rejection::Full(_)) => memory,
        } += 1;
    }
}

impl Store {
    /// The metrics under `slave/executor_stats/`.
    pub fn metrics(&self) -> Metrics {
        let (mut metrics, counters) = (Metrics::default(), &self.counters);
        for (name, count) in [
            ("accepted", counters.accepted),
            ("rejected", counters.rejected.iter().sum()),
            ("evicted", counters.evicted),
            ("series_capped", counters.series_capped),
            ("series_key_too_long", counters.series_key_too_long),
        ] {
            metrics.counter(format!("slave/executor_stats/{name}"), count as f64);
        }
        for (cause, count) in CAUSES.into_iter().zip(counters.rejected) {
            metrics.counter(format!("slave/executor_stats/rejected_{cause}"), count as f64);
        }
        metrics.gauge("slave/executor_stats/entries", self.entries.len() as f64);
        metrics.gauge("slave/executor_stats/memory_bytes", self.used as f64);
        metrics
    }
}
