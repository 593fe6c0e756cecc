//! The operations that are pending, or whose end awaits its acknowledgement. Agents own them, and this is a mirror.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use mesolith_allocator::Holding;
use mesolith_model::{AgentId, FrameworkId, Invalid, Operation, OperationStateExt, Resources, Role};
use mesolith_wire::v1;
use uuid::Uuid;

/// Holds the source of an operation that names no framework.
const NOBODY: &str = "operator";
/// A provider can send any number of statuses that are not terminal.
const LONGEST_HISTORY: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Tracked {
    pub uuid: Uuid,
    pub framework: Option<FrameworkId>,
    pub wire: Arc<v1::Operation>,
    /// What a pending CREATE_DISK or DESTROY_DISK consumes.
    source: Option<Holding>,
    /// Its provider has the source, and so nobody else may.
    withholds: bool,
}

impl Tracked {
    pub fn parse(wire: v1::Operation) -> Result<Self, Invalid> {
        let uuid =
            Uuid::from_slice(&wire.uuid.value).map_err(|_| Invalid("an operation's uuid is malformed".into()))?;
        let framework = wire.framework_id.as_ref().map(|id| FrameworkId::parse(&id.value)).transpose()?;
        let source = source(&wire, framework.as_ref()).filter(|_| !wire.latest_status.state().is_terminal());
        Ok(Self { uuid, framework, wire: wire.into(), withholds: source.is_some(), source })
    }

    /// The framework that wants its statuses, and the id that it knows it by.
    pub fn name(&self) -> Option<(&FrameworkId, &str)> {
        Some((self.framework.as_ref()?, &self.wire.info.id.as_ref()?.value))
    }

    pub fn provider(&self) -> Option<&str> {
        self.wire.latest_status.resource_provider_id.as_ref().map(|id| id.value.as_str())
    }

    pub fn has_ended(&self) -> bool {
        self.wire.latest_status.state().is_terminal()
    }

    pub fn holding(&self) -> Option<&Holding> {
        self.source.as_ref().filter(|_| self.withholds)
    }

    /// A status with all the ids that the master knows.
    pub fn complete(&self, agent: &AgentId, status: v1::OperationStatus) -> v1::OperationStatus {
        v1::OperationStatus {
            operation_id: self.wire.info.id.clone(),
            agent_id: Some(agent.to_wire()),
            resource_provider_id: self.wire.latest_status.resource_provider_id.clone(),
            ..status
        }
    }

    /// Takes a status that is on its way to the framework, and the newest one. An end stays.
    pub fn advance(&mut self, status: &v1::OperationStatus, latest: v1::OperationStatus) {
        let has_ended = self.has_ended();
        let wire = Arc::make_mut(&mut self.wire);
        if wire.statuses.last() != Some(status) {
            wire.statuses.truncate(LONGEST_HISTORY - 1);
            wire.statuses.push(status.clone());
        }
        if !has_ended {
            wire.latest_status = latest;
        }
        if self.has_ended() {
            self.source = None;
        }
    }

    /// Whether acknowledging this uuid is the last that has to be done.
    pub fn ends_with(&self, uuid: &[u8]) -> bool {
        let mut statuses = self.wire.statuses.iter().chain([&self.wire.latest_status]);
        self.has_ended()
            && statuses.any(|own| own.state().is_terminal() && own.uuid.as_ref().is_some_and(|own| own.value == uuid))
    }
}

fn source(wire: &v1::Operation, framework: Option<&FrameworkId>) -> Option<Holding> {
    let (create, destroy) = (wire.info.create_disk.as_ref(), wire.info.destroy_disk.as_ref());
    let stated = create.map(|own| &own.source).or(destroy.map(|own| &own.source))?;
    let operation = Operation::parse(&wire.info).ok().filter(|own| !own.is_speculative())?;
    Some(Holding {
        framework: framework.cloned().or_else(|| FrameworkId::parse(NOBODY).ok())?,
        role: Role::parse(stated.allocation_info.as_ref().and_then(|own| own.role.as_deref()).unwrap_or("*")).ok()?,
        resources: operation.conversion.consumed,
    })
}

/// They stay while their agent is unreachable.
#[derive(Debug, Default)]
pub(super) struct Operations {
    by_agent: BTreeMap<AgentId, BTreeMap<Uuid, Tracked>>,
    /// An id can be in two places if it was used again while a new master had not heard of the first.
    by_name: BTreeMap<FrameworkId, BTreeMap<String, BTreeSet<(AgentId, Uuid)>>>,
}

impl Operations {
    pub fn insert(&mut self, agent: &AgentId, operation: Tracked) {
        self.remove(agent, operation.uuid);
        if let Some((framework, id)) = operation.name() {
            let places = self.by_name.entry(framework.clone()).or_default().entry(id.into()).or_default();
            places.insert((agent.clone(), operation.uuid));
        }
        self.by_agent.entry(agent.clone()).or_default().insert(operation.uuid, operation);
    }

    pub fn remove(&mut self, agent: &AgentId, uuid: Uuid) -> Option<Tracked> {
        let own = self.by_agent.get_mut(agent)?;
        let operation = own.remove(&uuid)?;
        if own.is_empty() {
            self.by_agent.remove(agent);
        }
        if let Some((framework, id)) = operation.name()
            && let Some(names) = self.by_name.get_mut(framework)
        {
            names.get_mut(id).into_iter().for_each(|places| _ = places.remove(&(agent.clone(), uuid)));
            if names.get(id).is_some_and(BTreeSet::is_empty) {
                names.remove(id);
            }
            if names.is_empty() {
                self.by_name.remove(framework);
            }
        }
        Some(operation)
    }

    pub fn get_mut(&mut self, agent: &AgentId, uuid: Uuid) -> Option<&mut Tracked> {
        self.by_agent.get_mut(agent)?.get_mut(&uuid)
    }

    pub fn all(&self) -> impl Iterator<Item = (&AgentId, &Tracked)> {
        self.by_agent.iter().flat_map(|(agent, own)| own.values().map(move |operation| (agent, operation)))
    }

    pub fn on(&self, agent: &AgentId) -> impl Iterator<Item = &Tracked> + use<'_> {
        self.by_agent.get(agent).into_iter().flat_map(BTreeMap::values)
    }

    pub fn count_on(&self, agent: &AgentId) -> usize {
        self.by_agent.get(agent).map_or(0, BTreeMap::len)
    }

    pub fn named(&self, framework: &FrameworkId, id: &str) -> impl Iterator<Item = (&AgentId, &Tracked)> + use<'_> {
        let places = self.by_name.get(framework).and_then(|names| names.get(id)).into_iter().flatten();
        places.map(|(agent, uuid)| (agent, &self.by_agent[agent][uuid]))
    }

    pub fn of(&self, framework: &FrameworkId) -> impl Iterator<Item = (&AgentId, &Tracked)> + use<'_> {
        let places = self.by_name.get(framework).into_iter().flat_map(BTreeMap::values).flatten();
        places.map(|(agent, uuid)| (agent, &self.by_agent[agent][uuid]))
    }

    /// Has each pending operation withhold its source, if the agent has that.
    pub fn withhold_sources(&mut self, agent: &AgentId, declared: &Resources) {
        let mut left = None;
        for operation in self.by_agent.get_mut(agent).into_iter().flat_map(BTreeMap::values_mut) {
            let Some(source) = &operation.source else { continue };
            operation.withholds = left.get_or_insert_with(|| declared.clone()).take(&source.resources);
        }
    }

    pub fn assert_consistent(&self) {
        let indexed = self.by_name.keys().flat_map(|framework| self.of(framework)).count();
        assert_eq!(indexed, self.all().filter(|(_, operation)| operation.name().is_some()).count());
    }
}
