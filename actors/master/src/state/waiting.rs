//! ACCEPTs that wait for the pre hooks of their tasks. Each holds its offers whole, since a hook may resize a task.

use std::{collections::BTreeSet, mem, time::Duration};

use mesolith_allocator::Holding;
use mesolith_hooks::{Outcome, Point, Subject};
use mesolith_model::{
    AgentId, ExecutorId, Framework, FrameworkId, Invalid, Resources, Role, TaskSpec,
    scheduler::{Rejected, Step},
};
use mesolith_wire::v1::{self, TaskState, task_status::Reason};

use super::{
    Master,
    accept::Pool,
    events::Verdict,
    groups::about,
    hooks::Ticket,
    launch::{check_id, named},
};

#[derive(Debug)]
pub(super) struct Waiting {
    pub pool: Pool,
    /// None where a task or a group has been killed or vetoed.
    steps: Vec<Option<Held>>,
    /// The sum over its steps.
    unanswered: usize,
    refusal: Duration,
}

#[derive(Debug)]
struct Held {
    step: Step,
    changed_by: Vec<String>,
    /// How many of its tasks the hooks still have.
    unanswered: usize,
}

/// Where a task waits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub agent: AgentId,
    pub accept: u64,
    step: usize,
    /// Its position in its group.
    member: usize,
}

impl Waiting {
    pub fn tasks(&self) -> impl Iterator<Item = &TaskSpec> {
        self.steps.iter().flatten().flat_map(|held| held.step.tasks())
    }

    fn executors(&self) -> impl Iterator<Item = (&FrameworkId, &ExecutorId)> {
        self.tasks().filter_map(|task| Some((&self.pool.holding.framework, &task.executor()?.id)))
    }
}

impl Master {
    pub(super) fn await_hooks(&mut self, pool: Pool, steps: Vec<Step>, refusal: Duration) {
        let (accept, mut all) = (self.next_run().0, Vec::with_capacity(steps.len()));
        let hold = |step: Step| Some(Held { unanswered: step.tasks().len(), step, changed_by: Vec::new() });
        for step in steps {
            let place = Place { agent: pool.agent.clone(), accept, step: all.len(), member: 0 };
            match self.ask_about_step(&pool, &step, place) {
                Ok(()) => all.push(hold(step)),
                Err(fault) => {
                    let reason = reason_for(&step, Reason::TaskInvalid);
                    let reject = |task| Step::Rejected(Rejected { task: named(task), reason, fault: fault.clone() });
                    all.extend(step.tasks().iter().map(reject).map(hold));
                }
            }
        }
        let (agent, unanswered) = (pool.agent.clone(), all.iter().flatten().map(|held| held.unanswered).sum());
        if let Some(entry) = self.agents.get_mut(&agent) {
            entry.waiting.insert(accept, Waiting { pool, steps: all, unanswered, refusal });
        }
        self.go_ahead(&agent, accept);
    }

    /// Calls the hooks for each task of a step, unless one's id is taken.
    fn ask_about_step(&mut self, pool: &Pool, step: &Step, first: Place) -> Result<(), Invalid> {
        let framework = &self.frameworks[&pool.holding.framework];
        step.tasks().iter().try_for_each(|spec| check_id(framework, &spec.id))?;
        for (member, spec) in step.tasks().iter().enumerate() {
            let place = Place { member, ..first.clone() };
            let framework = self.frameworks.get_mut(&pool.holding.framework).expect("the caller is subscribed");
            framework.waiting.insert(spec.id.clone(), place.clone());
            let task = describe(spec, &framework.spec, &pool.holding.role);
            self.ask_about_task(Point::PreMasterLaunchTask, pool, task, Ticket::Launch(place));
        }
        Ok(())
    }

    /// Takes the one answer for a task.
    pub(super) fn vetted(&mut self, place: &Place, outcome: Outcome) {
        let Some(waiting) = self.waiting_at(place) else { return };
        let Some(held) = &mut waiting.steps[place.step] else { return };
        let (subject, changed_by) = match outcome {
            Outcome::Passed { subject, changed_by } => (subject, changed_by),
            other => {
                return other.objection().into_iter().for_each(|(state, reason, message)| {
                    self.stop_waiting(place, Verdict::new(state, reason, message))
                });
            }
        };
        (held.unanswered, waiting.unanswered) = (held.unanswered - 1, waiting.unanswered - 1);
        if let Some(Subject::Task(task)) = subject {
            if let Err(fault) = revise(&mut held.step.tasks_mut()[place.member], task, &waiting.pool.holding) {
                let message = format!("The hook {} has made the task invalid: {fault}", changed_by.join(" or "));
                return self.stop_waiting(place, Verdict::new(TaskState::TaskError, Reason::TaskInvalid, message));
            }
            let earlier = mem::replace(&mut held.changed_by, changed_by);
            let others: Vec<_> = earlier.into_iter().filter(|name| !held.changed_by.contains(name)).collect();
            held.changed_by.extend(others);
        }
        if waiting.unanswered == 0 {
            self.go_ahead(&place.agent, place.accept);
        }
    }

    /// Takes one task out of its ACCEPT, which goes on without it. A task of a group takes the group along.
    pub(super) fn stop_waiting(&mut self, place: &Place, mut verdict: Verdict) {
        let Some(waiting) = self.waiting_at(place) else { return };
        let Some(Held { step, unanswered, .. }) = waiting.steps[place.step].take() else { return };
        waiting.unanswered -= unanswered;
        let framework = waiting.pool.holding.framework.clone();
        if let Step::Group(group) = &step {
            verdict.message = format!("{} of the group: {}", about(&group.tasks[place.member]), verdict.message);
        }
        verdict.reason = reason_for(&step, verdict.reason);
        for spec in step.tasks() {
            let Some(entry) = self.frameworks.get_mut(&framework) else { break };
            entry.waiting.remove(&spec.id);
            let state = entry.spec.understood(verdict.state);
            self.turn_down(&framework, named(spec), Verdict { state, ..verdict.clone() });
        }
        self.go_ahead(&place.agent, place.accept);
    }

    /// Gives up an ACCEPT whole.
    pub(super) fn cancel_waiting(&mut self, agent: &AgentId, accept: u64, reason: Reason, cause: &str) {
        let Some(Waiting { pool, steps, .. }) = self.take_waiting(agent, accept) else { return };
        let steps = steps.into_iter().flatten().map(|held| held.step).collect();
        self.drop_all(&pool.holding.framework, steps, reason, cause);
        self.release(agent, pool.holding, None);
    }

    /// If this ACCEPT has its answers, carries out every one on the agent that has them too, unless that would let
    /// an executor's tasks overtake each other.
    fn go_ahead(&mut self, agent: &AgentId, accept: u64) {
        let all = &self.agents[agent].waiting;
        if all.get(&accept).is_none_or(|own| own.unanswered > 0) {
            return;
        }
        let (mut held_up, mut ready) = (BTreeSet::new(), Vec::new());
        for (number, waiting) in all {
            match waiting.unanswered == 0 && !waiting.executors().any(|executor| held_up.contains(&executor)) {
                true => ready.push(*number),
                false => held_up.extend(waiting.executors()),
            }
        }
        for number in ready {
            if let Some(Waiting { pool, steps, refusal, .. }) = self.take_waiting(agent, number) {
                self.spend(pool, steps.into_iter().flatten().map(|held| (held.step, held.changed_by)), refusal);
            }
        }
    }

    fn waiting_at(&mut self, place: &Place) -> Option<&mut Waiting> {
        self.agents.get_mut(&place.agent)?.waiting.get_mut(&place.accept)
    }

    fn take_waiting(&mut self, agent: &AgentId, accept: u64) -> Option<Waiting> {
        let waiting = self.agents.get_mut(agent)?.waiting.remove(&accept)?;
        let framework = self.frameworks.get_mut(&waiting.pool.holding.framework)?;
        waiting.tasks().for_each(|task| _ = framework.waiting.remove(&task.id));
        Some(waiting)
    }
}

/// Mesos has reasons of their own for groups.
fn reason_for(step: &Step, reason: Reason) -> Reason {
    match (step, reason) {
        (Step::Group(_), Reason::TaskInvalid) => Reason::TaskGroupInvalid,
        (Step::Group(_), Reason::TaskUnauthorized) => Reason::TaskGroupUnauthorized,
        _ => reason,
    }
}

/// What [`TaskSpec::into_wire`] gives, without a copy of the parts that it would drop.
fn describe(spec: &TaskSpec, framework: &Framework, role: &Role) -> v1::TaskInfo {
    let executor = spec.executor().map(|executor| executor.to_wire(framework, role).into());
    v1::TaskInfo { resources: spec.resources.to_wire(framework.format(), Some(role)), executor, ..spec.info.clone() }
}

/// Puts the hooks' result in the place of a task, or says why it is no valid form of that task.
fn revise(spec: &mut TaskSpec, mut task: Box<v1::TaskInfo>, holding: &Holding) -> Result<(), Invalid> {
    // Labels break no rule, and most hooks change nothing else: that case is spared a parse.
    let labels = task.labels.take();
    spec.info.labels = None;
    if !is_same(spec, &mut task, &holding.role) {
        let new = spec.reparse(*task, holding.framework.as_str())?;
        // The manager has checked this. Were the id to differ, the task could no longer be found.
        if new.id != spec.id {
            return Err(Invalid("task_id: a hook cannot change it".into()));
        }
        // The claim that it was sent with is still to be checked against the offer.
        let claim = spec.allocation.take().filter(|role| role != holding.role.as_str());
        *spec = TaskSpec { allocation: claim.or(new.allocation), ..new };
    }
    spec.info.labels = labels;
    Ok(())
}

/// It takes `task` apart as a spec has it, and puts it together again.
fn is_same(spec: &TaskSpec, task: &mut v1::TaskInfo, role: &Role) -> bool {
    let are_same = |wire: &[v1::Resource], own: &Resources| {
        let mut claims = wire.iter().filter_map(|resource| resource.allocation_info.as_ref()?.role.as_ref());
        claims.all(|claim| claim == role.as_str()) && Resources::from_wire(wire).is_ok_and(|new| new == *own)
    };
    let (resources, mut executor) = (mem::take(&mut task.resources), task.executor.take());
    let is_executor_same = match (spec.executor(), &mut executor) {
        (Some(old), Some(new)) => {
            let resources = mem::take(&mut new.resources);
            let is_same = old.info == **new && are_same(&resources, &old.resources);
            new.resources = resources;
            is_same
        }
        (old, new) => old.is_none() && new.is_none(),
    };
    let is_same = is_executor_same && spec.info == *task && are_same(&resources, &spec.resources);
    (task.resources, task.executor) = (resources, executor);
    is_same
}
