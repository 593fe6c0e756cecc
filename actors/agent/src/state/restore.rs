//! Rebuilds frameworks, containers and tasks from their records.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use mesolith_model::{
    ContainerId, ExecutorId, ExecutorSpec, Framework, FrameworkId, Invalid, Role, Run, Task, TaskStateExt,
};
use mesolith_runtime::store::Write;
use mesolith_stats::Token;
use mesolith_wire::{
    store::{self, record::Value},
    v1::{TaskState, task_status::Reason},
};

use super::{
    Agent, Effect,
    checking::Checks,
    container::{Container, ContainerFacts, Phase},
    executors::Contact,
    groups::Membership,
    launch::login,
    records::decode,
    updates::{Labelling, News, TaskEntry},
};

impl Agent {
    /// The part of [`recover`](Self::recover) that takes the values of the store of tasks, in the order of their keys.
    pub fn restore<'a>(&mut self, values: impl IntoIterator<Item = &'a [u8]>) -> Result<(), Invalid> {
        self.restore_entries(values.into_iter().map(|value| (&[][..], value)))
    }

    pub(super) fn restore_entries<'a>(
        &mut self,
        all: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<(), Invalid> {
        let mut held = BTreeSet::new();
        for (key, bytes) in all {
            if let Err(fault) = decode(bytes).and_then(|value| self.restore_record(value, &mut held)) {
                self.tolerate(fault)?;
                self.effects.push(Effect::Store(Write::Delete(key.into())));
            }
        }
        self.mend()?;
        let message =
            "The agent restarted while hooks, a resource provider or the start of its executor held the launch";
        let news = News::from_agent(TaskState::TaskDropped, Reason::AgentRestarted, message);
        let unplaced: Vec<_> =
            self.tasks.iter().filter(|(_, task)| task.container.is_none()).map(|(run, _)| *run).collect();
        unplaced.into_iter().for_each(|run| self.announce(run, news.clone()));
        self.write_off(held, &news);
        self.pursue_drain();
        Ok(())
    }

    fn restore_record(&mut self, value: Value, held: &mut BTreeSet<ContainerId>) -> Result<(), Invalid> {
        match value {
            Value::Drain(drain) => self.drain = Some(drain),
            Value::Framework(info) => {
                let (spec, queued) = (Arc::new(Framework::parse(info)?), self.effects.len());
                self.welcome_framework(spec.id().ok_or_else(|| missing("a framework's id"))?, spec.clone());
                self.effects.truncate(queued);
            }
            Value::Container(container) => {
                held.extend(ContainerId::parse(&container.id).ok().filter(|_| container.held()));
                self.restore_container(container)?;
            }
            Value::Task(task) => self.restore_task(task)?,
            Value::Update(update) => self.restore_update(update)?,
            Value::Nested(nested) => self.restore_nested(nested)?,
            _ => return Err(Invalid("a record is in the wrong store".into())),
        }
        Ok(())
    }

    /// Sets right what records that were lost or passed over leave behind.
    fn mend(&mut self) -> Result<(), Invalid> {
        for (run, task) in &mut self.tasks {
            let lacks_end = task.pending.back().is_none_or(|(_, status)| !status.state().is_terminal());
            if task.record.state.is_terminal() && lacks_end {
                let end =
                    task.record.statuses().next_back().ok_or_else(|| missing(&format!("the end of run {}", run.0)))?;
                task.pending.push_back((task.pending.back().map_or(0, |(number, _)| number + 1), end.into()));
            }
        }
        for run in self.containers.keys().copied().collect::<Vec<_>>() {
            if self.containers[&run].is_command() && !self.tasks.contains_key(&run) {
                self.tolerate(missing("the task of a command"))?;
                self.processes.remove(&self.containers[&run].facts.id);
                self.containers.entry(run).and_modify(|container| container.phase = Phase::Ended);
            }
            self.note_mounts(run, &self.mounts(run));
            self.retire_container_if_done(run);
        }
        let bare = self.frameworks.iter().filter(|(_, own)| own.runs.is_empty()).map(|(id, _)| id.clone());
        bare.collect::<Vec<_>>().iter().for_each(|id| self.retire_framework_if_done(id));
        Ok(())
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
            membership: stored.membership.map(|own| self.restore_membership(own)).transpose()?,
            time_allowed: stored.allowed_nanoseconds.map(Duration::from_nanos),
            export_token: token.unwrap_or_else(|| self.new_export_token()),
        };
        // Before format 3 no login was stored.
        let implied = facts.executor.as_ref().and_then(|own| own.program.as_ref()).map(login);
        let phase = if ended { Phase::Ended } else { Phase::Starting };
        let mut container = Container {
            phase,
            ending,
            abandoned,
            login: stored.login.or(implied).unwrap_or_default(),
            networks: stored.networks,
            limitation: stored.limitation.map(Box::new),
            checks: stored.checks.map(|checks| Checks::restore(checks, self.now)).transpose()?,
            ..Container::new(facts)
        };
        if let Some(session) = &mut container.session {
            (session.contact, session.callback) = (Contact::Expected, stored.callback);
        }
        self.add_container(Run(stored.run), container);
        Ok(())
    }

    fn restore_membership(&self, stored: store::Membership) -> Result<Membership, Invalid> {
        let (executor, group) = (Run(stored.executor_run), Run(stored.group));
        let pod = self.containers.get(&executor).ok_or_else(|| missing("the executor of a group"))?;
        Ok(Membership { executor, parent: pod.facts.id.clone(), group })
    }

    fn restore_task(&mut self, stored: store::Task) -> Result<(), Invalid> {
        let (run, place, abandoned) = (Run(stored.run), stored.container_run.map(Run), stored.abandoned());
        let record = Task::from_wire(stored.task, run)?;
        self.known_framework(record.framework_id.as_str())?;
        if let Some(place) = place {
            let container = self.containers.get_mut(&place).ok_or_else(|| missing("the container of a task"))?;
            if container.is_command() && container.login.user.is_none() {
                container.login.user = record.details().and_then(|own| own.user.clone());
            }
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
        self.executor_of(run).into_iter().for_each(|executor| self.join(executor, run));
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
