//! A custom executor that keeps to the protocol.

use std::collections::BTreeSet;

use mesolith_agent::{Agent, StreamId};
use mesolith_model::{
    TaskStateExt,
    executor::{Call, Caller, Subscription},
};
use mesolith_wire::v1::{
    self, TaskState,
    executor::{Event, event::Type},
    task_status::Source,
};

use crate::{
    env::Env,
    network::{Arrival, Connection},
};

pub struct Executor {
    caller: Caller,
    host: usize,
    pub stream: Option<StreamId>,
    pub wire: Connection<v1::TaskStatus, Box<Event>>,
    /// The agent waits for it to read its events.
    pub is_awaited: bool,
    pub wants_to_exit: bool,
    running: BTreeSet<String>,
    last_task: String,
    /// What it would subscribe with.
    unacknowledged: Subscription,
}

impl Executor {
    pub fn new(caller: Caller, host: usize) -> Self {
        let (stream, wire, running, last_task, unacknowledged) = Default::default();
        Self { caller, host, stream, wire, is_awaited: false, wants_to_exit: false, running, last_task, unacknowledged }
    }

    /// Lets the agent hear from it.
    pub fn speak(&mut self, agent: &mut Agent, env: &mut Env) -> Option<()> {
        let Some(stream) = self.stream else {
            self.subscribe(agent, env);
            return Some(());
        };
        if self.is_awaited && self.wire.down.is_empty() && self.wire.up.is_open() {
            self.is_awaited = false;
            agent.stream_drained(stream, env.now);
            return Some(());
        }
        match self.wire.up.receive(env.now)? {
            Arrival::Message(status) => _ = agent.call(&self.caller, Call::Update(status.into()), env.now).unwrap(),
            Arrival::End => agent.stream_closed(stream),
        }
        Some(())
    }

    fn subscribe(&mut self, agent: &mut Agent, env: &mut Env) {
        let stream = StreamId(env.serial());
        env.trace("executor ->", &(&self.caller, &self.unacknowledged));
        (self.stream, self.wire, self.is_awaited) = (Some(stream), Connection::default(), false);
        agent
            .subscribe(&self.caller, stream, self.unacknowledged.clone(), env.now)
            .expect("the agent knows its executor");
    }

    pub fn has_events(&self, env: &Env) -> bool {
        self.wire.down.is_ready(env.now)
    }

    pub fn listen(&mut self, env: &mut Env) {
        while let Some(arrival) = self.wire.down.receive(env.now) {
            match arrival {
                Arrival::Message(event) => self.hear(*event, env),
                Arrival::End => {
                    env.note("an executor subscribes again");
                    self.stream = None;
                }
            }
        }
    }

    fn hear(&mut self, event: Event, env: &mut Env) {
        env.trace("executor <-", &(&self.caller.executor, &event));
        self.wants_to_exit |= event.r#type() == Type::Shutdown && !env.one_in(4);
        let group = event.launch_group.into_iter().flat_map(|own| own.task_group.tasks);
        for id in event.launch.map(|own| own.task).into_iter().chain(group).map(|task| task.task_id.value) {
            env.note("an executor starts a task");
            env.oracle.start(&id, self.host);
            assert!(self.last_task < id, "{id} has been overtaken by {} on the way to their executor", self.last_task);
            self.last_task.clone_from(&id);
            self.running.insert(id.clone());
            self.unacknowledged.tasks.insert(id.clone());
            self.report(id, TaskState::TaskRunning, env);
        }
        if let Some(id) = event.kill.and_then(|kill| self.running.take(&kill.task_id.value)) {
            self.report(id, TaskState::TaskKilled, env);
        }
        if let Some(own) = event.acknowledged {
            self.unacknowledged.tasks.remove(&own.task_id.value);
            let done = self.unacknowledged.updates.extract_if(.., |status| status.uuid() == own.uuid);
            for status in done.filter(|status| status.state().is_terminal()) {
                env.oracle.record_end(&status.task_id.value, status.state());
            }
        }
    }

    pub fn finish_a_task(&mut self, env: &mut Env) -> Option<()> {
        let id = env.pick(&self.running)?.clone();
        self.running.remove(&id);
        self.report(id, TaskState::TaskFinished, env);
        Some(())
    }

    fn report(&mut self, task: String, state: TaskState, env: &mut Env) {
        env.trace("executor ->", &(&task, state));
        if state.is_terminal() {
            env.oracle.stop(&task);
        }
        let (task_id, source, uuid) =
            (v1::TaskId { value: task }, Some(Source::Executor.into()), Some(env.uuid().into()));
        let status = v1::TaskStatus { task_id, state: state.into(), source, uuid, ..Default::default() };
        self.unacknowledged.updates.push(status.clone());
        self.wire.up.send(status);
    }

    pub fn die(&self, env: &mut Env) {
        self.running.iter().for_each(|task| env.oracle.stop(task));
    }
}
