//! The real states of master, allocator and agent, with every message between them delayed at random, while hooks
//! answer in any order, frameworks kill and tear down, the link breaks and the agent crashes. A seed replays a run.

mod machine;
mod scheduler;
mod settings;

use std::{collections::VecDeque, time::Duration};

use fastrand::Rng;
use mesolith_allocator::{AgentKey, Allocator, Change, Proposal};
use mesolith_hooks::{Answer, Call, Outcome, Point};
use mesolith_master::{Effect, Master, Registration};
use mesolith_runtime::Time;
use mesolith_wire::link::{ToAgent, ToMaster, to_master};
use proptest::{prelude::*, test_runner::RngSeed};
use uuid::Uuid;

use self::{machine::Machine, scheduler::Scheduler};

struct World {
    rng: Rng,
    now: Time,
    master: Master,
    allocator: Allocator,
    machine: Machine,
    scheduler: Scheduler,
    link: AgentKey,
    changes: VecDeque<Change>,
    proposals: VecDeque<Proposal>,
    orders: VecDeque<ToAgent>,
    calls: Vec<Call>,
}

/// Mostly passes. Only the points that can stop a launch get anything else.
fn answer(rng: &mut Rng, call: Call) -> Answer {
    let (hook, text) = (String::from("hook"), String::from("as the seed wills"));
    let outcome = match rng.u8(..12) {
        0 if call.point.can_veto() => Outcome::Rejected { hook, reason: text },
        1 if call.point.can_veto() => Outcome::Failed { hook, cause: text },
        2..6 => Outcome::Passed { subject: Some(call.subject), changed_by: vec![hook] },
        _ => Outcome::Passed { subject: None, changed_by: Vec::new() },
    };
    Answer { ticket: call.ticket, outcome }
}

impl World {
    fn new(seed: u64) -> Self {
        use Point::*;
        let (mut rng, now, config) = (Rng::with_seed(seed), Time::from_nanos(1 << 60), settings::master());
        let on_master = [PreMasterLaunchTask, PostMasterLaunchTask, AgentLost];
        let on_agent = [
            PreAgentLaunchTask,
            PostAgentLaunchTask,
            ExecutorEnvironment,
            PostFetch,
            TaskStatusLabels,
            ExecutorRemoved,
        ];
        let points = on_master.into_iter().chain(on_agent).filter(|_| rng.u8(..3) > 0).collect();
        let allocator = Allocator::new(config.allocator.clone());
        let master = Master::new(config.into(), Uuid::from_u128(1), now).with_hooks(points);
        let (machine, (scheduler, changes, proposals, orders, calls)) = (Machine::new(points, now), Default::default());
        let mut world = Self {
            rng,
            now,
            master,
            allocator,
            machine,
            scheduler,
            link: AgentKey(0),
            changes,
            proposals,
            orders,
            calls,
        };
        world.relink(false);
        world
    }

    fn collect(&mut self) {
        let mut effects = VecDeque::from_iter(self.master.effects());
        while let Some(effect) = effects.pop_front() {
            match effect {
                Effect::Record(ticket, _) => {
                    self.master.recorded(ticket, self.now);
                    effects.extend(self.master.effects());
                }
                Effect::Event(stream, event) => self.scheduler.hear(stream, *event),
                Effect::Order(key, order) if key == self.link => {
                    self.orders.push_back(ToAgent { message: Some(order) })
                }
                Effect::Allocator(change) => self.changes.push_back(change),
                Effect::Hook(call) => self.calls.push(*call),
                _ => {}
            }
        }
        self.master.assert_consistent();
        self.machine.collect(&self.scheduler);
    }

    /// Loses what is in flight. The master may or may not see the old link end.
    fn relink(&mut self, is_noticed: bool) {
        if is_noticed {
            self.master.link_closed(self.link, "cut", self.now);
        }
        self.machine.agent.link_closed(self.now);
        self.collect();
        (self.link, self.orders, self.machine.reports) = (AgentKey(self.link.0 + 1), VecDeque::new(), VecDeque::new());
        self.machine.agent.link_opened(self.now);
        self.collect();
    }

    /// Delivers one message of one kind, and returns whether there was any.
    fn deliver(&mut self, kind: u8) -> bool {
        let (now, master, rng) = (self.now, &mut self.master, &mut self.rng);
        let delivered = match kind {
            0 => self.changes.pop_front().map(|change| {
                self.allocator.apply(change, now);
                self.proposals.extend(self.allocator.round(now));
                self.allocator.assert_consistent();
            }),
            1 => self.proposals.pop_front().map(|proposal| master.propose(vec![proposal], now)),
            2 => self.orders.pop_front().map(|order| self.machine.agent.order(order, now)),
            3 => self.machine.reports.pop_front().map(|report| match report {
                to_master::Message::Register(own) => {
                    master.register(self.link, Ok(Registration::parse(own).unwrap()), now)
                }
                other => master.report(self.link, ToMaster { message: Some(other) }, now),
            }),
            4 => take_any(rng, &mut self.calls).map(|call| master.hook_answered(answer(rng, call), now)),
            5 => take_any(rng, &mut self.machine.calls)
                .map(|call| self.machine.agent.hook_answered(answer(rng, call), now)),
            6 => self.machine.step(rng, now),
            _ => self.scheduler.acknowledge(master, now),
        };
        self.collect();
        delivered.is_some()
    }

    fn wait(&mut self, duration: Duration) {
        self.now = self.now + duration;
        self.master.wake(self.now);
        self.machine.agent.wake(self.now);
        self.proposals.extend(self.allocator.round(self.now));
        self.collect();
    }

    fn step(&mut self) {
        match (self.rng.u16(..200), self.rng.bool()) {
            (0, is_noticed) => self.relink(is_noticed),
            (1, is_noticed) => {
                self.machine.crash(self.now);
                self.relink(is_noticed);
            }
            (2..6, _) => self.wait(Duration::from_millis(1500)),
            (6..10, _) => self.machine.end_a_process(&mut self.rng),
            (10..34, _) => self.scheduler.act(&mut self.rng, &mut self.master, self.now),
            (kind, _) => _ = self.deliver(kind as u8 % 8),
        }
        self.collect();
    }

    fn settle(&mut self) {
        for _ in 0..4 {
            while (0..8).filter(|kind| self.deliver(*kind)).count() > 0 {}
            self.wait(Duration::from_secs(11));
        }
    }

    fn metric(&self, name: &str) -> Option<f64> {
        self.master.metrics(self.now).get(name)
    }
}

fn take_any<T>(rng: &mut Rng, items: &mut Vec<T>) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(rng.usize(..items.len())))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, cases: 64, max_shrink_iters: 0, ..Default::default() })]

    #[test]
    fn whatever_overtakes_a_launch_every_task_ends_once_and_nothing_is_left_behind(seed: u64) {
        let mut world = World::new(seed);
        (0..900).for_each(|_| world.step());

        world.settle();
        world.scheduler.kill_all(&mut world.master, world.now);
        world.settle();
        prop_assert_eq!(world.scheduler.unended(), Vec::<String>::new());

        world.scheduler.tear_down(&mut world.master, world.now);
        world.settle();
        prop_assert_eq!((world.metric("master/cpus_used"), world.metric("master/reservations")), (Some(0.0), Some(0.0)));
        prop_assert!(world.master.holdings().into_iter().all(|(key, held)| held.is_empty() && world.allocator.holdings(key).is_empty()));
        prop_assert!(world.machine.is_bare());
    }
}
