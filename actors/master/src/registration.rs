//! What an agent states when it opens its link, checked.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
};

use mesolith_access::Caller;
use mesolith_model::{
    AgentId, Attributes, Domain, ExecutorSpec, Framework, FrameworkId, Invalid, Ledger, Node, ResourceProviderId,
    Resources, Role, Run, Task, TaskStateExt, link::PROTOCOL,
};
use mesolith_wire::{link, v1};

use crate::{demands, state::tracked::Tracked};

/// An agent, with all that it holds. What its tasks and executors use fits its resources.
#[derive(Clone, Debug)]
pub struct Registration {
    pub(crate) id: Option<AgentId>,
    /// Who has authenticated on its link.
    pub(crate) principal: Option<String>,
    pub(crate) node: Node,
    pub(crate) revision: u32,
    pub(crate) speaks_tls: bool,
    /// What its flags say.
    pub(crate) stated: Resources,
    /// Without what its providers add.
    pub(crate) total: Resources,
    pub(crate) ledger: Ledger,
    pub(crate) attributes: Attributes,
    pub(crate) domain: Option<Domain>,
    pub(crate) frameworks: BTreeMap<FrameworkId, Framework>,
    pub(crate) tasks: Vec<Task>,
    pub(crate) executors: Vec<HeldExecutor>,
    /// The tasks and executors that it is ending already.
    pub(crate) abandoned: BTreeSet<Run>,
    pub(crate) providers: Vec<ProviderAccount>,
    pub(crate) operations: Vec<Tracked>,
}

/// What an agent states of one connected provider.
#[derive(Clone, Debug)]
pub(crate) struct ProviderAccount {
    pub id: ResourceProviderId,
    pub info: v1::ResourceProviderInfo,
    pub epoch: u64,
    pub total: Resources,
    pub ledger: Ledger,
    pub operations: Vec<Tracked>,
}

impl ProviderAccount {
    pub fn parse(
        link::ProviderState { info, epoch, estate, operations }: link::ProviderState,
    ) -> Result<Self, Invalid> {
        let id = ResourceProviderId::parse(info.id.as_ref().map_or("", |id| &id.value))?;
        let total = Resources::from_wire(&estate.total)?;
        if total.iter().any(|resource| resource.provider() != Some(id.as_str())) {
            return Err(Invalid(format!("the resource provider {id} has resources that are not its own")));
        }
        let operations = operations.into_iter().map(Tracked::parse).collect::<Result<_, _>>()?;
        Ok(Self { ledger: Ledger::from_wire(&estate.ledger, &total)?, id, info, epoch, total, operations })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct HeldExecutor {
    pub run: Run,
    pub framework: FrameworkId,
    pub role: Role,
    pub spec: ExecutorSpec,
}

impl Registration {
    /// Checks the first message of a link.
    pub fn parse(wire: link::Register) -> Result<Self, Invalid> {
        if wire.protocol != PROTOCOL {
            let theirs = wire.protocol;
            return Err(Invalid(format!("the agent speaks version {theirs} of the link, and this master {PROTOCOL}")));
        }
        let tasks = wire.tasks.iter().filter(|held| held.abandoned()).map(|held| Run(held.run));
        let executors = wire.executors.iter().filter(|held| held.abandoned()).map(|held| Run(held.run));
        let task = |held: link::HeldTask| Task::from_wire(held.task, Run(held.run));
        let (stated, revision) = (Resources::from_wire(&wire.info.resources)?, wire.revision());
        let total = wire.estate.as_ref().map_or(Ok(stated.clone()), |estate| Resources::from_wire(&estate.total))?;
        let mut registration = Self {
            principal: None,
            abandoned: tasks.chain(executors).collect(),
            id: wire.info.id.map(|id| AgentId::parse(&id.value)).transpose()?,
            node: node(wire.info.hostname, &wire.address)?,
            ledger: Ledger::from_wire(&wire.estate.unwrap_or_default().ledger, &total)?,
            total,
            stated,
            revision,
            speaks_tls: wire.speaks_tls == Some(true),
            providers: wire.providers.into_iter().map(ProviderAccount::parse).collect::<Result<_, _>>()?,
            operations: wire.operations.into_iter().map(Tracked::parse).collect::<Result<_, _>>()?,
            attributes: Attributes::from_wire(wire.info.attributes)?,
            domain: wire.info.domain.and_then(Domain::from_wire),
            frameworks: wire.frameworks.into_iter().map(framework).collect::<Result<_, _>>()?,
            tasks: wire.tasks.into_iter().map(task).collect::<Result<_, _>>()?,
            executors: wire.executors.into_iter().map(executor).collect::<Result<_, _>>()?,
        };
        registration.check()?;
        registration.share_ids();
        Ok(registration)
    }

    /// Checks it against what the ACLs allow the caller that has opened the link.
    pub(crate) fn sent_by(self, caller: &Caller) -> Result<Self, Invalid> {
        demands::permit_agent(caller, &self).map_err(|denied| Invalid(denied.0))?;
        Ok(Self { principal: caller.principal().map(String::from), ..self })
    }

    /// Each task has come with its own copies, and is kept for long.
    fn share_ids(&mut self) {
        let mut last_role = Role::any();
        for task in &mut self.tasks {
            self.id.iter().for_each(|id| task.agent_id = id.clone());
            self.frameworks
                .get_key_value(&task.framework_id)
                .into_iter()
                .for_each(|(id, _)| task.framework_id = id.clone());
            match task.role == last_role {
                true => task.role = last_role.clone(),
                false => last_role = task.role.clone(),
            }
        }
    }

    fn check(&self) -> Result<(), Invalid> {
        let nothing = Resources::default();
        let tasks = self.tasks.iter().map(|task| {
            let resources = if task.state.is_terminal() { &nothing } else { &task.resources };
            (task.run, &task.framework_id, resources, Some(&task.agent_id) == self.id.as_ref())
        });
        let executors = self.executors.iter().map(|held| (held.run, &held.framework, &held.spec.resources, true));
        let (mut free, mut runs) = (self.total.clone(), BTreeSet::new());
        for (run, framework, resources, is_here) in tasks.chain(executors) {
            if !is_here || !runs.insert(run) || !self.frameworks.contains_key(framework) {
                return Err(Invalid(format!("the agent's account of what it runs for {framework} contradicts itself")));
            }
            // A provider may be away, and its resources with it.
            if !free.take(&resources.filter(|own| own.provider().is_none() && !own.is_shared())) {
                return Err(Invalid(format!("the agent's tasks use more than its resources, {}", self.total)));
            }
        }
        Ok(())
    }
}

pub(crate) fn node(hostname: String, address: &v1::Address) -> Result<Node, Invalid> {
    match (address.ip().parse(), u16::try_from(address.port)) {
        (Ok(ip), Ok(port)) => Ok(Node { hostname, address: SocketAddr::new(ip, port) }),
        _ => Err(Invalid("the agent's address is not an IP address and a port".into())),
    }
}

fn framework(info: v1::FrameworkInfo) -> Result<(FrameworkId, Framework), Invalid> {
    let framework = Framework::parse(info)?;
    let id = framework.id().cloned().ok_or_else(|| Invalid("the agent names a framework without an id".into()))?;
    Ok((id, framework))
}

fn executor(held: link::HeldExecutor) -> Result<HeldExecutor, Invalid> {
    let framework = FrameworkId::parse(held.info.framework_id.as_ref().map_or("", |id| &id.value))?;
    let spec = ExecutorSpec::parse(held.info, framework.as_str())?;
    Ok(HeldExecutor { run: Run(held.run), role: Role::parse(&held.role)?, framework, spec })
}
