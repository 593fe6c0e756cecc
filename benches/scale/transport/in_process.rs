//! The master's state and the allocator on this thread, on a virtual clock, for more agents than a process has sockets.
//!
//! Messages are decoded, checked and encoded as in a real master. HTTP, the actors and the registry's file are left out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use mesolith_allocator::{AgentKey, Allocator, Change};
use mesolith_master::{Config, Effect, Master, Registration, Sharing, StreamId};
use mesolith_model::{Node, scheduler::Request};
use mesolith_registry::Fact;
use mesolith_runtime::Time;
use mesolith_wire::{
    Encoding,
    link::{ToAgent, ToMaster, to_master},
    v1::scheduler::Call,
};
use prost::Message;
use uuid::Uuid;

use super::{Mail, Peer, Transport};
use crate::{Result, process::thread_cpu};

const START: Time = Time::from_nanos(1_800_000_000_000_000_000);
/// In a real master the allocator works while a long queue of messages is still being taken.
const CHANGES_AT_ONCE: usize = 1024;

pub struct InProcess {
    /// How far the clock moves whenever nothing is left to do.
    pub tick: Duration,
    /// What master and allocator have used together.
    pub cpu: Duration,
    pub allocator_cpu: Duration,
    /// All that was written to the registry.
    pub facts: Vec<Fact>,
    master: Master,
    allocator: Allocator,
    changes: Vec<Change>,
    elapsed: Duration,
}

impl InProcess {
    /// Starts a master with the default flags, on a registry that holds `facts`.
    pub fn new(facts: Vec<Fact>) -> Result<Self> {
        let config = Arc::new(config()?);
        let (allocator, mut master) =
            (Allocator::new(config.allocator.clone()), Master::new(config, Uuid::new_v4(), START));
        master.recall(facts);
        let (cpu, allocator_cpu, facts, changes, elapsed) = Default::default();
        Ok(Self { tick: Duration::from_millis(1), cpu, allocator_cpu, facts, master, allocator, changes, elapsed })
    }

    fn take(&mut self, peer: Peer, bytes: &[u8], now: Time) -> Result<()> {
        match peer {
            Peer::Agent(agent) => match ToMaster::decode(bytes)? {
                ToMaster { message: Some(to_master::Message::Register(account)) } => {
                    self.master.register(AgentKey(agent as u64), Registration::parse(account), now);
                }
                report => self.master.report(AgentKey(agent as u64), report, now),
            },
            Peer::Framework(number) => {
                let stream = StreamId(Uuid::from_u128(number as u128));
                match Request::parse(Encoding::Protobuf.decode::<Call>(bytes)?.message)? {
                    Request::Subscribe(subscription) => self.master.subscribe(stream, subscription, now),
                    Request::Call { framework, call } => _ = self.master.call(&framework, Some(stream), call, now)?,
                }
            }
        }
        Ok(())
    }

    fn carry_out(&mut self, inbox: &mut Mail, now: Time) -> Result<()> {
        let (framework, agent) = (
            |stream: StreamId| Peer::Framework(stream.0.as_u128() as usize),
            |key: AgentKey| Peer::Agent(key.0 as usize),
        );
        let mut has_more = false;
        for effect in self.master.effects() {
            match effect {
                Effect::Event(stream, event) => inbox.post(framework(stream), &event),
                Effect::Order(key, order) => inbox.post(agent(key), &ToAgent { message: Some(order) }),
                Effect::EndStream(stream) => inbox.closed.push(framework(stream)),
                Effect::EndLink(key) => inbox.closed.push(agent(key)),
                Effect::Allocator(change) => self.changes.push(change),
                Effect::AwaitReader(stream) => {
                    self.master.stream_drained(stream, now);
                    has_more = true;
                }
                Effect::Record(ticket, facts) => {
                    self.facts.extend(facts);
                    self.master.recorded(ticket, now);
                    has_more = true;
                }
                Effect::Fail(cause) => return Err(cause.into()),
                _ => {}
            }
        }
        if has_more { self.carry_out(inbox, now) } else { Ok(()) }
    }

    fn allocate(&mut self, inbox: &mut Mail, now: Time) -> Result<()> {
        let began = thread_cpu();
        self.changes.drain(..).for_each(|change| self.allocator.apply(change, now));
        let (offers, evictions) = (self.allocator.round(now), self.allocator.evictions());
        self.allocator_cpu += thread_cpu() - began;
        self.master.propose(offers, now);
        self.master.evict(evictions, now);
        self.carry_out(inbox, now)
    }
}

impl Transport for InProcess {
    fn now(&self) -> Duration {
        self.elapsed
    }

    fn exchange(&mut self, outbox: &Mail, inbox: &mut Mail, _: Duration) -> Result<()> {
        if outbox.is_empty() {
            self.elapsed += self.tick;
        }
        let (began, now) = (thread_cpu(), START + self.elapsed);
        for (peer, bytes) in outbox.letters() {
            self.take(peer, bytes, now)?;
            self.carry_out(inbox, now)?;
            if self.changes.len() >= CHANGES_AT_ONCE {
                self.allocate(inbox, now)?;
            }
        }
        if self.master.next_deadline().is_some_and(|due| due <= now) {
            self.master.wake(now);
            self.carry_out(inbox, now)?;
        }
        let mut is_due = self.allocator.next_deadline().is_some_and(|due| due <= now);
        while std::mem::take(&mut is_due) || !self.changes.is_empty() {
            self.allocate(inbox, now)?;
        }
        self.cpu += thread_cpu() - began;
        Ok(())
    }

    fn unanswered(&self) -> usize {
        0
    }

    fn metrics(&self) -> Result<BTreeMap<String, f64>> {
        Ok(self.master.metrics(START + self.elapsed).iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

fn config() -> Result<Config> {
    Ok(Config {
        node: Node { hostname: "master".into(), address: ([127, 0, 0, 1], 5050).into() },
        cluster: None,
        flags: BTreeMap::new(),
        offer_timeout: None,
        agent_ping_timeout: Duration::from_secs(15),
        max_agent_ping_timeouts: 5,
        max_completed_frameworks: 50,
        max_completed_tasks_per_framework: 1000,
        max_unreachable_tasks_per_framework: 1000,
        max_request_size: 16 << 20,
        max_stream_buffer: 8 << 20,
        gate: Default::default(),
        libprocess: Default::default(),
        hooks: Default::default(),
        registry: None,
        sharing: Sharing { offer_contention_timeout: Some(Duration::from_secs(30)), ..Default::default() },
        recovery: Default::default(),
        serving: Default::default(),
        allocator: mesolith_allocator::Config {
            allocation_interval: Duration::from_secs(1),
            min_allocatable_resources: vec!["cpus:0.01".parse()?, "mem:32".parse()?],
            filter_gpu_resources: true,
            fair_sharing_excluded_resource_names: Default::default(),
        },
    })
}
