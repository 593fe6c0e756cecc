//! Tasks after their launch: updates, acknowledgements, kills and ends.

use std::{sync::Arc, time::Duration};

use mesolith_allocator::Holding;
use mesolith_model::{AgentId, FrameworkId, Run, Task, TaskId, TaskStateExt, quoted, scheduler::Named};
use mesolith_wire::{
    link::{self, to_agent::Message},
    v1::{TaskState, task_status::Reason},
};
use uuid::Uuid;

use super::{
    Master,
    agent::Occupant,
    calls::Outcome,
    doubts::Wish,
    events::{self, Verdict},
    framework::{Pending, TaskEntry, holding_of},
    metrics::Counter,
    watch::Happening,
};

impl Master {
    /// Records a task whose resources the caller has accounted for.
    pub(super) fn add_task(&mut self, task: Task) {
        self.occupy(&task.agent_id, task.run, Occupant::Task(task.framework_id.clone(), task.id.clone()));
        self.count_task(&task.framework_id, None, task.state);
        let record = Arc::new(task);
        self.publish(|master| Happening::TaskAdded(record.clone(), master.spec_of(&record.framework_id)));
        if let Some(framework) = self.frameworks.get_mut(&record.framework_id) {
            framework.tasks.insert(record.id.clone(), TaskEntry { record, pending: Pending::Nothing });
        }
    }

    pub(super) fn count_task(&mut self, framework: &FrameworkId, from: Option<TaskState>, to: TaskState) {
        let own = self.frameworks.get_mut(framework).map(|entry| &mut entry.tally.tasks);
        for counts in own.into_iter().chain([&mut self.counters.tasks]) {
            match from {
                Some(from) => counts.shift(from, to),
                None => counts.enter(to),
            }
        }
    }

    fn task_at(&mut self, agent: &AgentId, run: Run) -> Option<&mut TaskEntry> {
        let Occupant::Task(framework, id) = self.agents.get(agent)?.runs.get(&run)? else { return None };
        self.frameworks.get_mut(framework)?.tasks.get_mut(id)
    }

    pub(super) fn task_updated(&mut self, agent: &AgentId, update: link::Update) {
        let run = Run(update.run);
        self.counters.count(Counter::StatusUpdate);
        self.task_advanced(agent, run, update.latest_state());
        let (status, uuid, is_watched) = (&update.status, update.status.uuid(), self.is_watched);
        let Some(task) = self.task_at(agent, run) else {
            // A repetition that crossed its acknowledgement, or news of an abandoned task. Nobody else will answer it.
            self.counters.count(Counter::InvalidStatusUpdate);
            self.order(agent, Message::Acknowledge(link::Acknowledge { run: run.0, uuid: uuid.into() }));
            return;
        };
        let is_news = is_watched && task.record.statuses().next_back().is_none_or(|last| last.uuid != status.uuid);
        Arc::make_mut(&mut task.record).remember(status);
        if let (true, Ok(uuid)) = (status.state().is_terminal() && task.record.state.is_terminal(), uuid.try_into()) {
            task.pending = Pending::LastAcknowledgement(uuid);
        }
        let record = task.record.clone();
        self.counters.count(Counter::ValidStatusUpdate);
        if is_news || record.state != status.state() {
            self.publish_status(&record, |_| status.clone());
        }
        self.pass_on(&record.framework_id, agent, run, update.status);
    }

    /// Takes the end of a task whose last update cannot go yet.
    pub(super) fn task_ended(&mut self, agent: &AgentId, run: Run, state: TaskState) {
        self.task_advanced(agent, run, state);
        let Some(record) = self.task_at(agent, run).map(|task| task.record.clone()) else { return };
        // Otherwise the update itself is about to come.
        if self.frameworks[&record.framework_id].stream().is_none() {
            self.publish_status(&record, |master| master.latest(&record));
        }
    }

    /// Takes a task's newest state. Its end frees its resources, though its framework may not know of it yet.
    fn task_advanced(&mut self, agent: &AgentId, run: Run, state: TaskState) {
        let Some(task) = self.task_at(agent, run) else {
            if state.is_terminal() {
                self.release_abandoned(agent, run);
            }
            return;
        };
        let before = task.record.state;
        if before != state && !before.is_terminal() {
            let ended = Arc::make_mut(&mut task.record).advance(state).then(|| holding_of(&task.record));
            let framework = task.record.framework_id.clone();
            self.count_task(&framework, Some(before), state);
            if let Some(holding) = ended {
                self.review_arrears(&framework);
                self.release(agent, holding, None);
            }
        }
    }

    pub(super) fn acknowledge(&mut self, framework: &FrameworkId, named: &Named, uuid: Uuid) -> Result<(), String> {
        let task = self.frameworks[framework].tasks.get(named.task.as_str());
        let Some(task) = task.filter(|task| named.agent.as_deref() == Some(task.record.agent_id.as_str())) else {
            self.counters.count(Counter::InvalidAcknowledgement);
            return Err(format!("no update of a task {} on that agent awaits an acknowledgement", quoted(&named.task)));
        };
        let (record, is_last) = (task.record.clone(), task.pending == Pending::LastAcknowledgement(uuid.into_bytes()));
        self.counters.count(Counter::ValidAcknowledgement);
        self.order(&record.agent_id, Message::Acknowledge(link::Acknowledge { run: record.run.0, uuid: uuid.into() }));
        if is_last {
            self.retire_task(framework, &record.id, None);
        }
        Ok(())
    }

    pub(super) fn kill(&mut self, framework: &FrameworkId, named: Named, grace_period: Option<Duration>) -> Outcome {
        if let Some(place) = self.frameworks[framework].waiting.get(named.task.as_str()).cloned() {
            let message = "The task was killed while hooks held its launch";
            self.stop_waiting(&place, Verdict::new(TaskState::TaskKilled, Reason::TaskKilledDuringLaunch, message));
            return Ok(None);
        }
        if self.is_in_doubt(framework, &named) {
            self.defer(framework, named, Wish::Kill(grace_period));
            return Ok(None);
        }
        let Some(task) = self.frameworks.get_mut(framework).and_then(|own| own.tasks.get_mut(named.task.as_str()))
        else {
            return self.reconcile(framework, vec![named]).map(|()| None);
        };
        let (agent, run) = (task.record.agent_id.clone(), task.record.run);
        if let Some(other) = named.agent.filter(|other| other != agent.as_str()) {
            return Ok(Some(format!(
                "the task was not killed: it runs on the agent {agent}, not on {}",
                quoted(&other)
            )));
        }
        if !task.record.state.is_terminal() {
            task.pending = Pending::Kill(grace_period);
            self.order(&agent, kill_order(run, grace_period));
        }
        Ok(None)
    }

    /// Moves a task to its framework's history. A verdict is its last word, unless that has been said: the framework
    /// is told, and the result is what the task held if it had not ended.
    pub(super) fn retire_task(
        &mut self,
        framework: &FrameworkId,
        id: &TaskId,
        verdict: Option<&Verdict>,
    ) -> Option<Holding> {
        let record = self.frameworks.get_mut(framework)?.tasks.remove(id)?.record;
        self.vacate(&record.agent_id, record.run);
        let holding = self.conclude(record, verdict);
        self.review_arrears(framework);
        holding
    }

    /// The same, for a task that is on no list.
    pub(super) fn conclude(&mut self, mut record: Arc<Task>, verdict: Option<&Verdict>) -> Option<Holding> {
        let entry = self.frameworks.get_mut(&record.framework_id)?;
        let (before, mut last_word) = (record.state, None);
        if let Some(verdict) = verdict {
            // The true end of a task says more than the loss of the update that tells it.
            let state = if before.is_terminal() { before } else { entry.spec.understood(verdict.state) };
            let reason = match (state, verdict.reason) {
                (TaskState::TaskLost, Reason::AgentRemovedByOperator) => Reason::AgentRemoved,
                (_, reason) => reason,
            };
            let mut status = Verdict { state, reason, ..verdict.clone() }.status_of(&record, self.now);
            if verdict.state == TaskState::TaskUnreachable && !before.is_terminal() {
                status.unreachable_time = Some(events::time_info(self.now));
            }
            let task = Arc::make_mut(&mut record);
            task.advance(state);
            if !task.reported_state().is_terminal() {
                task.remember(&status);
            }
            last_word = Some(status);
        }
        let holding = (!before.is_terminal()).then(|| holding_of(&record));
        if holding.is_some() && verdict.is_some_and(|verdict| verdict.state == TaskState::TaskUnreachable) {
            entry.unreachable.insert(record.id.clone(), record.clone());
        } else {
            entry.completed.push_back(record.clone());
            if entry.completed.len() > self.config.max_completed_tasks_per_framework {
                entry.completed.pop_front();
            }
        }
        if holding.is_some() {
            self.count_task(&record.framework_id, Some(before), record.state);
        }
        if let Some(status) = last_word {
            self.publish_status(&record, |_| status.clone());
            self.notify(&record.framework_id, events::update(status));
        }
        holding
    }

    /// Gives up tasks and executors on an agent, and has it end them. Their resources stay in use until it has.
    pub(super) fn abandon(&mut self, agent: &AgentId, runs: Vec<Run>, verdict: &Verdict) {
        for &run in &runs {
            let holding = match self.occupant(agent, run).cloned() {
                Some(Occupant::Task(framework, id)) => self.retire_task(&framework, &id, Some(verdict)),
                Some(Occupant::Executor(framework, id)) => self.remove_executor(&framework, agent, &id),
                Some(Occupant::Abandoned(_)) | None => None,
            };
            holding.into_iter().for_each(|holding| self.occupy(agent, run, Occupant::Abandoned(holding)));
        }
        self.order(agent, abandon_order(&runs));
    }
}

pub(super) fn abandon_order(runs: &[Run]) -> Message {
    Message::Abandon(link::Abandon { runs: runs.iter().map(|run| run.0).collect() })
}

pub(super) fn kill_order(run: Run, grace_period: Option<Duration>) -> Message {
    let grace_nanoseconds = grace_period.map(|period| period.as_nanos().try_into().unwrap_or(u64::MAX));
    Message::Kill(link::Kill { run: run.0, grace_nanoseconds })
}
