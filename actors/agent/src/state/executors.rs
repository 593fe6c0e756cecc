//! The life of an executor's process, and what the agent tells it.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use mesolith_containerizer::Command;
use mesolith_model::{Run, TaskStateExt, units::format_duration};
use mesolith_wire::{
    link::{self, to_master::Message},
    store::Ending,
    v1::{TaskState, executor::Event, task_status::Reason},
};
use tracing::{info, warn};

use super::{
    Agent, Effect, StreamId, Timer,
    command::describe_exit,
    container::{ContainerFacts, Outcome},
    delivery::Queued,
    events,
    updates::News,
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(30 * 60);

/// What the agent keeps to talk to an executor.
#[derive(Debug, Default)]
pub(super) struct Session {
    pub contact: Contact,
    /// Where it is invited back after a restart.
    pub callback: Option<String>,
    pub refuses_groups: bool,
    /// Tasks that wait for a stream, in the order of their launches.
    pub queued: BTreeMap<Run, Queued>,
    /// One of the next to go, while its resources are being published or its volumes linked.
    pub linking: Option<Run>,
    /// The bytes of the tasks that were sent since the stream began or was last seen empty.
    pub sent: usize,
    /// Kills that the executor has not carried out. Each new stream gets them again.
    pub kills: BTreeMap<Run, Option<Duration>>,
    /// The uuids of each task's latest updates, by which a repetition is known.
    pub seen: BTreeMap<Run, VecDeque<[u8; 16]>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Contact {
    /// It has never subscribed.
    #[default]
    Awaited,
    /// It has not subscribed since the agent restarted.
    Expected,
    Subscribed(StreamId),
    /// Its stream has ended. It may still call, and subscribe again.
    Away,
}

impl Session {
    pub fn forget_task(&mut self, run: Run) {
        self.queued.remove(&run);
        self.kills.remove(&run);
        self.seen.remove(&run);
    }
}

impl Agent {
    pub(super) fn session(&mut self, run: Run) -> Option<&mut Session> {
        self.containers.get_mut(&run)?.session.as_deref_mut()
    }

    pub(super) fn contact(&self, run: Run) -> Option<Contact> {
        Some(self.containers.get(&run)?.session.as_ref()?.contact)
    }

    /// Sends an event if the executor has a stream, and returns whether it has.
    pub(super) fn notify(&mut self, executor: Run, event: Event) -> bool {
        let Some(Contact::Subscribed(stream)) = self.contact(executor) else { return false };
        self.effects.push(Effect::Event(stream, event.into()));
        true
    }

    pub(super) fn end_stream(&mut self, run: Run) {
        let Some(Contact::Subscribed(stream)) = self.contact(run) else { return };
        self.session(run).into_iter().for_each(|session| (session.contact, session.sent) = (Contact::Away, 0));
        self.streams.remove(&stream);
        self.deadlines.cancel(&Timer::Heartbeat(run));
        self.deadlines.cancel(&Timer::Poll(run));
        self.effects.push(Effect::EndStream(stream));
    }

    pub(super) fn beat(&mut self, run: Run) {
        self.notify(run, events::heartbeat());
        self.schedule_heartbeat(run);
    }

    pub(super) fn schedule_heartbeat(&mut self, run: Run) {
        self.deadlines.set(Timer::Heartbeat(run), self.now + HEARTBEAT_INTERVAL);
    }

    pub(super) fn relay_to_executor(&mut self, run: Run, data: Vec<u8>) {
        if self.notify(run, events::message(data)) {
            self.counters.valid_messages += 1;
        } else {
            self.counters.invalid_messages += 1;
            let executor = self.containers.get(&run).map(|container| container.facts.executor_id.as_str());
            warn!(executor, "dropped a framework's message: its executor is not subscribed");
        }
    }

    /// The executor decides how and when a task that it has been given ends.
    pub(super) fn kill_on_executor(&mut self, executor: Run, task: Run, grace_period: Option<Duration>) {
        let Some(session) = self.session(executor) else { return };
        if !session.queued.contains_key(&task) {
            session.kills.insert(task, grace_period);
            self.notify(executor, events::kill(&self.tasks[&task].record.id, grace_period));
            return;
        }
        self.withdraw(executor, task, &News::killed_during_launch());
        let is_idle = self.session(executor).is_some_and(|session| session.queued.is_empty());
        self.deliver(executor);
        if is_idle && self.preparation(executor).is_some() {
            self.shut_down_because(executor, Ending::LeftWithoutTasks);
        }
    }

    pub(super) fn shutdown_grace_period(&self, facts: &ContainerFacts) -> Duration {
        let own = facts.executor.as_ref().and_then(|spec| spec.shutdown_grace_period);
        own.unwrap_or(self.config.executor_shutdown_grace_period)
    }

    pub(super) fn shut_down_executor(&mut self, run: Run) {
        self.shut_down_because(run, Ending::ShutdownRequested);
    }

    pub(super) fn shut_down_because(&mut self, run: Run, cause: Ending) {
        if !self.begin_ending(run, cause) {
            return;
        }
        self.notify(run, events::shutdown());
        self.escalate_within(run, self.shutdown_grace_period(&self.containers[&run].facts));
        if self.containers[&run].is_pod() {
            self.shut_down_pod(run);
        } else if self.preparation(run).is_some() && self.contact(run) == Some(Contact::Awaited) {
            self.signal(run, Command::Kill);
        }
    }

    pub(super) fn executor_started(&mut self, run: Run) {
        self.invite(run);
        let container = &self.containers[&run];
        if container.ending.is_some() {
            return self.escalate_within(run, self.shutdown_grace_period(&container.facts));
        }
        let timeout = match self.contact(run) {
            Some(Contact::Awaited) => self.config.executor_registration_timeout,
            Some(Contact::Expected) => self.config.executor_reregistration_timeout,
            _ => return,
        };
        self.deadlines.set(Timer::Absent(run), self.now + timeout);
    }

    pub(super) fn end_absent(&mut self, run: Run) {
        let cause =
            if self.contact(run) == Some(Contact::Awaited) { Ending::NeverSubscribed } else { Ending::NeverReturned };
        if self.begin_ending(run, cause) {
            self.signal(run, Command::Kill);
        }
    }

    pub(super) fn executor_ended(&mut self, run: Run, outcome: &Outcome) {
        let container = &self.containers[&run];
        let (facts, tasks) = (container.facts.clone(), container.tasks.values().copied().collect::<Vec<_>>());
        let status = if let Outcome::Exited { status, .. } = outcome { *status } else { None };
        let news = self.explain_end(run, outcome);
        let orphans = tasks.iter().filter(|task| !self.tasks[task].record.state.is_terminal()).count();
        info!(framework = %facts.framework, executor = %facts.executor_id, orphans, cause = news.message, "an executor has ended");

        self.end_stream(run);
        self.session(run).into_iter().for_each(|session| (session.queued, session.linking) = Default::default());
        if let Some(framework) = self.frameworks.get_mut(&facts.framework) {
            framework.executors.remove(&facts.executor_id);
        }
        tasks.into_iter().for_each(|task| self.announce(task, news.clone()));
        self.report(Message::ExecutorExited(link::ExecutorExited { run: run.0, status }));
    }

    /// A connection that TLS turns away names no executor, so that cause can only be suggested.
    fn remark_for(&self, run: Run) -> Option<&str> {
        let needs_tls = self.config.gate.tls.as_ref().is_some_and(|tls| !tls.settings().support_downgrade);
        let hint = "The agent refuses executors that do not speak TLS, since --tls_support_downgrade is off";
        self.containers[&run].remark.as_deref().or((needs_tls && self.is_awaited(run)).then_some(hint))
    }

    /// The last word on the tasks that an executor leaves behind.
    pub(super) fn explain_end(&self, run: Run, outcome: &Outcome) -> News {
        let container = &self.containers[&run];
        let name = format!("executor {}", container.facts.executor_id);
        if let Some(limitation) = &container.limitation {
            return News::of_limitation(limitation);
        }
        let (status, stderr) = match outcome {
            Outcome::Stopped(news) => return news.clone(),
            Outcome::NotStarted { stage, message } => return News::of_failed_start(*stage, &name, message),
            Outcome::Exited { .. } if container.is_pod() => {
                let message = format!("The container of the {name} has ended");
                return News::from_agent(TaskState::TaskFailed, Reason::ExecutorTerminated, message);
            }
            Outcome::Exited { status, stderr_tail } => (*status, stderr_tail.as_deref().unwrap_or_default()),
        };
        let (exit, config) = (describe_exit(status), &self.config);
        let (state, reason, what) = match container.ending {
            Some(Ending::NeverSubscribed) => {
                let limit = format_duration(config.executor_registration_timeout);
                let what =
                    format!("did not subscribe within {limit} (--executor_registration_timeout), and was killed");
                (TaskState::TaskFailed, Reason::ExecutorRegistrationTimeout, what)
            }
            Some(Ending::NeverReturned) => {
                let limit = format_duration(config.executor_reregistration_timeout);
                let what = format!("did not subscribe within {limit} of the agent's restart, and was killed");
                (TaskState::TaskGone, Reason::ExecutorReregistrationTimeout, what)
            }
            None if status.is_none() && self.contact(run) == Some(Contact::Expected) => {
                (TaskState::TaskGone, Reason::AgentRestarted, "ended while nothing was watching it".into())
            }
            Some(_) => (TaskState::TaskFailed, Reason::ExecutorTerminated, format!("{exit} after SHUTDOWN")),
            None if self.contact(run) == Some(Contact::Awaited) => {
                (TaskState::TaskFailed, Reason::ExecutorTerminated, format!("{exit} before it subscribed"))
            }
            None => (TaskState::TaskFailed, Reason::ExecutorTerminated, exit),
        };
        let what = self.remark_for(run).iter().fold(what, |what, remark| format!("{what}. {remark}"));
        let message = match stderr.trim() {
            "" => format!("The {name} {what}. Its stderr is empty"),
            tail => format!("The {name} {what}. Its stderr ends with:\n{tail}"),
        };
        News::from_agent(state, reason, message)
    }
}
