//! The actix shell around the allocator's state.

use actix::{Actor, AsyncContext, Context, Handler, Message, MessageResult, Recipient};
use mesolith_runtime::{Alarm, Clock, Wake, metrics::Metrics};

use crate::{Allocator, Change, Config, Proposal};

/// Changes, in the order in which they happened.
pub struct Changes(pub Vec<Change>);

impl Message for Changes {
    type Result = ();
}

/// The outcome of one round.
pub struct Proposals(pub Vec<Proposal>);

impl Message for Proposals {
    type Result = ();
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
    round_is_due: bool,
    master: Recipient<Proposals>,
}

impl AllocatorActor {
    /// An allocator for an empty cluster.
    pub fn new(config: Config, clock: Clock, master: Recipient<Proposals>) -> Self {
        Self { state: Allocator::new(config), clock, alarm: Alarm::default(), round_is_due: false, master }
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
        if !std::mem::replace(&mut self.round_is_due, true) {
            ctx.notify(Wake);
        }
    }
}

impl Handler<Wake> for AllocatorActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.round_is_due = false;
        let proposals = self.state.round(self.clock.now());
        if !proposals.is_empty() {
            self.master.do_send(Proposals(proposals));
        }
        self.alarm.set(ctx, &self.clock, self.state.next_deadline());
    }
}

impl Handler<Measure> for AllocatorActor {
    type Result = MessageResult<Measure>;

    fn handle(&mut self, _: Measure, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.state.metrics())
    }
}
