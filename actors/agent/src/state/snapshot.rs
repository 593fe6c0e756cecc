//! A copy of the state that shares its records, for readers that work on other threads.

use std::{collections::VecDeque, sync::Arc};

use mesolith_model::{AgentId, Framework, Resources, Task, TaskStateExt};
use mesolith_runtime::Time;

pub(crate) use super::container::ContainerFacts;
use super::{Agent, container::Container, register::Link};
use crate::Config;

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub config: Arc<Config>,
    pub id: Option<AgentId>,
    pub master_hostname: Option<String>,
    pub started: Time,
    pub total: Resources,
    pub used: Resources,
    pub frameworks: Vec<FrameworkView>,
    pub completed_frameworks: Vec<FrameworkView>,
}

#[derive(Debug)]
pub(crate) struct FrameworkView {
    pub spec: Arc<Framework>,
    pub containers: Vec<Arc<ContainerView>>,
    pub completed: Vec<Arc<ContainerView>>,
}

#[derive(Clone, Debug)]
pub(crate) struct ContainerView {
    pub facts: Arc<ContainerFacts>,
    pub queued_tasks: Vec<Arc<Task>>,
    pub tasks: Vec<Arc<Task>>,
    pub completed_tasks: Vec<Arc<Task>>,
}

impl Agent {
    pub(crate) fn snapshot(&self) -> Snapshot {
        let view = |spec: &Arc<Framework>, containers, completed: &VecDeque<_>| FrameworkView {
            spec: spec.clone(),
            containers,
            completed: completed.iter().cloned().collect(),
        };
        let frameworks = self.frameworks.values().map(|framework| {
            let containers = framework.runs.iter().filter_map(|run| self.containers.get(run));
            view(&framework.spec, containers.map(|own| self.view_of(own).into()).collect(), &framework.completed)
        });
        let histories =
            self.completed_frameworks.iter().map(|history| view(&history.spec, Vec::new(), &history.completed));
        Snapshot {
            config: self.config.clone(),
            id: self.id.clone(),
            master_hostname: if let Link::Up(master) = &self.link { master.hostname.clone() } else { None },
            started: self.started,
            total: self.estate.total.clone(),
            used: self.resources_in_use().sum(),
            frameworks: frameworks.collect(),
            completed_frameworks: histories.collect(),
        }
    }

    pub(super) fn view_of(&self, container: &Container) -> ContainerView {
        let mut view = ContainerView {
            facts: container.facts.clone(),
            queued_tasks: Vec::new(),
            tasks: Vec::new(),
            completed_tasks: container.completed.iter().cloned().collect(),
        };
        for run in container.tasks.values() {
            let task = self.tasks[run].record.clone();
            match container.session.as_ref().is_some_and(|session| session.queued.contains_key(run)) {
                _ if task.state.is_terminal() => view.completed_tasks.push(task),
                true => view.queued_tasks.push(task),
                false => view.tasks.push(task),
            }
        }
        view
    }
}
