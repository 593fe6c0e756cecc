//! Containers that the operator API launches within tasks and executors, and the watch on any container's life.

mod address;
mod calls;
mod permits;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use mesolith_containerizer::{Allowance, Command, Event, Stage};
use mesolith_model::{ContainerId, Invalid, Run};
use mesolith_wire::{
    store,
    v1::{TaskState, agent::response::WaitContainer, task_status::Reason},
};

pub(crate) use self::{
    address::Address,
    calls::{Fault, Request, Site},
};
use super::{
    Agent, Effect,
    command::describe_exit,
    confinement::describe_limitation,
    container::Outcome,
    frameworks::push_bounded,
    updates::{COMPLETED_TASKS_PER_EXECUTOR, News},
};

/// How many nested containers one task or executor may have, those included that have ended and are not removed.
pub(super) const MOST_NESTED: usize = 1024;

/// How far a container has come.
#[derive(Clone, Debug, PartialEq)]
pub enum Life {
    /// Its program has not started, or the agent has restarted and has yet to find it.
    Starting,
    /// Its program runs.
    Running,
    /// It has ended, or its launch has failed.
    Ended(Box<WaitContainer>),
}

#[derive(Debug, Default)]
pub(super) struct Table {
    /// Each stays until it is removed, or the task or executor around it is done with.
    pub all: BTreeMap<Address, Nested>,
    /// Those whose end the containerizer has yet to report.
    pub live: BTreeMap<ContainerId, Address>,
    /// The containers of any kind of which somebody awaits news.
    watched: BTreeSet<ContainerId>,
}

#[derive(Debug)]
pub(super) struct Nested {
    /// What the containerizer knows it by. A caller's name need be unique only within the parent.
    pub id: ContainerId,
    /// The task or executor within which it runs.
    pub root: Run,
    pub login: store::Login,
    pub is_session: bool,
    pub has_image: bool,
    /// If it has cgroups of its own.
    pub allowance: Option<Allowance>,
    /// While it runs.
    pub pid: Option<u32>,
    limitation: Option<store::Limitation>,
    /// With the time in nanoseconds, by which the oldest is known.
    end: Option<(u64, WaitContainer)>,
}

/// The sandbox of a nested container, relative to its parent's.
pub(super) fn folder(name: &ContainerId) -> PathBuf {
    Path::new("containers").join(name.as_str())
}

impl Table {
    /// A container and those within it.
    fn within<'a>(&'a self, outer: &'a Address) -> impl Iterator<Item = (&'a Address, &'a Nested)> {
        self.all.range(outer..).take_while(|(address, _)| address.below(outer).is_some())
    }
}

impl Nested {
    fn new(id: ContainerId, root: Run, login: store::Login, is_session: bool) -> Self {
        Self { id, root, login, is_session, has_image: false, allowance: None, pid: None, limitation: None, end: None }
    }

    fn life(&self) -> Life {
        match (&self.end, self.pid) {
            (Some((_, end)), _) => Life::Ended(end.clone().into()),
            (None, Some(_)) => Life::Running,
            (None, None) => Life::Starting,
        }
    }

    pub fn to_wire(&self, names: &[ContainerId]) -> store::Nested {
        store::Nested {
            id: self.id.to_string(),
            container_run: self.root.0,
            names: names.iter().map(ContainerId::to_string).collect(),
            login: Some(self.login.clone()),
            is_session: self.is_session.then_some(true),
            end: self.end.as_ref().map(|(_, end)| end.clone()),
        }
    }
}

impl Agent {
    pub(super) fn restore_nested(&mut self, stored: store::Nested) -> Result<(), Invalid> {
        let (root, id, is_session) = (Run(stored.container_run), ContainerId::parse(&stored.id)?, stored.is_session());
        let container =
            self.containers.get(&root).ok_or_else(|| Invalid("the parent of a container is missing".into()))?;
        let address = Address::of(&container.facts).join(&stored.names)?;
        if stored.end.is_none() {
            self.nested.live.insert(id.clone(), address.clone());
        }
        let nested = Nested::new(id, root, stored.login.unwrap_or_default(), is_session);
        self.nested.all.insert(address, Nested { end: stored.end.map(|end| (0, end)), ..nested });
        Ok(())
    }

    /// A session has its parent's.
    pub(super) fn nested_sandbox(&self, address: &Address, nested: &Nested) -> PathBuf {
        let facts = &self.containers[&nested.root].facts;
        let names = address.below(&Address::of(facts)).unwrap_or_default();
        let names = &names[..names.len().saturating_sub(nested.is_session.into())];
        names.iter().fold(self.sandbox(facts), |outer, name| outer.join(folder(name)))
    }

    pub(super) fn nested_event(&mut self, event: Event) {
        let mut find = |id: &ContainerId, change: &mut dyn FnMut(&mut Nested)| {
            self.nested.live.get(id).and_then(|address| self.nested.all.get_mut(address)).map(change)
        };
        match event {
            Event::Started { container, pid } => {
                find(&container, &mut |own| own.pid = Some(pid));
                self.tell_watchers(&container, || Life::Running);
            }
            Event::Limited(container, limitation) => {
                find(&container, &mut |own| own.limitation = Some(describe_limitation(limitation.clone())));
            }
            Event::Failed { container, stage, message } => {
                self.nested_ended(container, &Outcome::NotStarted { stage, message });
            }
            Event::Exited { container, status, stderr_tail } => {
                self.nested_ended(container, &Outcome::Exited { status, stderr_tail });
            }
            // None pauses, no status shows its addresses, and `Exited` follows its expiry.
            Event::Prepared(_) | Event::Networked(..) | Event::Expired(_) => {}
        }
    }

    fn nested_ended(&mut self, id: ContainerId, outcome: &Outcome) {
        let Some(address) = self.nested.live.remove(&id) else { return };
        let Some(nested) = self.nested.all.get_mut(&address) else { return };
        let end = describe_end(outcome, nested.limitation.as_ref());
        (nested.pid, nested.login, nested.end) = (None, Default::default(), Some((self.now.as_nanos(), end.clone())));
        self.store_nested(&address);
        self.tell_watchers(&id, || Life::Ended(end.into()));
        self.effects.push(Effect::Container(Command::Forget(id)));
    }

    /// Takes the end of a task's or an executor's process, which is that of all within it.
    pub(super) fn end_nested(&mut self, root: Run, outcome: &Outcome) {
        for address in self.nested_in(root) {
            let id = self.nested.all[&address].id.clone();
            if self.nested.live.contains_key(&id) {
                self.effects.push(Effect::Container(Command::Kill(id.clone())));
                self.nested_ended(id, &Outcome::Exited { status: None, stderr_tail: None });
            }
        }
        let container = &self.containers[&root];
        let pod = container.pod();
        if pod.is_none() && !self.nested.watched.contains(&container.facts.id) {
            return;
        }
        let (id, end) = (container.facts.id.clone(), describe_end(outcome, container.limitation.as_deref()));
        self.tell_watchers(&id, || Life::Ended(end.clone().into()));
        if let Some(load) = pod.and_then(|pod| self.containers.get_mut(&pod)?.load.as_mut()) {
            push_bounded(&mut load.ends, (id, end), COMPLETED_TASKS_PER_EXECUTOR);
        }
    }

    pub(super) fn forget_nested(&mut self, root: Run) {
        self.nested_in(root).iter().for_each(|address| self.drop_nested(address));
    }

    fn drop_nested(&mut self, address: &Address) {
        if let Some(nested) = self.nested.all.remove(address) {
            self.nested.live.remove(&nested.id);
            self.unstore_nested(&nested);
        }
    }

    fn nested_in(&self, root: Run) -> Vec<Address> {
        if self.nested.all.is_empty() {
            return Vec::new();
        }
        let outer = Address::of(&self.containers[&root].facts);
        self.nested.within(&outer).filter(|(_, own)| own.root == root).map(|(address, _)| address.clone()).collect()
    }

    pub(super) fn tell_watchers(&mut self, id: &ContainerId, life: impl FnOnce() -> Life) {
        if self.nested.watched.contains(id) {
            let life = life();
            if matches!(life, Life::Ended(_)) {
                self.nested.watched.remove(id);
            }
            self.effects.push(Effect::Life(id.clone(), life));
        }
    }
}

/// As in Mesos, it has a state and a reason only if the program has not just ended by itself or by a signal.
fn describe_end(outcome: &Outcome, limitation: Option<&store::Limitation>) -> WaitContainer {
    let exit_status = if let Outcome::Exited { status, .. } = outcome { *status } else { None };
    let news = match (limitation, outcome) {
        (Some(limitation), _) => News::of_limitation(limitation),
        (None, Outcome::Stopped(news)) => news.clone(),
        (None, Outcome::NotStarted { stage: Stage::Cancelled, .. }) => {
            News::from_agent(TaskState::TaskKilled, Reason::ContainerLaunchFailed, "It was killed before it started")
        }
        (None, Outcome::NotStarted { stage, message }) => News::of_failed_start(*stage, "container", message),
        (None, Outcome::Exited { .. }) => {
            let message = Some(format!("Command {}", describe_exit(exit_status)));
            return WaitContainer { exit_status, message, ..Default::default() };
        }
    };
    let News { state, reason, message, limitation, .. } = news;
    WaitContainer { exit_status, state: Some(state.into()), reason: reason.map(Into::into), limitation, message }
}
