//! The actix shell around the agent's state: it feeds the state, stores what that writes, and only then carries out
//! the other effects.

use std::collections::BTreeMap;

use actix::{Actor, AsyncContext, Context, Handler, Message, Recipient};
use mesolith_containerizer::{
    Command, Commands, Events, checks,
    collector::{Collector, Figures},
};
use mesolith_hooks::{Answers, Hooks};
use mesolith_model::{
    CallError,
    executor::{Call, Caller, Subscription},
};
use mesolith_providers::{Providers, Reports};
use mesolith_runtime::{
    Alarm, Clock, Time, Wake,
    http::{EventSender, Outcome},
    link,
    store::{self, Store, Writer},
};
use mesolith_stats::Stats;
use mesolith_wire::{
    link::{ToAgent, ToMaster},
    v1::executor::Event,
};
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
};

use crate::{Agent, Effect, Outbox, ProbeId, StreamId, disk, http::libprocess::Executors, watches::Watches};

pub(crate) enum Input {
    LinkOpened(link::Sender<ToMaster>),
    Orders(Vec<ToAgent>),
    LinkClosed,
    /// The master does not accept the agent's credential, for this reason.
    TurnedAway(String),
    Subscribe {
        caller: Caller,
        bearer: Bearer,
        subscription: Subscription,
        stream: StreamId,
        events: EventSender<Event>,
        verdict: Verdict,
    },
    /// The calls that have arrived together on one connection.
    Calls(Vec<(Caller, Call)>, Bearer, oneshot::Sender<Vec<Outcome>>),
    StreamClosed(StreamId),
    StreamDrained(StreamId),
    /// The store has committed the writes up to this ticket.
    Committed(Result<u64, store::Error>),
    /// Ends all tasks.
    Close,
    Leave,
    Collected(Figures),
    /// Looks at the state. It runs on the agent's thread, so it must be quick.
    Read(Reader),
    /// The same for a call on a container, which may change the state.
    Change(Changer),
    Probed(ProbeId, checks::Outcome),
}

/// Who has passed the gate. If it has shown a token, its container must still run.
pub(crate) type Bearer = mesolith_access::Caller;
pub(crate) type Verdict = oneshot::Sender<Result<Option<String>, CallError>>;
type Changer = Box<dyn FnOnce(&mut Agent, &mut Watches, Time) + Send>;
type Reader = Box<dyn FnOnce(&Agent, Time) + Send>;

impl Message for Input {
    type Result = ();
}

/// What the owner of an agent can wait for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Status {
    pub registered: bool,
    /// It has been closed, and its last process has ended.
    pub closed: bool,
    pub failure: Option<String>,
    /// Why it is leaving the cluster.
    pub departure: Option<String>,
    pub linked: bool,
}

/// What the shell carries effects out with.
pub(crate) struct Peers {
    pub containerizer: Recipient<Commands>,
    pub executors: Executors,
    pub collector: Collector,
    pub providers: Providers,
    pub hooks: Hooks,
    pub stats: Stats,
    pub durable: Store,
    pub tasks: Writer,
    pub status: watch::Sender<Status>,
}

pub(crate) struct AgentActor {
    state: Agent,
    clock: Clock,
    alarm: Alarm,
    peers: Peers,
    link: Option<link::Sender<ToMaster>>,
    streams: BTreeMap<StreamId, EventSender<Event>>,
    probes: BTreeMap<ProbeId, JoinHandle<()>>,
    watches: Watches,
    outbox: Outbox,
    flush_is_due: bool,
}

impl AgentActor {
    pub fn new(state: Agent, clock: Clock, peers: Peers) -> Self {
        let (alarm, streams, probes, watches, outbox) = Default::default();
        Self { state, clock, alarm, peers, link: None, streams, probes, watches, outbox, flush_is_due: false }
    }

    /// One transaction then takes the writes of all the messages that are in the mailbox now.
    fn flush_soon(&mut self, ctx: &mut Context<Self>) {
        if !std::mem::replace(&mut self.flush_is_due, true) {
            ctx.notify(Wake);
        }
    }

    fn submit(&mut self) {
        let Peers { durable, tasks, stats, .. } = &self.peers;
        match self.outbox.take(self.state.effects(), |own| disk::settle(durable, own), |own| tasks.submit(own)) {
            Ok(changes) if changes.is_empty() => {}
            Ok(changes) => stats.apply(changes),
            Err(fault) => self.fail(&fault),
        }
    }

    fn release(&mut self, ctx: &mut Context<Self>) {
        let _held = mesolith_runtime::hold_wakes();
        let (mut calls, mut requests, mut commands) = (Vec::new(), Vec::new(), Vec::new());
        for effect in self.outbox.release() {
            match effect {
                Effect::Report(report) => {
                    let report = ToMaster { message: Some(*report) };
                    self.link.iter().for_each(|link| link.send(&report));
                }
                Effect::DropLink => self.link = None,
                Effect::Providers(request) => requests.push(request),
                Effect::Container(command) => {
                    if let Command::Launch(launch) = &command
                        && launch.confinement.parent.is_none()
                    {
                        self.peers.collector.keep(launch.sandbox.clone());
                    }
                    commands.push(command);
                }
                Effect::Hook(call) => calls.push(*call),
                other => self.carry_out(other, ctx),
            }
        }
        if !requests.is_empty() {
            self.peers.providers.send(requests);
        }
        if !calls.is_empty() {
            self.peers.hooks.call(calls);
        }
        if !commands.is_empty() {
            self.peers.containerizer.do_send(Commands(commands));
        }
    }

    /// For the effects that go to no other actor.
    fn carry_out(&mut self, effect: Effect, ctx: &mut Context<Self>) {
        match effect {
            Effect::Release(sandbox) => self.peers.collector.release(sandbox),
            Effect::Event(stream, event) => self.streams.get(&stream).into_iter().for_each(|own| own.send(&event)),
            Effect::AwaitReader(stream) => {
                let (Some(events), agent) = (self.streams.get(&stream), ctx.address()) else { return };
                events.when_drained(move || agent.do_send(Input::StreamDrained(stream)));
            }
            Effect::EndStream(stream) => _ = self.streams.remove(&stream),
            Effect::Invite(executor, callback) => self.peers.executors.invite(executor, &callback),
            Effect::Link { run, sandbox, inner, links } => {
                self.state.linked(run, disk::link(&sandbox, &inner, &links), self.clock.now());
                self.flush_soon(ctx);
            }
            Effect::Unlink { sandbox, links } => disk::unlink(&sandbox, &links),
            Effect::Alias { sandbox, place, target } => disk::alias(&sandbox, &place, &target),
            Effect::Probe(id, endpoint, network) => {
                let agent = ctx.address();
                let probe = async move { agent.do_send(Input::Probed(id, checks::probe(*endpoint, network).await)) };
                self.probes.insert(id, actix::spawn(probe));
            }
            Effect::EndProbe(id) => self.probes.remove(&id).into_iter().for_each(|probe| probe.abort()),
            Effect::Life(id, life) => self.watches.tell(&id, life),
            Effect::Report(_) | Effect::DropLink | Effect::Providers(_) | Effect::Container(_) | Effect::Hook(_) => {}
            Effect::Store(_) | Effect::Identify(_) | Effect::Estate(_) | Effect::Persist(_) | Effect::Stats(_) => {}
        }
    }

    /// Nothing more leaves the agent: without its store, for one, it could not keep its word.
    fn fail(&mut self, fault: &dyn std::fmt::Display) {
        self.outbox = Outbox::default();
        self.peers.status.send_modify(|status| status.failure = Some(fault.to_string()));
    }

    fn replace_link(&mut self, link: Option<link::Sender<ToMaster>>) {
        if self.peers.status.borrow().failure.is_none() {
            self.submit();
        }
        self.outbox.forget_link();
        self.link = link;
    }
}

impl Actor for AgentActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        self.flush_soon(ctx);
    }
}

impl Handler<Input> for AgentActor {
    type Result = ();

    fn handle(&mut self, input: Input, ctx: &mut Context<Self>) {
        let now = self.clock.now();
        match input {
            Input::LinkOpened(link) => {
                self.replace_link(Some(link));
                self.state.link_opened(now);
            }
            Input::Orders(orders) => orders.into_iter().for_each(|order| self.state.order(order, now)),
            Input::LinkClosed => {
                self.replace_link(None);
                self.state.link_closed(now);
            }
            Input::Subscribe { caller, bearer, subscription, stream, events, verdict } => {
                let outcome =
                    self.state.vouch(&bearer).and_then(|()| self.state.subscribe(&caller, stream, subscription, now));
                self.streams.extend(outcome.is_ok().then_some((stream, events)));
                _ = verdict.send(outcome.map(|()| None));
            }
            // The 202 promises nothing; ACKNOWLEDGED does, and waits for the store.
            Input::Calls(calls, bearer, verdicts) => {
                let take =
                    |(caller, call)| self.state.vouch(&bearer).and_then(|()| self.state.call(&caller, call, now));
                _ = verdicts.send(calls.into_iter().map(take).collect());
            }
            Input::StreamClosed(stream) => self.state.stream_closed(stream),
            Input::StreamDrained(stream) => self.state.stream_drained(stream, now),
            Input::Committed(Ok(ticket)) => self.outbox.committed(ticket),
            Input::Committed(Err(fault)) => self.fail(&fault),
            Input::TurnedAway(reason) => self.fail(&reason),
            Input::Close => self.state.close(now),
            Input::Leave => self.state.leave(now),
            Input::Change(change) => change(&mut self.state, &mut self.watches, now),
            Input::Probed(id, outcome) => {
                self.probes.remove(&id);
                self.state.probed(id, outcome, now);
            }
            Input::Collected(figures) => return self.state.collected(figures),
            Input::Read(read) => return read(&self.state, now),
        }
        self.flush_soon(ctx);
    }
}

impl Handler<Events> for AgentActor {
    type Result = ();

    fn handle(&mut self, Events(events): Events, ctx: &mut Context<Self>) {
        let now = self.clock.now();
        events.into_iter().for_each(|event| self.state.container_event(event, now));
        self.flush_soon(ctx);
    }
}

impl Handler<Answers> for AgentActor {
    type Result = ();

    fn handle(&mut self, Answers(answers): Answers, ctx: &mut Context<Self>) {
        let now = self.clock.now();
        answers.into_iter().for_each(|answer| self.state.hook_answered(answer, now));
        self.flush_soon(ctx);
    }
}

impl Handler<Reports> for AgentActor {
    type Result = ();

    fn handle(&mut self, Reports(reports): Reports, ctx: &mut Context<Self>) {
        let now = self.clock.now();
        reports.into_iter().for_each(|report| self.state.providers_reported(report, now));
        self.flush_soon(ctx);
    }
}

impl Handler<Wake> for AgentActor {
    type Result = ();

    fn handle(&mut self, _: Wake, ctx: &mut Context<Self>) {
        self.flush_is_due = false;
        if self.peers.status.borrow().failure.is_some() {
            return;
        }
        self.state.wake(self.clock.now());
        self.submit();
        self.release(ctx);
        self.alarm.set(ctx, &self.clock, self.state.next_deadline());

        self.peers.status.send_if_modified(|status| {
            let now = Status {
                registered: self.state.is_registered(),
                closed: self.state.is_closed() && self.outbox.is_empty(),
                failure: status.failure.clone(),
                departure: self.state.departure().map(String::from),
                linked: self.link.is_some(),
            };
            std::mem::replace(status, now) != *status
        });
    }
}
