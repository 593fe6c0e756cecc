//! What a resource provider hears, and the calls that it can make.

use std::collections::BTreeMap;

use tokio::{
    sync::mpsc,
    task::JoinHandle,
    time::{Instant, sleep_until},
};

use super::{
    operations::{Open, add_status, new_uuid},
    session::{Notice, Session},
};
use crate::{
    Access, Error, Verdict,
    line::Line,
    v1::{
        self, OperationState,
        resource_provider::{
            Call, Event,
            call::{self, Type, update_publish_resources_status::Status},
            event::ApplyOperation,
        },
    },
};

/// With this many events waiting for the provider, the driver stops reading.
const QUEUED_EVENTS: usize = 16_384;

/// News for a resource provider.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ProviderEvent {
    /// Store the id for the next start, and call [`update_state`](ResourceProviderDriver::update_state). Nothing is
    /// offered before that.
    Subscribed(v1::ResourceProviderId),
    /// There is no subscription, and the provider's resources are withdrawn. The driver keeps trying.
    Disconnected {
        /// Why, for a log.
        reason: String,
    },
    /// A pending operation. Store it before you begin, and end it with [`end_operation`](crate::end_operation).
    Apply(Box<v1::Operation>),
    /// A task waits until these resources are ready. Answer with [`published`](ResourceProviderDriver::published).
    Publish {
        /// Names the request.
        uuid: v1::Uuid,
        /// All that tasks use or are about to, so most may be published already.
        resources: Vec<v1::Resource>,
    },
    /// The end of the operation with this uuid is acknowledged, so the provider can forget it.
    Acknowledged(v1::Uuid),
}

/// A resource provider's connection to its agent. Dropping it disconnects.
///
/// It subscribes again after a loss, repeats statuses until they are acknowledged, and answers OPERATION_DROPPED for
/// an operation that was made for an earlier state or never arrived. This provider has two licences for tasks:
///
/// ```no_run
/// use mesolith_driver::{Error, ProviderEvent, ResourceProviderDriver, end_operation, v1};
///
/// # async fn example() -> Result<(), Error> {
/// let info = v1::ResourceProviderInfo { r#type: "org.example".into(), name: "licences".into(), ..Default::default() };
/// let mut driver = ResourceProviderDriver::start("127.0.0.1:5051", info);
/// loop {
///     match driver.next().await? {
///         ProviderEvent::Subscribed(id) => {
///             let (name, scalar) = ("licences".into(), Some(v1::value::Scalar { value: 2.0 }));
///             let licences = v1::Resource { name, scalar, provider_id: Some(id), ..Default::default() };
///             driver.update_state(vec![licences], Vec::new());
///         }
///         ProviderEvent::Apply(mut operation) => {
///             end_operation(&mut operation, Err("licences cannot be reserved".into()));
///             driver.update_operation(*operation);
///         }
///         ProviderEvent::Publish { uuid, .. } => _ = driver.published(uuid, true),
///         _ => {}
///     }
/// }
/// # }
/// ```
#[derive(Debug)]
pub struct ResourceProviderDriver {
    notices: mpsc::Receiver<Notice>,
    session: JoinHandle<()>,
    subscription: Option<(v1::ResourceProviderId, Line)>,
    /// That of the last state.
    version: Option<v1::Uuid>,
    operations: BTreeMap<Vec<u8>, Open>,
}

impl ResourceProviderDriver {
    /// Begins to subscribe to the agent at `host:port` or `https://host:port`, with the [`Access`] of the environment.
    /// It needs a tokio runtime. `info` has an id if the provider has subscribed in an earlier run.
    pub fn start(agent: &str, info: v1::ResourceProviderInfo) -> Self {
        let variables = Vec::from_iter(std::env::vars_os());
        Self::begin(agent, info, Access::default().completed(&variables, agent.starts_with("https://")))
    }

    /// Like [`start`](Self::start), with this credential and TLS in place of the environment's.
    pub fn start_with(agent: &str, info: v1::ResourceProviderInfo, access: Access) -> Self {
        Self::begin(agent, info, Ok(access))
    }

    fn begin(agent: &str, info: v1::ResourceProviderInfo, access: Result<Access, Error>) -> Self {
        let (sender, notices) = mpsc::channel(QUEUED_EVENTS);
        let access = access.and_then(|access| access.over_https_if(agent.starts_with("https://")));
        let agent = agent.trim_start_matches("https://").trim_end_matches('/').into();
        let session = tokio::spawn(async move {
            match access {
                Ok(access) => Session { agent, access, info, notices: sender }.run().await,
                Err(error) => drop(sender.send(Notice::Ended(error)).await),
            }
        });
        Self { notices, session, subscription: None, version: None, operations: BTreeMap::new() }
    }

    /// The next event. It is cancel safe, and statuses are repeated only while it is awaited.
    ///
    /// An error is final. Mesolith refuses an id that it does not know with status 403, and one that is gone with 409.
    /// A [denial](Error::is_denial) is final too, and so is a fault of TLS before the first subscription.
    pub async fn next(&mut self) -> Result<ProviderEvent, Error> {
        loop {
            let due = self.operations.values().filter_map(|open| open.due).min();
            let notice = tokio::select! {
                notice = self.notices.recv() => notice.ok_or(Error::Disconnected)?,
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.send_statuses(|open| open.due.is_some_and(|due| due <= Instant::now()));
                    continue;
                }
            };
            if let Some(event) = self.take(notice)? {
                return Ok(event);
            }
        }
    }

    /// States all of the provider's resources, without the effects of pending operations, and all operations that are
    /// pending or unacknowledged. Call it after each subscription, and when the resources change by themselves.
    pub fn update_state(&mut self, resources: Vec<v1::Resource>, operations: Vec<v1::Operation>) -> Verdict {
        let mut earlier = std::mem::take(&mut self.operations);
        for operation in &operations {
            let mut open = earlier.remove(&operation.uuid.value).unwrap_or_else(|| Open::new(operation.clone()));
            open.operation.clone_from(operation);
            self.operations.insert(operation.uuid.value.clone(), open);
        }
        let resource_version_uuid = self.version.insert(new_uuid()).clone();
        let update_state = Some(call::UpdateState { operations, resources, resource_version_uuid });
        let verdict = self.call(Type::UpdateState, Call { update_state, ..Default::default() });
        self.send_statuses(|_| true);
        verdict
    }

    /// Reports the `statuses` of an operation in their order, each until it is acknowledged. Each needs a uuid.
    pub fn update_operation(&mut self, operation: v1::Operation) {
        let uuid = operation.uuid.value.clone();
        let open = self.operations.entry(uuid.clone()).or_insert_with(|| Open::new(operation.clone()));
        open.operation = operation;
        self.send_status(&uuid);
    }

    /// Answers a [`ProviderEvent::Publish`]. If it has not succeeded, the task fails.
    pub fn published(&self, uuid: v1::Uuid, succeeded: bool) -> Verdict {
        let status = if succeeded { Status::Ok } else { Status::Failed }.into();
        let update_publish_resources_status = Some(call::UpdatePublishResourcesStatus { uuid, status });
        self.call(Type::UpdatePublishResourcesStatus, Call { update_publish_resources_status, ..Default::default() })
    }

    fn take(&mut self, notice: Notice) -> Result<Option<ProviderEvent>, Error> {
        match notice {
            Notice::Subscribed(id, line) => {
                self.subscription = Some((id.clone(), line));
                Ok(Some(ProviderEvent::Subscribed(id)))
            }
            Notice::Event(event) => Ok(self.hear(*event)),
            Notice::Disconnected(reason) => {
                self.subscription = None;
                Ok(Some(ProviderEvent::Disconnected { reason }))
            }
            Notice::Ended(error) => {
                self.subscription = None;
                Err(error)
            }
        }
    }

    fn hear(&mut self, event: Event) -> Option<ProviderEvent> {
        for uuid in event.reconcile_operations.into_iter().flat_map(|asked| asked.operation_uuids) {
            if !self.operations.contains_key(&uuid.value) {
                self.drop_operation(v1::Operation { uuid, ..Default::default() }, "The provider has never received it");
            }
        }
        if let Some(request) = event.apply_operation {
            return self.apply(request);
        }
        if let Some(request) = event.publish_resources {
            return Some(ProviderEvent::Publish { uuid: request.uuid, resources: request.resources });
        }
        let heard = event.acknowledge_operation_status?;
        let uuid = &heard.operation_uuid.value;
        if !self.operations.get_mut(uuid)?.acknowledge(&heard.status_uuid)? {
            self.send_status(uuid);
            return None;
        }
        let ended = self.operations.remove(uuid)?;
        (!ended.is_hidden).then_some(ProviderEvent::Acknowledged(heard.operation_uuid))
    }

    fn apply(&mut self, request: ApplyOperation) -> Option<ProviderEvent> {
        let ApplyOperation { framework_id, info, operation_uuid: uuid, resource_version_uuid } = request;
        let state = OperationState::OperationPending.into();
        let latest_status = v1::OperationStatus { state, operation_id: info.id.clone(), ..Default::default() };
        let operation = v1::Operation { framework_id, info, uuid, latest_status, ..Default::default() };
        if self.operations.contains_key(&operation.uuid.value) {
            return None;
        }
        if self.version != Some(resource_version_uuid) {
            self.drop_operation(operation, "The provider's resources have changed since they were offered");
            return None;
        }
        self.operations.insert(operation.uuid.value.clone(), Open::new(operation.clone()));
        Some(ProviderEvent::Apply(operation.into()))
    }

    /// Nothing need be stored: if this is lost, the agent asks again after the next state.
    fn drop_operation(&mut self, mut operation: v1::Operation, cause: &str) {
        add_status(&mut operation, OperationState::OperationDropped, Some(cause.into()), Vec::new());
        let uuid = operation.uuid.value.clone();
        self.update_operation(operation);
        self.operations.entry(uuid).and_modify(|open| open.is_hidden = true);
    }

    fn send_statuses(&mut self, is_chosen: impl Fn(&Open) -> bool) {
        let chosen = self.operations.iter().filter(|(_, open)| is_chosen(open)).map(|(uuid, _)| uuid.clone());
        chosen.collect::<Vec<_>>().iter().for_each(|uuid| self.send_status(uuid));
    }

    fn send_status(&mut self, operation: &[u8]) {
        if let Some(mut update) = self.operations.get_mut(operation).and_then(Open::next_update) {
            for status in update.latest_status.iter_mut().chain([&mut update.status]) {
                status.resource_provider_id = self.subscription.as_ref().map(|(id, _)| id.clone());
            }
            self.call(
                Type::UpdateOperationStatus,
                Call { update_operation_status: Some(update), ..Default::default() },
            );
        }
    }

    fn call(&self, kind: Type, call: Call) -> Verdict {
        let Some((id, line)) = &self.subscription else { return Verdict::known(Err(Error::Disconnected)) };
        let call = Call { r#type: Some(kind.into()), resource_provider_id: Some(id.clone()), ..call };
        line.send(kind.as_str_name(), &call, |verdict| verdict)
    }
}

impl Drop for ResourceProviderDriver {
    fn drop(&mut self) {
        self.session.abort();
    }
}
