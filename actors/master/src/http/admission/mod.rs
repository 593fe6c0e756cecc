//! The way of a scheduler's calls to the actor, on which a framework that floods it holds up only itself.

mod gate;
mod limiter;
mod pace;

use std::{collections::BTreeMap, sync::Arc};

use mesolith_runtime::metrics::Metrics;

use self::gate::Gates;
pub(super) use self::{gate::Gate, limiter::Limiter};
use crate::{
    Config, StreamId,
    actor::{Input, Mailbox},
};

pub(super) struct Admission {
    master: Mailbox,
    gates: Gates,
    principals: BTreeMap<String, Option<Arc<Limiter>>>,
    others: Option<Arc<Limiter>>,
}

impl Admission {
    pub fn new(master: Mailbox, config: &Config) -> Self {
        let (limits, limiter) = (&config.serving.rate_limits, |rate| Limiter::new(rate, config.max_stream_buffer));
        let principals = limits.principals.iter().map(|(name, rate)| (name.clone(), rate.map(limiter))).collect();
        Self { master, gates: Gates::default(), principals, others: limits.others.map(limiter) }
    }

    /// The gate of a new subscription.
    pub fn open(&self, stream: StreamId, principal: Option<String>) -> Arc<Gate> {
        self.gates.open(stream, principal, self.master.clone())
    }

    pub fn gate(&self, stream: StreamId) -> Option<Arc<Gate>> {
        self.gates.get(stream)
    }

    /// What the calls through a gate must pass, if `--rate_limits` applies to them.
    pub fn limiter(&self, gate: &Gate) -> Option<&Arc<Limiter>> {
        gate.principal.as_ref().and_then(|name| self.principals.get(name)).unwrap_or(&self.others).as_ref()
    }

    /// Hands the actor an input that holds so many calls. Without a gate they are for the actor to refuse.
    pub async fn pass(&self, gate: Option<Arc<Gate>>, input: Input, calls: usize) {
        let Some(gate) = gate else { return self.master.do_send(input) };
        gate.count_received(calls);
        let _turn = gate.turns.acquire().await;
        gate.count_processed(calls);
        self.master.send(input).await;
        // This thread may have done the work itself. The turn lasts until its other sockets have had theirs.
        tokio::task::yield_now().await;
    }

    pub fn add_to(&self, metrics: &mut Metrics) {
        self.gates.add_to(metrics);
    }
}
