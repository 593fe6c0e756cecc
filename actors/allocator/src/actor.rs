//! The actix shell around the allocator's state.

use std::time::Duration;

use actix::{Actor, AsyncContext, Context, Handler, Message, MessageResult, Recipient};
use mesolith_runtime::{Alarm, Clock, Time, Wake, metrics::Metrics};

use crate::{Allocator, Change, Config, Eviction, Proposal, Question, RoleExplanation};

/// Changes, in the order in which they happened.
pub struct Changes(pub Vec<Change>);

impl Message for Changes {
    type Result = ();
}

/// The outcome of one round.
pub struct Proposals {
    /// What to offer.
    pub offers: Vec<Proposal>,
    /// What to rescind.
    pub evictions: Vec<Eviction>,
}

impl Message for Proposals {
    type Result = ();
}

/// Asks why a framework gets no offers.
pub struct Explain(pub Question);

impl Message for Explain {
    type Result = Vec<RoleExplanation>;
}

/// Asks for the allocator's metrics.
pub struct Measure;

impl Message for Measure {
    type Result = Metrics;
}

/// Runs a round whenever its mailbox has drained or a refusal has expired.
pub struct AllocatorActor {
    state: Allocator,
    clock: Clock,
    alarm: Alarm,
    /// Since when a change has waited for a round.
    round_due: Option<Time>,
    /// How long the latest round waited, and how long it took.
    timing: (Duration, Duration),
    master: Recipient<Proposals>,
}

impl AllocatorActor {
    /// An allocator for an empty cluster.
    pub fn new(config: Config, clock: Clock, master: Recipient<Proposals>) -> Self {
        let (alarm, timing) = Default::default();
        Self { state: Allocator::new(config), clock, alarm, round_due: None, timing, master }
    }
}

impl Actor for AllocatorActor {
    type Context = Context<Self>;
}

impl Handler<Changes> for AllocatorActor {
    type Result = ();

    fn handle(&mut self, Changes(changes): Changes, ctx: &mut Context<Self>) {
        let now = self.clock.now();
        changes.into_iter().for_each(|change| self.state.apply(change, now));
        if self.round_due.is_none() {
            self.round_due = Some(now);
            ctx.notify(Wake);
        }
    }
}

impl Handler<Wake> for AllocatorActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        let start = self.clock.now();
        let (offers, evictions) = (self.state.round(start), self.state.evictions());
        self.timing = (start.since(self.round_due.take().unwrap_or(start)), self.clock.now().since(start));
        if !offers.is_empty() || !evictions.is_empty() {
            self.master.do_send(Proposals { offers, evictions });
        }
        self.alarm.set(ctx, &self.clock, self.state.next_deadline());
    }
}

impl Handler<Measure> for AllocatorActor {
    type Result = MessageResult<Measure>;

    fn handle(&mut self, _: Measure, _: &mut Context<Self>) -> Self::Result {
        let mut metrics = self.state.metrics();
        metrics.gauge("allocator/mesos/allocation_run_latency_ms", self.timing.0.as_secs_f64() * 1e3);
        metrics.gauge("allocator/mesos/allocation_run_ms", self.timing.1.as_secs_f64() * 1e3);
        MessageResult(metrics)
    }
}

impl Handler<Explain> for AllocatorActor {
    type Result = MessageResult<Explain>;

    fn handle(&mut self, Explain(question): Explain, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.state.explain(&question))
    }
}
