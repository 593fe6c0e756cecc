//! The actix shell around the master's state: it feeds the state, and carries out its effects.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use actix::{Actor, ActorContext, Addr, AsyncContext, Context, Handler, Message};
use futures::FutureExt;
use mesolith_allocator::{AgentKey, AllocatorActor, Changes, Proposals};
use mesolith_hooks::{Answers, Hooks};
use mesolith_model::{
    CallError, Invalid, Operation,
    scheduler::{Call, Subscription},
};
use mesolith_registry::{Record, Recorded, RegistryActor};
use mesolith_runtime::{Alarm, Clock, Time, Wake, http::EventSender, link};
use mesolith_wire::{
    link::{ToAgent, ToMaster, to_agent},
    v1::scheduler::Event,
};
use tokio::sync::{mpsc, oneshot};

use crate::{
    Command, CommandError, Effect, Master, PolicyChange, PolicyError, Registration, StreamId, state::watch::Happening,
    term::Term,
};

const LONGEST_BRAKE: Duration = Duration::from_secs(1);

/// What the HTTP workers hand to the master.
pub(crate) enum Input {
    Subscribe {
        stream: StreamId,
        events: EventSender<Event>,
        subscription: Result<Box<Subscription>, Invalid>,
    },
    Call {
        framework: String,
        stream: Option<StreamId>,
        call: Call,
        verdict: Verdict,
    },
    /// Pipelined calls, none of which waits for the registry or a reader. Their effects are carried out together.
    Calls {
        stream: Option<StreamId>,
        calls: Vec<(String, Call)>,
        verdicts: oneshot::Sender<Vec<Result<Option<String>, CallError>>>,
    },
    /// Sends an event that the state has no part in, if the stream is still there.
    Event(StreamId, Box<Event>),
    Operate {
        agent: String,
        operation: Box<Operation>,
        verdict: Verdict,
    },
    StreamClosed(StreamId),
    StreamDrained(StreamId),
    Register {
        key: AgentKey,
        orders: link::Sender<ToAgent>,
        registration: Result<Box<Registration>, Invalid>,
    },
    Reports(AgentKey, Vec<ToMaster>),
    LinkClosed(AgentKey, String),
    /// Sends an order that the state has no part in, if the link is still there.
    Order(AgentKey, Box<to_agent::Message>),
    /// Changes weights or quota. A change that is made is answered once it is stored.
    Policy(PolicyChange, PolicyVerdict),
    /// An operator's command. One that is carried out is answered once that is stored.
    Command(Command, oneshot::Sender<Result<(), CommandError>>),
    /// Asks for a snapshot under this ticket, and for all changes after it.
    Watch {
        ticket: u64,
        feed: Feed,
    },
    /// Nobody follows the changes any more.
    Unwatch,
    /// Looks at the state. It runs on the master's thread, so it must be quick.
    Read(Reader),
}

type Verdict = oneshot::Sender<Result<Option<String>, CallError>>;
type PolicyVerdict = oneshot::Sender<Result<(), PolicyError>>;
type Feed = mpsc::UnboundedSender<Vec<Happening>>;
type Reader = Box<dyn FnOnce(&Master, Time) + Send>;

impl Message for Input {
    type Result = ();
}

pub(crate) struct MasterActor {
    state: Master,
    clock: Clock,
    alarm: Alarm,
    allocator: Addr<AllocatorActor>,
    hooks: Hooks,
    registry: Addr<RegistryActor>,
    term: Term,
    /// The answers that wait for the registry, by ticket.
    unrecorded: BTreeMap<u64, Vec<Box<dyn FnOnce() + Send>>>,
    feed: Option<Feed>,
    streams: BTreeMap<StreamId, EventSender<Event>>,
    links: BTreeMap<AgentKey, link::Sender<ToAgent>>,
}

impl MasterActor {
    pub fn new(
        state: Master,
        clock: Clock,
        allocator: Addr<AllocatorActor>,
        hooks: Hooks,
        registry: Addr<RegistryActor>,
        term: Term,
    ) -> Self {
        Self {
            state,
            clock,
            alarm: Alarm::default(),
            allocator,
            hooks,
            registry,
            term,
            unrecorded: BTreeMap::new(),
            feed: None,
            streams: BTreeMap::new(),
            links: BTreeMap::new(),
        }
    }

    fn carry_out(&mut self, ctx: &mut Context<Self>) {
        if !self.term.holds() {
            return ctx.stop();
        }
        let _held = mesolith_runtime::hold_wakes();
        let (mut changes, mut calls, mut news, mut full) = (Vec::new(), Vec::new(), Vec::new(), BTreeSet::new());
        for effect in self.state.effects() {
            match effect {
                Effect::Event(stream, event) => {
                    let Some(events) = self.streams.get(&stream) else { continue };
                    events.send(&event);
                    full.extend((event.update.is_some() && events.is_full()).then_some(stream));
                }
                Effect::EndStream(stream) => _ = self.streams.remove(&stream),
                Effect::Owe(stream, bytes) => self.streams.get(&stream).into_iter().for_each(|own| own.set_owed(bytes)),
                Effect::AwaitReader(stream) => self.await_reader(stream, ctx),
                Effect::Order(key, order) => self.order(key, order),
                Effect::EndLink(key) => _ = self.links.remove(&key),
                Effect::Allocator(change) => changes.push(change),
                Effect::Hook(call) => calls.push(*call),
                Effect::Record(ticket, facts) => self.registry.do_send(Record { ticket, facts }),
                Effect::Publish(own) => news.extend(own.open()),
                Effect::Fail(cause) => return self.fail(&cause, ctx),
            }
        }
        if let Some(feed) = self.feed.as_ref().filter(|_| !news.is_empty()) {
            _ = feed.send(news);
        }
        if !changes.is_empty() {
            self.allocator.do_send(Changes(changes));
        }
        if !calls.is_empty() {
            self.hooks.call(calls);
        }
        if !full.is_empty() {
            full.into_iter().for_each(|stream| self.state.stream_filled(stream));
            self.carry_out(ctx);
        }
        self.alarm.set(ctx, &self.clock, self.state.next_deadline());
    }

    fn fail(&self, cause: &str, ctx: &mut Context<Self>) {
        self.term.fail(cause);
        ctx.stop();
    }

    /// Sends an answer once the registry has reached the ticket, or without one, now.
    fn answer<T: Send + 'static>(&mut self, ticket: Option<u64>, to: oneshot::Sender<T>, answer: T) {
        match ticket {
            Some(ticket) => self.unrecorded.entry(ticket).or_default().push(Box::new(|| _ = to.send(answer))),
            None => _ = to.send(answer),
        }
    }

    fn order(&self, key: AgentKey, order: to_agent::Message) {
        let order = ToAgent { message: Some(order) };
        self.links.get(&key).into_iter().for_each(|link| link.send(&order));
    }

    fn await_reader(&self, stream: StreamId, ctx: &mut Context<Self>) {
        let (Some(events), master) = (self.streams.get(&stream), ctx.address()) else { return };
        events.when_drained(move || master.do_send(Input::StreamDrained(stream)));
    }

    /// What the answer to a RECONCILE waits for if earlier answers are piling up, so that the caller cannot outrun
    /// itself. It waits only briefly, since some clients call on the thread that reads their events.
    fn brake(&self, stream: Option<StreamId>, call: &Call) -> Option<impl Future + use<>> {
        let events =
            self.streams.get(&stream.filter(|_| matches!(call, Call::Reconcile(_) | Call::ReconcileOperations(_)))?)?;
        events.is_congested().then(|| tokio::time::timeout(LONGEST_BRAKE, events.relieved()))
    }
}

impl Actor for MasterActor {
    type Context = Context<Self>;

    /// What the state has recalled has deadlines, which must run even if nobody calls.
    fn started(&mut self, ctx: &mut Context<Self>) {
        self.carry_out(ctx);
    }
}

impl Handler<Input> for MasterActor {
    type Result = ();

    fn handle(&mut self, input: Input, ctx: &mut Context<Self>) {
        if !self.term.holds() {
            return ctx.stop();
        }
        let now = self.clock.now();
        match input {
            Input::Subscribe { stream, events, subscription } => {
                self.streams.insert(stream, events);
                self.state.subscribe(stream, subscription, now);
            }
            Input::Call { framework, stream, call, verdict } => {
                // Calls on one connection are served in turn, so only those that the registry holds wait for it.
                let is_stored = matches!(call, Call::Teardown | Call::UpdateFramework(_));
                match (self.brake(stream, &call), self.state.call(&framework, stream, call, now)) {
                    (None, outcome) => self.answer(self.state.awaited().filter(|_| is_stored), verdict, outcome),
                    (Some(brake), outcome) => _ = actix::spawn(brake.map(|_| verdict.send(outcome))),
                }
            }
            Input::Calls { stream, calls, verdicts } => {
                let outcomes =
                    calls.into_iter().map(|(framework, call)| self.state.call(&framework, stream, call, now));
                _ = verdicts.send(outcomes.collect());
            }
            Input::Event(stream, event) => self.streams.get(&stream).into_iter().for_each(|own| own.send(&event)),
            Input::Operate { agent, operation, verdict } => {
                _ = verdict.send(self.state.operate(&agent, &operation, now).map(|()| None))
            }
            Input::StreamClosed(stream) => self.state.stream_closed(stream, now),
            Input::StreamDrained(stream) => self.state.stream_drained(stream, now),
            Input::Register { key, orders, registration } => {
                self.links.insert(key, orders);
                self.state.register(key, registration.map(|registration| *registration), now);
            }
            Input::Reports(key, reports) => reports.into_iter().for_each(|report| self.state.report(key, report, now)),
            Input::LinkClosed(key, cause) => self.state.link_closed(key, &cause, now),
            Input::Order(key, order) => self.order(key, *order),
            Input::Policy(change, verdict) => match self.state.change_policy(change, now) {
                Ok(ticket) => self.answer(Some(ticket), verdict, Ok(())),
                Err(fault) => _ = verdict.send(Err(fault)),
            },
            Input::Command(command, verdict) => {
                let outcome = self.state.command(command, now);
                self.answer(self.state.awaited(), verdict, outcome);
            }
            Input::Watch { ticket, feed } => {
                self.feed = Some(feed);
                self.state.watch(ticket);
            }
            Input::Unwatch => self.state.unwatch(),
            Input::Read(read) => read(&self.state, now),
        }
        self.carry_out(ctx);
    }
}

impl Handler<Proposals> for MasterActor {
    type Result = ();

    fn handle(&mut self, Proposals { offers, evictions }: Proposals, ctx: &mut Context<Self>) {
        self.state.propose(offers, self.clock.now());
        self.state.evict(evictions, self.clock.now());
        self.carry_out(ctx);
    }
}

impl Handler<Answers> for MasterActor {
    type Result = ();

    fn handle(&mut self, Answers(answers): Answers, ctx: &mut Context<Self>) {
        let now = self.clock.now();
        answers.into_iter().for_each(|answer| self.state.hook_answered(answer, now));
        self.carry_out(ctx);
    }
}

impl Handler<Recorded> for MasterActor {
    type Result = ();

    fn handle(&mut self, Recorded(outcome): Recorded, ctx: &mut Context<Self>) {
        // Whether the write happened is unknown, so only a new start can bring memory and disk into line.
        let ticket = match outcome {
            Ok(ticket) => ticket,
            Err(error) => return self.fail(&format!("the registry has failed: {error}"), ctx),
        };
        self.state.recorded(ticket, self.clock.now());
        self.carry_out(ctx);
        let later = self.unrecorded.split_off(&(ticket + 1));
        std::mem::replace(&mut self.unrecorded, later).into_values().flatten().for_each(|answer| answer());
    }
}

impl Handler<Wake> for MasterActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.state.wake(self.clock.now());
        self.carry_out(ctx);
    }
}
