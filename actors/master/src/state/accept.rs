//! ACCEPT: merges offers into a pool, and spends that on tasks and operations, in order.

use std::time::Duration;

use mesolith_allocator::{Holding, Refusal};
use mesolith_hooks::Point;
use mesolith_model::{
    AgentId, FrameworkId, Invalid, Operation, Resources, quoted,
    scheduler::{Accept, Named, Rejected, Step},
};
use mesolith_wire::{
    link::{self, to_agent::Message},
    v1::{self, OperationState, TaskState, offer::operation::Type, task_status::Reason},
};
use tracing::warn;

use super::{
    Master,
    events::{self, Verdict},
    launch::named,
    offers::Offer,
    tally::OfferEvent,
};

/// The offers of one ACCEPT, merged, as its steps so far have left them.
#[derive(Debug)]
pub(super) struct Pool {
    pub agent: AgentId,
    pub holding: Holding,
    /// The shared volumes that came with them, which no task uses up.
    pub shared: Resources,
}

/// A step, and the hooks that have changed its task.
type Vetted = (Step, Vec<String>);

impl Master {
    pub(super) fn accept(&mut self, framework: &FrameworkId, Accept { offers, steps, refusal }: Accept) {
        match self.pool(framework, &offers) {
            Ok(pool) if self.hooks.points.has(Point::PreMasterLaunchTask) => {
                self.await_hooks(pool, self.screen(framework, steps), refusal);
            }
            Ok(pool) => self.spend(pool, steps.into_iter().map(|step| (step, Vec::new())), refusal),
            Err(fault) => self.drop_all(framework, steps, Reason::InvalidOffers, &fault.0),
        }
    }

    pub(super) fn spend(&mut self, mut pool: Pool, steps: impl Iterator<Item = Vetted>, duration: Duration) {
        let (framework, offered) = (pool.holding.framework.clone(), pool.holding.resources.clone());
        let (mut tasks, mut launched, mut operated) = (Vec::new(), false, false);
        let launcher = self.restricted_launcher(&framework);
        for (step, changed_by) in steps {
            let permit = launcher.as_ref().map_or(Ok(()), |caller| self.permit_step(caller, &framework, &step));
            let outcome = match step {
                _ if permit.is_err() => permit,
                Step::Launch(spec) => {
                    self.launch(&mut pool, *spec).map(|task| tasks.push(task)).map_err(|own| vec![own])
                }
                Step::Group(group) => {
                    launched |= self.send_tasks(&pool, &mut tasks);
                    let group = self.launch_group(&mut pool, group);
                    group.map(|group| launched |= self.send_launch(&pool, group, Type::LaunchGroup))
                }
                Step::Rejected(rejected) => Err(vec![rejected]),
                Step::Operate(kind, operation) => {
                    launched |= self.send_tasks(&pool, &mut tasks);
                    operated |= self.attempt(&mut pool, None, kind, operation);
                    Ok(())
                }
                Step::Follow(id, kind, operation) => {
                    launched |= self.send_tasks(&pool, &mut tasks);
                    operated |= self.attempt(&mut pool, Some(id), kind, operation);
                    Ok(())
                }
            };
            for Rejected { task, reason, fault } in outcome.err().unwrap_or_default() {
                let fault = match &changed_by[..] {
                    [] => fault,
                    hooks => fault.within(format!("after the changes of the hook {}", hooks.join(" and "))),
                };
                self.turn_down(&framework, task, Verdict::new(TaskState::TaskError, reason, fault.0));
            }
        }
        launched |= self.send_tasks(&pool, &mut tasks);

        if operated {
            self.reset_allocator(&pool.agent, Some(&pool.holding));
            // What the framework has just made is what it wants to see next, whatever its filter says.
            let made = pool.holding.resources.without(&offered);
            pool.holding.resources -= &made;
            self.release(&pool.agent, Holding { resources: made, ..pool.holding.clone() }, None);
        }
        self.release(&pool.agent, pool.holding, Some(Refusal { duration, launched: launched || operated }));
    }

    /// Returns whether the operation is carried out.
    fn attempt(
        &mut self,
        pool: &mut Pool,
        id: Option<String>,
        kind: Type,
        operation: Result<Operation, Invalid>,
    ) -> bool {
        let Err(fault) = operation.and_then(|operation| self.operate_on_offer(pool, &operation)) else {
            self.count_operation(&pool.holding.framework, kind);
            return true;
        };
        let state = OperationState::OperationError;
        self.refuse_operation(&pool.holding.framework, (id, kind), Some(&pool.agent), state, fault.0);
        false
    }

    fn count_operation(&mut self, framework: &FrameworkId, kind: Type) {
        self.frameworks.get_mut(framework).into_iter().for_each(|entry| entry.tally.operations[kind as usize] += 1);
    }

    /// Returns whether there were any.
    fn send_tasks(&mut self, pool: &Pool, tasks: &mut Vec<link::LaunchTask>) -> bool {
        !tasks.is_empty() && self.send_launch(pool, std::mem::take(tasks), Type::Launch)
    }

    fn send_launch(&mut self, pool: &Pool, tasks: Vec<link::LaunchTask>, kind: Type) -> bool {
        self.log_launch(&pool.holding.framework, &pool.agent, &tasks);
        let framework = self.frameworks[&pool.holding.framework].spec.info().clone();
        let launch = link::Launch { framework, role: pool.holding.role.as_str().into(), tasks };
        self.count_operation(&pool.holding.framework, kind);
        self.order(
            &pool.agent,
            if kind == Type::Launch { Message::Launch(launch) } else { Message::LaunchGroup(launch) },
        )
    }

    /// Ends the named offers of the framework in any case, so that it need not guess which of them still stand.
    fn pool(&mut self, framework: &FrameworkId, ids: &[String]) -> Result<Pool, Invalid> {
        let (mut offers, mut missing) = (Vec::new(), None);
        for id in ids {
            match self.withdraw_own(framework, id, OfferEvent::Accepted) {
                Some(offer) => offers.push(offer),
                None => missing = missing.or(Some(id)),
            }
        }
        let pool = match missing {
            Some(id) if offers.iter().any(|offer| offer.id.as_str() == id) => {
                Err(Invalid(format!("the offer {id} is named twice")))
            }
            Some(id) => Err(Invalid(format!(
                "the offer {} has been used, declined or rescinded, or was never made to this framework",
                quoted(id)
            ))),
            None => merge(&offers),
        };
        if pool.is_err() {
            offers.into_iter().for_each(|offer| self.release(&offer.agent, offer.holding, None));
        }
        pool
    }

    /// Tells a framework that none of these steps is carried out, through no fault of theirs.
    pub(super) fn drop_all(&mut self, framework: &FrameworkId, steps: Vec<Step>, reason: Reason, cause: &str) {
        let verdict = Verdict::new(self.frameworks[framework].spec.understood(TaskState::TaskDropped), reason, cause);
        let state = match reason {
            Reason::InvalidOffers => OperationState::OperationError,
            _ => OperationState::OperationDropped,
        };
        for step in steps {
            match step {
                Step::Launch(_) | Step::Group(_) => {
                    step.tasks().iter().for_each(|task| self.turn_down(framework, named(task), verdict.clone()));
                }
                Step::Rejected(rejected) => self.turn_down(framework, rejected.task, verdict.clone()),
                Step::Operate(kind, _) => self.refuse_operation(framework, (None, kind), None, state, cause.into()),
                Step::Follow(id, kind, _) => {
                    self.refuse_operation(framework, (Some(id), kind), None, state, cause.into())
                }
            }
        }
    }

    fn refuse_operation(
        &mut self,
        framework: &FrameworkId,
        (id, kind): (Option<String>, Type),
        agent: Option<&AgentId>,
        state: OperationState,
        cause: String,
    ) {
        warn!(%framework, operation = kind.as_str_name(), cause, "refused an operation");
        self.counters.count_end(kind, state);
        if let Some(value) = id {
            let status = v1::OperationStatus {
                operation_id: Some(v1::OperationId { value }),
                agent_id: agent.map(AgentId::to_wire),
                state: state.into(),
                message: Some(cause.clone()),
                ..Default::default()
            };
            self.notify(framework, events::operation_update(status));
        }
        self.note_refused_operation(framework, kind.as_str_name(), agent, cause);
    }

    pub(super) fn turn_down(&mut self, framework: &FrameworkId, task: Named, verdict: Verdict) {
        warn!(%framework, task = %quoted(&task.task), cause = verdict.message, "refused to launch a task");
        let agent = task.agent.as_deref().and_then(|agent| AgentId::parse(agent).ok());
        let cause = format!("task {}: {}", quoted(&task.task), verdict.message);
        let is_group = matches!(verdict.reason, Reason::TaskGroupInvalid | Reason::TaskGroupUnauthorized);
        self.note_refused_operation(framework, if is_group { "LAUNCH_GROUP" } else { "LAUNCH" }, agent.as_ref(), cause);
        self.count_task(framework, None, verdict.state);
        self.notify(framework, events::update(verdict.status(task, self.now)));
    }
}

fn merge(offers: &[Offer]) -> Result<Pool, Invalid> {
    let first = offers.first().ok_or_else(|| Invalid("'offer_ids' names no offer".into()))?;
    if let Some(other) =
        offers.iter().find(|other| other.agent != first.agent || other.holding.role != first.holding.role)
    {
        let (one, other) = (&first.id, &other.id);
        return Err(Invalid(format!("the offers {one} and {other} differ in agent or role; accept them one by one")));
    }
    let resources = offers.iter().map(|offer| &offer.holding.resources).sum();
    let shared = offers.iter().map(|offer| &offer.shared).sum();
    Ok(Pool { agent: first.agent.clone(), holding: Holding { resources, ..first.holding.clone() }, shared })
}
