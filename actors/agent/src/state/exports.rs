//! The agent's part in exported statistics: it says who may export, checks senders, and polls. It never sees the data.

use mesolith_model::{CallError, ContainerId, Run, TaskId, TaskStateExt, executor::Caller};
use mesolith_stats::{Change, Exporter, Token, http::export_path};

use super::{Agent, Effect, Timer, container::ContainerFacts, events};

impl Agent {
    /// The container whose statistics an EXPORT from `caller` replaces.
    pub fn export_sender(&self, caller: &Caller) -> Result<ContainerId, CallError> {
        self.subscribed_executor(caller).map(|run| self.containers[&run].facts.id.clone())
    }

    /// What the store of statistics must be told after [`restore`](Self::restore).
    pub fn exporters(&self) -> Vec<Change> {
        let changes = self.processes.iter().flat_map(|(id, run)| {
            let tasks = self.running_tasks(*run).map(|task| Change::TaskStarted(id.clone(), task.clone()));
            self.enrolment(*run).into_iter().chain(tasks)
        });
        changes.collect()
    }

    pub(super) fn new_export_token(&mut self) -> Token {
        Token::new(&(self.new_uuid)().simple().to_string())
    }

    pub(super) fn export_url(&self, facts: &ContainerFacts) -> String {
        format!("http://{}{}", self.config.node.address, export_path(&facts.id, &facts.export_token))
    }

    pub(super) fn enrol_exporter(&mut self, run: Run) {
        self.effects.extend(self.enrolment(run).map(Effect::Stats));
    }

    /// Tells the store of statistics about a task, if that runs on a custom executor.
    pub(super) fn tell_stats(&mut self, task: Run, change: fn(ContainerId, TaskId) -> Change) {
        let task = &self.tasks[&task];
        let executor = task.container.map(|run| &self.containers[&run]).filter(|container| !container.is_command());
        self.effects.extend(executor.map(|own| Effect::Stats(change(own.facts.id.clone(), task.record.id.clone()))));
    }

    pub(super) fn poll_stats(&mut self, run: Run) {
        self.notify(run, events::export_stats(self.running_tasks(run)));
        self.schedule_poll(run);
    }

    pub(super) fn schedule_poll(&mut self, run: Run) {
        self.deadlines.set(Timer::Poll(run), self.now + self.config.executor_stats_poll_interval);
    }

    fn enrolment(&self, run: Run) -> Option<Change> {
        let container = self.containers.get(&run)?;
        let exporter = Exporter {
            agent: self.id.clone()?,
            framework: container.facts.framework.clone(),
            executor: container.facts.executor_id.clone(),
            is_command: container.is_command(),
            token: container.facts.export_token.clone(),
        };
        Some(Change::Started(container.facts.id.clone(), exporter))
    }

    /// The tasks of a custom executor that have not ended.
    fn running_tasks(&self, run: Run) -> impl Iterator<Item = &TaskId> {
        let executor = self.containers.get(&run).filter(|container| !container.is_command());
        let tasks = executor.into_iter().flat_map(|executor| &executor.tasks);
        tasks.filter(|(_, task)| !self.tasks[task].record.state.is_terminal()).map(|(id, _)| id)
    }
}
