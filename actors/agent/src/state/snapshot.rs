//! A copy of the state that shares its records, for readers that work on other threads.

use std::{collections::VecDeque, path::PathBuf, sync::Arc};

use mesolith_containerizer::{Allowance, usage::Subject};
use mesolith_model::{AgentId, Format, Framework, Resources, Run, Task, TaskStateExt};
use mesolith_runtime::Time;
use mesolith_wire::{store::Drain, v1};

pub(crate) use super::container::ContainerFacts;
use super::{
    Agent,
    container::{Container, Phase},
    nested::Address,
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
    /// The one that its command names.
    pub user: Option<String>,
    pub ended: bool,
    pub queued_tasks: Vec<Arc<Task>>,
    pub tasks: Vec<Arc<Task>>,
    /// They have ended, and an update awaits its acknowledgement.
    pub terminated_tasks: Vec<Arc<Task>>,
    pub completed_tasks: Vec<Arc<Task>>,
}

/// A container that runs.
#[derive(Debug)]
pub(crate) struct Occupant {
    pub address: Address,
    /// Those of the executor or the command task that it is, or is within.
    pub facts: Arc<ContainerFacts>,
    /// Likewise.
    pub user: String,
    pub executor_name: String,
    pub subject: Subject,
    /// What an operator has nested shares that of its task or executor, unless it states resources.
    pub allowance: Allowance,
    pub networks: Vec<v1::NetworkInfo>,
    pub has_image: bool,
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
    pub fn user<'a>(&'a self, framework: &'a Framework) -> &'a str {
        self.user.as_ref().unwrap_or(&framework.info().user)
    }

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
            let containers =
                framework.runs.iter().filter_map(|run| self.containers.get(run)).filter(|own| own.pod().is_none());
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

    /// The running executors and command tasks, and on request the containers within them.
    pub(crate) fn occupants(&self, with_nested: bool) -> Vec<Occupant> {
        let own = self.processes.values().filter(|run| with_nested || self.containers[run].pod().is_none());
        let mut runs: Vec<_> = own.copied().collect();
        runs.sort_unstable();
        let nested = self.nested.all.iter().filter(|_| with_nested).filter_map(|(address, own)| {
            let subject =
                Subject { container: own.id.clone(), pid: own.pid?, sandbox: self.nested_sandbox(address, own) };
            let root = self.occupant(own.root)?;
            let allowance = own.allowance.unwrap_or(root.allowance);
            Some(Occupant { address: address.clone(), subject, allowance, has_image: own.has_image, ..root })
        });
        runs.into_iter().filter_map(|run| self.occupant(run)).chain(nested).collect()
    }

    fn occupant(&self, run: Run) -> Option<Occupant> {
        let container = &self.containers[&run];
        let Phase::Running(pid) = container.phase else { return None };
        let facts = self.containers[&container.pod().unwrap_or(run)].facts.clone();
        let name =
            facts.executor.as_ref().map(|own| own.info.name()).or(self.tasks.get(&run).map(|own| &*own.record.name));
        Some(Occupant {
            address: Address::of(&container.facts),
            user: self.user_of(container.pod().unwrap_or(run)).into(),
            executor_name: name.unwrap_or_default().into(),
            facts,
            subject: Subject { container: container.facts.id.clone(), pid, sandbox: self.sandbox(&container.facts) },
            allowance: self.allowance(run),
            networks: self.networks(run),
            has_image: self.has_image(run),
        })
    }

    pub(super) fn view_of(&self, container: &Container) -> ContainerView {
        let mut view = ContainerView {
            facts: container.facts.clone(),
            user: container.login.user.clone(),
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
