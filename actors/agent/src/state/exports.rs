//! The agent's part in exported statistics: it says who may export, checks senders, and polls. It never sees the data.

use mesolith_model::{CallError, ContainerId, Run, TaskId, TaskStateExt, executor::Caller};
use mesolith_stats::{Change, Exporter, Token, Users, http::export_path};

use super::{Agent, Effect, Timer, events};

impl Agent {
    /// The container whose statistics an EXPORT from `caller` replaces.
    pub fn export_sender(&self, caller: &Caller) -> Result<ContainerId, CallError> {
        self.subscribed_executor(caller, None).map(|run| self.containers[&run].facts.id.clone())
    }

    /// What the store of statistics must be told after [`restore`](Self::restore).
    pub fn exporters(&self) -> Vec<Change> {
        let changes = self.processes.iter().flat_map(|(id, run)| {
            let tasks = self.running_tasks(*run).map(|task| Change::TaskStarted(id.clone(), task.clone()));
            let strangers = self.containers[run].tasks.values().filter_map(|task| self.stranger(*task));
            self.enrolment(*run).into_iter().chain(tasks).chain(strangers)
        });
        changes.collect()
    }

    pub(super) fn new_export_token(&mut self) -> Token {
        Token::new(&(self.new_uuid)().simple().to_string())
    }

    /// That of a group's task is its executor's, and names the task.
    pub(super) fn export_url(&self, run: Run) -> String {
        let pod = self.containers[&run].pod();
        let facts = &self.containers[&pod.unwrap_or(run)].facts;
        let path = export_path(&facts.id, &facts.export_token);
        let url = format!("{}://{}{path}", self.config.scheme(), self.config.endpoint());
        match pod.and_then(|_| self.tasks.get(&run)) {
            Some(task) => format!("{url}?task_id={}", escaped(task.record.id.as_str())),
            None => url,
        }
    }

    pub(super) fn enrol_exporter(&mut self, run: Run) {
        self.effects.extend(self.enrolment(run).map(Effect::Stats));
    }

    /// Tells the store of statistics about a task, if that runs on an executor.
    pub(super) fn tell_stats(&mut self, task: Run, change: fn(ContainerId, TaskId) -> Change) {
        let (executor, task) = (self.executor_of(task).map(|run| &self.containers[&run]), &self.tasks[&task]);
        self.effects.extend(executor.map(|own| Effect::Stats(change(own.facts.id.clone(), task.record.id.clone()))));
    }

    /// What it must be told besides, if that task has another user than its executor.
    pub(super) fn stranger(&self, task: Run) -> Option<Change> {
        let executor = self.executor_of(task).filter(|executor| self.user_of(*executor) != self.user_of_task(task))?;
        let (container, id) = (self.containers[&executor].facts.id.clone(), self.tasks[&task].record.id.clone());
        Some(Change::TaskRunsAs(container, id, self.user_of_task(task).into()))
    }

    pub(super) fn poll_stats(&mut self, run: Run) {
        self.notify(run, events::export_stats(self.running_tasks(run)));
        self.schedule_poll(run);
    }

    pub(super) fn schedule_poll(&mut self, run: Run) {
        self.deadlines.set(Timer::Poll(run), self.now + self.config.executor_stats_poll_interval);
    }

    fn enrolment(&self, run: Run) -> Option<Change> {
        let container = self.containers.get(&run).filter(|own| own.pod().is_none())?;
        let exporter = Exporter {
            agent: self.id.clone()?,
            framework: container.facts.framework.clone(),
            executor: container.facts.executor_id.clone(),
            is_command: container.is_command(),
            token: container.facts.export_token.clone(),
            users: Users {
                framework: self.frameworks[&container.facts.framework].spec.info().user.as_str().into(),
                own: container.login.user.as_deref().map(Into::into),
            },
        };
        Some(Change::Started(container.facts.id.clone(), exporter))
    }

    /// The tasks of an executor that have not ended.
    fn running_tasks(&self, run: Run) -> impl Iterator<Item = &TaskId> {
        let executor = self.containers.get(&run).filter(|container| !container.is_command());
        let tasks = executor.into_iter().flat_map(|executor| &executor.tasks);
        tasks.filter(|(_, task)| !self.tasks[task].record.state.is_terminal()).map(|(id, _)| id)
    }
}

/// For the query of a URL.
fn escaped(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    text.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}
