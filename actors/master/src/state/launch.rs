//! One task of an ACCEPT: checked against the pool and the framework's other tasks, and recorded.

use mesolith_allocator::Holding;
use mesolith_model::{
    ExecutorSpec, Invalid, Resources, Task, TaskId, TaskSpec, TaskStateExt, quoted,
    scheduler::{Named, Rejected},
};
use mesolith_wire::{link, v1::task_status::Reason};
use tracing::debug;

use super::{
    Master, abilities,
    accept::Pool,
    framework::{Executor, FrameworkEntry},
};

impl Master {
    pub(super) fn launch(&mut self, pool: &mut Pool, spec: TaskSpec) -> Result<link::LaunchTask, Rejected> {
        let executor = self.new_executor(pool, &spec);
        match self.check_task(pool, &spec).and_then(|()| charge(&mut pool.holding.resources, &spec, executor)) {
            Ok(()) => Ok(self.enter_task(pool, spec)),
            Err(fault) => Err(Rejected { task: named(&spec), reason: Reason::TaskInvalid, fault }),
        }
    }

    /// Everything but whether the pool has room for it.
    pub(super) fn check_task(&self, pool: &Pool, spec: &TaskSpec) -> Result<(), Invalid> {
        abilities::check(self.agents[&pool.agent].revision, spec)?;
        check(&self.frameworks[&pool.holding.framework], pool, spec)?;
        self.check_shared(pool, &spec.resources.shared())
    }

    /// The task's executor, unless that runs already.
    pub(super) fn new_executor<'a>(&self, pool: &Pool, spec: &'a TaskSpec) -> Option<&'a ExecutorSpec> {
        let framework = || &self.frameworks[&pool.holding.framework];
        spec.executor().filter(|own| framework().executor(pool.agent.as_str(), own.id.as_str()).is_none())
    }

    /// Records a task that has been checked and charged, with its executor if that is new.
    pub(super) fn enter_task(&mut self, pool: &Pool, spec: TaskSpec) -> link::LaunchTask {
        let framework = &self.frameworks[&pool.holding.framework];
        let (framework_spec, Holding { framework: id, role, .. }) = (framework.spec.clone(), &pool.holding);
        let running = spec.executor().and_then(|own| framework.executor(pool.agent.as_str(), own.id.as_str()));
        let mut executor_run = running.map(|own| own.run);
        let new_executor = spec.executor().filter(|_| executor_run.is_none());
        if let Some(executor) = new_executor {
            let (run, spec) = (*executor_run.insert(self.next_run()), executor.clone());
            self.add_executor(id, Executor { run, agent: pool.agent.clone(), role: role.clone(), spec });
        }
        let run = self.next_run();
        debug!(framework = %id, task = %spec.id, agent = %pool.agent, "launching a task");
        self.add_task(Task::new(&spec, run, id.clone(), pool.agent.clone(), role.clone()));
        let launch = link::LaunchTask {
            run: run.0,
            executor_run: executor_run.map(|run| run.0),
            starts_executor: new_executor.is_some().then_some(true),
            task: spec.into_wire(&framework_spec, role),
        };
        self.tell_hooks_of_launch(pool, run, &launch.task);
        launch
    }

    /// A shared volume may have been destroyed while hooks held the ACCEPT.
    pub(super) fn check_shared(&self, pool: &Pool, volumes: &Resources) -> Result<(), Invalid> {
        match volumes.is_empty()
            || (pool.shared.contains(volumes) && self.agents[&pool.agent].facts.total.contains(volumes))
        {
            true => Ok(()),
            false => Err(Invalid(format!("the offer lacks a shared volume among {}", quoted(&volumes.to_string())))),
        }
    }
}

pub(super) fn named(spec: &TaskSpec) -> Named {
    Named { task: spec.id.to_string(), agent: Some(spec.info.agent_id.value.clone()) }
}

pub(super) fn check_id(framework: &FrameworkEntry, id: &TaskId) -> Result<(), Invalid> {
    let holder = if framework.tasks.contains_key(id) || framework.waiting.contains_key(id) {
        "an earlier task, which this error does not concern. It is free once that task's end is acknowledged"
    } else if framework.unreachable.get(id).is_some() {
        "a task on an unreachable agent, which may return"
    } else {
        return Ok(());
    };
    Err(Invalid(format!("task_id: {id} is taken by {holder}")))
}

fn check(framework: &FrameworkEntry, pool: &Pool, spec: &TaskSpec) -> Result<(), Invalid> {
    let role = &pool.holding.role;
    let running =
        spec.executor().and_then(|own| Some((own, framework.executor(pool.agent.as_str(), own.id.as_str())?)));
    check_id(framework, &spec.id)?;
    let fault = if spec.info.agent_id.value != pool.agent.as_str() {
        format!("agent_id: {} is not the agent of the offer, {}", quoted(&spec.info.agent_id.value), pool.agent)
    } else if let Some(other) = spec.allocation.as_ref().filter(|other| *other != role.as_str()) {
        format!("resources: they are allocated to the role {}, and the offer to {role}", quoted(other))
    } else if is_id_shared(framework, pool, spec) {
        "a command task counts as an executor with the task's id, and two executors on an agent cannot share one".into()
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

fn is_id_shared(framework: &FrameworkEntry, pool: &Pool, spec: &TaskSpec) -> bool {
    let is_command_here =
        |task: &Task| task.executor_id.is_none() && task.agent_id == pool.agent && !task.state.is_terminal();
    match spec.executor() {
        Some(executor) => framework.tasks.get(executor.id.as_str()).is_some_and(|task| is_command_here(&task.record)),
        None => framework.executor(pool.agent.as_str(), spec.id.as_str()).is_some(),
    }
}

/// Takes the resources of a task and of its new executor from what is left of a pool, or else takes nothing.
pub(super) fn charge(left: &mut Resources, spec: &TaskSpec, executor: Option<&ExecutorSpec>) -> Result<(), Invalid> {
    let needed = spec.resources.clone().exclusive();
    if !left.take(&needed) {
        return Err(shortfall("resources: the task needs", &needed, left));
    }
    if let Some(executor) = executor
        && !left.take(&executor.resources)
    {
        let fault = shortfall("executor: beside the task it needs", &executor.resources, left);
        *left += &needed;
        return Err(fault);
    }
    Ok(())
}

pub(super) fn shortfall(lead: &str, needed: &Resources, left: &Resources) -> Invalid {
    let show =
        |resources: &Resources| if resources.is_empty() { "nothing".into() } else { quoted(&resources.to_string()) };
    let lacking = needed.without(left);
    Invalid(format!("{lead} {}, and the offer has {} left, which lacks {}", show(needed), show(left), show(&lacking)))
}
