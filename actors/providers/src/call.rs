//! The calls of a provider, checked as far as that needs no state.

use std::collections::BTreeSet;

use mesolith_model::{
    Amount, FrameworkId, Invalid, Operation, OperationId, ResourceProviderId, Resources, call_type, quoted,
};
use mesolith_wire::v1::{
    self, OperationState, OperationStatus,
    resource_provider::call::{self, Type, update_publish_resources_status::Status as Published},
};
use prost::Message;
use uuid::Uuid;

const LONGEST_NAME: usize = 255;
const LARGEST_INFO: usize = 16 << 10;
const LARGEST_RESOURCES: usize = 1 << 20;
const LARGEST_RESULT: usize = 8 << 10;
/// A longer message is cut, since refusing it would leave its operation pending.
const LONGEST_MESSAGE: usize = 4 << 10;

/// What is posted to `/api/v1/resource_provider`.
#[derive(Clone, Debug)]
pub enum Incoming {
    /// Opens a stream.
    Subscribe(Subscription),
    /// Any other call, and whose it is.
    Call(ResourceProviderId, Call),
}

/// A SUBSCRIBE.
#[derive(Clone, Debug)]
pub struct Subscription {
    pub(crate) id: Option<ResourceProviderId>,
    pub(crate) info: Box<v1::ResourceProviderInfo>,
    pub(crate) principal: Option<String>,
}

/// A call of a subscribed provider.
#[derive(Clone, Debug)]
pub struct Call(pub(crate) Kind);

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    State(State),
    Status(Box<News>),
    Published { request: Uuid, succeeded: bool },
}

#[derive(Clone, Debug)]
pub(crate) struct State {
    pub version: Uuid,
    pub total: Resources,
    pub bytes: usize,
    pub operations: Vec<Listed>,
}

/// An operation in a state.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    /// Its statuses have moved to `news`.
    pub wire: v1::Operation,
    pub checked: Operation,
    pub news: News,
}

/// What a provider says about one operation.
#[derive(Clone, Debug)]
pub(crate) struct News {
    pub operation: Uuid,
    /// The oldest first.
    pub statuses: Vec<OperationStatus>,
    pub latest: Option<OperationStatus>,
}

impl Incoming {
    /// Checks a call.
    pub fn parse(wire: v1::resource_provider::Call) -> Result<Self, Invalid> {
        let kind: Type = call_type(wire.r#type)?;
        let name = kind.as_str_name();
        let missing = |field: &str| Invalid(format!("a call of type {name} needs the field '{field}'"));
        let no_payload = || missing(&name.to_lowercase());
        let id = || match &wire.resource_provider_id {
            Some(id) => ResourceProviderId::parse(&id.value).map_err(|fault| fault.within("resource_provider_id")),
            None => Err(missing("resource_provider_id")),
        };
        let call = match kind {
            Type::Unknown => return Err(Invalid("'type' is no type of call that this API has".into())),
            Type::Subscribe => return subscription(wire.subscribe.ok_or_else(no_payload)?).map(Self::Subscribe),
            Type::UpdateState => Kind::State(state(wire.update_state.ok_or_else(no_payload)?, &id()?)?),
            Type::UpdateOperationStatus => {
                let update = wire.update_operation_status.ok_or_else(no_payload)?;
                let operation = uuid("operation_uuid", &update.operation_uuid)?;
                Kind::Status(news(operation, vec![update.status], update.latest_status, &id()?)?.into())
            }
            Type::UpdatePublishResourcesStatus => {
                published(&wire.update_publish_resources_status.ok_or_else(no_payload)?)?
            }
        };
        Ok(Self::Call(id()?, Call(call)))
    }
}

pub(crate) fn uuid(field: &str, wire: &v1::Uuid) -> Result<Uuid, Invalid> {
    let found = wire.value.len();
    Uuid::from_slice(&wire.value)
        .map_err(|_| Invalid(format!("{field}: expected 16 bytes (in JSON, as base64), found {found}")))
}

pub(crate) fn wire_uuid(uuid: Uuid) -> v1::Uuid {
    v1::Uuid { value: uuid.into() }
}

fn subscription(wire: call::Subscribe) -> Result<Subscription, Invalid> {
    let info = Box::new(wire.resource_provider_info);
    for (field, text) in [("type", &info.r#type), ("name", &info.name)] {
        if text.is_empty() || text.len() > LONGEST_NAME || text.contains(char::is_control) {
            let rule = format!("must have 1 to {LONGEST_NAME} bytes and no control characters");
            return Err(Invalid(format!("resource_provider_info.{field}: {} {rule}", quoted(text))));
        }
    }
    if info.encoded_len() > LARGEST_INFO {
        return Err(Invalid(format!("'resource_provider_info' may take at most {LARGEST_INFO} bytes")));
    }
    let id = info.id.as_ref().map(|id| ResourceProviderId::parse(&id.value)).transpose();
    Ok(Subscription { id: id.map_err(|fault| fault.within("resource_provider_info.id"))?, info, principal: None })
}

fn published(wire: &call::UpdatePublishResourcesStatus) -> Result<Kind, Invalid> {
    match wire.status() {
        Published::Unknown => Err(Invalid("'status' must be OK or FAILED".into())),
        status => Ok(Kind::Published { request: uuid("uuid", &wire.uuid)?, succeeded: status == Published::Ok }),
    }
}

fn state(wire: call::UpdateState, provider: &ResourceProviderId) -> Result<State, Invalid> {
    let version = uuid("resource_version_uuid", &wire.resource_version_uuid)?;
    let (total, bytes) =
        resources(&wire.resources, provider, LARGEST_RESOURCES).map_err(|fault| fault.within("resources"))?;
    let mut seen = BTreeSet::new();
    let read = |(index, wire)| {
        let once = |own: Listed| {
            if seen.insert(own.news.operation) { Ok(own) } else { Err(Invalid("its uuid occurs twice".into())) }
        };
        listed(wire, provider).and_then(once).map_err(|fault| fault.within(format!("operations[{index}]")))
    };
    let operations = wire.operations.into_iter().enumerate().map(read).collect::<Result<_, _>>()?;
    Ok(State { version, total, bytes, operations })
}

/// The resources of one provider, and their encoded size.
fn resources(wire: &[v1::Resource], provider: &ResourceProviderId, most: usize) -> Result<(Resources, usize), Invalid> {
    let bytes = wire.iter().map(Message::encoded_len).sum();
    if bytes > most {
        return Err(Invalid(format!("they take {bytes} bytes, and may take at most {most}")));
    }
    let (total, mut volumes) = (Resources::from_wire(wire)?, BTreeSet::new());
    for resource in total.iter() {
        if resource.provider() != Some(provider.as_str()) {
            return Err(Invalid(format!("{resource}: its 'provider_id' must be that of the caller, {provider}")));
        }
        let is_named = resource.disk().and_then(|disk| disk.source.as_ref()).is_some_and(|source| source.id.is_some());
        let is_repeated = matches!(resource.amount(), Amount::Whole { copies: 2.., .. });
        let volume = resource.volume_id().map(|id| (resource.role(), id));
        if is_repeated && (is_named || volume.is_some()) || volume.is_some_and(|volume| !volumes.insert(volume)) {
            return Err(Invalid(format!("{resource}: the same disk or volume occurs twice")));
        }
        if resource.volume_id().is_some() && resource.role().is_none() {
            return Err(Invalid(format!("{resource}: a volume must lie on reserved disk")));
        }
        // The id names a folder, as the id of an operation's volume does.
        resource
            .volume_id()
            .map(OperationId::parse)
            .transpose()
            .map_err(|fault| fault.within("disk.persistence.id"))?;
    }
    Ok((total, bytes))
}

fn listed(mut wire: v1::Operation, provider: &ResourceProviderId) -> Result<Listed, Invalid> {
    let (operation, checked) = (uuid("uuid", &wire.uuid)?, Operation::parse(&wire.info)?);
    if checked.conversion.provider() != Some(provider.as_str()) {
        return Err(Invalid(format!("its resources must be those of the caller, {provider}")));
    }
    let framework = wire.framework_id.as_ref().map(|id| FrameworkId::parse(&id.value)).transpose();
    framework.map_err(|fault| fault.within("framework_id"))?;
    let id = wire.info.id.as_ref().map(|id| OperationId::parse(&id.value)).transpose();
    id.map_err(|fault| fault.within("info.id"))?;
    let latest = std::mem::replace(&mut wire.latest_status, pending());
    let news = news(operation, std::mem::take(&mut wire.statuses), Some(latest), provider)?;
    Ok(Listed { wire, checked, news })
}

fn pending() -> OperationStatus {
    OperationStatus { state: OperationState::OperationPending.into(), ..Default::default() }
}

fn news(
    operation: Uuid,
    mut statuses: Vec<OperationStatus>,
    mut latest: Option<OperationStatus>,
    provider: &ResourceProviderId,
) -> Result<News, Invalid> {
    statuses.iter_mut().try_for_each(|own| check_status(own, provider)).map_err(|fault| fault.within("status"))?;
    latest.iter_mut().try_for_each(|own| check_status(own, provider)).map_err(|fault| fault.within("latest_status"))?;
    Ok(News { operation, statuses, latest })
}

fn check_status(status: &mut OperationStatus, provider: &ResourceProviderId) -> Result<(), Invalid> {
    use OperationState::*;
    if let state @ (OperationUnsupported | OperationUnreachable | OperationGoneByOperator | OperationUnknown) =
        status.state()
    {
        return Err(Invalid(format!("a provider cannot report {}", state.as_str_name())));
    }
    if status.resource_provider_id.as_ref().is_some_and(|id| id.value != provider.as_str()) {
        return Err(Invalid(format!("'resource_provider_id' must be that of the caller, {provider}")));
    }
    status.uuid.as_ref().map(|own| uuid("uuid", own)).transpose()?;
    resources(&status.converted_resources, provider, LARGEST_RESULT)
        .map_err(|fault| fault.within("converted_resources"))?;
    if let Some(message) = status.message.as_mut().filter(|message| message.len() > LONGEST_MESSAGE) {
        message.truncate((0..=LONGEST_MESSAGE).rfind(|end| message.is_char_boundary(*end)).unwrap_or(0));
    }
    Ok(())
}
