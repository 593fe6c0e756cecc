//! One run of the master, with its allocator and its hooks. Every message between them takes its time.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use mesolith_allocator::{AgentKey, Allocator, Change, Eviction, Holding, Proposal};
use mesolith_master::{Command, Config, Effect, Master, Registration, StreamId};
use mesolith_model::{
    Resources,
    scheduler::{Call, Request},
};
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{ToMaster, to_agent, to_master},
    v1::scheduler::Event,
};

use crate::{env::Env, hooks::Hooks, network::Arrival, oracle::Promise, registry::Registry, settings};

/// What the master can do next.
#[derive(Clone, Copy)]
pub enum Lane {
    Wake,
    Allocate,
    Propose,
    Commit,
    Recorded,
    Hooks,
    Answers,
    Reports(usize),
    Calls,
    Drained,
}

impl Lane {
    pub fn all(hosts: usize) -> impl Iterator<Item = Self> {
        use Lane::*;
        [Wake, Allocate, Propose, Commit, Recorded, Hooks, Answers, Calls, Drained]
            .into_iter()
            .chain((0..hosts).map(Reports))
    }
}

pub struct Leader {
    pub master: Master,
    pub registry: Registry,
    allocator: Allocator,
    hooks: Hooks,
    changes: VecDeque<Change>,
    proposals: VecDeque<(Vec<Proposal>, Vec<Eviction>)>,
    recorded: Option<u64>,
    /// The answers that wait for the registry, each with its ticket.
    promises: Vec<(u64, Promise)>,
    awaited_readers: BTreeSet<StreamId>,
}

impl Leader {
    pub fn start(config: &Arc<Config>, registry: Registry, env: &mut Env) -> Self {
        let master = Master::new(config.clone(), env.uuid(), env.now).with_hooks(config.hooks.points());
        let mut master = master.elected(env.serial(), env.now);
        master.recall(registry.facts().cloned().collect());
        let (allocator, hooks) = (Allocator::new(config.allocator.clone()), Hooks::new(&config.hooks));
        let (changes, proposals, recorded, promises, awaited_readers) = Default::default();
        let mut leader =
            Self { master, registry, allocator, hooks, changes, proposals, recorded, promises, awaited_readers };
        leader.collect(env);
        leader
    }

    /// What it has sent may still arrive.
    pub fn crash(mut self, env: &mut Env) -> Registry {
        let due = if env.one_in(4) { env.later() } else { env.now };
        for link in env.links.values_mut() {
            link.wire.server_leaves(&mut env.rng);
            link.wire.down.due = link.wire.down.due.max(due);
        }
        env.streams.values_mut().for_each(|stream| stream.server_leaves(&mut env.rng));
        env.oracle.master_crashed();
        self.registry.crash(env);
        self.registry
    }

    pub fn next_deadline(&self) -> Option<Time> {
        [self.master.next_deadline(), self.allocator.next_deadline(), self.hooks.next_deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Returns None if there is nothing to do in that lane.
    pub fn step(&mut self, lane: Lane, env: &mut Env) -> Option<()> {
        let now = env.now;
        match lane {
            Lane::Allocate => return self.allocate(env),
            Lane::Hooks => return self.hooks.work(env),
            Lane::Commit => return self.registry.commit().map(|ticket| self.recorded = Some(ticket)),
            Lane::Wake => self.master.next_deadline().filter(|due| *due <= now).map(|_| self.master.wake(now))?,
            Lane::Answers => self.master.hook_answered(self.hooks.next_answer()?, now),
            Lane::Propose => {
                let (offers, evictions) = self.proposals.pop_front()?;
                self.master.propose(offers, now);
                self.master.evict(evictions, now);
            }
            Lane::Recorded => {
                let ticket = self.recorded.take()?;
                self.master.recorded(ticket, now);
                self.collect(env);
                self.promises.extract_if(.., |(own, _)| *own <= ticket).for_each(|(_, own)| env.oracle.promise(own));
                return Some(());
            }
            Lane::Drained => {
                let is_drained = |id: &&StreamId| env.streams.get(id).is_none_or(|stream| stream.down.is_empty());
                let id = *self.awaited_readers.iter().find(is_drained)?;
                self.awaited_readers.remove(&id);
                self.master.stream_drained(id, now);
            }
            Lane::Reports(host) => {
                let ready = env.links.iter().filter(|(_, link)| link.host == host && link.wire.up.is_ready(now));
                let key = env.rng.choice(ready.map(|(key, _)| *key).collect::<Vec<_>>())?;
                while self.take_report(key, env).is_some() && !env.one_in(4) {}
            }
            Lane::Calls => {
                let ready = env.streams.iter().filter(|(_, stream)| stream.up.is_ready(now));
                let id = env.rng.choice(ready.map(|(id, _)| *id).collect::<Vec<_>>())?;
                while self.take_call(id, env).is_some() && !env.one_in(4) {
                    self.carry_out(env);
                }
            }
        }
        self.collect(env);
        Some(())
    }

    fn allocate(&mut self, env: &mut Env) -> Option<()> {
        let now = env.now;
        (!self.changes.is_empty() || self.allocator.next_deadline()? <= now).then_some(())?;
        let count = if env.one_in(4) { env.rng.usize(..=self.changes.len()) } else { self.changes.len() };
        self.changes.drain(..count).for_each(|change| self.allocator.apply(change, now));
        let (offers, evictions) = (self.allocator.round(now), self.allocator.evictions());
        if !offers.is_empty() || !evictions.is_empty() {
            self.proposals.push_back((offers, evictions));
        }
        self.allocator.assert_consistent();
        Some(())
    }

    fn take_report(&mut self, key: AgentKey, env: &mut Env) -> Option<()> {
        let (link, now) = (env.links.get_mut(&key)?, env.now);
        let (host, arrival) = (link.host, link.wire.up.receive(now)?);
        let dialled = link.dialled.take();
        match arrival {
            Arrival::Message(_) if dialled.is_some_and(|time| now.since(time) > settings::TIME_TO_REGISTER) => {
                link.wire.server_leaves(&mut env.rng);
            }
            Arrival::Message(message) => {
                env.trace("master <-", &(host, key, &message));
                match *message {
                    to_master::Message::Register(own) if dialled.is_some() => {
                        if env
                            .links
                            .range(key..)
                            .skip(1)
                            .any(|(_, later)| later.host == host && later.dialled.is_none())
                        {
                            env.note("a registration is overtaken by the next");
                        }
                        self.master.register(key, Ok(Registration::parse(own).unwrap()), now);
                    }
                    _ if dialled.is_some() => panic!("a link does not begin with a registration"),
                    other => self.master.report(key, ToMaster { message: Some(other) }, now),
                }
            }
            Arrival::End => {
                link.wire.down.close();
                env.trace("master: a link ends", &(host, key));
                env.oracle.excuse(|task| task.host == host && !task.checkpoints);
                self.master.link_closed(key, "as the seed wills", now);
            }
        }
        Some(())
    }

    fn take_call(&mut self, id: StreamId, env: &mut Env) -> Option<()> {
        let stream = env.streams.get_mut(&id)?;
        let Arrival::Message(request) = stream.up.receive(env.now)? else {
            stream.down.close();
            env.trace("master: a stream ends", &id);
            self.master.stream_closed(id, env.now);
            return Some(());
        };
        env.trace("master <-", &request);
        match request {
            Request::Subscribe(subscription) => self.master.subscribe(id, subscription, env.now),
            Request::Call { framework, call } => {
                let promise = match &call {
                    Call::Teardown => Some(Promise::Removed(framework.clone())),
                    Call::Kill { task, .. } => Some(Promise::Killed(task.task.clone())),
                    _ => None,
                };
                if self.master.call(&framework, Some(id), call, env.now).is_ok() {
                    promise.into_iter().for_each(|promise| self.answer(promise, env));
                }
            }
        }
        Some(())
    }

    /// Returns whether the master has carried it out.
    pub fn command(&mut self, command: Command, env: &mut Env) -> bool {
        let outcome = self.master.command(command.clone(), env.now);
        env.trace("master <-", &(&command, &outcome));
        match command {
            _ if outcome.is_err() => {}
            Command::Teardown(id) => self.answer(Promise::Removed(id), env),
            Command::MarkGone(id) => self.answer(Promise::Gone(id), env),
            Command::Drain(id, _) | Command::Deactivate(id) => self.answer(Promise::Withheld(id), env),
            Command::Reactivate(id) => self.revoke(&Promise::Withheld(id), env),
            Command::Kill { task, .. } => self.answer(Promise::Killed(task), env),
            _ => {}
        }
        self.collect(env);
        outcome.is_ok()
    }

    fn answer(&mut self, promise: Promise, env: &mut Env) {
        match self.master.awaited() {
            Some(ticket) => self.promises.push((ticket, promise)),
            None => env.oracle.promise(promise),
        }
    }

    fn revoke(&mut self, promise: &Promise, env: &mut Env) {
        self.promises.retain(|(_, own)| own != promise);
        env.oracle.revoke(promise);
    }

    /// Carries out the master's effects, and checks its state.
    pub fn collect(&mut self, env: &mut Env) {
        self.carry_out(env);
        self.master.assert_consistent();
    }

    fn carry_out(&mut self, env: &mut Env) {
        for effect in self.master.effects() {
            match effect {
                Effect::Event(id, event) => self.send_event(id, event, env),
                Effect::EndStream(id) => env.streams.get_mut(&id).into_iter().for_each(|stream| stream.down.close()),
                Effect::AwaitReader(id) => _ = self.awaited_readers.insert(id),
                Effect::Order(key, order) => {
                    env.trace("master ->", &(key, &order));
                    if let to_agent::Message::Registered(own) = &order {
                        self.registry.assert_entered(&own.agent_id);
                        env.oracle.admitted(&own.agent_id);
                    }
                    if let Some(link) = env.links.get_mut(&key) {
                        link.wire.down.send(order.into());
                    }
                }
                Effect::EndLink(key) => env.links.get_mut(&key).into_iter().for_each(|link| link.wire.down.close()),
                Effect::Allocator(change) => self.changes.push_back(change),
                Effect::Hook(call) => self.hooks.call(*call, env),
                Effect::Record(ticket, facts) => {
                    env.trace("master stores", &facts);
                    for fact in &facts {
                        crate::oracle::judge_fact(fact, env).into_iter().for_each(|void| self.revoke(&void, env));
                    }
                    self.registry.submit(ticket, facts);
                }
                Effect::Owe(..) | Effect::Publish(_) => {}
                Effect::Fail(cause) => panic!("the master stops: {cause}"),
            }
        }
    }

    fn send_event(&mut self, id: StreamId, event: Box<Event>, env: &mut Env) {
        env.trace("master ->", &event);
        event.subscribed.iter().for_each(|own| self.registry.assert_entered(&own.framework_id.value));
        crate::oracle::judge_event(&event, env);
        if let Some(stream) = env.streams.get_mut(&id) {
            stream.down.send(event);
        }
    }

    /// For a moment at which no message is on its way. Returns all that is offered or in use.
    pub fn agreed_holdings(&self) -> Resources {
        let share = |all: &[Holding], of: &Holding| -> Resources {
            all.iter()
                .filter(|own| (&own.framework, &own.role) == (&of.framework, &of.role))
                .map(|own| &own.resources)
                .sum()
        };
        let mut sum = Resources::default();
        for (key, ours) in self.master.holdings() {
            let theirs = self.allocator.holdings(key);
            for holding in ours.iter().chain(&theirs) {
                assert_eq!(share(&ours, holding), share(&theirs, holding), "master and allocator disagree");
            }
            ours.iter().for_each(|holding| sum += &holding.resources);
        }
        sum
    }
}
