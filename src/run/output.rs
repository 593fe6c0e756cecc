//! Starts a follower for each sandbox of a run, and tells it when its task or executor has ended.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use mesolith_driver::{
    Access, AgentFiles, TaskStateExt, TaskStatus,
    v1::{self, task_status::Reason},
};
use tokio::{sync::watch, task::JoinSet};

use super::{
    console::Console,
    follower::{Agent, Follower, Screen},
    template::{ExecutorFile, Template},
};

/// With the output of this many ended tasks waiting for our reader, no more are launched.
const BACKLOG: usize = 128;

/// An agent, and on it the id of a task or of an executor's container.
type Writer = (String, String);

pub struct Output {
    screen: Rc<Screen>,
    access: Access,
    executor: Option<v1::ExecutorId>,
    agents: BTreeMap<String, Rc<Agent>>,
    /// What may still write.
    running: BTreeMap<Writer, watch::Sender<()>>,
    /// The executors' containers that have had a follower. Updates may come after their end.
    followed: BTreeSet<String>,
    /// The agents that were sent a task since their executor last ended.
    executing: BTreeSet<String>,
    followers: JoinSet<Option<(Writer, Result<(), String>)>>,
    backlog: usize,
    /// Those whose followers have not ended.
    unread: BTreeMap<Writer, Fate>,
    /// Those of whose output some is missing.
    incomplete: BTreeSet<Writer>,
    has_complained: bool,
}

enum Fate {
    Counts,
    /// Its task is launched again, so it does not matter if output is missing. This is said after its output.
    Retried(Option<String>),
}

impl Output {
    pub fn new(console: Console, template: &Template, access: Access) -> Self {
        Self {
            access,
            screen: Rc::new(Screen::new(console, template.count > 1)),
            executor: template.executor.as_ref().map(ExecutorFile::id),
            agents: BTreeMap::new(),
            running: BTreeMap::new(),
            followed: BTreeSet::new(),
            executing: BTreeSet::new(),
            followers: JoinSet::new(),
            // The attempts at a single task show one after the other.
            backlog: if template.count > 1 { BACKLOG } else { 1 },
            unread: BTreeMap::new(),
            incomplete: BTreeSet::new(),
            has_complained: false,
        }
    }

    /// Notes that tasks are launched on this offer's agent.
    pub fn expect(&mut self, offer: &v1::Offer) {
        let id = &offer.agent_id.value;
        self.executing.extend(self.executor.as_ref().map(|_| id.clone()));
        if !self.agents.contains_key(id) {
            match AgentFiles::with_access(offer, &self.access) {
                Ok(files) => drop(
                    self.agents
                        .insert(id.clone(), Rc::new(Agent { files, outage: None.into(), is_lost: false.into() })),
                ),
                Err(error) => self.lose((id.clone(), String::new()), &error.to_string()),
            }
        }
    }

    pub fn follow(&mut self, status: &TaskStatus) {
        let Some((agent_id, agent)) = status.agent_id.as_ref().and_then(|id| self.agents.get_key_value(&id.value))
        else {
            return;
        };
        agent.is_lost.set(matches!(status.reason(), Reason::AgentDisconnected | Reason::AgentRemoved));
        let container = status.container_status.as_ref().and_then(|own| own.container_id.as_ref());
        let (id, sandbox, fallback) = match (&self.executor, container.map(|id| &id.value)) {
            (None, _) => (&status.task_id.value, agent.files.sandbox(&status.task_id.value, None), None),
            (Some(executor), Some(id)) if self.followed.insert(id.clone()) => {
                (id, agent.files.sandbox(&executor.value, Some(id)), Some(agent.files.sandbox(&executor.value, None)))
            }
            _ => return,
        };
        let key = (agent_id.clone(), id.clone());
        self.running.entry(key.clone()).or_insert_with(|| {
            let (sender, running) = watch::channel(());
            let follower = Follower { screen: self.screen.clone(), agent: agent.clone(), sandbox, fallback, running };
            self.unread.insert(key.clone(), Fate::Counts);
            let key = key.clone();
            self.followers.spawn_local(async move { Some((key, follower.run().await)) });
            sender
        });
        if self.executor.is_none() && status.state().is_terminal() {
            self.running.remove(&key);
        }
        self.screen.running.set(self.running.len() as u32);
    }

    /// Like [`Output::follow`], for the end of a task that will be launched again.
    pub fn retry(&mut self, status: &TaskStatus, remark: Option<String>) {
        self.follow(status);
        let key = (status.agent_id.clone().unwrap_or_default().value, status.task_id.value.clone());
        self.incomplete.remove(&key);
        match self.unread.get_mut(&key) {
            Some(fate) => *fate = Fate::Retried(remark),
            None => remark.into_iter().for_each(|remark| self.remark(remark)),
        }
    }

    pub fn executor_ended(&mut self, agent_id: &v1::AgentId) {
        if self.executor.is_some() {
            self.executing.remove(&agent_id.value);
            self.running.retain(|(agent, _), _| *agent != agent_id.value);
        }
    }

    /// The executors that are known to run.
    pub fn executors(&self) -> impl Iterator<Item = (v1::AgentId, &v1::ExecutorId)> {
        let agents = self.running.keys().map(|(agent, _)| agent).filter(|agent| self.executing.contains(*agent));
        agents.filter_map(|agent| Some((v1::AgentId { value: agent.clone() }, self.executor.as_ref()?)))
    }

    /// Has every follower end with what has been written by now.
    pub fn end_all(&mut self) {
        self.running.clear();
    }

    pub fn remark(&mut self, text: String) {
        let screen = self.screen.clone();
        self.followers.spawn_local(async move {
            screen.console.remark(&text).await;
            None
        });
    }

    pub fn show_progress(&self, ended: u64, remark: String) {
        self.screen.console.show_progress(ended, remark);
    }

    pub fn has_room(&self) -> bool {
        self.followers.len() < self.running.len() + self.backlog
    }

    pub fn is_incomplete(&self) -> bool {
        !self.incomplete.is_empty()
    }

    /// Waits for a follower to end. Returns false if there is none. Cancel safe.
    pub async fn reap(&mut self) -> bool {
        let Some(ended) = self.followers.join_next().await else { return false };
        if let Ok(Some((key, outcome))) = ended {
            match (self.unread.remove(&key), outcome) {
                (Some(Fate::Retried(remark)), _) => remark.into_iter().for_each(|remark| self.remark(remark)),
                (_, Err(cause)) => self.lose(key, &cause),
                (_, Ok(())) => {}
            }
        }
        true
    }

    /// Waits until all that is known has been written. Cancel safe.
    pub async fn drain(&mut self) {
        while self.reap().await {}
        self.screen.console.flush().await;
    }

    fn lose(&mut self, key: Writer, cause: &str) {
        self.incomplete.insert(key);
        if !std::mem::replace(&mut self.has_complained, true) {
            self.remark(format!("some output cannot be shown: {cause}"));
        }
    }
}
