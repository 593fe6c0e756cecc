//! The master's rule: its view is the last state, with the conversions of its own orders and of the updates.

use std::collections::{BTreeMap, VecDeque};

use mesolith_model::{Conversion, Format, Operation, OperationStateExt, Resources};
use mesolith_wire::{
    link::{self, to_master::Message},
    v1::{self, OperationState},
};
use serde_json::json;

use super::harness::{self, message, reserved, total};
use crate::Request;

#[derive(Default)]
pub struct Master {
    /// The epoch and the resources of each provider.
    pub views: BTreeMap<String, (u64, Resources)>,
    /// With the source that each withholds.
    pub pending: BTreeMap<Vec<u8>, Resources>,
    pub ends: BTreeMap<Vec<u8>, OperationState>,
    pub orders: VecDeque<Request>,
    pub issued: u128,
}

impl Master {
    /// Picks an operation on something that is free.
    pub fn operate(&mut self, random: &mut fastrand::Rng) {
        let Some((epoch, view)) = random.choice(self.views.values_mut()) else { return };
        let free = view.without(&self.pending.values().sum());
        let Some(mut resource) = random.choice(free.to_wire(Format::Refined, None)) else { return };
        let (is_reserved, disk) = (!resource.reservations.is_empty(), resource.disk.as_mut().unwrap());
        let is_raw = disk.source.as_ref().unwrap().id.is_none();
        self.issued += 1;
        let kind = match (disk.persistence.is_some(), is_reserved, random.u8(..3)) {
            (true, ..) => "DESTROY",
            (_, _, 0) if is_raw => "CREATE_DISK",
            (_, _, 0) => "DESTROY_DISK",
            (_, false, _) => "RESERVE",
            (_, _, 1) if !is_raw => "CREATE",
            _ => "UNRESERVE",
        };
        if kind == "CREATE" {
            disk.persistence = Some(message(json!({"id": self.issued.to_string()})));
            disk.volume = Some(message(json!({"container_path": "data", "mode": "RW"})));
        }
        resource.scalar.iter_mut().for_each(|size| size.value = 10.0);
        let resource = if kind == "RESERVE" { reserved(resource) } else { resource };
        let operation = harness::operation(self.issued, kind, &resource);
        let checked = Operation::parse(&operation.info).unwrap();
        assert!(!checked.is_speculative() || checked.conversion.apply(view));
        let withheld = if checked.is_speculative() { Resources::default() } else { checked.conversion.consumed };
        self.pending.insert(operation.uuid.value.clone(), withheld);
        self.orders.push_back(harness::order(operation, *epoch));
    }

    pub fn register(&mut self, providers: Vec<link::ProviderState>, operations: &[v1::Operation]) {
        self.views.clear();
        providers.into_iter().for_each(|state| self.hear(Message::ProviderState(state)));
        let is_lost = |uuid: &&Vec<u8>| operations.iter().all(|own| own.uuid.value != **uuid);
        for uuid in self.pending.keys().filter(is_lost).cloned().collect::<Vec<_>>() {
            self.end(uuid, OperationState::OperationDropped);
        }
        self.orders.push_back(Request::Registered("A".parse().unwrap()));
    }

    pub fn hear(&mut self, message: Message) {
        match message {
            Message::ProviderState(state) => {
                self.views.insert(state.info.id.unwrap().value, (state.epoch, total(&state.estate.total)));
            }
            Message::ProviderLeft(left) => assert!(self.views.remove(&left.provider_id).is_some()),
            Message::OperationUpdate(link::OperationUpdate { operation, status, convert }) => {
                let provider_id = status.resource_provider_id.clone().unwrap().value;
                if let Some(convert) = convert
                    && !Conversion::from_wire(&convert).unwrap().apply(&mut self.views.get_mut(&provider_id).unwrap().1)
                {
                    self.orders.push_back(Request::Restate(link::RestateProvider { provider_id }));
                }
                if operation.latest_status.state().is_terminal() {
                    self.end(operation.uuid.value.clone(), operation.latest_status.state());
                }
                assert!(!status.state().is_terminal() || status.state == operation.latest_status.state);
                let (operation_uuid, status_uuid) = (operation.uuid.value, status.uuid.unwrap().value);
                self.orders.push_back(Request::Acknowledge(link::AcknowledgeOperation { operation_uuid, status_uuid }));
            }
            other => panic!("{other:?}"),
        }
    }

    fn end(&mut self, uuid: Vec<u8>, state: OperationState) {
        self.pending.remove(&uuid);
        assert_eq!(*self.ends.entry(uuid).or_insert(state), state, "an operation has two ends");
    }
}
