//! The manager between a model master and model providers, with messages that cross and get lost.

use std::collections::{BTreeMap, VecDeque};

use mesolith_model::Resources;
use mesolith_wire::v1::OperationState::{self, *};

use super::{harness::Harness, model_master::Master, model_provider::Provider};
use crate::{Limits, Report, Request};

struct World {
    random: fastrand::Rng,
    harness: Harness,
    master: Master,
    reports: VecDeque<Report>,
    providers: Vec<Provider>,
    /// The ends that providers have given, whether or not they got through.
    decided: BTreeMap<Vec<u8>, OperationState>,
}

impl World {
    fn new(seed: u64) -> Self {
        let (random, mut harness) = (fastrand::Rng::with_seed(seed), Harness::new(Limits::default()));
        let providers = (0..2).map(|_| Provider::new(harness.subscribe(None).unwrap())).collect();
        let (master, reports, decided) = Default::default();
        let mut world = Self { random, harness, master, reports, providers, decided };
        (0..2).for_each(|index| world.connect(index));
        world
    }

    fn connect(&mut self, index: usize) {
        let peer = self.harness.subscribe(Some(&self.providers[index].peer.id)).unwrap();
        self.providers[index].connect(peer, self.random.bool());
    }

    fn disconnect(&mut self, index: usize) {
        self.providers[index].is_connected = false;
        self.harness.disconnect(&self.providers[index].peer);
    }

    fn relink(&mut self) {
        self.route();
        (self.reports, self.master.orders, self.master.views) = Default::default();
        self.harness.request(Request::LinkClosed);
        self.harness.request(Request::LinkOpened { link: 1, agent: "A".parse().ok() });
    }

    fn route(&mut self) {
        self.reports.extend(self.harness.reports.drain(..));
        for (stream, event) in self.harness.events.drain(..) {
            let listener = self.providers.iter_mut().find(|own| own.is_connected && own.peer.stream == stream);
            listener.into_iter().zip(event).for_each(|(provider, event)| provider.events.push_back(event));
        }
    }

    fn deliver_report(&mut self) {
        match self.reports.pop_front() {
            Some(Report::Account { providers, operations, .. }) => self.master.register(providers, &operations),
            Some(Report::Link { message, .. }) => self.master.hear(*message),
            _ => {}
        }
    }

    fn deliver_order(&mut self) {
        self.master.orders.pop_front().into_iter().for_each(|order| self.harness.request(order));
    }

    fn deliver_call(&mut self, index: usize) {
        let provider = &mut self.providers[index];
        if let Some(call) = provider.calls.pop_front().filter(|_| provider.is_connected) {
            self.harness.call(&provider.peer, call).unwrap();
        }
    }

    fn step(&mut self) {
        let index = self.random.usize(..2);
        let provider = &mut self.providers[index];
        match self.random.u8(..200) {
            0..25 => self.master.operate(&mut self.random),
            25..60 => self.deliver_report(),
            60..95 => self.deliver_order(),
            95..130 => self.deliver_call(index),
            130..160 if provider.is_connected => provider.hear(),
            130..134 => self.connect(index),
            160..183 => provider.work(&mut self.random),
            183..186 => provider.repeat(),
            186..189 => provider.calls.retain(|call| !is_finished(call)),
            189..192 => provider.state(self.random.bool()),
            192 => provider.resize(self.random.bool()),
            193 => self.harness.wait(10),
            194 => self.disconnect(index),
            195 => self.connect(index),
            196 => self.relink(),
            197 if self.random.bool() => {
                self.providers.iter_mut().for_each(|provider| provider.is_connected = false);
                self.harness.restart();
                self.relink();
            }
            198 if self.random.bool() => {
                self.disconnect(index);
                self.harness.mark_gone(&self.providers[index].peer.id).unwrap();
                self.providers[index] = Provider::new(self.harness.subscribe(None).unwrap());
                self.connect(index);
            }
            _ => {}
        }
        self.observe();
    }

    fn observe(&mut self) {
        self.route();
        for (uuid, (operation, _)) in self.providers.iter().flat_map(|provider| &provider.operations) {
            self.decided.insert(uuid.clone(), operation.latest_status.state());
        }
        if self.reports.is_empty() && self.master.orders.is_empty() {
            let offered: Resources = self.master.views.values().map(|(_, view)| view).sum();
            assert_eq!(offered, self.harness.manager.snapshot().total, "the master's view is not the manager's");
        }
    }

    /// Without faults, and without a new state from a provider that is connected.
    fn heal(&mut self) {
        for index in 0..2 {
            if !self.providers[index].is_connected {
                self.connect(index);
            }
        }
        for _ in 0..10_000 {
            for index in 0..2 {
                self.deliver_call(index);
                self.route();
                self.providers[index].hear();
                self.providers[index].work(&mut self.random);
            }
            self.deliver_report();
            self.deliver_order();
            self.observe();
            let is_quiet = self.providers.iter().all(|own| own.calls.is_empty() && own.events.is_empty());
            if is_quiet && self.reports.is_empty() && self.master.orders.is_empty() {
                let is_done = self.providers.iter().all(|own| own.operations.is_empty());
                if is_done && self.harness.manager.snapshot().operations.is_empty() {
                    return;
                }
                self.providers.iter_mut().for_each(Provider::repeat);
                self.harness.wait(600);
            }
        }
        panic!("operations are left: {:?}", self.harness.manager.snapshot().operations);
    }
}

/// Only such a status is lost on its own: the model does not repeat an answer to RECONCILE_OPERATIONS.
fn is_finished(call: &mesolith_wire::v1::resource_provider::Call) -> bool {
    call.update_operation_status.as_ref().is_some_and(|update| update.status.state() == OperationFinished)
}

#[test]
fn every_operation_has_one_end_and_all_three_agree_on_the_resources() {
    let mut seen = BTreeMap::<_, u32>::new();
    for seed in 0..std::env::var("MESOLITH_SEEDS").map_or(30, |count| count.parse().unwrap()) {
        println!("seed {seed}");
        let mut world = World::new(seed);
        (0..600).for_each(|_| world.step());
        world.heal();

        assert_eq!((world.master.pending.len(), world.master.ends.len() as u128), (0, world.master.issued));
        for (uuid, end) in &world.master.ends {
            *seen.entry(*end).or_default() += 1;
            assert!(*end == OperationGoneByOperator || world.decided.get(uuid).is_none_or(|own| own == end));
        }
        for provider in &world.providers {
            assert_eq!(world.master.views[provider.peer.id.as_str()].1, provider.total);
        }
        assert_eq!(world.harness.manager.next_deadline(), None);
    }
    assert_eq!(seen.len(), 4, "{seen:?}");
}
