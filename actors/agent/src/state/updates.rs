//! Status updates. Each task's go out one at a time, in order, and again and again until they are acknowledged.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use mesolith_hooks::{Point, Subject};
use mesolith_model::{Run, Task, TaskStateExt};
use mesolith_stats::Change;
use mesolith_wire::{
    link::{self, to_master::Message},
    v1::{
        self, TaskState,
        task_status::{Reason, Source},
    },
};
use tracing::debug;

use super::{Agent, Timer, container::Phase, frameworks::push_bounded, hooks::Ticket};

const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(600);
pub(super) const COMPLETED_TASKS_PER_EXECUTOR: usize = 200;

/// How long a status that has been repeated so often waits for its acknowledgement.
pub(super) fn retry_delay(retries: u32) -> Duration {
    FIRST_RETRY.saturating_mul(2_u32.saturating_pow(retries)).min(LONGEST_RETRY)
}

#[derive(Debug)]
pub(super) struct TaskEntry {
    /// Shared with snapshots, and copied only when it changes under one.
    pub record: Arc<Task>,
    /// None while hooks hold the launch, and if it was refused.
    pub container: Option<Run>,
    /// The updates that await their acknowledgement, by their numbers in the store.
    pub pending: VecDeque<(u64, Box<v1::TaskStatus>)>,
    pub oldest: Labelling,
    pub retries: u32,
    /// Kept for the post hooks of a command task, until it has started.
    pub info: Option<Box<v1::TaskInfo>>,
    /// Its framework hears no more of it.
    pub abandoned: bool,
}

/// How far an update is with the hooks that set its labels. Only a task's oldest goes there, which keeps the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Labelling {
    Due,
    Asked,
    Done,
}

impl TaskEntry {
    pub fn new(record: Task, container: Option<Run>) -> Self {
        Self {
            record: record.into(),
            container,
            pending: VecDeque::new(),
            oldest: Labelling::Due,
            retries: 0,
            info: None,
            abandoned: false,
        }
    }

    /// The record up to the oldest status that awaits its acknowledgement, which the framework may have seen already.
    /// A master must not pass on the later ones out of turn.
    pub fn as_sent(&self) -> v1::Task {
        let mut task = self.record.to_wire();
        task.statuses.retain(|status| self.pending.iter().all(|(_, pending)| pending.uuid != status.uuid));
        task.statuses.extend(self.pending.front().map(|(_, own)| v1::TaskStatus { data: None, ..(**own).clone() }));
        task
    }
}

/// A status that the agent itself makes.
#[derive(Clone, Debug)]
pub(super) struct News {
    pub state: TaskState,
    pub source: Source,
    pub reason: Option<Reason>,
    pub message: Option<String>,
    pub limitation: Option<v1::TaskResourceLimitation>,
}

impl News {
    pub fn from_agent(state: TaskState, reason: Reason, message: impl Into<String>) -> Self {
        Self { state, source: Source::Agent, reason: Some(reason), message: Some(message.into()), limitation: None }
    }

    /// On a command task, as its executor would say it.
    pub fn from_executor(state: TaskState, message: Option<String>) -> Self {
        Self { state, source: Source::Executor, reason: None, message, limitation: None }
    }
}

impl Agent {
    pub(super) fn add_task(&mut self, task: TaskEntry) {
        let record = &task.record;
        if let Some(container) = task.container.and_then(|run| self.containers.get_mut(&run)) {
            container.tasks.insert(record.id.clone(), record.run);
        }
        if let Some(framework) = self.frameworks.get_mut(&record.framework_id) {
            framework.runs.insert(record.run);
        }
        self.task_counts.enter(record.state);
        self.tasks.insert(record.run, task);
    }

    pub(super) fn stamp(&mut self, news: News, task_id: v1::TaskId) -> v1::TaskStatus {
        v1::TaskStatus {
            task_id,
            state: news.state.into(),
            source: Some(news.source.into()),
            reason: news.reason.map(Into::into),
            message: news.message,
            limitation: news.limitation,
            uuid: Some((self.new_uuid)().into()),
            ..Default::default()
        }
    }

    /// Reports on a task, unless it has ended.
    pub(super) fn announce(&mut self, run: Run, news: News) {
        let Some(task) = self.tasks.get(&run).map(|task| &task.record).filter(|task| !task.state.is_terminal()) else {
            return;
        };
        let news = News { state: self.frameworks[&task.framework_id].spec.understood(news.state), ..news };
        let status = self.stamp(news, task.id.to_wire());
        self.enqueue(run, status);
    }

    /// Takes the next status of a task that has not ended.
    pub(super) fn enqueue(&mut self, run: Run, mut status: v1::TaskStatus) {
        self.add_origin(run, &mut status);
        self.note_drain(run, &mut status);
        let Some(task) = self.tasks.get_mut(&run) else { return };
        let (record, state) = (Arc::make_mut(&mut task.record), status.state());
        debug!(framework = %record.framework_id, task = %record.id, state = state.as_str_name(), "a task has news");
        self.task_counts.shift(record.state, state);
        self.counters.valid_updates += 1;
        let ended = record.advance(state);
        record.remember(&status);

        let container = task.container;
        let goes_next = task.pending.is_empty() && !task.abandoned;
        if !task.abandoned {
            task.pending.push_back((task.pending.back().map_or(0, |(number, _)| number + 1), status.into()));
            self.store_update(run, self.tasks[&run].pending.len() - 1);
        }
        self.store_task(run);
        if ended {
            self.tell_stats(run, Change::TaskEnded);
            self.relieve(run);
            self.unlink_volumes(run);
        }
        if ended && !(goes_next && self.is_registered() && !self.hooks.points.has(Point::TaskStatusLabels)) {
            self.report(Message::TaskEnded(link::TaskEnded { run: run.0, state: state.into() }));
        }
        if goes_next {
            self.send_oldest(run);
        }
        self.retire_task_if_done(run);
        if ended {
            self.advance_drain(container);
        }
    }

    fn add_origin(&self, run: Run, status: &mut v1::TaskStatus) {
        let task = &self.tasks[&run];
        status.agent_id = Some(task.record.agent_id.to_wire());
        status.timestamp = status.timestamp.filter(|time| time.is_finite()).or(Some(self.now.as_secs_f64()));
        status.executor_id =
            Some(task.record.executor_id.clone().unwrap_or_else(|| (&task.record.id).into()).to_wire());
        let Some((run, container)) = task.container.map(|run| (run, &self.containers[&run])) else { return };
        container.checks.iter().for_each(|checks| checks.describe(status));
        let own = status.container_status.get_or_insert_default();
        // A custom executor may name a container that it has nested in its own.
        let top = std::iter::successors(own.container_id.as_ref(), |id| id.parent.as_deref()).last();
        if top.is_none_or(|top| top.value != container.facts.id.as_str()) {
            own.container_id = Some(container.facts.wire_id());
        }
        if let Phase::Running(pid) = container.phase {
            own.executor_pid = Some(pid);
        }
        if own.network_infos.is_empty() {
            own.network_infos = self.networks(run);
        }
    }

    fn send_oldest(&mut self, run: Run) {
        let Some(task) = self.tasks.get(&run).filter(|_| self.is_registered()) else { return };
        let Some((_, status)) = task.pending.front() else { return };
        if self.hooks.points.has(Point::TaskStatusLabels) && task.oldest != Labelling::Done {
            if task.oldest == Labelling::Due {
                let (framework, subject) = (task.record.framework_id.clone(), Subject::Status(status.clone()));
                self.tasks.entry(run).and_modify(|task| task.oldest = Labelling::Asked);
                self.ask(Point::TaskStatusLabels, &framework, subject, Some(Ticket::Status(run)));
            }
            return;
        }
        let update = link::Update { run: run.0, status: (**status).clone(), latest_state: task.record.state.into() };
        self.deadlines.set(Timer::Resend(run), self.now + retry_delay(task.retries));
        self.report(Message::Update(update));
    }

    /// Takes the labels of a task's oldest update, if the hooks have changed them, and sends it.
    pub(super) fn status_labelled(&mut self, run: Run, labels: Option<Option<v1::Labels>>) {
        let Some(task) = self.tasks.get_mut(&run).filter(|task| task.oldest == Labelling::Asked) else { return };
        let is_latest = task.pending.len() == 1;
        let Some((_, status)) = task.pending.front_mut() else { return };
        task.oldest = Labelling::Done;
        if let Some(labels) = labels {
            status.labels = labels;
            if is_latest {
                Arc::make_mut(&mut task.record).remember(status);
            }
        }
        self.store_update(run, 0);
        self.send_oldest(run);
    }

    pub(super) fn resend(&mut self, run: Run) {
        self.tasks.entry(run).and_modify(|task| task.retries += 1);
        self.send_oldest(run);
    }

    /// For a listener that is new, and may have missed them.
    pub(super) fn send_updates_again(&mut self, runs: Vec<Run>) {
        for run in runs {
            self.tasks.entry(run).and_modify(|task| task.retries = 0);
            self.send_oldest(run);
        }
    }

    /// Only the oldest update can be acknowledged. Any other uuid is a repetition or a mistake.
    pub(super) fn acknowledged(&mut self, run: Run, uuid: &[u8]) {
        let Some(task) = self.tasks.get_mut(&run) else { return };
        let Some(number) = task.pending.front().filter(|(_, oldest)| oldest.uuid() == uuid).map(|(number, _)| *number)
        else {
            return;
        };
        task.pending.pop_front();
        (task.retries, task.oldest) = (0, Labelling::Due);
        self.unstore_update(run, number);
        self.deadlines.cancel(&Timer::Resend(run));
        self.send_oldest(run);
        self.retire_task_if_done(run);
    }

    /// Drops a task's updates, present and future.
    pub(super) fn silence(&mut self, run: Run) {
        let Some(task) = self.tasks.get_mut(&run) else { return };
        task.abandoned = true;
        for (number, _) in std::mem::take(&mut task.pending) {
            self.unstore_update(run, number);
        }
        self.store_task(run);
        self.deadlines.cancel(&Timer::Resend(run));
        self.retire_task_if_done(run);
    }

    fn retire_task_if_done(&mut self, run: Run) {
        if !self.tasks.get(&run).is_some_and(|task| task.record.state.is_terminal() && task.pending.is_empty()) {
            return;
        }
        let executor = self.executor_of(run);
        let Some(TaskEntry { record, container, .. }) = self.tasks.remove(&run) else { return };
        let framework = record.framework_id.clone();
        self.unstore_task(&framework, run);
        // A member is in two containers, its own and its pod.
        for place in container.into_iter().chain(executor.filter(|own| container != Some(*own))) {
            let Some(container) = self.containers.get_mut(&place) else { continue };
            container.tasks.remove(&record.id);
            container.session.iter_mut().for_each(|session| session.forget_task(run));
            push_bounded(&mut container.completed, record.clone(), COMPLETED_TASKS_PER_EXECUTOR);
            self.retire_container_if_done(place);
        }
        self.forget_run(&framework, run);
    }
}
