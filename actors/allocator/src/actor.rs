//! The actix shell around the allocator's state. A round over a few agents costs less than waking a thread, so the
//! master runs that itself if the actor is idle. It never waits for the actor.

use std::{
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use actix::{Actor, Addr, ArbiterHandle, Context, Handler, Message, MessageResult, Recipient};
use mesolith_runtime::{Alarm, Clock, Time, Wake, metrics::Metrics};

use crate::{Allocator, Change, Config, Eviction, Proposal, Question, RoleExplanation};

/// More changes at once are left to the actor.
const MOST_CHANGES: usize = 128;

/// After a round that has looked at every agent, the next such one waits this many times as long as it took, so that a
/// flood of REVIVE leaves time for the others' offers.
const REST_AFTER_SURVEY: u32 = 3;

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

struct Shared {
    clock: Clock,
    /// Apart from the books, so that the master can always leave its changes.
    inbox: Mutex<Inbox>,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Inbox {
    changes: Vec<Change>,
    /// Since when the actor has been asked for a round.
    round_due: Option<Time>,
}

struct Books {
    state: Allocator,
    /// When the actor looks in by itself.
    alarm: Option<Time>,
    /// How long the latest round waited, and how long it took.
    timing: (Duration, Duration),
}

/// The master's handle on a running allocator.
pub struct Allocation {
    shared: Arc<Shared>,
    actor: Addr<AllocatorActor>,
}

impl Allocation {
    /// Starts an allocator for an empty cluster on that thread.
    pub fn start(config: Config, clock: Clock, master: Recipient<Proposals>, thread: &ArbiterHandle) -> Self {
        let books = Books { state: Allocator::new(config), alarm: None, timing: Default::default() };
        let shared = Arc::new(Shared { clock, inbox: Mutex::default(), books: books.into() });
        let actor = AllocatorActor { shared: shared.clone(), alarm: Alarm::default(), master };
        Self { shared, actor: AllocatorActor::start_in_arbiter(thread, |_| actor) }
    }

    /// Where [`Explain`] and [`Measure`] go.
    pub fn actor(&self) -> Addr<AllocatorActor> {
        self.actor.clone()
    }

    /// Passes on changes, in the order in which they happened. What is to be offered for them is returned, or else
    /// comes later as [`Proposals`].
    pub fn tell(&mut self, mut changes: Vec<Change>) -> Vec<Proposal> {
        let (now, mut offers) = (self.shared.clock.now(), Vec::new());
        let is_routine = |change: &Change| matches!(change, Change::CloseOffer(..) | Change::Recover { .. });
        if changes.len() <= MOST_CHANGES
            && changes.iter().all(is_routine)
            && locked(&self.shared.inbox).round_due.is_none()
            && let Ok(mut books) = self.shared.books.try_lock()
        {
            changes.drain(..).for_each(|change| books.state.apply(change, now));
            if let Some(made) = books.state.brief_round(now) {
                books.timing = (Duration::ZERO, self.shared.clock.now().since(now));
                if books.state.next_deadline().is_none_or(|next| books.alarm.is_some_and(|alarm| alarm <= next)) {
                    return made;
                }
                offers = made;
            }
        }
        let mut inbox = locked(&self.shared.inbox);
        inbox.changes.append(&mut changes);
        if inbox.round_due.is_none() {
            inbox.round_due = Some(now);
            drop(inbox);
            self.actor.do_send(Wake);
        }
        offers
    }
}

/// Runs the rounds that are too long for the master, and those for refusals that have expired.
pub struct AllocatorActor {
    shared: Arc<Shared>,
    alarm: Alarm,
    master: Recipient<Proposals>,
}

impl Shared {
    /// The books, with all changes that have been told so far.
    fn current(&self) -> MutexGuard<'_, Books> {
        let mut books = locked(&self.books);
        let (changes, now) = (mem::take(&mut locked(&self.inbox).changes), self.clock.now());
        changes.into_iter().for_each(|change| books.state.apply(change, now));
        books
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Actor for AllocatorActor {
    type Context = Context<Self>;
}

impl Handler<Wake> for AllocatorActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        let (clock, mut books) = (&self.shared.clock, locked(&self.shared.books));
        // With the books in hand, or the master's next changes could overtake these.
        let (Inbox { changes, round_due }, now) = (mem::take(&mut *locked(&self.shared.inbox)), clock.now());
        changes.into_iter().for_each(|change| books.state.apply(change, now));
        let start = clock.now();
        let is_survey = books.state.is_survey_due(start);
        let (offers, evictions) = (books.state.round(start), books.state.evictions());
        let took = clock.now().since(start);
        if is_survey && took > Duration::from_millis(1) {
            books.state.put_off_surveys(start + took * (REST_AFTER_SURVEY + 1));
        }
        let next = books.state.next_deadline();
        (books.timing, books.alarm) = ((start.since(round_due.unwrap_or(start)), took), next);
        drop(books);
        if !offers.is_empty() || !evictions.is_empty() {
            self.master.do_send(Proposals { offers, evictions });
        }
        self.alarm.set(ctx, clock, next);
    }
}

impl Handler<Measure> for AllocatorActor {
    type Result = MessageResult<Measure>;

    fn handle(&mut self, _: Measure, _: &mut Context<Self>) -> Self::Result {
        let books = self.shared.current();
        let mut metrics = books.state.metrics();
        metrics.gauge("allocator/mesos/allocation_run_latency_ms", books.timing.0.as_secs_f64() * 1e3);
        metrics.gauge("allocator/mesos/allocation_run_ms", books.timing.1.as_secs_f64() * 1e3);
        MessageResult(metrics)
    }
}

impl Handler<Explain> for AllocatorActor {
    type Result = MessageResult<Explain>;

    fn handle(&mut self, Explain(question): Explain, _: &mut Context<Self>) -> Self::Result {
        MessageResult(self.shared.current().state.explain(&question))
    }
}
