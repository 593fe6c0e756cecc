//! The actix shell around the manager's state, and the handle on it. Nothing leaves before the writes are committed.

use std::{
    collections::{BTreeMap, VecDeque},
    path::PathBuf,
};

use actix::{
    Actor, ActorContext, Addr, ArbiterHandle, AsyncContext, Context, Handler, Message, Recipient, dev::channel,
};
use mesolith_access::Caller;
use mesolith_model::{CallError, Invalid, ResourceProviderId};
use mesolith_runtime::{
    Alarm, Clock, Wake,
    http::{EventSender, Refusal},
    metrics::Metrics,
    store::{self, Durability, Options, Store, Writer},
};
use mesolith_wire::v1::{self, resource_provider::Event};
use tokio::sync::{oneshot, watch};
use uuid::Uuid;

use crate::{Config, Effect, Manager, Reports, Request, Snapshot, StreamId, Subscription};

const OPTIONS: Options = Options { durability: Durability::PowerLoss, format: 1 };

/// Why the manager cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// Its store cannot be opened.
    #[error(transparent)]
    Store(#[from] store::Error),
    /// Its store holds what this version cannot read.
    #[error("{}: cannot read the records of resource providers: {fault}", path.display())]
    Damaged {
        /// The store.
        path: PathBuf,
        /// What is wrong.
        fault: Invalid,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Status {
    pub admitted: bool,
    failure: Option<String>,
}

/// The handle on the manager's actor. Calls from one thread take effect in their order.
#[derive(Clone)]
pub struct Providers {
    actor: Addr<Shell>,
    pub(crate) status: watch::Receiver<Status>,
    pub(crate) max_stream_buffer: usize,
}

impl Providers {
    /// Opens the store, and starts the actor on `thread`.
    pub fn start(
        config: Config,
        clock: Clock,
        thread: &ArbiterHandle,
        agent: Recipient<Reports>,
    ) -> Result<Self, StartError> {
        let store = Store::open(&config.store, OPTIONS)?;
        let mut state = Manager::new(config.limits, Uuid::new_v4, clock.now());
        let restored = state.restore(store.load()?.iter().map(|(_, value)| value.as_slice()));
        restored.map_err(|fault| StartError::Damaged { path: config.store, fault })?;

        // The store needs the actor's address before the actor can be made, so its mailbox comes first.
        let (sender, mailbox) = channel::channel(0);
        let actor = Addr::<Shell>::new(sender);
        let own = actor.downgrade();
        let store = store.into_writer(move |ticket| {
            if let Some(own) = own.upgrade() {
                own.do_send(Job(Box::new(|shell, _| shell.committed(ticket))));
            }
        })?;
        let (status, watcher) = watch::channel(Status { admitted: state.is_admitted(), failure: None });
        thread.spawn_fn(move || {
            let (alarm, streams, held, tickets, flush_is_due) = Default::default();
            let shell = Shell { state, clock, alarm, store, agent, streams, held, tickets, flush_is_due, status };
            Context::with_receiver(mailbox).run(shell);
        });
        Ok(Self { actor, status: watcher, max_stream_buffer: config.max_stream_buffer })
    }

    /// Hands over requests without waiting.
    pub fn send(&self, requests: Vec<Request>) {
        self.tell(|shell| requests.into_iter().for_each(|request| shell.state.request(request, shell.clock.now())));
    }

    /// See [`Manager::snapshot`].
    pub async fn snapshot(&self) -> Result<Snapshot, Refusal> {
        self.ask(|shell| shell.state.snapshot()).await
    }

    /// See [`Manager::metrics`].
    pub async fn metrics(&self) -> Result<Metrics, Refusal> {
        self.ask(|shell| shell.state.metrics()).await
    }

    /// See [`Manager::mark_gone`]. It returns once the removal is stored.
    pub async fn mark_gone(&self, id: &v1::ResourceProviderId) -> Result<(), Refusal> {
        let id = ResourceProviderId::parse(&id.value).map_err(|fault| fault.within("resource_provider_id"));
        let id = id.map_err(CallError::Invalid)?;
        self.ask(move |shell| shell.state.mark_gone(&id, shell.clock.now())).await??;
        self.stored().await
    }

    /// Returns once all that the manager has done so far is stored.
    pub(crate) async fn stored(&self) -> Result<(), Refusal> {
        let (sender, stored) = oneshot::channel();
        self.tell(|shell| {
            shell.submit();
            shell.held.push_back((shell.tickets.submitted, Held::Stored(sender)));
        });
        stored.await.map_err(Refusal::stopping)
    }

    /// Waits for an error of the store, after which nothing leaves the manager, and returns it.
    pub async fn failed(&self) -> String {
        let failure = self.status.clone().wait_for(|status| status.failure.is_some()).await.map(|own| own.clone());
        failure.ok().and_then(|status| status.failure).unwrap_or_else(|| "the provider manager has stopped".into())
    }

    /// Stops the actor, and waits until its writes are committed.
    pub async fn stop(&self) {
        self.actor.do_send(Job(Box::new(|shell, ctx| {
            shell.submit();
            ctx.stop();
        })));
        // The status closes when the actor is dropped, which is after its store.
        let mut status = self.status.clone();
        while status.changed().await.is_ok() {}
    }

    pub(crate) fn tell(&self, job: impl FnOnce(&mut Shell) + Send + 'static) {
        self.actor.do_send(Job(Box::new(|shell, _| job(shell))));
    }

    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Shell) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, answer) = oneshot::channel();
        self.tell(|shell| _ = sender.send(job(shell)));
        answer.await.map_err(Refusal::stopping)
    }
}

enum Held {
    Effect(Effect),
    Stored(oneshot::Sender<()>),
}

#[derive(Default)]
struct Tickets {
    submitted: u64,
    committed: u64,
}

pub(crate) struct Shell {
    pub state: Manager,
    pub clock: Clock,
    alarm: Alarm,
    store: Writer,
    agent: Recipient<Reports>,
    streams: BTreeMap<StreamId, EventSender<Event>>,
    /// In order, each with the ticket of the last write before it.
    held: VecDeque<(u64, Held)>,
    tickets: Tickets,
    flush_is_due: bool,
    status: watch::Sender<Status>,
}

impl Shell {
    pub fn subscribe(
        &mut self,
        stream: StreamId,
        subscription: Subscription,
        events: EventSender<Event>,
        caller: &Caller,
    ) -> Result<(), Refusal> {
        subscription.id.iter().try_for_each(|id| self.state.check_principal(id, caller))?;
        let subscription = Subscription { principal: caller.principal().map(String::from), ..subscription };
        self.state.subscribe(stream, subscription, self.clock.now())?;
        self.streams.insert(stream, events);
        Ok(())
    }

    fn committed(&mut self, ticket: Result<u64, store::Error>) {
        match ticket {
            Ok(ticket) => self.tickets.committed = ticket,
            Err(fault) => self.status.send_modify(|status| status.failure = Some(fault.to_string())),
        }
    }

    fn submit(&mut self) {
        let (mut writes, mut others) = (Vec::new(), Vec::new());
        for effect in self.state.effects() {
            match effect {
                Effect::Store(write) => writes.push(write),
                other => others.push(Held::Effect(other)),
            }
        }
        if !writes.is_empty() {
            self.tickets.submitted = self.store.submit(writes);
        }
        self.held.extend(others.into_iter().map(|held| (self.tickets.submitted, held)));
    }

    fn release(&mut self) {
        let ready = self.held.partition_point(|(ticket, _)| *ticket <= self.tickets.committed);
        let mut reports = Vec::new();
        for (_, held) in self.held.drain(..ready) {
            match held {
                Held::Effect(Effect::Report(report)) => reports.push(report),
                Held::Effect(Effect::Event(stream, event)) => {
                    self.streams.get(&stream).into_iter().for_each(|events| events.send(&event));
                }
                Held::Effect(Effect::EndStream(stream)) => _ = self.streams.remove(&stream),
                Held::Effect(Effect::Store(_)) => {}
                Held::Stored(waiter) => _ = waiter.send(()),
            }
        }
        if !reports.is_empty() {
            self.agent.do_send(Reports(reports));
        }
    }
}

impl Actor for Shell {
    type Context = Context<Self>;
}

struct Job(Box<Work>);

type Work = dyn FnOnce(&mut Shell, &mut Context<Shell>) + Send;

impl Message for Job {
    type Result = ();
}

impl Handler<Job> for Shell {
    type Result = ();

    fn handle(&mut self, Job(job): Job, ctx: &mut Context<Self>) {
        job(self, ctx);
        // One transaction then takes the writes of all the messages that are in the mailbox now.
        if !std::mem::replace(&mut self.flush_is_due, true) {
            ctx.notify(Wake);
        }
    }
}

impl Handler<Wake> for Shell {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.flush_is_due = false;
        self.state.wake(self.clock.now());
        self.submit();
        if self.status.borrow().failure.is_some() {
            return self.held.clear();
        }
        self.release();
        self.alarm.set(ctx, &self.clock, self.state.next_deadline());
        let admitted = self.state.is_admitted();
        self.status.send_if_modified(|status| std::mem::replace(&mut status.admitted, admitted) != admitted);
    }
}
