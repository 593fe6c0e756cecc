//! Tasks that wait for their pre hooks. Those of one executor leave in the order in which they came, and
//! those of a group together.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_hooks::{Outcome, Point, Subject};
use mesolith_model::{Run, TaskSpec};
use mesolith_wire::v1::{TaskState, task_status::Reason};

use super::{Agent, hooks::Ticket, launch::Arrival, updates::News};

#[derive(Debug, Default)]
pub(super) struct Waiting {
    /// Each with whether its hooks have passed it.
    tasks: BTreeMap<Run, (Arrival, bool)>,
    /// By the run of their executor.
    lines: BTreeMap<Run, Line>,
}

#[derive(Debug, Default)]
struct Line {
    tasks: BTreeSet<Run>,
    /// The master counts the executor already, and the first task to pass starts it.
    may_start: bool,
}

impl Waiting {
    /// A waiting task with the rest of its group.
    fn batch(&self, task: Run) -> Vec<Run> {
        let Some(group) = self.tasks[&task].0.group else { return vec![task] };
        self.tasks.range(group..).take_while(|(_, own)| own.0.group == Some(group)).map(|(run, _)| *run).collect()
    }
}

impl Agent {
    pub(super) fn is_waiting(&self, task: Run) -> bool {
        self.waiting.tasks.contains_key(&task)
    }

    pub(super) fn is_promised(&self, executor: Run) -> bool {
        self.waiting.lines.contains_key(&executor)
    }

    pub(super) fn await_hooks(&mut self, arrival: Arrival, may_start: bool) {
        let Arrival { owner, run, spec, executor_run, .. } = &arrival;
        if let Some(executor) = executor_run {
            let line = self.waiting.lines.entry(*executor).or_default();
            line.tasks.insert(*run);
            line.may_start |= may_start;
        }
        self.store_task(*run);
        let task = spec.clone().into_wire(&owner.spec, &owner.role).into();
        self.ask(Point::PreAgentLaunchTask, &owner.id, Subject::Task(task), Some(Ticket::Launch(*run)));
        self.waiting.tasks.insert(*run, (arrival, false));
    }

    pub(super) fn vetted(&mut self, run: Run, outcome: Outcome) {
        let Some((arrival, passed)) = self.waiting.tasks.get_mut(&run) else { return };
        match outcome {
            Outcome::Passed { subject: Some(Subject::Task(task)), changed_by } => {
                // The manager has checked this. The master's books rest on it.
                let is_same = |new: &TaskSpec| {
                    (&new.id, &new.resources, new.executor())
                        == (&arrival.spec.id, &arrival.spec.resources, arrival.spec.executor())
                };
                let Some(spec) = arrival.spec.reparse(*task, arrival.owner.id.as_str()).ok().filter(is_same) else {
                    let message = format!("The hook {} has made the task invalid", changed_by.join(" or "));
                    return self
                        .stop_waiting(run, News::from_agent(TaskState::TaskError, Reason::TaskInvalid, message));
                };
                arrival.spec = spec;
                self.tasks.entry(run).and_modify(|task| task.record = arrival.record().into());
            }
            Outcome::Passed { .. } => {}
            other => return News::of_objection(other).into_iter().for_each(|news| self.stop_waiting(run, news)),
        }
        *passed = true;
        match arrival.executor_run {
            Some(executor) => self.advance_line(executor),
            None => {
                self.waiting.tasks.remove(&run).into_iter().for_each(|(arrival, _)| self.place(vec![arrival], false))
            }
        }
    }

    /// Ends a task, and the rest of its group.
    pub(super) fn stop_waiting(&mut self, run: Run, news: News) {
        let Some(executor) = self.waiting.tasks.get(&run).map(|(arrival, _)| arrival.executor_run) else { return };
        for run in self.waiting.batch(run) {
            self.waiting.tasks.remove(&run);
            if let Some(line) = executor.and_then(|own| self.waiting.lines.get_mut(&own)) {
                line.tasks.remove(&run);
            }
            self.announce(run, news.clone());
        }
        executor.into_iter().for_each(|executor| self.advance_line(executor));
    }

    /// Ends the waiting tasks of one executor, or with None all. The last goes first, so that none gets to start.
    pub(super) fn cancel_waiting(&mut self, executor: Option<Run>, news: &News) {
        let runs: Vec<_> = match executor {
            Some(executor) => {
                self.waiting.lines.get(&executor).into_iter().flat_map(|line| &line.tasks).copied().collect()
            }
            None => self.waiting.tasks.keys().copied().collect(),
        };
        runs.into_iter().rev().for_each(|run| self.stop_waiting(run, news.clone()));
    }

    fn advance_line(&mut self, executor: Run) {
        let Some(mut line) = self.waiting.lines.remove(&executor) else { return };
        while let Some(batch) = line.tasks.first().map(|first| self.waiting.batch(*first))
            && batch.iter().all(|run| self.waiting.tasks[run].1)
        {
            batch.iter().for_each(|run| _ = line.tasks.remove(run));
            let arrivals = batch.iter().filter_map(|run| self.waiting.tasks.remove(run)).map(|own| own.0).collect();
            self.place(arrivals, line.may_start);
            line.may_start &= !self.containers.contains_key(&executor);
        }
        if !line.tasks.is_empty() {
            self.waiting.lines.insert(executor, line);
        } else if line.may_start {
            self.report_unless_started(executor);
        } else {
            self.settle_pod(executor);
        }
    }
}
