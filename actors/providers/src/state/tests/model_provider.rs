//! A provider that keeps the protocol's rules, and ends its operations in any order and with any outcome.

use std::collections::{BTreeMap, VecDeque};

use mesolith_model::{Format, Operation, OperationStateExt, Resources};
use mesolith_wire::v1::{
    self,
    OperationState::{self, *},
    resource_provider::{Call, Event},
};

use super::harness::*;

pub struct Provider {
    pub peer: Peer,
    pub is_connected: bool,
    pub total: Resources,
    version: u128,
    serial: u128,
    /// With how many of their statuses are acknowledged.
    pub operations: BTreeMap<Vec<u8>, (v1::Operation, usize)>,
    pub events: VecDeque<Event>,
    pub calls: VecDeque<Call>,
}

impl Provider {
    pub fn new(peer: Peer) -> Self {
        let (total, (operations, events, calls)) = (total(&[peer.raw(40)]), Default::default());
        Self { peer, is_connected: false, total, version: 0, serial: 0, operations, events, calls }
    }

    pub fn connect(&mut self, peer: Peer, new_version: bool) {
        (self.peer, self.is_connected, self.events, self.calls) = (peer, true, VecDeque::new(), VecDeque::new());
        self.state(new_version);
    }

    pub fn state(&mut self, new_version: bool) {
        self.version += u128::from(new_version);
        let operations = self.operations.values().map(|(operation, _)| operation.clone()).collect();
        self.calls.push_back(state_call(self.version, self.total.to_wire(Format::Refined, None), operations));
    }

    /// It may take away what an operation is about to use.
    pub fn resize(&mut self, grows: bool) {
        let step = total(&[self.peer.raw(10)]);
        if grows {
            self.total += &step
        } else {
            self.total -= &step
        }
        self.state(true);
    }

    pub fn hear(&mut self) {
        let Some(event) = self.events.pop_front() else { return };
        if let Some(asked) = event.apply_operation {
            let latest_status = v1::OperationStatus { state: OperationPending.into(), ..Default::default() };
            let (framework_id, info, key) = (asked.framework_id, asked.info, asked.operation_uuid.value.clone());
            let operation =
                v1::Operation { framework_id, info, uuid: asked.operation_uuid, latest_status, ..Default::default() };
            self.operations.insert(key.clone(), (operation, 0));
            if asked.resource_version_uuid != uuid(self.version) {
                self.add_status(&key, OperationDropped, &[]);
            }
        }
        for missed in event.reconcile_operations.into_iter().flat_map(|asked| asked.operation_uuids) {
            if !self.operations.contains_key(&missed.value) {
                self.serial += 1;
                self.calls.push_back(status_call(missed, status(self.serial, OperationDropped, &[]), None));
            }
        }
        if let Some(heard) = event.acknowledge_operation_status
            && let Some((operation, acknowledged)) = self.operations.get_mut(&heard.operation_uuid.value)
            && let Some(place) = operation.statuses.iter().position(|own| own.uuid.as_ref() == Some(&heard.status_uuid))
        {
            *acknowledged = (place + 1).max(*acknowledged);
            if operation.statuses[place].state().is_terminal() {
                self.operations.remove(&heard.operation_uuid.value);
            }
        }
    }

    pub fn work(&mut self, random: &mut fastrand::Rng) {
        let pending = self.operations.iter().filter(|(_, (own, _))| !own.latest_status.state().is_terminal());
        let Some((key, (operation, _))) = random.choice(pending.collect::<Vec<_>>()) else { return };
        let (key, mut checked) = (key.clone(), Operation::parse(&operation.info).unwrap());
        if !checked.is_speculative() {
            let source = checked.conversion.consumed.to_wire(Format::Refined, None).remove(0);
            checked.conversion.produced = total(&[match operation.info.create_disk {
                Some(_) => mounted(source, operation.info.id.clone().unwrap().value),
                None => v1::Resource { disk: self.peer.raw(0).disk, ..source },
            }]);
        }
        match random.u8(..8) {
            0 => self.add_status(&key, OperationPending, &[]),
            2.. if checked.conversion.apply(&mut self.total) => {
                self.add_status(&key, OperationFinished, &checked.conversion.produced.to_wire(Format::Refined, None));
            }
            _ => self.add_status(&key, OperationFailed, &[]),
        }
    }

    fn add_status(&mut self, key: &[u8], state: OperationState, converted: &[v1::Resource]) {
        self.serial += 1;
        let (operation, _) = self.operations.get_mut(key).unwrap();
        *operation = with_status(operation.clone(), status(self.serial, state, converted));
        self.calls.extend(update(&self.operations[key]));
    }

    pub fn repeat(&mut self) {
        self.calls.extend(self.operations.values().filter_map(update));
    }
}

fn update((operation, acknowledged): &(v1::Operation, usize)) -> Option<Call> {
    let (oldest, latest) = (operation.statuses.get(*acknowledged)?.clone(), operation.latest_status.clone());
    Some(status_call(operation.uuid.clone(), oldest, Some(latest)))
}
