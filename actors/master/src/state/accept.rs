//! ACCEPT: turns offers into tasks.

use mesolith_allocator::{Holding, Refusal};
use mesolith_model::{
    AgentId, FrameworkId, Invalid, Resources, Task, TaskSpec, quoted,
    scheduler::{Accept, Launch, Named, Rejected},
};
use mesolith_wire::{
    link::{self, to_agent::Message},
    v1::{TaskState, task_status::Reason},
};
use tracing::{debug, warn};

use super::{
    Master,
    events::{self, Verdict},
    framework::{Executor, FrameworkEntry},
    offers::Offer,
};

/// The offers of one ACCEPT, merged, less what its tasks have taken so far.
struct Pool {
    agent: AgentId,
    holding: Holding,
}

impl Master {
    pub(super) fn accept(&mut self, framework: &FrameworkId, accept: Accept) {
        let mut pool = match self.pool(framework, &accept.offers) {
            Ok(pool) => pool,
            Err(fault) => return self.drop_all(framework, accept.launches, &fault),
        };
        let mut tasks = Vec::new();
        for launch in accept.launches {
            match launch.and_then(|spec| self.launch(&mut pool, spec)) {
                Ok(task) => tasks.push(task),
                Err(Rejected { task, reason, fault }) => {
                    self.turn_down(framework, task, Verdict::new(TaskState::TaskError, reason, fault.0));
                }
            }
        }
        let refusal = Refusal { duration: accept.refusal, launched: !tasks.is_empty() };
        if refusal.launched {
            let info = self.frameworks[framework].spec.info().clone();
            let launch = link::Launch { framework: info, role: pool.holding.role.to_string(), tasks };
            self.order(&pool.agent, Message::Launch(launch));
        }
        self.release(&pool.agent, pool.holding, Some(refusal));
    }

    /// Ends the named offers of the framework in any case, so that it need not guess which of them still stand.
    fn pool(&mut self, framework: &FrameworkId, ids: &[String]) -> Result<Pool, Invalid> {
        let (mut offers, mut missing) = (Vec::new(), None);
        for id in ids {
            match self.withdraw_own(framework, id) {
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

    fn drop_all(&mut self, framework: &FrameworkId, launches: Vec<Launch>, fault: &Invalid) {
        let state = self.frameworks[framework].spec.understood(TaskState::TaskDropped);
        for launch in launches {
            let task = launch.map_or_else(|rejected| rejected.task, named);
            self.turn_down(framework, task, Verdict::new(state, Reason::InvalidOffers, fault.0.clone()));
        }
    }

    fn turn_down(&mut self, framework: &FrameworkId, task: Named, verdict: Verdict) {
        warn!(%framework, task = %quoted(&task.task), cause = verdict.message, "refused to launch a task");
        let agent = task.agent.as_deref().and_then(|agent| AgentId::parse(agent).ok());
        let cause = format!("task {}: {}", quoted(&task.task), verdict.message);
        self.note_refused_operation(framework, "LAUNCH", agent.as_ref(), cause);
        self.counters.tasks.enter(verdict.state);
        self.notify(framework, events::update(verdict.status(task, self.now)));
    }

    fn launch(&mut self, pool: &mut Pool, spec: TaskSpec) -> Result<link::LaunchTask, Rejected> {
        let framework = &self.frameworks[&pool.holding.framework];
        if let Err(fault) = check(framework, pool, &spec).and_then(|()| charge(framework, pool, &spec)) {
            return Err(Rejected { task: named(spec), reason: Reason::TaskInvalid, fault });
        }
        let (framework_spec, Holding { framework: id, role, .. }) = (framework.spec.clone(), &pool.holding);
        let mut executor_run =
            spec.executor().and_then(|own| framework.executor(pool.agent.as_str(), own.id.as_str())).map(|own| own.run);
        let new_executor = spec.executor().filter(|_| executor_run.is_none());
        if let Some(executor) = new_executor {
            let run = *executor_run.insert(self.next_run());
            self.add_executor(
                id,
                Executor { run, agent: pool.agent.clone(), role: role.clone(), spec: executor.clone() },
            );
        }
        let run = self.next_run();
        debug!(framework = %id, task = %spec.id, agent = %pool.agent, "launching a task");
        self.add_task(Task::new(&spec, run, id.clone(), pool.agent.clone(), role.clone()));
        Ok(link::LaunchTask {
            run: run.0,
            executor_run: executor_run.map(|run| run.0),
            starts_executor: new_executor.is_some().then_some(true),
            task: spec.into_wire(&framework_spec, role),
        })
    }
}

fn named(spec: TaskSpec) -> Named {
    Named { task: spec.info.task_id.value, agent: Some(spec.info.agent_id.value) }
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
    Ok(Pool { agent: first.agent.clone(), holding: Holding { resources, ..first.holding.clone() } })
}

fn check(framework: &FrameworkEntry, pool: &Pool, spec: &TaskSpec) -> Result<(), Invalid> {
    let (id, role) = (&spec.id, &pool.holding.role);
    let running =
        spec.executor().and_then(|own| Some((own, framework.executor(pool.agent.as_str(), own.id.as_str())?)));
    let fault = if framework.tasks.contains_key(id) {
        format!(
            "task_id: {id} is taken by an earlier task, which this error does not concern. It is free again once that task's terminal update is acknowledged"
        )
    } else if framework.unreachable.get(id).is_some() {
        format!("task_id: {id} is taken by a task on an unreachable agent, which may return")
    } else if spec.info.agent_id.value != pool.agent.as_str() {
        format!("agent_id: {} is not the agent of the offer, {}", quoted(&spec.info.agent_id.value), pool.agent)
    } else if let Some(other) = spec.allocation.as_ref().filter(|other| *other != role.as_str()) {
        format!("resources: they are allocated to the role {}, and the offer to {role}", quoted(other))
    } else if let Some((own, running)) = running.filter(|(own, running)| **own != running.spec || running.role != *role)
    {
        let what = match () {
            () if running.role != *role => "in another role",
            () if running.spec.resources != own.resources => "with other resources",
            () if running.spec.program != own.program => "with another command",
            () => "with another ExecutorInfo",
        };
        format!("executor: {} already runs on this agent, {what}; describe it exactly, or choose another id", own.id)
    } else {
        return Ok(());
    };
    Err(Invalid(fault))
}

/// Takes the task's resources from the pool, and its executor's if that is new; or else takes nothing.
fn charge(framework: &FrameworkEntry, pool: &mut Pool, spec: &TaskSpec) -> Result<(), Invalid> {
    let left = &mut pool.holding.resources;
    if !left.take(&spec.resources) {
        return Err(shortfall("resources: the task needs", &spec.resources, left));
    }
    let new_executor = spec.executor().filter(|own| framework.executor(pool.agent.as_str(), own.id.as_str()).is_none());
    if let Some(executor) = new_executor
        && !left.take(&executor.resources)
    {
        let fault = shortfall("executor: beside the task it needs", &executor.resources, left);
        *left += &spec.resources;
        return Err(fault);
    }
    Ok(())
}

fn shortfall(lead: &str, needed: &Resources, left: &Resources) -> Invalid {
    let show =
        |resources: &Resources| if resources.is_empty() { "nothing".into() } else { quoted(&resources.to_string()) };
    let lacking = needed.without(left);
    Invalid(format!("{lead} {}, and the offer has {} left, which lacks {}", show(needed), show(left), show(&lacking)))
}
