//! What master and agent remember of a task.

use mesolith_wire::v1::{self, TaskState};
use prost::Message;

use super::{TaskSpec, TaskStateExt, secrets};
use crate::{AgentId, ExecutorId, Format, FrameworkId, Invalid, Resources, Role, Run, TaskId};

/// An executor can flip a task between two states for ever.
const LONGEST_HISTORY: usize = 32;

/// A task that was launched, and its history.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    /// Its id.
    pub id: TaskId,
    /// Which launch under that id this is.
    pub run: Run,
    /// The name that its framework gave it.
    pub name: Box<str>,
    /// Its framework.
    pub framework_id: FrameworkId,
    /// Its agent.
    pub agent_id: AgentId,
    /// Its custom executor. A command task has none.
    pub executor_id: Option<ExecutorId>,
    /// The role that its resources count against.
    pub role: Role,
    /// What it uses.
    pub resources: Resources,
    /// Its newest state, which its framework may not have heard of yet.
    pub state: TaskState,
    /// Encoded, since a master holds millions and seldom reads one.
    statuses: Vec<(TaskState, Box<[u8]>)>,
    /// Labels and the other fields that most tasks leave out.
    details: Option<Box<v1::Task>>,
}

impl Task {
    /// The record of a task that is staging.
    pub fn new(spec: &TaskSpec, run: Run, framework_id: FrameworkId, agent_id: AgentId, role: Role) -> Self {
        let (info, user_of) = (&spec.info, |command: Option<&v1::CommandInfo>| command?.user.clone());
        let details = v1::Task {
            labels: info.labels.clone(),
            discovery: info.discovery.as_deref().cloned(),
            container: info.container.as_deref().cloned(),
            health_check: info.health_check.as_deref().cloned(),
            kill_policy: info.kill_policy,
            user: user_of(info.command.as_ref()).or_else(|| user_of(spec.executor()?.info.command.as_ref())),
            limits: info.limits.clone(),
            ..Default::default()
        };
        Self {
            id: spec.id.clone(),
            run,
            name: info.name.as_str().into(),
            framework_id,
            agent_id,
            executor_id: spec.executor().map(|executor| executor.id.clone()),
            role,
            resources: spec.resources.clone(),
            state: TaskState::TaskStaging,
            statuses: Vec::new(),
            details: boxed_unless_empty(details),
        }
    }

    /// Reads what [`Task::to_wire`] wrote.
    pub fn from_wire(wire: v1::Task, run: Run) -> Result<Self, Invalid> {
        let role = wire.resources.first().and_then(|resource| resource.allocation_info.as_ref());
        let mut task = Self {
            id: TaskId::parse(&wire.task_id.value)?,
            run,
            name: wire.name.as_str().into(),
            framework_id: FrameworkId::parse(&wire.framework_id.value)?,
            agent_id: AgentId::parse(&wire.agent_id.value)?,
            executor_id: wire.executor_id.as_ref().map(|id| ExecutorId::parse(&id.value)).transpose()?,
            role: Role::parse(role.map_or("*", |allocation| allocation.role()))?,
            resources: Resources::from_wire(&wire.resources)?,
            state: wire.state(),
            statuses: Vec::new(),
            details: boxed_unless_empty(v1::Task {
                labels: wire.labels,
                discovery: wire.discovery,
                container: wire.container,
                health_check: wire.health_check,
                kill_policy: wire.kill_policy,
                user: wire.user,
                limits: wire.limits,
                ..Default::default()
            }),
        };
        wire.statuses.iter().for_each(|status| task.remember(status));
        Ok(task)
    }

    /// The record as a message.
    pub fn to_wire(&self) -> v1::Task {
        v1::Task {
            name: self.name.as_ref().into(),
            task_id: self.id.to_wire(),
            framework_id: self.framework_id.to_wire(),
            executor_id: self.executor_id.as_ref().map(ExecutorId::to_wire),
            agent_id: self.agent_id.to_wire(),
            state: self.state.into(),
            resources: self.resources.to_wire(Format::Refined, Some(&self.role)),
            statuses: self.statuses().collect(),
            ..self.details.as_deref().cloned().unwrap_or_default()
        }
    }

    /// Moves on to a state, unless the task has ended already. Returns whether this ended it.
    pub fn advance(&mut self, state: TaskState) -> bool {
        let was_live = !self.state.is_terminal();
        if was_live {
            self.state = state;
        }
        was_live && state.is_terminal()
    }

    /// Adds a status to the history, without its `data`. It replaces the one before if that has the same state.
    pub fn remember(&mut self, status: &v1::TaskStatus) {
        let encoded = match status.data {
            Some(_) => v1::TaskStatus { data: None, ..status.clone() }.encode_to_vec(),
            None => status.encode_to_vec(),
        };
        if self.reported_state() == status.state() {
            self.statuses.pop();
        } else if self.statuses.len() == LONGEST_HISTORY {
            self.statuses.remove(1);
        }
        self.statuses.reserve_exact(1);
        self.statuses.push((status.state(), encoded.into()));
    }

    /// Replaces the task's labels.
    pub fn set_labels(&mut self, labels: Option<v1::Labels>) {
        self.details =
            boxed_unless_empty(v1::Task { labels, ..self.details.take().map(|own| *own).unwrap_or_default() });
    }

    /// The state of the last status in the history.
    pub fn reported_state(&self) -> TaskState {
        self.statuses.last().map_or(TaskState::TaskStaging, |(state, _)| *state)
    }

    /// The history, oldest first.
    pub fn statuses(&self) -> impl DoubleEndedIterator<Item = v1::TaskStatus> + Clone {
        self.statuses.iter().filter_map(|(_, encoded)| v1::TaskStatus::decode(&**encoded).ok())
    }

    /// The same history, as prost has encoded it.
    pub fn encoded_statuses(&self) -> impl Iterator<Item = &[u8]> {
        self.statuses.iter().map(|(_, encoded)| &**encoded)
    }

    /// A message that holds the task's optional fields, such as `labels`, if it has any.
    pub fn details(&self) -> Option<&v1::Task> {
        self.details.as_deref()
    }
}

/// Any reader sees the details, so they hold no secret.
fn boxed_unless_empty(mut details: v1::Task) -> Option<Box<v1::Task>> {
    secrets::conceal_task(&mut details);
    (details != v1::Task::default()).then(|| details.into())
}
