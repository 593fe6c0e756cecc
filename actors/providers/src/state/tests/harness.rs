//! A manager with its store in memory, and builders of what it is sent.

use std::{collections::BTreeMap, time::Duration};

use mesolith_model::{CallError, Format, Operation, ResourceProviderId, Resources};
use mesolith_runtime::{Time, store::Write};
use mesolith_wire::{
    Wire, json,
    link::{self, to_master::Message},
    v1::{
        self, OperationState, OperationStatus,
        resource_provider::{Call, Event, call},
    },
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{Effect, Incoming, Limits, Manager, Report, Request, StreamId, call::wire_uuid};

pub fn message<M: Wire>(value: Value) -> M {
    json::from_slice(value.to_string().as_bytes()).unwrap().message
}

pub fn uuid(number: u128) -> v1::Uuid {
    wire_uuid(Uuid::from_u128(number))
}

/// One subscription.
#[derive(Clone, Debug)]
pub struct Peer {
    pub id: ResourceProviderId,
    pub stream: StreamId,
}

impl Peer {
    pub fn raw(&self, size: u32) -> v1::Resource {
        message(json!({"name": "disk", "type": "SCALAR", "scalar": {"value": size},
            "provider_id": {"value": self.id}, "disk": {"source": {"type": "RAW", "profile": "fast"}}}))
    }

    pub fn reserved(&self, size: u32) -> v1::Resource {
        reserved(self.raw(size))
    }

    pub fn mount(&self, size: u32) -> v1::Resource {
        mounted(self.raw(size), "one".into())
    }
}

pub fn reserved(resource: v1::Resource) -> v1::Resource {
    v1::Resource { reservations: vec![message(json!({"type": "DYNAMIC", "role": "dev"}))], ..resource }
}

pub fn mounted(resource: v1::Resource, id: String) -> v1::Resource {
    let source = json!({"type": "MOUNT", "profile": "fast", "id": id, "mount": {"root": "disks"}});
    v1::Resource { disk: Some(Box::new(message(json!({"source": source})))), ..resource }
}

pub fn total(resources: &[v1::Resource]) -> Resources {
    Resources::from_wire(resources).unwrap()
}

/// An operation of the framework `F`, whose id is its number.
pub fn operation(number: u128, kind: &str, resource: &v1::Resource) -> v1::Operation {
    let resource = json::AsJson(resource);
    let payload = match kind {
        "RESERVE" | "UNRESERVE" => json!({"resources": [resource]}),
        "CREATE" | "DESTROY" => json!({"volumes": [resource]}),
        "CREATE_DISK" => json!({"source": resource, "target_type": "MOUNT"}),
        _ => json!({"source": resource}),
    };
    let info = message(json!({"type": kind, "id": {"value": number.to_string()}, kind.to_lowercase(): payload}));
    let latest_status = OperationStatus { state: OperationState::OperationPending.into(), ..Default::default() };
    let framework_id = Some(message(json!({"value": "F"})));
    v1::Operation { framework_id, info, uuid: uuid(number), latest_status, ..Default::default() }
}

pub fn status(number: u128, state: OperationState, converted: &[v1::Resource]) -> OperationStatus {
    let (state, uuid) = (state.into(), Some(uuid(number)));
    OperationStatus { state, uuid, converted_resources: converted.into(), ..Default::default() }
}

pub fn with_status(mut operation: v1::Operation, status: OperationStatus) -> v1::Operation {
    operation.statuses.push(status.clone());
    v1::Operation { latest_status: status, ..operation }
}

pub fn order(operation: v1::Operation, epoch: u64) -> Request {
    let checked = Operation::parse(&operation.info).unwrap();
    let convert = checked.is_speculative().then(|| checked.conversion.to_wire(Some(&"F".parse().unwrap()), 7));
    Request::Apply(link::Apply { operation, epoch, convert }.into())
}

pub fn state_call(version: u128, resources: Vec<v1::Resource>, operations: Vec<v1::Operation>) -> Call {
    let update_state = Some(call::UpdateState { operations, resources, resource_version_uuid: uuid(version) });
    Call { r#type: Some(call::Type::UpdateState.into()), update_state, ..Default::default() }
}

pub fn status_call(operation_uuid: v1::Uuid, status: OperationStatus, latest_status: Option<OperationStatus>) -> Call {
    let update = call::UpdateOperationStatus { framework_id: None, status, latest_status, operation_uuid };
    let r#type = Some(call::Type::UpdateOperationStatus.into());
    Call { r#type, update_operation_status: Some(update), ..Default::default() }
}

pub struct Harness {
    pub manager: Manager,
    pub store: BTreeMap<Vec<u8>, Vec<u8>>,
    pub now: Time,
    limits: Limits,
    serial: u128,
    /// The epoch of each provider's last state.
    epochs: BTreeMap<String, u64>,
    pub reports: Vec<Report>,
    pub events: Vec<(StreamId, Option<Event>)>,
}

impl Harness {
    /// One whose agent has registered.
    pub fn new(limits: Limits) -> Self {
        let (manager, now) = (Manager::new(limits, Uuid::nil, Time::default()), Time::default());
        let (store, epochs, reports, events) = Default::default();
        let mut harness = Self { manager, store, now, limits, serial: 0, epochs, reports, events };
        harness.restart();
        harness.register("A");
        harness
    }

    /// With one provider of 100 MB, in the resource version 1.
    pub fn with_provider() -> (Self, Peer) {
        let mut harness = Self::new(Limits::default());
        let peer = harness.join();
        (harness, peer)
    }

    pub fn join(&mut self) -> Peer {
        let peer = self.subscribe(None).unwrap();
        self.state(&peer, 1, &[peer.raw(100)], &[]);
        self.clear();
        peer
    }

    pub fn restart(&mut self) {
        self.serial += 1;
        let mut next = self.serial << 64;
        let new_uuid = move || {
            next += 1;
            Uuid::from_u128(next)
        };
        self.now = self.now + Duration::from_secs(1);
        self.manager = Manager::new(self.limits, new_uuid, self.now);
        self.manager.restore(self.store.values().map(Vec::as_slice)).unwrap();
        self.drain();
    }

    pub fn register(&mut self, agent: &str) {
        self.request(Request::LinkOpened { link: 1, agent: agent.parse().ok() });
        self.request(Request::Registered(agent.parse().unwrap()));
    }

    pub fn drain(&mut self) {
        for effect in self.manager.effects() {
            match effect {
                Effect::Store(Write::Put(key, value)) => _ = self.store.insert(key, value),
                Effect::Store(Write::Delete(key)) => _ = self.store.remove(&key),
                Effect::Report(report) => {
                    if let Report::Link { message, .. } = &report
                        && let Message::ProviderState(state) = &**message
                    {
                        self.epochs.insert(state.info.id.clone().unwrap().value, state.epoch);
                    }
                    self.reports.push(report);
                }
                Effect::Event(stream, event) => self.events.push((stream, Some(*event))),
                Effect::EndStream(stream) => self.events.push((stream, None)),
            }
        }
        self.manager.assert_consistent();
    }

    pub fn clear(&mut self) {
        (self.reports, self.events) = Default::default();
    }

    pub fn request(&mut self, request: Request) {
        self.manager.request(request, self.now);
        self.drain();
    }

    pub fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.manager.wake(self.now);
        self.drain();
    }

    pub fn subscribe(&mut self, id: Option<&ResourceProviderId>) -> Result<Peer, CallError> {
        self.subscribe_as(json!({"type": "test", "name": "disks", "id": id.map(|id| json!({"value": id}))}))
    }

    pub fn subscribe_as(&mut self, info: Value) -> Result<Peer, CallError> {
        let call = message(json!({"type": "SUBSCRIBE", "subscribe": {"resource_provider_info": info}}));
        let Incoming::Subscribe(subscription) = Incoming::parse(call)? else { unreachable!() };
        self.serial += 1;
        let stream = StreamId(Uuid::from_u128(self.serial));
        self.manager.subscribe(stream, subscription, self.now)?;
        self.drain();
        let id = &self.events.last().unwrap().1.as_ref().unwrap().subscribed.as_ref().unwrap().provider_id;
        Ok(Peer { id: id.value.parse().unwrap(), stream })
    }

    pub fn disconnect(&mut self, peer: &Peer) {
        self.now = self.now + Duration::from_millis(1);
        self.manager.stream_closed(peer.stream, self.now);
        self.drain();
    }

    pub fn mark_gone(&mut self, id: &ResourceProviderId) -> Result<(), CallError> {
        self.manager.mark_gone(id, self.now).map(|()| self.drain())
    }

    pub fn call(&mut self, peer: &Peer, call: Call) -> Result<Option<String>, CallError> {
        let call = Incoming::parse(Call { resource_provider_id: Some(peer.id.to_wire()), ..call })?;
        let Incoming::Call(id, call) = call else { unreachable!() };
        self.manager.call(&id, Some(peer.stream), call, self.now).inspect(|_| self.drain())
    }

    pub fn state(&mut self, peer: &Peer, version: u128, resources: &[v1::Resource], operations: &[v1::Operation]) {
        self.call(peer, state_call(version, resources.into(), operations.into())).unwrap();
    }

    pub fn report(&mut self, peer: &Peer, operation: u128, status: OperationStatus) {
        self.call(peer, status_call(uuid(operation), status, None)).unwrap();
    }

    /// Under the provider's last epoch.
    pub fn apply(&mut self, number: u128, kind: &str, resource: &v1::Resource) -> v1::Operation {
        let operation = operation(number, kind, resource);
        self.request(order(operation.clone(), self.epochs[&resource.provider_id.as_ref().unwrap().value]));
        operation
    }

    pub fn acknowledge(&mut self, operation: u128, status: v1::Uuid) {
        let order = link::AcknowledgeOperation { operation_uuid: uuid(operation).value, status_uuid: status.value };
        self.request(Request::Acknowledge(order));
    }

    /// Takes the messages for the master.
    pub fn sent(&mut self) -> Vec<Message> {
        let message = |report| if let Report::Link { message, .. } = report { Some(*message) } else { None };
        self.reports.drain(..).filter_map(message).collect()
    }

    /// Takes the messages for the master, which must all be updates.
    pub fn updates(&mut self) -> Vec<link::OperationUpdate> {
        let update = |own| if let Message::OperationUpdate(update) = own { update } else { panic!("{own:?}") };
        self.sent().into_iter().map(update).collect()
    }

    /// Takes the messages for the master, and returns the one state among them, if there is one.
    pub fn restated(&mut self) -> Option<link::ProviderState> {
        let state = |own| if let Message::ProviderState(state) = own { Some(state) } else { None };
        let mut states: Vec<_> = self.sent().into_iter().filter_map(state).collect();
        assert!(states.len() <= 1, "{states:?}");
        states.pop()
    }

    /// Takes the events, and returns their types. `END` is the end of a stream.
    pub fn heard(&mut self) -> Vec<&'static str> {
        self.events.drain(..).map(|(_, event)| event.map_or("END", |event| event.r#type().as_str_name())).collect()
    }

    pub fn reconcile(&mut self, operation: u128, provider: Option<&str>) -> OperationState {
        let (operation_id, provider_id) = (operation.to_string(), provider.map(String::from));
        let questions = vec![link::operation_questions::Question { operation_id, provider_id }];
        let questions = link::OperationQuestions { ticket: 3, framework_id: "F".into(), questions };
        self.clear();
        self.request(Request::Questions { questions, answered: vec![OperationStatus::default()] });
        let [Message::OperationAnswers(answers)] = &self.sent()[..] else { panic!("no single answer") };
        let [_, answer] = &answers.statuses[..] else { panic!("{answers:?}") };
        assert!(answers.ticket == 3 && answer.message.is_some() && answer.uuid.is_none() && answer.agent_id.is_some());
        answer.state()
    }

    pub fn assert_total(&self, resources: &[v1::Resource]) {
        let wire = |all: Resources| all.to_wire(Format::Refined, None);
        assert_eq!(wire(self.manager.snapshot().total), wire(total(resources)));
    }
}
