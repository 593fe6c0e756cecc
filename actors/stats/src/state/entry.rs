//! What is stored for one run of an executor, and what it costs.

use std::{collections::BTreeMap, sync::Arc};

use mesolith_access::{Action, Caller};
use mesolith_model::{AgentId, ContainerId, TaskId};
use mesolith_runtime::Time;

use crate::{Exporter, Users};

/// Upper estimates of the bookkeeping: half-empty nodes in every map, and the allocator's headers.
const ENTRY_OVERHEAD: usize = 1536;
const DOCUMENT_OVERHEAD: usize = 512;

/// One export.
#[derive(Debug)]
pub(super) struct Document {
    pub json: Box<str>,
    pub exported: Time,
    /// Whether it is of a task that ended before its executor.
    pub retired: bool,
    /// That of its task, if it is not the executor's.
    pub user: Option<Arc<str>>,
}

/// Bytes of JSON, and what they count toward the memory bound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Weight {
    pub size: usize,
    pub cost: usize,
}

impl Weight {
    pub fn of(task: Option<&TaskId>, size: usize) -> Self {
        Self { size, cost: size + DOCUMENT_OVERHEAD + task.map_or(0, |task| task.as_str().len()) }
    }
}

#[derive(Debug)]
pub(super) struct Entry {
    pub agent: AgentId,
    pub container: ContainerId,
    pub is_command: bool,
    pub terminated: bool,
    pub revision: u64,
    /// What it costs without any document.
    pub overhead: usize,
    users: Users,
    own: Option<Document>,
    tasks: BTreeMap<TaskId, Document>,
    /// The documents that are not retired, and those that are.
    weights: [Weight; 2],
}

impl Entry {
    pub fn new(container: &ContainerId, exporter: &Exporter) -> Self {
        let Exporter { agent, framework, executor, is_command, users, .. } = exporter;
        let ids = [agent.as_str(), framework.as_str(), executor.as_str(), container.as_str()];
        Self {
            agent: agent.clone(),
            container: container.clone(),
            is_command: *is_command,
            terminated: false,
            revision: 0,
            overhead: ENTRY_OVERHEAD + ids.iter().map(|id| id.len()).sum::<usize>(),
            users: users.clone(),
            own: None,
            tasks: BTreeMap::new(),
            weights: Default::default(),
        }
    }

    pub fn own(&self) -> Option<&Document> {
        self.own.as_ref()
    }

    pub fn task(&self, task: &str) -> Option<(&TaskId, &Document)> {
        self.tasks.get_key_value(task)
    }

    pub fn tasks(&self) -> impl Iterator<Item = (&TaskId, &Document)> {
        self.tasks.iter()
    }

    pub fn is_shown_to(&self, reader: &Caller) -> bool {
        let user = Some(self.users.of_executor());
        reader.may(Action::ViewFramework, Some(&self.users.framework))
            && reader.may(Action::ViewExecutor, user)
            && (!self.is_command || reader.may(Action::ViewTask, user))
    }

    pub fn tasks_shown_to<'a>(&'a self, reader: &'a Caller) -> impl Iterator<Item = (&'a TaskId, &'a Document)> {
        self.tasks().filter(|(_, document)| self.shows(document, reader))
    }

    /// Whether a reader may see the statistics of one of its tasks.
    pub fn shows(&self, task: &Document, reader: &Caller) -> bool {
        reader.may(Action::ViewTask, Some(task.user.as_deref().unwrap_or(self.users.of_executor())))
    }

    pub fn is_empty(&self) -> bool {
        self.own.is_none() && self.tasks.is_empty()
    }

    /// The bytes of all its documents.
    pub fn size(&self) -> usize {
        self.weights[0].size + self.weights[1].size
    }

    pub fn cost(&self) -> usize {
        self.overhead + self.weights[0].cost + self.weights[1].cost
    }

    /// The part of the cost that is never evicted.
    pub fn pinned(&self) -> usize {
        if self.terminated { 0 } else { self.overhead + self.weights[0].cost }
    }

    /// The weight of the documents that an export for `task` can neither replace nor push out.
    pub fn firm_beside(&self, task: Option<&TaskId>) -> Weight {
        let replaced = task.map_or(self.own.as_ref(), |task| self.tasks.get(task)).filter(|old| !old.retired);
        let replaced = replaced.map_or(Weight::default(), |old| Weight::of(task, old.json.len()));
        Weight { size: self.weights[0].size - replaced.size, cost: self.weights[0].cost - replaced.cost }
    }

    pub fn put(&mut self, task: Option<&TaskId>, document: Document) {
        self.remove(task);
        let (weight, sum) = (Weight::of(task, document.json.len()), &mut self.weights[usize::from(document.retired)]);
        *sum = Weight { size: sum.size + weight.size, cost: sum.cost + weight.cost };
        match task {
            Some(task) => _ = self.tasks.insert(task.clone(), document),
            None => self.own = Some(document),
        }
    }

    pub fn retire(&mut self, task: &TaskId) {
        if let Some(document) = self.take(Some(task)) {
            self.put(Some(task), Document { retired: true, ..document });
        }
    }

    pub fn remove(&mut self, task: Option<&TaskId>) {
        self.take(task);
    }

    fn take(&mut self, task: Option<&TaskId>) -> Option<Document> {
        let document = match task {
            Some(task) => self.tasks.remove(task)?,
            None => self.own.take()?,
        };
        let (weight, sum) = (Weight::of(task, document.json.len()), &mut self.weights[usize::from(document.retired)]);
        *sum = Weight { size: sum.size - weight.size, cost: sum.cost - weight.cost };
        Some(document)
    }
}
