//! The state machine of one check of one task.

use std::time::Duration;

use mesolith_model::check::{Check, Purpose};
use mesolith_runtime::Time;
use mesolith_wire::v1::{self, task_status::Reason};

use super::outcome::{Outcome, check_status};

/// What a checker needs to go on after a restart. It is stored, so its tags never change.
#[derive(Clone, Copy, PartialEq, Eq, prost::Message)]
pub struct Progress {
    /// When the task started, in nanoseconds since the epoch.
    #[prost(uint64, tag = "1")]
    started: u64,
    /// Whether a probe of a health check has ever passed.
    #[prost(bool, tag = "2")]
    has_passed: bool,
    /// The failures that have counted since.
    #[prost(uint32, tag = "3")]
    failures: u32,
    /// What a general check last reported.
    #[prost(int32, optional, tag = "4")]
    value: Option<i32>,
}

/// What to do when a deadline has come. Attempts are numbered, so that a late result is not taken for the next.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Start a probe.
    Probe(u64),
    /// End the probe, which has taken too long.
    TimedOut(u64, Option<Report>),
}

/// News for the task's framework, to be sent as TASK_RUNNING.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// Which kind of check it comes from.
    pub reason: Reason,
    /// What was tried and what happened.
    pub message: String,
    /// Whether the task is now to be killed.
    pub kills: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Waiting {
        until: Time,
    },
    Probing {
        until: Option<Time>,
    },
    /// It has asked for the task to be killed.
    Over,
}

/// Decides when one check probes, and what follows from the results.
#[derive(Clone, Debug, PartialEq)]
pub struct Checker {
    check: Check,
    progress: Progress,
    phase: Phase,
    attempt: u64,
}

impl Checker {
    /// For a task that starts to run.
    pub fn start(check: Check, now: Time) -> Self {
        Self::resume(check, Progress { started: now.as_nanos(), ..Progress::default() }, now)
    }

    /// For a task that an earlier agent started. It probes at once, unless the check's delay has yet to pass.
    pub fn resume(check: Check, mut progress: Progress, now: Time) -> Self {
        // The clock may have been set back meanwhile.
        progress.started = progress.started.min(now.as_nanos());
        let until = now.max(Time::from_nanos(progress.started) + check.delay);
        Self { check, progress, phase: Phase::Waiting { until }, attempt: 0 }
    }

    /// What it checks.
    pub fn check(&self) -> &Check {
        &self.check
    }

    /// What to store. It changes only together with a [`Report`].
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// When to call [`Self::wake`].
    pub fn deadline(&self) -> Option<Time> {
        match self.phase {
            Phase::Waiting { until } => Some(until),
            Phase::Probing { until } => until,
            Phase::Over => None,
        }
    }

    /// What is due, if anything.
    pub fn wake(&mut self, now: Time) -> Option<Step> {
        self.deadline().filter(|deadline| *deadline <= now)?;
        if let (Phase::Probing { .. }, Some(timeout)) = (self.phase, self.check.timeout) {
            let outcome = Outcome::Failed(format!("it timed out after {timeout:?}"));
            return Some(Step::TimedOut(self.attempt, self.finish(self.attempt, outcome, now)));
        }
        self.attempt += 1;
        self.phase = Phase::Probing { until: self.check.timeout.map(|timeout| now + timeout) };
        Some(Step::Probe(self.attempt))
    }

    /// Takes the outcome of a probe, unless that has timed out already.
    pub fn finish(&mut self, attempt: u64, outcome: Outcome, now: Time) -> Option<Report> {
        if attempt != self.attempt || !matches!(self.phase, Phase::Probing { .. }) {
            return None;
        }
        self.phase = Phase::Waiting { until: now + self.check.interval };
        match self.check.purpose {
            _ if outcome == Outcome::Unknown => None,
            Purpose::General => self.observe(&outcome),
            Purpose::Health { .. } if outcome.is_good() => self.pass(&outcome),
            Purpose::Health { grace_period, .. } if self.is_in_grace(grace_period, now) => None,
            Purpose::Health { consecutive_failures, .. } => Some(self.fail(&outcome, consecutive_failures)),
        }
    }

    /// Puts what it knows in a status of its task: `healthy`, or `check_status`.
    pub fn describe(&self, status: &mut v1::TaskStatus) {
        let Progress { has_passed, failures, value, .. } = self.progress;
        match self.check.purpose {
            Purpose::General => status.check_status = Some(check_status(&self.check.probe, value)),
            Purpose::Health { .. } => status.healthy = (has_passed || failures > 0).then_some(failures == 0),
        }
    }

    fn is_in_grace(&self, grace_period: Duration, now: Time) -> bool {
        let Progress { started, has_passed, failures, .. } = self.progress;
        !has_passed && failures == 0 && now.since(Time::from_nanos(started)) < grace_period
    }

    fn observe(&mut self, outcome: &Outcome) -> Option<Report> {
        let is_news = std::mem::replace(&mut self.progress.value, outcome.value()) != outcome.value();
        is_news.then(|| Report {
            reason: Reason::TaskCheckStatusUpdated,
            message: format!("Check: {}", outcome.account(&self.check.probe)),
            kills: false,
        })
    }

    fn pass(&mut self, outcome: &Outcome) -> Option<Report> {
        let is_news = !self.progress.has_passed || self.progress.failures > 0;
        (self.progress.has_passed, self.progress.failures) = (true, 0);
        is_news.then(|| Report {
            reason: Reason::TaskHealthCheckStatusUpdated,
            message: format!("Health check passed: {}", outcome.account(&self.check.probe)),
            kills: false,
        })
    }

    fn fail(&mut self, outcome: &Outcome, limit: u32) -> Report {
        self.progress.failures = self.progress.failures.saturating_add(1).min(limit);
        let (failures, account) = (self.progress.failures, outcome.account(&self.check.probe));
        let kills = failures == limit;
        if kills {
            self.phase = Phase::Over;
        }
        let message = format!("Health check failed ({failures} of {limit} in a row): {account}");
        Report { reason: Reason::TaskHealthCheckStatusUpdated, message, kills }
    }
}
