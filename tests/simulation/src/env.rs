//! What all parties share: chance, time, the network, the oracle and the trace.

use std::{collections::BTreeMap, fmt::Debug, time::Duration};

use fastrand::Rng;
use mesolith_allocator::AgentKey;
use mesolith_master::StreamId;
use mesolith_runtime::Time;
use uuid::Uuid;

use crate::{
    network::{Link, Stream},
    oracle::Oracle,
};

const START: Time = Time::from_nanos(1 << 60);

/// How often each thing of interest has happened.
pub type Tally = BTreeMap<&'static str, u64>;

pub struct Env {
    pub rng: Rng,
    pub now: Time,
    /// The faults have stopped, and nobody begins anything.
    pub is_calm: bool,
    pub links: BTreeMap<AgentKey, Link>,
    pub streams: BTreeMap<StreamId, Stream>,
    pub oracle: Oracle,
    pub tally: Tally,
    serial: u64,
    is_traced: bool,
}

impl Env {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let (links, streams, oracle, tally) = Default::default();
        Self {
            rng: Rng::with_seed(seed),
            now: START,
            is_calm: false,
            links,
            streams,
            oracle,
            tally,
            serial: 0,
            is_traced,
        }
    }

    pub fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    /// Whether something goes wrong this time.
    pub fn mishap(&mut self, one_in: u8) -> bool {
        !self.is_calm && self.one_in(one_in)
    }

    pub fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(Vec::from_iter(items))
    }

    /// Mostly a moment away, and now and then beyond the timeouts.
    pub fn later(&mut self) -> Time {
        let most = if self.one_in(4) { 12_000 } else { 300 };
        self.now + Duration::from_millis(self.rng.u64(..most))
    }

    /// Whether a wait that a fault has caused is over.
    pub fn is_past(&self, time: Time) -> bool {
        self.is_calm || time <= self.now
    }

    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn uuid(&mut self) -> Uuid {
        Uuid::from_u128(self.rng.u128(..))
    }

    pub fn uuids(&mut self) -> impl FnMut() -> Uuid + Send + use<> {
        let mut rng = self.rng.fork();
        move || Uuid::from_u128(rng.u128(..))
    }

    /// Counts something of interest.
    pub fn note(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
        self.trace("*", &format_args!("{what}"));
    }

    pub fn trace(&self, who: &str, what: &dyn Debug) {
        if self.is_traced {
            println!(
                "{:8.3} {who} {}",
                self.now.since(START).as_secs_f64(),
                without_absent_fields(&format!("{what:?}"))
            );
        }
    }
}

fn without_absent_fields(text: &str) -> String {
    let is_absent = |value: &str| matches!(value.trim_end_matches([',', ')']), "None" | "[]" | "{}");
    let (mut words, mut kept) = (text.split(' ').peekable(), Vec::new());
    while let Some(word) = words.next() {
        if !word.ends_with(':') || words.next_if(|value| is_absent(value)).is_none() {
            kept.push(word);
        }
    }
    kept.join(" ")
}
