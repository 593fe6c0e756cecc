//! Operations on reservations and volumes, by a framework on its offers or by an operator.

use std::sync::Arc;

use mesolith_allocator::{Change, Holding};
use mesolith_model::{
    AgentId, CallError, Conversion, FrameworkId, Invalid, Operation, Resources, TaskStateExt, quoted,
};
use mesolith_runtime::Time;
use mesolith_wire::link::to_agent::Message;
use tracing::info;

use super::{Effect, Master, accept::Pool, agent::Occupant, launch::shortfall};

impl Master {
    /// Carries out an operator's operation, rescinding the offers that are in its way, or changes nothing.
    pub fn operate(&mut self, agent: &str, operation: &Operation, now: Time) -> Result<(), CallError> {
        self.now = now;
        let entry =
            self.agents.get(agent).ok_or_else(|| CallError::invalid(format!("there is no agent {}", quoted(agent))))?;
        let (id, conversion) = (entry.facts.id.clone(), &operation.conversion);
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
        self.convert_free(&id, conversion, None);
        self.reset_allocator(&id, None);
        Ok(())
    }

    pub(super) fn operate_on_offer(&mut self, pool: &mut Pool, operation: &Operation) -> Result<(), Invalid> {
        let (Holding { framework, role, .. }, conversion) = (&pool.holding, &operation.conversion);
        operation.check_for(&self.frameworks[framework].spec, role)?;
        operation.check_on(&self.agents[&pool.agent].facts.total)?;
        self.check_shared(pool, &conversion.consumed.shared())?;
        self.check_unused(&pool.agent, conversion)?;
        let (own, left) = (exclusive(conversion), &mut pool.holding.resources);
        if !own.apply(left) {
            return Err(shortfall("it needs", &own.consumed, left));
        }
        pool.shared += &conversion.produced.shared();
        self.convert(&pool.agent, conversion, Some(&pool.holding.framework));
        Ok(())
    }

    /// What is free or on offer.
    pub(super) fn within_reach(&self, agent: &AgentId) -> Resources {
        let agent = &self.agents[agent];
        agent.offers.iter().map(|id| &self.offers[id].holding.resources).chain([&agent.free]).sum()
    }

    /// Converts resources that are free or on offer. The caller must then reset the allocator.
    pub(super) fn convert_free(&mut self, id: &AgentId, conversion: &Conversion, caller: Option<&FrameworkId>) {
        let own = exclusive(conversion);
        for offer in self.agents[id].offers.clone() {
            let lacking = own.consumed.without(&self.agents[id].free);
            if lacking.without(&self.offers[&offer].holding.resources) != lacking {
                self.rescind(&offer);
            }
        }
        assert!(self.agents.get_mut(id).is_some_and(|agent| own.apply(&mut agent.free)), "{} is in use", own.consumed);
        self.convert(id, conversion, caller);
    }

    /// Changes the agent's total and its ledger, here and on the agent.
    fn convert(&mut self, id: &AgentId, conversion: &Conversion, caller: Option<&FrameworkId>) {
        let Conversion { consumed, produced } = conversion;
        info!(agent = %id, framework = caller.map(FrameworkId::as_str), from = %quoted(&consumed.to_string()), to = %quoted(&produced.to_string()), "converting resources");
        let shared = consumed.shared();
        let shares_it = |offer: &&_| shared.without(&self.offers[*offer].shared) != shared;
        for offer in self.agents[id].offers.iter().filter(shares_it).cloned().collect::<Vec<_>>() {
            self.rescind(&offer);
        }
        let Some(agent) = self.agents.get_mut(id) else { return };
        let facts = Arc::make_mut(&mut agent.facts);
        assert!(conversion.apply(&mut facts.total), "the agent {id} does not have {consumed}");
        facts.ledger.record(conversion, caller, self.now.as_nanos());
        facts.described.take();
        self.watch_claims(id);

        self.order(id, Message::Convert(conversion.to_wire(caller, self.now.as_nanos())));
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
