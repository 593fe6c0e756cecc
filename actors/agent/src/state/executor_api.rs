//! What executors say: subscriptions, updates and messages.

use mesolith_model::{
    CallError, Run, TaskStateExt,
    executor::{Call, Caller, Subscription},
    quoted,
};
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{self, to_master::Message},
    store::Ending,
    v1::{self, TaskState, executor::event, task_status::Reason},
};
use prost::Message as _;
use tracing::{info, warn};

use super::{
    Agent, StreamId, Timer, events,
    executors::Contact,
    frameworks::push_bounded,
    updates::{COMPLETED_TASKS_PER_EXECUTOR, News},
};

/// How many updates of one task may await the scheduler, and how many uuids are kept to know repetitions by.
const MOST_PENDING: usize = 1024;
const MOST_PENDING_BYTES: usize = 64 << 20;

impl Agent {
    /// Takes a SUBSCRIBE, which ends any earlier stream of that executor.
    pub fn subscribe(
        &mut self,
        caller: &Caller,
        stream: StreamId,
        own: Subscription,
        now: Time,
    ) -> Result<(), CallError> {
        self.now = now;
        let run = self.executor_named(caller)?;
        self.check_callback(run, own.callback.as_deref())?;
        info!(framework = caller.framework, executor = caller.executor, "an executor has subscribed");
        self.end_stream(run);
        let is_first = self.contact(run) == Some(Contact::Awaited);
        self.session(run).into_iter().for_each(|session| session.contact = Contact::Subscribed(stream));
        self.note_subscription(run, own.callback, own.refuses_groups);
        self.streams.insert(stream, run);
        self.deadlines.cancel(&Timer::Absent(run));
        self.schedule_heartbeat(run);
        if own.export_on_request {
            self.schedule_poll(run);
        }
        self.notify(run, events::subscribed(self.introduction(run)));

        for status in own.updates {
            let acknowledged = events::acknowledged(&status);
            if let Err(fault) = self.update(run, status) {
                // Nothing else would keep the executor from sending it for ever.
                self.notify(run, acknowledged);
                warn!(executor = caller.executor, %fault, "passed over an unacknowledged update");
            }
        }
        self.drop_undelivered(run, |id| own.tasks.contains(id));
        self.catch_up(run, is_first);
        Ok(())
    }

    /// Takes the end of a stream's connection. The executor's process decides its fate, not its connection.
    pub fn stream_closed(&mut self, stream: StreamId) {
        if let Some(&run) = self.streams.get(&stream) {
            self.end_stream(run);
        }
    }

    /// Carries out a call, or refuses it and changes nothing. A remark says why an accepted call had no effect.
    pub fn call(&mut self, caller: &Caller, call: Call, now: Time) -> Result<Option<String>, CallError> {
        self.call_from(caller, None, call, now)
    }

    /// The same for an executor that has subscribed with a callback. The edge vouches for the sender.
    pub fn call_from(
        &mut self,
        caller: &Caller,
        callback: Option<&str>,
        call: Call,
        now: Time,
    ) -> Result<Option<String>, CallError> {
        self.now = now;
        // libmesos puts placeholders for the ids in a heartbeat.
        if call == Call::Heartbeat && self.executor_named(caller).is_err() {
            return Ok(None);
        }
        let run = self.subscribed_executor(caller, callback)?;
        match call {
            Call::Update(status) => self.update(run, *status).inspect_err(|_| self.counters.invalid_updates += 1),
            Call::Message(_) if !self.is_registered() => {
                self.counters.invalid_messages += 1;
                Ok(Some("the message was dropped: the agent has no link to a master".into()))
            }
            Call::Message(data) => {
                self.counters.valid_messages += 1;
                self.report(Message::Data(link::Data { run: run.0, data }));
                Ok(None)
            }
            Call::Heartbeat => Ok(None),
        }
    }

    pub(super) fn executor_named(&self, Caller { framework, executor }: &Caller) -> Result<Run, CallError> {
        let run = self.frameworks.get(framework.as_str()).and_then(|own| own.executors.get(executor.as_str()));
        run.copied().filter(|run| !self.containers[run].is_pod()).ok_or_else(|| {
            let (executor, framework) = (quoted(executor), quoted(framework));
            CallError::invalid(format!("this agent runs no executor {executor} of the framework {framework}"))
        })
    }

    pub(super) fn subscribed_executor(&self, caller: &Caller, callback: Option<&str>) -> Result<Run, CallError> {
        let run = self.executor_named(caller)?;
        self.check_callback(run, callback)?;
        match self.contact(run) {
            Some(Contact::Subscribed(_) | Contact::Away) => Ok(run),
            _ => Err(CallError::NotSubscribed(format!("the executor {} must SUBSCRIBE first", caller.executor))),
        }
    }

    fn introduction(&self, run: Run) -> event::Subscribed {
        let facts = &self.containers[&run].facts;
        let framework = &self.frameworks[&facts.framework].spec;
        event::Subscribed {
            executor_info: *self.executor_info(run),
            framework_info: framework.info().clone(),
            agent_info: self.config.info(self.id.as_ref(), framework.format()),
            container_id: Some(facts.id.to_wire()),
        }
    }

    /// Ends the tasks that were sent on an earlier stream and never arrived.
    fn drop_undelivered(&mut self, run: Run, has_arrived: impl Fn(&str) -> bool) {
        let container = &self.containers[&run];
        let is_queued =
            |task: &Run| container.session.as_ref().is_some_and(|session| session.queued.contains_key(task));
        let is_staging = |task: &Run| self.tasks[task].record.state == TaskState::TaskStaging;
        let lost = container
            .tasks
            .iter()
            .filter(|(id, task)| is_staging(task) && !is_queued(task) && !has_arrived(id.as_str()));
        for task in lost.map(|(_, task)| *task).collect::<Vec<_>>() {
            let message = "The task never reached its executor, which has subscribed again without it";
            self.announce(task, News::from_agent(TaskState::TaskDropped, Reason::AgentRestarted, message));
        }
    }

    /// Sends a new stream what the executor has missed.
    fn catch_up(&mut self, run: Run, is_first: bool) {
        if self.containers[&run].ending.is_some() {
            self.notify(run, events::shutdown());
            return;
        }
        let Some(session) = self.session(run) else { return };
        let kills = session.kills.clone();
        if is_first && session.queued.is_empty() {
            return self.shut_down_because(run, Ending::LeftWithoutTasks);
        }
        self.deliver(run);
        for (task, grace_period) in kills {
            let record = &self.tasks[&task].record;
            if !record.state.is_terminal() {
                self.notify(run, events::kill(&record.id, grace_period));
            }
        }
    }

    fn update(&mut self, executor: Run, status: v1::TaskStatus) -> Result<Option<String>, CallError> {
        let acknowledged = events::acknowledged(&status);
        let remark = match self.task_of(executor, &status)? {
            Some(run) => self.update_task(executor, run, status)?,
            None => Some(TOO_LATE.into()),
        };
        self.notify(executor, acknowledged);
        Ok(remark)
    }

    /// The task that a status is about, or None if that is done with. The executor must have been given it.
    fn task_of(&self, executor: Run, status: &v1::TaskStatus) -> Result<Option<Run>, CallError> {
        let (container, id) = (&self.containers[&executor], status.task_id.value.as_str());
        let is_queued =
            |task: &Run| container.session.as_ref().is_some_and(|session| session.queued.contains_key(task));
        let mut earlier = container.completed.iter().filter(|task| task.id.as_str() == id);
        // A repetition must not reach a later task with the same id.
        let is_old = earlier.clone().any(|task| task.statuses().any(|own| own.uuid == status.uuid));
        let may_be_forgotten =
            status.state().is_terminal() && container.completed.len() == COMPLETED_TASKS_PER_EXECUTOR;
        match container.tasks.get(id) {
            Some(run) if !is_queued(run) && !is_old => Ok(Some(*run)),
            _ if earlier.next().is_some() || may_be_forgotten => Ok(None),
            _ => Err(CallError::invalid(format!("this executor has not been given a task {}", quoted(id)))),
        }
    }

    fn update_task(&mut self, executor: Run, run: Run, status: v1::TaskStatus) -> Result<Option<String>, CallError> {
        let (task, uuid) = (&self.tasks[&run], status.uuid().try_into().unwrap_or([0; 16]));
        let seen = self.containers[&executor].session.as_ref().and_then(|session| session.seen.get(&run));
        if seen.is_some_and(|seen| seen.contains(&uuid)) {
            return Ok(None);
        }
        if task.record.state.is_terminal() {
            return Ok(Some(TOO_LATE.into()));
        }
        let bytes = || task.pending.iter().map(|(_, status)| status.encoded_len()).sum::<usize>();
        if !status.state().is_terminal() && (task.pending.len() >= MOST_PENDING || bytes() >= MOST_PENDING_BYTES) {
            let waiting = task.pending.len();
            let message =
                format!("{waiting} updates of this task await the scheduler; only a terminal one is taken now");
            return Err(CallError::Unavailable(message));
        }
        if let Some(session) = self.session(executor) {
            push_bounded(session.seen.entry(run).or_default(), uuid, MOST_PENDING);
        }
        self.enqueue(run, status);
        Ok(None)
    }
}

const TOO_LATE: &str = "the update was not passed on: the task has ended already";
