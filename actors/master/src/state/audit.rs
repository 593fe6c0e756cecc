//! An agent owns the truth about what it runs, so the master's view is rebuilt from its account whenever it registers.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_allocator::Holding;
use mesolith_model::{AgentId, Run, Task, TaskStateExt};
use mesolith_wire::{
    link::to_agent::Message,
    v1::{TaskState, task_status::Reason},
};

use super::{
    Master,
    agent::Occupant,
    events::{self, Verdict},
    framework::{Executor, Pending, holding_of},
    roll::Stranded,
    tasks::kill_order,
};
use crate::registration::HeldExecutor;

/// The comparison of an agent's account with what the master expected.
pub(super) struct Audit {
    pub agent: AgentId,
    /// What the master knew, and the agent has not mentioned so far.
    pub expected: BTreeMap<Run, Occupant>,
    /// What the agent is ending already.
    pub abandoned: BTreeSet<Run>,
    /// What it had when it became unreachable, if it was.
    pub stranded: Option<Stranded>,
    pub was_dismissed: bool,
    /// What it must be told to end.
    pub unwanted: Vec<Run>,
    /// Kills to repeat, since they may have been lost with the last link.
    pub kills: Vec<Message>,
}

impl Master {
    pub(super) fn audit_executor(
        &mut self,
        audit: &mut Audit,
        HeldExecutor { run, framework, role, spec }: HeldExecutor,
    ) {
        self.expect_only(audit, run, &Occupant::Executor(framework.clone(), spec.id.clone()));
        let executor = Executor { run, agent: audit.agent.clone(), role, spec };
        let entry = self.frameworks.get(&framework);
        let known = entry.and_then(|entry| entry.executor(audit.agent.as_str(), executor.spec.id.as_str()));
        if entry.is_none() || known.is_some_and(|known| known.run != run) || audit.is_given_up(run) {
            self.disown(audit, run, Some(executor.holding(&framework)));
        } else {
            audit.expected.remove(&run);
            self.add_executor(&framework, executor);
        }
    }

    pub(super) fn audit_task(&mut self, audit: &mut Audit, mut task: Task) {
        let (run, framework) = (task.run, task.framework_id.clone());
        self.expect_only(audit, run, &Occupant::Task(framework.clone(), task.id.clone()));
        let holding = (!task.state.is_terminal()).then(|| holding_of(&task));
        let given_up = audit.is_given_up(run);
        let Some(entry) = self.frameworks.get_mut(&framework).filter(|_| !given_up) else {
            return self.disown(audit, run, holding);
        };
        let is_reused = entry.waiting.contains_key(&task.id);
        match entry.tasks.get_mut(&task.id) {
            Some(known) if known.record.run == run && audit.expected.remove(&run).is_some() => {
                match known.pending {
                    Pending::Kill(grace_period) => audit.kills.push(kill_order(run, grace_period)),
                    Pending::LastAcknowledgement(_) if holding.is_some() => known.pending = Pending::Nothing,
                    _ => {}
                }
                let (before, occupant) = (known.record.state, Occupant::Task(framework.clone(), task.id.clone()));
                // Each daemon's hooks label its own record.
                task.set_labels(known.record.details().and_then(|details| details.labels.clone()));
                known.record = task.into();
                let record = known.record.clone();
                self.count_task(&framework, Some(before), record.state);
                if record.state != before {
                    self.publish_status(&record, |master| master.latest(&record));
                }
                self.occupy(&audit.agent, run, occupant);
            }
            // The framework has used the id again.
            Some(_) => self.disown(audit, run, holding),
            None if is_reused => self.disown(audit, run, holding),
            None => {
                let earlier = entry.unreachable.remove(&task.id);
                if earlier.is_some() || audit.stranded.is_some() {
                    // The agent may have died before it stored the acknowledgement of the last update that got through.
                    let told = earlier.filter(|own| own.run == run).and_then(|own| own.statuses().nth_back(1));
                    // An end comes in an update of its own, with its cause.
                    let told = told.or_else(|| task.statuses().rfind(|status| !status.state().is_terminal()));
                    let state = told.map_or(TaskState::TaskStaging, |status| status.state());
                    let verdict = Verdict::new(state, Reason::AgentReregistered, "The task's agent is back");
                    self.notify(&framework, events::update(verdict.status_of(&task, self.now)));
                }
                self.locate_doubt(&task);
                let (id, kill) =
                    (task.id.clone(), audit.stranded.as_ref().and_then(|own| own.kills.get(&run).copied()));
                self.add_task(task);
                let entry = self.frameworks.get_mut(&framework).and_then(|own| own.tasks.get_mut(&id));
                if let (Some(entry), Some(grace_period), true) = (entry, kill, holding.is_some()) {
                    entry.pending = Pending::Kill(grace_period);
                    audit.kills.push(kill_order(run, grace_period));
                }
            }
        }
    }

    /// Writes off what the master has under a run, if the agent has something else there.
    fn expect_only(&mut self, audit: &mut Audit, run: Run, stated: &Occupant) {
        if audit.expected.get(&run).is_some_and(|own| own != stated && !matches!(own, Occupant::Abandoned(_))) {
            self.write_off(&audit.agent, audit.expected.remove_entry(&run).into_iter().collect());
        }
    }

    fn disown(&mut self, audit: &mut Audit, run: Run, holding: Option<Holding>) {
        if !audit.abandoned.contains(&run) {
            audit.unwanted.push(run);
        }
        if let Some(occupant) = audit.expected.remove(&run) {
            self.write_off(&audit.agent, [(run, occupant)].into());
        }
        holding.into_iter().for_each(|holding| self.occupy(&audit.agent, run, Occupant::Abandoned(holding)));
    }

    /// Settles what the master expected on an agent that does not have it.
    pub(super) fn write_off(&mut self, agent: &AgentId, missing: BTreeMap<Run, Occupant>) {
        for occupant in missing.into_values() {
            match occupant {
                Occupant::Task(framework, id) => {
                    let verdict = match self.frameworks[&framework].tasks[&id].record.state {
                        TaskState::TaskStaging => {
                            (TaskState::TaskDropped, "The launch was lost with the link to the agent")
                        }
                        _ => (TaskState::TaskGone, "The agent has registered again, and no longer has the task"),
                    };
                    self.retire_task(
                        &framework,
                        &id,
                        Some(&Verdict::new(verdict.0, Reason::Reconciliation, verdict.1)),
                    );
                }
                Occupant::Executor(framework, id) => {
                    self.remove_executor(&framework, agent, &id);
                    self.notify(&framework, events::failure(agent, Some(&id), None));
                }
                Occupant::Abandoned(_) => {}
            }
        }
    }
}

impl Audit {
    fn is_given_up(&self, run: Run) -> bool {
        self.was_dismissed
            || self.abandoned.contains(&run)
            || matches!(self.expected.get(&run), Some(Occupant::Abandoned(_)))
    }
}
