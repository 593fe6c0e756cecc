//! Feeds the master's state, and carries out its effects. It runs on whichever thread has the turn.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    mem,
    ops::ControlFlow,
    time::Duration,
};

use actix::{Addr, Arbiter, ArbiterHandle};
use futures::{FutureExt, future::BoxFuture};
use mesolith_allocator::{AgentKey, Allocation, Change, Proposals};
use mesolith_hooks::Hooks;
use mesolith_model::scheduler::Call;
use mesolith_registry::{Record, Recorded, RegistryActor};
use mesolith_runtime::{Clock, Time, http::EventSender, link};
use mesolith_wire::{
    link::{ToAgent, to_agent},
    v1::scheduler::Event,
};
use tokio::sync::oneshot;

use super::{
    Input, Mailbox, MasterActor, Turn, WakeAt,
    input::{Feed, Verdict},
    mailbox::Worker,
};
use crate::{Effect, Master, StreamId, term::Term};

const LONGEST_BRAKE: Duration = Duration::from_secs(1);

/// Those that the effects go to.
pub(crate) struct Neighbours {
    pub actor: Addr<MasterActor>,
    pub mailbox: Mailbox,
    pub allocator: Allocation,
    pub hooks: Hooks,
    pub registry: Addr<RegistryActor>,
    pub term: Term,
}

pub(crate) struct Shell {
    state: Master,
    clock: Clock,
    to: Neighbours,
    /// The master's own thread, on which everything waits that has to.
    home: ArbiterHandle,
    /// When the actor has been asked to wake it.
    alarm: Option<Time>,
    /// What the allocator is told at the end of the turn.
    changes: Vec<Change>,
    /// The answers that wait for the registry, by ticket.
    unrecorded: BTreeMap<u64, Vec<Box<dyn FnOnce() + Send>>>,
    feed: Option<Feed>,
    streams: BTreeMap<StreamId, EventSender<Event>>,
    links: HashMap<AgentKey, link::Sender<ToAgent>>,
    /// The link that the last order went to.
    last_link: Option<AgentKey>,
}

impl Worker for Shell {
    type Input = Input;

    /// A leader in doubt waits for ZooKeeper.
    fn is_brief(&self, input: &Input) -> bool {
        input.is_brief() && self.to.term.is_certain()
    }

    fn take(&mut self, input: Input) -> ControlFlow<()> {
        self.check_term()?;
        let now = self.clock.now();
        match input {
            Input::Subscribe { stream, events, subscription } => {
                self.streams.insert(stream, events);
                self.state.subscribe(stream, subscription, now);
            }
            Input::SubscribeFrom { stream, events, subscription, origin, void } => {
                self.streams.insert(stream, events);
                _ = void.send(self.state.subscribe_from(stream, subscription, origin, now));
            }
            Input::Deactivate(stream) => self.state.deactivate_subscriber(stream, now),
            Input::Call { framework, stream, call, verdict } => return self.call(&framework, stream, call, verdict),
            Input::Calls { stream, calls, verdicts } => {
                let outcomes =
                    calls.into_iter().map(|(framework, call)| self.state.call(&framework, stream, call, now));
                _ = verdicts.send(outcomes.collect());
            }
            Input::Event(stream, event) => self.streams.get(&stream).into_iter().for_each(|own| own.send(&event)),
            Input::Operate { caller, agent, operation, verdict } => {
                _ = verdict.send(self.state.operate_as(&caller, &agent, &operation, now).map(|()| None))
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
            Input::Policy(caller, change, verdict) => match self.state.change_policy_as(&caller, change, now) {
                Ok(ticket) => self.answer(Some(ticket), verdict, Ok(())),
                Err(fault) => _ = verdict.send(Err(fault)),
            },
            Input::Command(caller, command, verdict) => {
                let outcome = self.state.command_as(&caller, command, now);
                self.answer(self.state.awaited(), verdict, outcome);
            }
            Input::Watch { ticket, feed } => {
                self.feed = Some(feed);
                self.state.watch(ticket);
            }
            Input::Unwatch => self.state.unwatch(),
            Input::Read(read) => read(&self.state, now),
            Input::Proposals(Proposals { offers, evictions }) => {
                self.state.propose(offers, now);
                self.state.evict(evictions, now);
            }
            Input::Answers(answers) => answers.into_iter().for_each(|answer| self.state.hook_answered(answer, now)),
            Input::Recorded(recorded) => return self.recorded(recorded),
            Input::Wake => {
                self.alarm = None;
                self.state.wake(now);
            }
        }
        self.carry_out()
    }

    fn finish(&mut self) -> ControlFlow<()> {
        while !self.changes.is_empty() {
            let offers = self.to.allocator.tell(mem::take(&mut self.changes));
            if !offers.is_empty() {
                self.state.propose(offers, self.clock.now());
                self.carry_out()?;
            }
        }
        if let Some(time) = self.state.next_deadline().filter(|time| self.alarm.is_none_or(|alarm| *time < alarm)) {
            self.alarm = Some(time);
            self.to.actor.do_send(WakeAt(time));
        }
        ControlFlow::Continue(())
    }

    fn go_home(self: Box<Self>) {
        self.to.actor.clone().do_send(Turn(self));
    }
}

impl Shell {
    /// Takes the state to the calling thread's [`MasterActor`], and carries out what it has recalled.
    pub fn start(state: Master, clock: Clock, to: Neighbours) {
        to.mailbox.do_send(Input::Wake);
        let shell = Self {
            state,
            clock,
            to,
            home: Arbiter::current(),
            alarm: None,
            changes: Vec::new(),
            unrecorded: BTreeMap::new(),
            feed: None,
            streams: BTreeMap::new(),
            links: HashMap::new(),
            last_link: None,
        };
        Box::new(shell).go_home();
    }

    fn check_term(&self) -> ControlFlow<()> {
        if self.to.term.holds() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn call(&mut self, framework: &str, stream: Option<StreamId>, call: Call, verdict: Verdict) -> ControlFlow<()> {
        // Calls on one connection are served in turn, so only those that the registry holds wait for it.
        let is_stored = matches!(call, Call::Teardown | Call::UpdateFramework(_));
        let asks = matches!(call, Call::Reconcile(_) | Call::ReconcileOperations(_));
        let events = stream.filter(|_| asks).and_then(|stream| self.streams.get(&stream));
        let reader = events.filter(|events| events.is_congested()).map(|events| events.relieved().boxed());
        let relays = matches!(call, Call::Message(_) | Call::Kill { .. } | Call::Shutdown(_));
        let outcome = self.state.call(framework, stream, call, self.clock.now());
        self.last_link = None;
        self.carry_out()?;
        let link = self.last_link.filter(|_| relays).and_then(|key| self.links.get(&key));
        match reader.or_else(|| link.filter(|link| link.is_congested()).map(|link| link.relieved().boxed())) {
            Some(relief) => self.brake(relief, move || _ = verdict.send(outcome)),
            None => self.answer(self.state.awaited().filter(|_| is_stored), verdict, outcome),
        }
        ControlFlow::Continue(())
    }

    /// Holds back the answer to a call while its earlier answers or orders are piling up, so that the caller cannot
    /// outrun itself or an agent. It waits only briefly, since some clients call on the thread that reads their events.
    fn brake(&self, relief: BoxFuture<'static, ()>, answer: impl FnOnce() + Send + 'static) {
        self.home.spawn(async move {
            _ = tokio::time::timeout(LONGEST_BRAKE, relief).await;
            answer();
        });
    }

    fn recorded(&mut self, Recorded(outcome): Recorded) -> ControlFlow<()> {
        // Whether the write happened is unknown, so only a new start can bring memory and disk into line.
        let ticket = match outcome {
            Ok(ticket) => ticket,
            Err(error) => return self.fail(&format!("the registry has failed: {error}")),
        };
        self.state.recorded(ticket, self.clock.now());
        self.carry_out()?;
        // Whoever is answered may ask the allocator next.
        self.finish()?;
        let later = self.unrecorded.split_off(&(ticket + 1));
        mem::replace(&mut self.unrecorded, later).into_values().flatten().for_each(|answer| answer());
        ControlFlow::Continue(())
    }

    fn carry_out(&mut self) -> ControlFlow<()> {
        self.check_term()?;
        let (mut calls, mut news, mut full) = (Vec::new(), Vec::new(), BTreeSet::new());
        for effect in self.state.effects() {
            match effect {
                Effect::Event(stream, event) => {
                    let Some(events) = self.streams.get(&stream) else { continue };
                    events.send(&event);
                    full.extend((event.update.is_some() && events.is_full()).then_some(stream));
                }
                Effect::EndStream(stream) => _ = self.streams.remove(&stream),
                Effect::Owe(stream, bytes) => self.streams.get(&stream).into_iter().for_each(|own| own.set_owed(bytes)),
                Effect::AwaitReader(stream) => self.await_reader(stream),
                Effect::Order(key, order) => self.order(key, order),
                Effect::EndLink(key) => _ = self.links.remove(&key),
                Effect::Allocator(change) => self.changes.push(change),
                Effect::Hook(call) => calls.push(*call),
                Effect::Record(ticket, facts) => self.to.registry.do_send(Record { ticket, facts }),
                Effect::Publish(own) => news.extend(own.open()),
                Effect::Fail(cause) => return self.fail(&cause),
            }
        }
        if let Some(feed) = self.feed.as_ref().filter(|_| !news.is_empty()) {
            _ = feed.send(news);
        }
        self.to.hooks.call(calls);
        if full.is_empty() {
            return ControlFlow::Continue(());
        }
        full.into_iter().for_each(|stream| self.state.stream_filled(stream));
        self.carry_out()
    }

    fn fail(&self, cause: &str) -> ControlFlow<()> {
        self.to.term.fail(cause);
        ControlFlow::Break(())
    }

    /// Sends an answer once the registry has reached the ticket, or without one, now.
    fn answer<T: Send + 'static>(&mut self, ticket: Option<u64>, to: oneshot::Sender<T>, answer: T) {
        match ticket {
            Some(ticket) => self.unrecorded.entry(ticket).or_default().push(Box::new(|| _ = to.send(answer))),
            None => _ = to.send(answer),
        }
    }

    fn order(&mut self, key: AgentKey, order: to_agent::Message) {
        self.last_link = Some(key);
        let order = ToAgent { message: Some(order) };
        self.links.get(&key).into_iter().for_each(|link| link.send(&order));
    }

    /// A stream that is closed counts as drained, and would lose what is sent next.
    fn await_reader(&self, stream: StreamId) {
        let Some(events) = self.streams.get(&stream).filter(|events| !events.is_closed()) else { return };
        let master = self.to.mailbox.clone();
        self.home.spawn(events.drained().map(move |()| master.do_send(Input::StreamDrained(stream))));
    }
}
