//! What is stored of frameworks that checkpoint.

use mesolith_model::{ContainerId, FrameworkId, Invalid, Run};
use mesolith_runtime::store::Write;
use mesolith_wire::{
    store::{self, Record, record::Value},
    v1::secret,
};
use prost::Message;

use super::{
    Agent, Effect,
    container::Phase,
    nested::{Address, Nested},
    updates::Labelling,
};

/// Keys sort so that each record comes after the ones that it refers to.
enum Key<'a> {
    Drain,
    Framework(&'a FrameworkId),
    Container(Run),
    /// The container of a task within a DEFAULT executor.
    Member(Run),
    Task(Run),
    Update(Run, u64),
    Nested(&'a ContainerId),
}

impl Key<'_> {
    fn bytes(&self) -> Vec<u8> {
        match *self {
            Self::Drain => vec![0],
            Self::Framework(id) => [&[1], id.as_str().as_bytes()].concat(),
            Self::Container(run) => [&[2][..], &run.0.to_be_bytes()].concat(),
            Self::Member(run) => [&[2][..], &u64::MAX.to_be_bytes(), &run.0.to_be_bytes()].concat(),
            Self::Task(run) => [&[3][..], &run.0.to_be_bytes()].concat(),
            Self::Update(run, number) => [&[4][..], &run.0.to_be_bytes(), &number.to_be_bytes()].concat(),
            Self::Nested(id) => [&[5], id.as_str().as_bytes()].concat(),
        }
    }
}

pub(super) fn put(key: Vec<u8>, value: Value) -> Write {
    Write::Put(key, Record { value: Some(value) }.encode_to_vec())
}

pub(super) fn decode(bytes: &[u8]) -> Result<Value, Invalid> {
    let record = Record::decode(bytes).map_err(|fault| Invalid(fault.to_string()))?;
    record.value.ok_or_else(|| Invalid("a record is of an unknown kind".into()))
}

impl Agent {
    fn put(&self, framework: &FrameworkId, key: Key, value: impl FnOnce() -> Value) -> Option<Effect> {
        self.frameworks[framework].spec.checkpoints().then(|| Effect::Store(put(key.bytes(), value())))
    }

    fn delete(&mut self, framework: &FrameworkId, key: Key) {
        if self.frameworks[framework].spec.checkpoints() {
            self.effects.push(Effect::Store(Write::Delete(key.bytes())));
        }
    }

    pub(super) fn store_drain(&mut self) {
        self.effects.push(Effect::Store(match self.drain {
            Some(drain) => put(Key::Drain.bytes(), Value::Drain(drain)),
            None => Write::Delete(Key::Drain.bytes()),
        }));
    }

    pub(super) fn store_framework(&mut self, id: &FrameworkId) {
        let write = self.put(id, Key::Framework(id), || Value::Framework(self.frameworks[id].spec.info().clone()));
        self.effects.extend(write);
    }

    fn container_key(&self, run: Run) -> Key<'static> {
        if self.containers[&run].pod().is_some() { Key::Member(run) } else { Key::Container(run) }
    }

    pub(super) fn store_container(&mut self, run: Run) {
        let container = &self.containers[&run];
        let facts = &container.facts;
        let write = self.put(&facts.framework, self.container_key(run), || {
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
                held: container.preparation.as_ref().is_some_and(|own| own.is_held()).then_some(true),
                export_token: Some(secret::Value { data: facts.export_token.reveal().into() }),
                membership: (facts.membership.as_ref())
                    .map(|own| store::Membership { executor_run: own.executor.0, group: own.group.0 }),
                login: Some(&container.login).filter(|own| **own != Default::default()).cloned(),
                networks: container.networks.clone(),
                limitation: container.limitation.as_deref().cloned(),
                checks: container.checks.as_ref().map(|checks| checks.to_wire()),
                callback: container.session.as_ref().and_then(|session| session.callback.clone()),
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

    pub(super) fn store_nested(&mut self, address: &Address) {
        let nested = &self.nested.all[address];
        let facts = &self.containers[&nested.root].facts;
        let value = || Value::Nested(nested.to_wire(address.below(&Address::of(facts)).unwrap_or_default()));
        self.effects.extend(self.put(&facts.framework, Key::Nested(&nested.id), value));
    }

    pub(super) fn unstore_nested(&mut self, nested: &Nested) {
        self.delete(&self.containers[&nested.root].facts.framework.clone(), Key::Nested(&nested.id));
    }

    pub(super) fn unstore_container(&mut self, run: Run) {
        self.delete(&self.containers[&run].facts.framework.clone(), self.container_key(run));
    }

    pub(super) fn unstore_task(&mut self, framework: &FrameworkId, run: Run) {
        self.delete(framework, Key::Task(run));
    }

    pub(super) fn unstore_update(&mut self, run: Run, number: u64) {
        self.delete(&self.tasks[&run].record.framework_id.clone(), Key::Update(run, number));
    }
}
