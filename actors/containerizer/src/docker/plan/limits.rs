//! A container's resources, in the daemon's units.

use serde_json::{Value, json};

use crate::{Allowance, isolation};

const SHARES_PER_CPU: f64 = 1024.0;
/// The daemon's period, in microseconds.
pub const PERIOD: f64 = 100_000.0;
/// With less, the runtime itself may be killed before the program starts.
const LEAST_MEMORY: u64 = 32 << 20;
/// More than any machine has, and safe to double.
const MOST_MEMORY: u64 = 1 << 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub shares: i64,
    pub quota: Option<i64>,
    pub memory: Option<i64>,
    pub reservation: i64,
    limits_swap: bool,
}

impl Limits {
    pub fn of(allowance: &Allowance, isolation: &isolation::Config) -> Self {
        let cpus = allowance.cpu_limit.or(Some(allowance.cpus).filter(|cpus| isolation.enable_cfs && *cpus > 0.0));
        let memory = allowance.memory_limit.or(Some(allowance.memory).filter(|memory| *memory > 0));
        let bytes = |amount: u64| amount.clamp(LEAST_MEMORY, MOST_MEMORY).cast_signed();
        Self {
            shares: (allowance.cpus * SHARES_PER_CPU).clamp(2.0, 262_144.0) as i64,
            quota: cpus.filter(|cpus| *cpus < 1e6).map(|cpus| (cpus * PERIOD).round().max(1000.0) as i64),
            memory: memory.filter(|memory| *memory < MOST_MEMORY).map(bytes),
            reservation: bytes(allowance.memory),
            limits_swap: isolation.limit_swap,
        }
    }

    /// The limit on memory and swap together.
    pub fn with_swap(&self, memory: i64) -> i64 {
        if self.limits_swap { memory } else { memory.saturating_mul(2) }
    }

    /// Sets the limits that no parameter has set, and returns the names of the others.
    pub(super) fn complete(&self, settings: &mut Value) -> String {
        let fields = [
            ("CpuShares", Some(self.shares)),
            ("CpuQuota", self.quota),
            ("Memory", self.memory),
            ("MemorySwap", None),
            ("MemoryReservation", Some(self.reservation)),
        ];
        let (free, fixed): (Vec<_>, Vec<_>) = fields.into_iter().partition(|(name, _)| settings[*name].is_null());
        free.into_iter().for_each(|(name, amount)| settings[name] = json!(amount));
        fixed.into_iter().map(|(name, _)| name).collect::<Vec<_>>().join(",")
    }
}
