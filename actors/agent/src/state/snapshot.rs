//! A copy of the state that shares its records, for readers that work on other threads.

use std::{collections::VecDeque, path::PathBuf, sync::Arc};

use mesolith_model::{AgentId, Format, Framework, Resources, Task, TaskStateExt};
use mesolith_runtime::Time;
use mesolith_wire::{store::Drain, v1};

pub(crate) use super::container::ContainerFacts;
use super::{
    Agent,
    container::{Container, Phase},
    register::Link,
};
use crate::Config;

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub config: Arc<Config>,
    pub id: Option<AgentId>,
    pub master_hostname: Option<String>,
    pub started: Time,
    /// Without what providers bring.
    pub total: Resources,
    pub used: Resources,
    pub drain: Option<Drain>,
    /// Those on its own resources.
    pub operations: Vec<v1::Operation>,
    pub frameworks: Vec<FrameworkView>,
    pub completed_frameworks: Vec<FrameworkView>,
}

#[derive(Debug)]
pub(crate) struct FrameworkView {
    pub spec: Arc<Framework>,
    /// Those that hooks hold.
    pub pending_tasks: Vec<Arc<Task>>,
    pub containers: Vec<Arc<ContainerView>>,
    pub completed: Vec<Arc<ContainerView>>,
}

#[derive(Clone, Debug)]
pub(crate) struct ContainerView {
    pub facts: Arc<ContainerFacts>,
    /// While its process runs.
    pub pid: Option<u32>,
    pub ended: bool,
    pub queued_tasks: Vec<Arc<Task>>,
    pub tasks: Vec<Arc<Task>>,
    /// They have ended, and an update awaits its acknowledgement.
    pub terminated_tasks: Vec<Arc<Task>>,
    pub completed_tasks: Vec<Arc<Task>>,
}

impl Snapshot {
    pub fn agent_info(&self, format: Format) -> v1::AgentInfo {
        self.config.info(self.id.as_ref(), format)
    }

    pub fn sandbox(&self, ContainerView { facts, .. }: &ContainerView) -> Option<PathBuf> {
        Some(self.config.runs_dir(self.id.as_ref()?, &facts.framework, &facts.executor_id).join(facts.id.as_str()))
    }
}

impl ContainerView {
    /// Those of its executor, and of its tasks that have not ended.
    pub fn resources(&self) -> Resources {
        let tasks = self.tasks.iter().chain(&self.queued_tasks).map(|task| &task.resources);
        tasks.chain(self.facts.executor.as_ref().map(|spec| &spec.resources)).sum()
    }

    pub fn executor_info(&self, framework: &Framework) -> v1::ExecutorInfo {
        let mut tasks = self.tasks.iter().chain(&self.terminated_tasks).chain(&self.completed_tasks);
        self.facts.executor_info(framework, tasks.next().map(Arc::as_ref))
    }
}

impl Agent {
    pub(crate) fn snapshot(&self) -> Snapshot {
        let view = |spec: &Arc<Framework>, pending_tasks, containers, completed: &VecDeque<_>| FrameworkView {
            spec: spec.clone(),
            pending_tasks,
            containers,
            completed: completed.iter().cloned().collect(),
        };
        let frameworks = self.frameworks.values().map(|framework| {
            let containers = framework.runs.iter().filter_map(|run| self.containers.get(run));
            let pending = framework.runs.iter().filter(|run| self.is_waiting(**run));
            let pending = pending.map(|run| self.tasks[run].record.clone()).collect();
            view(
                &framework.spec,
                pending,
                containers.map(|own| self.view_of(own).into()).collect(),
                &framework.completed,
            )
        });
        let histories = self
            .completed_frameworks
            .iter()
            .map(|history| view(&history.spec, Vec::new(), Vec::new(), &history.completed));
        Snapshot {
            config: self.config.clone(),
            id: self.id.clone(),
            master_hostname: if let Link::Up(master) = &self.link { master.hostname.clone() } else { None },
            started: self.started,
            total: self.estate.total.clone(),
            used: self.resources_in_use().map(|(_, own)| own).sum(),
            drain: self.drain,
            operations: self.operations.iter().cloned().collect(),
            frameworks: frameworks.collect(),
            completed_frameworks: histories.collect(),
        }
    }

    pub(super) fn view_of(&self, container: &Container) -> ContainerView {
        let mut view = ContainerView {
            facts: container.facts.clone(),
            pid: if let Phase::Running(pid) = container.phase { Some(pid) } else { None },
            ended: container.phase == Phase::Ended,
            queued_tasks: Vec::new(),
            tasks: Vec::new(),
            terminated_tasks: Vec::new(),
            completed_tasks: container.completed.iter().cloned().collect(),
        };
        for run in container.tasks.values() {
            let task = self.tasks[run].record.clone();
            match container.session.as_ref().is_some_and(|session| session.queued.contains_key(run)) {
                _ if task.state.is_terminal() => view.terminated_tasks.push(task),
                true => view.queued_tasks.push(task),
                false => view.tasks.push(task),
            }
        }
        view
    }
}
