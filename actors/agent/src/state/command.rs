//! Command tasks. They have no executor process: the agent reports on them itself, as an executor would.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus, time::Duration};

use mesolith_containerizer::{Command, Stage};
use mesolith_model::{Capability, Run, TaskId, units};
use mesolith_runtime::Time;
use mesolith_wire::{
    store::Ending,
    v1::{TaskState, container_info, task_status::Reason},
};

use super::{Agent, Timer, container::Outcome, updates::News};

const DEFAULT_GRACE_PERIOD: Duration = Duration::from_secs(3);

/// What a shell exits with when it cannot execute, or cannot find, a program. Only its stderr says which.
const SHELL_COULD_NOT_RUN: [i32; 2] = [126, 127];

impl Agent {
    pub(super) fn command_started(&mut self, run: Run) {
        if self.tasks[&run].record.state == TaskState::TaskStaging {
            self.begin_checks(run);
            self.announce(run, News::from_executor(TaskState::TaskStarting, None));
            self.announce(run, News::from_executor(TaskState::TaskRunning, None));
        }
        if let Some(info) = self.tasks.get_mut(&run).and_then(|task| task.info.take()) {
            self.tell_hooks_of_start(self.containers[&run].pod().unwrap_or(run), run, &info);
        }
        self.schedule_checks(run);
        let container = &self.containers[&run];
        match (container.ending, container.facts.time_allowed) {
            (Some(Ending::Overdue), _) => self.signal(run, Command::Kill),
            (Some(_), _) if self.deadlines.get(&Timer::Escalate(run)).is_none() => self.terminate(run, None),
            (Some(_), _) => self.announce_killing(run),
            (None, Some(allowed)) => {
                let first = self.tasks[&run].record.statuses().next();
                let started = first.map_or(self.now, |status| Time::from_nanos((status.timestamp() * 1e9) as u64));
                self.deadlines.set(Timer::Overdue(run), started + allowed);
            }
            (None, None) => {}
        }
    }

    /// A second kill can only shorten the wait.
    pub(super) fn kill_command(&mut self, run: Run, grace_period: Option<Duration>) {
        let is_first = self.begin_ending(run, Ending::KillRequested);
        // An agent that has restarted knows of the kill, but not of its deadline.
        let was_killed = self.containers[&run].ending == Some(Ending::KillRequested);
        if is_first || was_killed && self.deadlines.get(&Timer::Escalate(run)).is_none() {
            self.terminate(run, grace_period);
        }
        for period in grace_period.into_iter().chain(self.longest_grace_period()) {
            self.escalate_within(run, period);
        }
    }

    pub(super) fn terminate(&mut self, run: Run, grace_period: Option<Duration>) {
        let period = grace_period.or(self.own_grace_period(run)).unwrap_or_else(|| self.default_grace_period(run));
        self.announce_killing(run);
        self.signal(run, Command::Terminate);
        self.escalate_within(run, period);
    }

    fn default_grace_period(&self, run: Run) -> Duration {
        let is_docker = self.container_info(run).is_some_and(|info| info.r#type() == container_info::Type::Docker);
        let docker = self.config.containers.docker.as_ref().filter(|_| is_docker);
        docker.map_or(DEFAULT_GRACE_PERIOD, |docker| docker.stop_timeout.max(DEFAULT_GRACE_PERIOD))
    }

    fn announce_killing(&mut self, run: Run) {
        let task = &self.tasks[&run].record;
        if task.state == TaskState::TaskRunning
            && self.frameworks[&task.framework_id].spec.can(Capability::TaskKillingState)
        {
            self.announce(run, News::from_executor(TaskState::TaskKilling, None));
        }
    }

    pub(super) fn end_overdue(&mut self, run: Run) {
        if self.begin_ending(run, Ending::Overdue) {
            self.signal(run, Command::Kill);
        }
    }

    /// Returns the task's id if it takes the rest of its group along.
    pub(super) fn command_ended(&mut self, run: Run, outcome: Outcome) -> Option<TaskId> {
        let (news, container) = (self.explain_command_end(run, outcome), &self.containers[&run]);
        let is_casualty = container.pod().is_some()
            && news.state != TaskState::TaskFinished
            && container.ending != Some(Ending::GroupEnded);
        let casualty = self.tasks.get(&run).filter(|_| is_casualty).map(|task| task.record.id.clone());
        self.announce(run, news);
        casualty
    }

    fn explain_command_end(&self, run: Run, outcome: Outcome) -> News {
        let container = &self.containers[&run];
        if let Some(limitation) = &container.limitation {
            return News::of_limitation(limitation);
        }
        let news = match (outcome, container.ending) {
            (Outcome::Stopped(news), _) => return news,
            (Outcome::NotStarted { stage, message }, _) => News::of_failed_start(stage, "task", &message),
            (Outcome::Exited { .. }, Some(Ending::Overdue)) => {
                let allowed = units::format_duration(container.facts.time_allowed.unwrap_or_default());
                let message = format!("Command was killed: it ran longer than its max_completion_time, {allowed}");
                News {
                    reason: Some(Reason::MaxCompletionTimeReached),
                    ..News::from_executor(TaskState::TaskFailed, Some(message))
                }
            }
            (Outcome::Exited { status, .. }, Some(ending)) => News {
                reason: (ending == Ending::Unhealthy).then_some(Reason::TaskHealthCheckStatusUpdated),
                ..News::from_executor(TaskState::TaskKilled, Some(format!("Command {}", describe_exit(status))))
            },
            (Outcome::Exited { status: None, .. }, None) => {
                let message =
                    "The command ended while nothing was watching it, or had not started when the agent stopped";
                News::from_agent(TaskState::TaskGone, Reason::AgentRestarted, message)
            }
            (Outcome::Exited { status: Some(status), stderr_tail }, None) => {
                of_own_exit(status, stderr_tail.as_deref())
            }
        };
        // A restart keeps the cause, and loses its particulars.
        let remark = container.remark.as_deref().or(match container.ending {
            Some(Ending::Unhealthy) => Some("It has failed its health check"),
            Some(Ending::GroupEnded) => Some("Another task of its group has failed or was killed"),
            _ => None,
        });
        let Some(remark) = remark else { return news };
        News { message: news.message.map(|message| format!("{message}. {remark}")), ..news }
    }
}

fn of_own_exit(status: i32, stderr: Option<&str>) -> News {
    let mut message = format!("Command {}", describe_exit(Some(status)));
    let could_not_run = ExitStatus::from_raw(status).code().is_some_and(|code| SHELL_COULD_NOT_RUN.contains(&code));
    if let Some(line) = stderr.and_then(|text| text.trim_end().lines().next_back()).filter(|_| could_not_run) {
        message = format!("{message} ({line})");
    }
    News::from_executor(if status == 0 { TaskState::TaskFinished } else { TaskState::TaskFailed }, Some(message))
}

/// Completes a sentence about a process, from its wait status.
pub(super) fn describe_exit(status: Option<i32>) -> String {
    let status = status.map(ExitStatus::from_raw);
    match (status.and_then(|status| status.code()), status.and_then(|status| status.signal())) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(number)) => {
            let name =
                nix::sys::signal::Signal::try_from(number).map_or("a real-time signal", |signal| signal.as_str());
            format!("terminated by signal {number} ({name})")
        }
        _ => "ended with an unknown status".into(),
    }
}

impl News {
    /// For a task whose process, or whose executor's, never ran. `what` names which.
    pub fn of_failed_start(stage: Stage, what: &str, cause: &str) -> Self {
        let (state, reason, lead) = match stage {
            Stage::Cancelled => return Self::killed_during_launch(),
            // Frameworks written for Mesos expect the loss of the task here, not its failure.
            Stage::User => (TaskState::TaskDropped, Reason::ContainerLaunchFailed, "Could not start"),
            Stage::Fetch => (TaskState::TaskFailed, Reason::ContainerLaunchFailed, "Could not fetch the files of"),
            Stage::Sandbox => (TaskState::TaskFailed, Reason::ContainerLaunchFailed, "Could not make the sandbox of"),
            Stage::Isolation | Stage::Exec => (TaskState::TaskFailed, Reason::ContainerLaunchFailed, "Could not start"),
        };
        Self::from_agent(state, reason, format!("{lead} the {what}: {cause}"))
    }

    pub fn killed_during_launch() -> Self {
        Self::from_agent(TaskState::TaskKilled, Reason::TaskKilledDuringLaunch, "The task was killed before it started")
    }
}
