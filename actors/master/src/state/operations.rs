//! Operations on reservations, volumes and disks, by a framework on its offers or by an operator.

use mesolith_access::Caller;
use mesolith_allocator::{Change, Holding};
use mesolith_model::{
    AgentId, CallError, Conversion, FrameworkId, Invalid, Operation, Resources, Role, TaskStateExt, quoted,
};
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{self, to_agent::Message},
    v1::{self, OperationState},
};
use tracing::{info, warn};

use super::{Effect, Master, accept::Pool, agent::Occupant, launch::shortfall, tracked::Tracked};
use crate::demands;

/// How many operations on one agent may be pending or await an acknowledgement. Its Register must hold them all.
const MOST_TRACKED: usize = 10_000;
/// Odd, so that serials become uuids that differ, and that do not look like the master's id.
const SCATTER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;

/// Who asks for an operation. An operator is neither a framework nor in a role.
#[derive(Clone, Copy, Default)]
pub(super) struct Author<'a> {
    pub principal: Option<&'a str>,
    pub framework: Option<&'a FrameworkId>,
    pub role: Option<&'a Role>,
}

impl Master {
    /// [`operate_as`](Self::operate_as) an operator who may do everything.
    pub fn operate(&mut self, agent: &str, operation: &Operation, now: Time) -> Result<(), CallError> {
        self.operate_as(&Caller::default(), agent, operation, now)
    }

    /// Carries out an operator's operation, rescinding the offers that are in its way, or changes nothing.
    pub fn operate_as(
        &mut self,
        caller: &Caller,
        agent: &str,
        operation: &Operation,
        now: Time,
    ) -> Result<(), CallError> {
        self.now = now;
        let entry =
            self.agents.get(agent).ok_or_else(|| CallError::invalid(format!("there is no agent {}", quoted(agent))))?;
        let (id, conversion) = (entry.facts.id.clone(), &operation.conversion);
        if !operation.is_speculative() || operation.info.id.is_some() {
            return Err(CallError::invalid(
                "only a framework can create or destroy a disk, or give an operation an id",
            ));
        }
        operation.check_principal(caller.principal(), "caller").inspect_err(|fault| {
            warn!(principal = caller.principal(), %fault, "refused an operation");
        })?;
        demands::permit_operation(caller, operation)?;
        operation.check_on(&entry.facts.total)?;
        self.check_unused(&id, conversion)?;
        if !entry.connected {
            return Err(CallError::Conflict(format!("the agent {id} is disconnected")));
        }
        let lacking = conversion.consumed.clone().exclusive().without(&self.within_reach(&id));
        if !lacking.is_empty() {
            let state = if entry.facts.total.contains(&conversion.consumed) {
                "is in use"
            } else {
                "is not there, or is in use"
            };
            return Err(CallError::Conflict(format!("on the agent {id}, {} {state}", quoted(&lacking.to_string()))));
        }
        self.check_trackable(&id, operation, None).map_err(|fault| CallError::Conflict(fault.0))?;
        self.convert_free(&id, operation, Author { principal: caller.principal(), ..Author::default() });
        self.reset_allocator(&id, None);
        Ok(())
    }

    pub(super) fn operate_on_offer(&mut self, pool: &mut Pool, operation: &Operation) -> Result<(), Invalid> {
        let (Holding { framework, role, .. }, conversion) = (&pool.holding, &operation.conversion);
        operation.check_for(&self.frameworks[framework].spec, role)?;
        let caller = self.caller_for(&self.frameworks[framework].spec);
        demands::permit_operation(&caller, operation).map_err(|denied| Invalid(denied.0))?;
        operation.check_on(&self.agents[&pool.agent].facts.total)?;
        self.check_trackable(&pool.agent, operation, Some(framework))?;
        self.check_shared(pool, &conversion.consumed.shared())?;
        self.check_unused(&pool.agent, conversion)?;
        let (own, left) = (exclusive(conversion), &mut pool.holding.resources);
        if !own.apply(left) {
            return Err(shortfall("it needs", &own.consumed, left));
        }
        pool.shared += &conversion.produced.shared();
        let (framework, role) = (Some(&pool.holding.framework), Some(&pool.holding.role));
        self.carry_out(&pool.agent, operation, Author { principal: caller.principal(), framework, role });
        Ok(())
    }

    fn check_trackable(
        &self,
        agent: &AgentId,
        operation: &Operation,
        framework: Option<&FrameworkId>,
    ) -> Result<(), Invalid> {
        let (entry, id) = (&self.agents[agent], operation.info.id.as_ref().map(|id| id.value.as_str()));
        entry.facts.check_provided(&operation.conversion)?;
        let is_taken = framework.zip(id).is_some_and(|(own, id)| self.operations.named(own, id).next().is_some());
        let fault = match id {
            None if operation.conversion.provider().is_none() => return Ok(()),
            Some(id) if is_taken => format!(
                "id: {} is taken by an earlier operation, which this error does not concern. It is free once that \
                 operation's end is acknowledged",
                quoted(id)
            ),
            _ if entry.revision == 0 => "id: feedback is not supported by the agent's version of Mesolith".into(),
            _ if self.operations.count_on(agent) >= MOST_TRACKED => {
                format!("{MOST_TRACKED} operations on this agent are pending or await their acknowledgement")
            }
            _ => return Ok(()),
        };
        Err(Invalid(fault))
    }

    /// What is free or on offer.
    pub(super) fn within_reach(&self, agent: &AgentId) -> Resources {
        let agent = &self.agents[agent];
        agent.offers.iter().map(|id| &self.offers[id].holding.resources).chain([&agent.free]).sum()
    }

    /// Converts resources that are free or on offer. The caller must then reset the allocator.
    pub(super) fn convert_free(&mut self, id: &AgentId, operation: &Operation, author: Author) {
        let own = exclusive(&operation.conversion);
        for offer in self.agents[id].offers.clone() {
            let lacking = own.consumed.without(&self.agents[id].free);
            if lacking.without(&self.offers[&offer].holding.resources) != lacking {
                self.rescind(&offer);
            }
        }
        assert!(self.agents.get_mut(id).is_some_and(|agent| own.apply(&mut agent.free)), "{} is in use", own.consumed);
        self.carry_out(id, operation, author);
    }

    /// Sends an operation whose resources the caller has accounted for to its agent.
    fn carry_out(&mut self, id: &AgentId, operation: &Operation, author: Author) {
        let conversion = &operation.conversion;
        info!(
            agent = %id,
            framework = author.framework.map(FrameworkId::as_str),
            principal = author.principal,
            operation = operation.kind.as_str_name(),
            from = %quoted(&conversion.consumed.to_string()),
            to = %quoted(&conversion.produced.to_string()),
            "converting resources"
        );
        let convert = operation.is_speculative().then(|| self.convert(id, conversion, author.framework));
        let provider = conversion.provider().map(|provider| self.agents[id].facts.providers[provider].epoch);
        let tracked = (provider.is_some() || operation.info.id.is_some()).then(|| self.track(id, operation, author));
        let order = match (provider, tracked) {
            (Some(epoch), Some(operation)) => Message::Apply(link::Apply { operation, epoch, convert }),
            (_, operation) => Message::Convert(link::Convert { operation, ..convert.unwrap_or_default() }),
        };
        if matches!(order, Message::Convert(link::Convert { operation: None, .. })) {
            self.counters.count_end(operation.kind, OperationState::OperationFinished);
        }
        self.order(id, order);
    }

    fn track(&mut self, agent: &AgentId, operation: &Operation, author: Author) -> v1::Operation {
        self.serials.operation += 1;
        let bits = self.id.as_u128() ^ u128::from(self.serials.operation).wrapping_mul(SCATTER);
        let uuid = uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid();
        let provider = operation.conversion.provider().map(|id| v1::ResourceProviderId { value: id.into() });
        let wire = v1::Operation {
            framework_id: author.framework.map(FrameworkId::to_wire),
            agent_id: Some(agent.to_wire()),
            info: operation.to_wire(author.role),
            latest_status: v1::OperationStatus {
                operation_id: operation.info.id.clone(),
                state: OperationState::OperationPending.into(),
                agent_id: Some(agent.to_wire()),
                resource_provider_id: provider,
                ..Default::default()
            },
            statuses: Vec::new(),
            uuid: v1::Uuid { value: uuid.into() },
        };
        self.operations.insert(agent, Tracked::parse(wire.clone()).expect("its ids are the master's own"));
        wire
    }

    /// Changes the agent's total and its ledger, and returns what changes them on the agent.
    fn convert(&mut self, id: &AgentId, conversion: &Conversion, caller: Option<&FrameworkId>) -> link::Convert {
        let consumed = &conversion.consumed;
        let shared = consumed.shared();
        let shares_it = |offer: &&_| shared.without(&self.offers[*offer].shared) != shared;
        for offer in self.agents[id].offers.iter().filter(shares_it).cloned().collect::<Vec<_>>() {
            self.rescind(&offer);
        }
        let now = self.now.as_nanos();
        self.amend_facts(id, |facts| {
            let provided = conversion.provider().and_then(|provider| facts.providers.get_mut(provider));
            for total in provided.map(|provider| &mut provider.total).into_iter().chain([&mut facts.total]) {
                assert!(conversion.apply(total), "the agent {id} does not have {consumed}");
            }
            facts.ledger.record(conversion, caller, now);
        });
        self.watch_claims(id);
        self.note_agent_changed(id);
        conversion.to_wire(caller, now)
    }

    /// Tells the allocator all about an agent anew, which voids its proposals in flight. `pool` is held besides.
    pub(super) fn reset_allocator(&mut self, id: &AgentId, pool: Option<&Holding>) {
        let mut held = self.holdings_on(&self.agents[id]);
        held.extend(pool.cloned());
        let Some(agent) = self.agents.get_mut(id) else { return };
        agent.generation += 1;
        let (generation, total) = (agent.generation, agent.facts.total.clone());
        self.effects.push(Effect::Allocator(Change::Reset { agent: agent.key, generation, total, held }));
    }

    /// Refuses to destroy a volume that a process may still be writing to.
    fn check_unused(&self, id: &AgentId, conversion: &Conversion) -> Result<(), Invalid> {
        let doomed: Resources = conversion.destroyed().cloned().collect();
        let is_user = |resources: &Resources| doomed.without(resources) != doomed;
        let user = |occupant: &Occupant| match occupant {
            Occupant::Task(framework, task) => {
                let record = &self.frameworks[framework].tasks[task].record;
                (!record.state.is_terminal() && is_user(&record.resources)).then(|| format!("the task {task}"))
            }
            Occupant::Executor(framework, executor) => {
                is_user(&self.frameworks[framework].executors[id][executor].spec.resources)
                    .then(|| format!("the executor {executor}"))
            }
            Occupant::Abandoned(holding) => is_user(&holding.resources).then(|| "a task that is being ended".into()),
        };
        match self.agents[id].runs.values().take_while(|_| !doomed.is_empty()).find_map(user) {
            Some(user) => Err(Invalid(format!("a volume among {} is in use by {user}", quoted(&doomed.to_string())))),
            None => Ok(()),
        }
    }
}

/// The part of a conversion that concerns what is free or held.
fn exclusive(Conversion { consumed, produced }: &Conversion) -> Conversion {
    Conversion { consumed: consumed.clone().exclusive(), produced: produced.clone().exclusive() }
}
