//! A resource provider with a pool of disk. It stores all but its connection, and ends its operations in any order.

use mesolith_model::{Conversion, Format, Operation, OperationStateExt, Resources};
use mesolith_providers::StreamId;
use mesolith_runtime::Time;
use mesolith_wire::v1::{
    self, OperationState,
    resource::{DiskInfo, ReservationInfo, disk_info::Source, disk_info::source, reservation_info},
    resource_provider::{
        Call, Event,
        call::{self, Type, update_publish_resources_status::Status},
        event,
    },
};

use crate::{
    env::Env,
    network::{Arrival, Connection},
    oracle::things,
    settings::ROLES,
};

#[derive(Default)]
pub struct Provider {
    host: usize,
    pub id: Option<v1::ResourceProviderId>,
    pub total: Resources,
    /// Those that are pending or await an acknowledgement. Their `statuses` are the unacknowledged ones.
    pub operations: Vec<v1::Operation>,
    pub stream: Option<StreamId>,
    pub wire: Connection<Call, Box<Event>>,
    /// That of its last state on this stream.
    version: Option<v1::Uuid>,
    down_until: Time,
}

fn uuid(env: &mut Env) -> v1::Uuid {
    v1::Uuid { value: env.uuid().into() }
}

impl Provider {
    pub fn new(host: usize) -> Self {
        Self { host, ..Self::default() }
    }

    /// It was removed, and a new one takes its place.
    pub fn retire(&mut self) {
        *self = Self::new(self.host);
    }

    pub fn crash(&mut self, env: &mut Env) {
        self.wire.client_leaves(&mut env.rng);
        (self.version, self.down_until) = (None, env.later());
    }

    fn wants_stream(&self, env: &Env) -> bool {
        env.is_past(self.down_until) && (self.stream.is_none() || self.wire.down.is_closed())
    }

    pub fn wants_to_speak(&self, env: &Env) -> bool {
        self.wants_stream(env) || self.wire.up.is_ready(env.now)
    }

    /// Subscribes if it needs to, though the manager may not have seen the last stream end.
    pub fn connect(&mut self, env: &mut Env) {
        if self.wants_stream(env) {
            (self.stream, self.wire, self.version) = (Some(StreamId(env.uuid())), Connection::default(), None);
            let (id, r#type, name) = (self.id.clone(), "model".into(), "pool".into());
            let info = v1::ResourceProviderInfo { id, r#type, name, ..Default::default() };
            self.send(
                Type::Subscribe,
                Call { subscribe: Some(call::Subscribe { resource_provider_info: info }), ..Call::default() },
            );
        }
    }

    fn send(&mut self, kind: Type, call: Call) {
        self.wire.up.send(Call { r#type: Some(kind.into()), resource_provider_id: self.id.clone(), ..call });
    }

    pub fn listen(&mut self, env: &mut Env) -> Option<()> {
        let Arrival::Message(event) = self.wire.down.receive(env.now)? else {
            self.crash(env);
            return Some(());
        };
        env.trace("provider <-", &(&self.id, event.r#type()));
        if let Some(own) = event.subscribed {
            if self.id.replace(own.provider_id).is_none() {
                let mut disk = self.raw(1.0).to_wire(Format::Refined, None);
                disk[0].reservations.push(ReservationInfo {
                    r#type: Some(reservation_info::Type::Static.into()),
                    role: env.pick(ROLES).map(String::from),
                    ..Default::default()
                });
                self.total = [self.raw(2.0), reshaped(disk, true, env)].iter().sum();
            }
            self.state(env);
        }
        event.apply_operation.into_iter().for_each(|order| self.accept(order, env));
        if let Some(own) = event.acknowledge_operation_status {
            let operations = self.operations.iter_mut().filter(|operation| operation.uuid == own.operation_uuid);
            operations.for_each(|operation| {
                operation.statuses.retain(|status| status.uuid.as_ref() != Some(&own.status_uuid))
            });
            self.operations.retain(|operation| is_pending(operation) || !operation.statuses.is_empty());
        }
        for operation_uuid in event.reconcile_operations.into_iter().flat_map(|own| own.operation_uuids) {
            if self.operations.iter().all(|own| own.uuid != operation_uuid) {
                env.note("a provider is asked about an operation that never reached it");
                let status = self.status(OperationState::OperationDropped, env);
                self.send_status(operation_uuid, status, None);
            }
        }
        if let Some(own) = event.publish_resources.filter(|_| !env.mishap(16)) {
            env.note("a provider publishes resources");
            let status = if env.mishap(12) { Status::Failed } else { Status::Ok }.into();
            let answer = Some(call::UpdatePublishResourcesStatus { uuid: own.uuid, status });
            self.send(
                Type::UpdatePublishResourcesStatus,
                Call { update_publish_resources_status: answer, ..Call::default() },
            );
        }
        Some(())
    }

    fn raw(&self, size: f64) -> Resources {
        let source = Source { r#type: source::Type::Raw.into(), profile: Some("plain".into()), ..Default::default() };
        let resource = v1::Resource {
            name: "disk".into(),
            r#type: v1::value::Type::Scalar.into(),
            scalar: Some(v1::value::Scalar { value: size }),
            disk: Some(DiskInfo { source: Some(source), ..Default::default() }.into()),
            provider_id: self.id.clone(),
            ..Default::default()
        };
        Resources::from_wire(&[resource]).unwrap()
    }

    /// Gains or loses some free space.
    pub fn resize(&mut self, env: &mut Env) -> Option<()> {
        self.version.as_ref()?;
        let part = self.raw(1.0);
        if env.rng.bool() {
            self.total += &part
        } else {
            self.total -= &part
        }
        self.state(env);
        Some(())
    }

    fn state(&mut self, env: &mut Env) {
        let (operations, resources) = (self.operations.clone(), self.total.to_wire(Format::Refined, None));
        let state =
            call::UpdateState { operations, resources, resource_version_uuid: self.version.insert(uuid(env)).clone() };
        self.send(Type::UpdateState, Call { update_state: Some(state), ..Call::default() });
    }

    fn accept(&mut self, order: event::ApplyOperation, env: &mut Env) {
        let event::ApplyOperation { framework_id, info, operation_uuid: uuid, resource_version_uuid } = order;
        assert!(self.operations.iter().all(|own| own.uuid != uuid), "a provider is given an operation twice");
        let latest_status =
            v1::OperationStatus { state: OperationState::OperationPending.into(), ..Default::default() };
        self.operations.push(v1::Operation { framework_id, info, uuid, latest_status, ..Default::default() });
        let at = self.operations.len() - 1;
        if self.version != Some(resource_version_uuid) {
            env.note("an operation crosses a provider's new state");
            self.advance(at, self.status(OperationState::OperationDropped, env), env);
        } else if env.one_in(6) {
            self.advance(at, self.status(OperationState::OperationPending, env), env);
        }
    }

    /// Ends an operation, be it connected or not. Only one that builds on no other may jump the queue.
    pub fn work(&mut self, env: &mut Env) -> Option<()> {
        let first = self.operations.iter().position(is_pending).filter(|_| env.is_past(self.down_until))?;
        let parse = |at: usize| Operation::parse(&self.operations[at].info).unwrap();
        let last = self.operations.iter().rposition(is_pending)?;
        let is_independent = || !parse(last).is_speculative() && !(first..last).any(|at| parse(at).is_speculative());
        let at = if env.one_in(3) && is_independent() { last } else { first };
        let operation = parse(at);
        let conversion = outcome(&operation, env);
        let is_done = !env.mishap(8) && conversion.apply(&mut self.total);
        let mut status = self.status(OperationState::OperationFailed, env);
        if is_done {
            env.note(operation.kind.as_str_name());
            let gone =
                things(&conversion.consumed).into_iter().filter(|own| !things(&conversion.produced).contains(own));
            gone.for_each(|thing| env.oracle.assert_unused(self.host, &thing, "destroyed"));
            status.set_state(OperationState::OperationFinished);
            status.converted_resources = conversion.produced.to_wire(Format::Refined, None);
        }
        self.advance(at, status, env);
        // Mesos's providers do so after a failure, and ours need not.
        if self.version.is_some() && env.mishap(if is_done { 12 } else { 2 }) {
            self.state(env);
        }
        Some(())
    }

    fn status(&self, state: OperationState, env: &mut Env) -> v1::OperationStatus {
        let (uuid, resource_provider_id) = (Some(uuid(env)), self.id.clone());
        v1::OperationStatus { state: state.into(), uuid, resource_provider_id, ..Default::default() }
    }

    fn advance(&mut self, at: usize, status: v1::OperationStatus, env: &mut Env) {
        let operation = &mut self.operations[at];
        env.trace("provider:", &(&operation.info.id, &operation.uuid, status.state()));
        if let Some(id) = operation.info.id.as_ref().filter(|_| status.state().is_terminal()) {
            env.oracle.provider_ends(&id.value, status.state());
        }
        operation.statuses.push(status.clone());
        operation.latest_status = status.clone();
        let uuid = operation.uuid.clone();
        if self.version.is_some() {
            self.send_status(uuid, status.clone(), Some(status));
        }
    }

    fn send_status(
        &mut self,
        operation_uuid: v1::Uuid,
        status: v1::OperationStatus,
        latest_status: Option<v1::OperationStatus>,
    ) {
        let update = Some(call::UpdateOperationStatus { framework_id: None, status, latest_status, operation_uuid });
        self.send(Type::UpdateOperationStatus, Call { update_operation_status: update, ..Call::default() });
    }
}

fn is_pending(operation: &v1::Operation) -> bool {
    !operation.latest_status.state().is_terminal()
}

/// What an operation does if it succeeds.
fn outcome(operation: &Operation, env: &mut Env) -> Conversion {
    let Conversion { consumed, produced } = operation.conversion.clone();
    if operation.is_speculative() {
        return Conversion { consumed, produced };
    }
    let produced = reshaped(consumed.to_wire(Format::Refined, None), operation.info.create_disk.is_some(), env);
    Conversion { consumed, produced }
}

/// The same space as a new MOUNT disk, or as RAW capacity.
fn reshaped(mut disk: Vec<v1::Resource>, is_mount: bool, env: &mut Env) -> Resources {
    let source = disk[0].disk.as_mut().and_then(|own| own.source.as_mut()).unwrap();
    source.set_type(if is_mount { source::Type::Mount } else { source::Type::Raw });
    source.id = is_mount.then(|| format!("disk{}", env.serial()));
    source.mount = is_mount.then(|| source::Mount { root: Some("/pool".into()) });
    Resources::from_wire(&disk).unwrap()
}
