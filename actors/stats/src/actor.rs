//! The actix shell around the store, and the handle on it.

use actix::{Actor, Addr, ArbiterHandle, Context, Handler, Message};
use mesolith_runtime::{Alarm, Clock, Time, Wake, http::Refusal, metrics::Metrics};
use tokio::sync::oneshot;

use crate::{Change, Config, Cursor, Export, Filter, Page, Store, Summary, http::Gate};

/// The handle on the stats actor. Calls from one thread take effect in their order.
#[derive(Clone)]
pub struct Stats {
    actor: Addr<StatsActor>,
    pub(crate) gate: Gate,
    pub(crate) max_size: usize,
}

impl Stats {
    /// Starts the actor on `thread`, which should run nothing else. It ends with that thread.
    pub fn start(config: Config, clock: Clock, thread: &ArbiterHandle) -> Self {
        let actor = StatsActor { store: Store::new(config, clock.now()), clock, alarm: Alarm::default() };
        let actor = StatsActor::start_in_arbiter(thread, |_| actor);
        Self { actor, gate: Gate::default(), max_size: config.max_size }
    }

    /// Tells the store what has happened, without waiting.
    pub fn apply(&self, changes: Vec<Change>) {
        self.actor.do_send(Job(Box::new(|store, now| changes.into_iter().for_each(|one| store.apply(one, now)))));
    }

    /// Stores an export. Once this returns, readers see it.
    pub async fn export(&self, export: Export) -> Result<(), Refusal> {
        Ok(self.ask(move |store, now| store.export(&export, now)).await??)
    }

    /// See [`Store::summary`].
    pub async fn summary(&self, filter: Filter) -> Result<Summary, Refusal> {
        self.ask(move |store, _| store.summary(&filter)).await
    }

    /// See [`Store::list`].
    pub async fn list(&self, filter: Filter, after: Option<Cursor>) -> Result<Page, Refusal> {
        self.ask(move |store, _| store.list(&filter, after.as_ref())).await
    }

    /// See [`Store::metrics`].
    pub async fn metrics(&self) -> Result<Metrics, Refusal> {
        self.ask(|store, _| store.metrics()).await
    }

    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Store, Time) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, answer) = oneshot::channel();
        self.actor.do_send(Job(Box::new(move |store, now| _ = sender.send(job(store, now)))));
        answer.await.map_err(Refusal::stopping)
    }
}

struct StatsActor {
    store: Store,
    clock: Clock,
    alarm: Alarm,
}

impl Actor for StatsActor {
    type Context = Context<Self>;
}

struct Job(Box<Work>);

type Work = dyn FnOnce(&mut Store, Time) + Send;

impl Message for Job {
    type Result = ();
}

impl Handler<Job> for StatsActor {
    type Result = ();

    fn handle(&mut self, Job(job): Job, ctx: &mut Context<Self>) {
        job(&mut self.store, self.clock.now());
        // A mailbox that never drains would keep the alarm from being polled.
        self.handle(Wake, ctx);
    }
}

impl Handler<Wake> for StatsActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.store.wake(self.clock.now());
        self.alarm.set(ctx, &self.clock, self.store.next_deadline());
    }
}
