//! What is stored of frameworks that checkpoint, and how an agent is rebuilt from it.

use std::{sync::Arc, time::Duration};

use mesolith_model::{
    ContainerId, ExecutorId, ExecutorSpec, Framework, FrameworkId, Invalid, Role, Run, Task, TaskStateExt,
};
use mesolith_runtime::store::Write;
use mesolith_stats::Token;
use mesolith_wire::{
    store::{self, Record, record::Value},
    v1::{TaskState, secret, task_status::Reason},
};
use prost::Message;

use super::{
    Agent, Effect,
    container::{Container, ContainerFacts, Phase},
    executors::Contact,
    updates::{Labelling, News, TaskEntry},
};

/// Keys sort so that each record comes after the ones that it refers to.
enum Key<'a> {
    Framework(&'a FrameworkId),
    Container(Run),
    Task(Run),
    Update(Run, u64),
}

impl Key<'_> {
    fn bytes(&self) -> Vec<u8> {
        match *self {
            Self::Framework(id) => [&[1], id.as_str().as_bytes()].concat(),
            Self::Container(run) => [&[2][..], &run.0.to_be_bytes()].concat(),
            Self::Task(run) => [&[3][..], &run.0.to_be_bytes()].concat(),
            Self::Update(run, number) => [&[4][..], &run.0.to_be_bytes(), &number.to_be_bytes()].concat(),
        }
    }
}

impl Agent {
    fn put(&self, framework: &FrameworkId, key: Key, value: impl FnOnce() -> Value) -> Option<Effect> {
        let write = || Write::Put(key.bytes(), Record { value: Some(value()) }.encode_to_vec());
        self.frameworks[framework].spec.checkpoints().then(write).map(Effect::Store)
    }

    fn delete(&mut self, framework: &FrameworkId, key: Key) {
        if self.frameworks[framework].spec.checkpoints() {
            self.effects.push(Effect::Store(Write::Delete(key.bytes())));
        }
    }

    pub(super) fn store_framework(&mut self, id: &FrameworkId) {
        let write = self.put(id, Key::Framework(id), || Value::Framework(self.frameworks[id].spec.info().clone()));
        self.effects.extend(write);
    }

    pub(super) fn store_container(&mut self, run: Run) {
        let container = &self.containers[&run];
        let facts = &container.facts;
        let write = self.put(&facts.framework, Key::Container(run), || {
            let framework = &self.frameworks[&facts.framework].spec;
            Value::Container(store::Container {
                id: facts.id.to_string(),
                framework_id: facts.framework.to_string(),
                executor_id: facts.executor_id.to_string(),
                run: run.0,
                role: facts.role.to_string(),
                executor: facts.executor.as_ref().map(|spec| spec.to_wire(framework, &facts.role)),
                allowed_nanoseconds: facts.time_allowed.map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX)),
                ending: container.ending.map(Into::into),
                abandoned: container.abandoned.then_some(true),
                ended: (container.phase == Phase::Ended).then_some(true),
                held: None,
                export_token: Some(secret::Value { data: facts.export_token.reveal().into() }),
            })
        });
        self.effects.extend(write);
    }

    pub(super) fn store_task(&mut self, run: Run) {
        let task = &self.tasks[&run];
        let write = self.put(&task.record.framework_id, Key::Task(run), || {
            let (container_run, abandoned) = (task.container.map(|run| run.0), task.abandoned.then_some(true));
            Value::Task(store::Task { run: run.0, task: task.record.to_wire(), container_run, abandoned })
        });
        self.effects.extend(write);
    }

    pub(super) fn store_update(&mut self, run: Run, position: usize) {
        let task = &self.tasks[&run];
        let Some(&(sequence, ref status)) = task.pending.get(position) else { return };
        let labelled = (position == 0 && task.oldest == Labelling::Done).then_some(true);
        let update = || Value::Update(store::Update { run: run.0, sequence, status: (**status).clone(), labelled });
        let write = self.put(&task.record.framework_id, Key::Update(run, sequence), update);
        self.effects.extend(write);
    }

    pub(super) fn unstore_framework(&mut self, id: &FrameworkId) {
        self.delete(id, Key::Framework(id));
    }

    pub(super) fn unstore_container(&mut self, framework: &FrameworkId, run: Run) {
        self.delete(framework, Key::Container(run));
    }

    pub(super) fn unstore_task(&mut self, framework: &FrameworkId, run: Run) {
        self.delete(framework, Key::Task(run));
    }

    pub(super) fn unstore_update(&mut self, run: Run, number: u64) {
        self.delete(&self.tasks[&run].record.framework_id.clone(), Key::Update(run, number));
    }

    /// Rebuilds a new agent from the values of its store, in the order of their keys. The containerizer must then
    /// report on each of its [`processes`](Self::processes).
    pub fn restore<'a>(&mut self, values: impl IntoIterator<Item = &'a [u8]>) -> Result<(), Invalid> {
        for bytes in values {
            match Record::decode(bytes).map_err(|fault| Invalid(fault.to_string()))?.value {
                Some(Value::Framework(info)) => {
                    let spec = Arc::new(Framework::parse(info)?);
                    self.welcome_framework(spec.id().ok_or_else(|| missing("a framework's id"))?, spec.clone());
                }
                Some(Value::Container(container)) => self.restore_container(container)?,
                Some(Value::Task(task)) => self.restore_task(task)?,
                Some(Value::Update(update)) => self.restore_update(update)?,
                _ => {
                    return Err(Invalid("a record is of an unknown kind".into()));
                }
            }
        }
        self.effects.clear();
        let unplaced: Vec<_> =
            self.tasks.iter().filter(|(_, task)| task.container.is_none()).map(|(run, _)| *run).collect();
        let news = News::from_agent(
            TaskState::TaskDropped,
            Reason::AgentRestarted,
            "The agent restarted while hooks held the launch",
        );
        unplaced.into_iter().for_each(|run| self.announce(run, news.clone()));
        let is_orphan = |(run, container): (&Run, &Container)| container.is_command() && !self.tasks.contains_key(run);
        if self.containers.iter().any(is_orphan) { Err(missing("the task of a command")) } else { Ok(()) }
    }

    fn restore_container(&mut self, stored: store::Container) -> Result<(), Invalid> {
        let (ending, abandoned, ended) = (stored.ending.map(|_| stored.ending()), stored.abandoned(), stored.ended());
        let executor = stored.executor.map(|info| ExecutorSpec::parse(info, &stored.framework_id)).transpose()?;
        let token = stored.export_token.map(|secret| Token::new(&String::from_utf8_lossy(&secret.data)));
        let facts = ContainerFacts {
            id: ContainerId::parse(&stored.id)?,
            framework: self.known_framework(&stored.framework_id)?,
            executor_id: ExecutorId::parse(&stored.executor_id)?,
            role: Role::parse(&stored.role)?,
            executor: executor.map(Box::new),
            time_allowed: stored.allowed_nanoseconds.map(Duration::from_nanos),
            export_token: token.unwrap_or_else(|| self.new_export_token()),
        };
        let phase = if ended { Phase::Ended } else { Phase::Starting };
        let mut container = Container { phase, ending, abandoned, ..Container::new(facts) };
        container.session.iter_mut().for_each(|session| session.contact = Contact::Expected);
        self.add_container(Run(stored.run), container);
        Ok(())
    }

    fn restore_task(&mut self, stored: store::Task) -> Result<(), Invalid> {
        let (run, place, abandoned) = (Run(stored.run), stored.container_run.map(Run), stored.abandoned());
        let record = Task::from_wire(stored.task, run)?;
        self.known_framework(record.framework_id.as_str())?;
        if let Some(place) = place {
            let container = self.containers.get_mut(&place).ok_or_else(|| missing("the container of a task"))?;
            if let Some(session) = &mut container.session {
                session
                    .seen
                    .insert(run, record.statuses().filter_map(|status| status.uuid().try_into().ok()).collect());
            } else if record.state.is_terminal() {
                container.phase = Phase::Ended;
                self.processes.remove(&container.facts.id);
            }
        }
        self.add_task(TaskEntry { abandoned, ..TaskEntry::new(record, place) });
        Ok(())
    }

    fn restore_update(&mut self, stored: store::Update) -> Result<(), Invalid> {
        let (run, uuid) = (Run(stored.run), <[u8; 16]>::try_from(stored.status.uuid()));
        let task = self.tasks.get_mut(&run).ok_or_else(|| missing("the task of an update"))?;
        if stored.labelled() {
            task.oldest = Labelling::Done;
        }
        task.pending.push_back((stored.sequence, stored.status.into()));
        if let Some(session) = task.container.and_then(|place| self.session(place)) {
            session.seen.entry(run).or_default().extend(uuid);
        }
        Ok(())
    }

    fn known_framework(&self, id: &str) -> Result<FrameworkId, Invalid> {
        self.frameworks.get_key_value(id).map(|(id, _)| id.clone()).ok_or_else(|| missing("a framework"))
    }
}

fn missing(what: &str) -> Invalid {
    Invalid(format!("{what} is missing"))
}
