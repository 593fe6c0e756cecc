//! How tasks ended, as an exit code and as words.

use std::time::Duration;

use mesolith_driver::{TaskState, TaskStatus, v1::task_status::Reason};

const FAILURES_SHOWN: usize = 5;
const EXITED: &str = "Command exited with status ";
const SIGNALLED: &str = "Command terminated by signal ";

/// The tasks that have ended.
#[derive(Debug, Default)]
pub struct Tally {
    succeeded: u64,
    failed: u64,
    retries: u64,
    first_failures: Vec<Failure>,
}

#[derive(Debug)]
struct Failure {
    index: u64,
    code: u8,
    cause: String,
}

impl Tally {
    pub fn add(&mut self, index: u64, status: &TaskStatus) {
        if status.state() == TaskState::TaskFinished {
            self.succeeded += 1;
            return;
        }
        self.failed += 1;
        if self.first_failures.len() < FAILURES_SHOWN {
            self.first_failures.push(Failure { index, code: failure_code(status), cause: cause(status) });
        }
    }

    pub fn add_retry(&mut self) {
        self.retries += 1;
    }

    /// How many tasks have ended for good, and what to say beside that number.
    pub fn progress(&self, running: usize) -> (u64, String) {
        let failed = if self.failed > 0 { format!(", {} failed", self.failed) } else { String::new() };
        (self.succeeded + self.failed, format!("{running} running{failed}{}", self.retried()))
    }

    fn retried(&self) -> String {
        match self.retries {
            0 => String::new(),
            1 => ", 1 retry".into(),
            retries => format!(", {retries} retries"),
        }
    }

    /// The exit code of a run of `count` tasks.
    pub fn exit_code(&self, count: u64) -> u8 {
        self.first_failures.first().map_or(0, |first| if count == 1 { first.code } else { 1 })
    }

    /// What to say at the end. Of a single task, that is only what its exit code and its stderr do not tell.
    pub fn summary(&self, count: u64, elapsed: Duration) -> Option<String> {
        let Self { succeeded, failed, first_failures, .. } = self;
        if count == 1 {
            let only = first_failures.first().filter(|only| !only.cause.starts_with(&format!("{EXITED}{}", only.code)));
            return only.map(|only| only.cause.clone());
        }
        let unfinished = match count - succeeded - failed {
            0 => String::new(),
            left => format!(", {left} not finished"),
        };
        let (seconds, retried) = (elapsed.as_secs_f64(), self.retried());
        let mut lines = vec![format!(
            "{count} tasks in {seconds:.2} s: {succeeded} succeeded, {failed} failed{unfinished}{retried}"
        )];
        lines.extend(first_failures.iter().map(|Failure { index, cause, .. }| format!("  task {index}: {cause}")));
        let unlisted = failed - first_failures.len() as u64;
        lines.extend((unlisted > 0).then(|| format!("  and {unlisted} more")));
        Some(lines.join("\n"))
    }
}

/// As a shell would give it, and never 0.
fn failure_code(status: &TaskStatus) -> u8 {
    let number_after = |prefix| {
        let rest = status.message().strip_prefix(prefix)?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u8>().ok()
    };
    let cannot_start =
        status.state() == TaskState::TaskFailed && status.reason == Some(Reason::ContainerLaunchFailed.into());
    let code = number_after(EXITED).or_else(|| number_after(SIGNALLED)?.checked_add(128));
    code.filter(|code| *code != 0).unwrap_or(if cannot_start { 127 } else { 1 })
}

/// What ended a task.
pub fn cause(status: &TaskStatus) -> String {
    match (status.state(), status.message().trim_end()) {
        (state, "") => format!("the task ended as {}", state.as_str_name()),
        (TaskState::TaskFailed, message) => message.into(),
        (_, message) if status.reason() == Reason::AgentDraining => format!("its agent is being drained: {message}"),
        (state, message) => format!("{}: {message}", state.as_str_name()),
    }
}

#[cfg(test)]
mod tests {
    use TaskState::*;

    use super::*;

    fn status(state: TaskState, message: &str) -> TaskStatus {
        TaskStatus { state: state.into(), message: Some(message.into()), ..Default::default() }
    }

    fn single(status: &TaskStatus) -> (u8, Option<String>) {
        let mut tally = Tally::default();
        tally.add(0, status);
        (tally.exit_code(1), tally.summary(1, Duration::ZERO))
    }

    #[test]
    fn a_single_task_gives_the_exit_code_that_a_shell_would() {
        for (state, message, code, says_more) in [
            (TaskFinished, "Command exited with status 0", 0, false),
            (TaskFailed, "Command exited with status 42", 42, false),
            (TaskFailed, "Command exited with status 127 (sh: 1: x: not found)", 127, false),
            (TaskFailed, "Command exited with status 256", 1, true),
            (TaskFailed, "Command terminated by signal 9 (SIGKILL)", 137, true),
            (TaskFailed, "Command terminated by signal 200", 1, true),
            (TaskFailed, "Command terminated with signal Killed", 1, true),
            (TaskKilled, "Command exited with status 0", 1, true),
            (TaskLost, "", 1, true),
        ] {
            let (actual, summary) = single(&status(state, message));
            assert_eq!((actual, summary.is_some_and(|text| text.contains(message))), (code, says_more), "{message}");
        }
    }

    #[test]
    fn a_program_that_cannot_start_gives_127_and_the_message() {
        let mut failed = status(TaskFailed, "no such program");
        failed.set_reason(Reason::ContainerLaunchFailed);
        assert_eq!(single(&failed), (127, Some("no such program".into())));
    }

    #[test]
    fn a_drain_is_named_as_the_cause_of_a_kill() {
        let mut killed = status(TaskKilled, "SIGTERM");
        killed.set_reason(Reason::AgentDraining);
        assert_eq!(single(&killed), (1, Some("its agent is being drained: SIGTERM".into())));
    }

    #[test]
    fn the_summary_of_many_has_counts_the_time_and_the_first_failures() {
        let mut tally = Tally::default();
        tally.add(0, &status(TaskFinished, ""));
        assert_eq!(tally.exit_code(10), 0);
        (1..8).for_each(|index| tally.add(index, &status(TaskFailed, "Command exited with status 3")));
        let summary = tally.summary(10, Duration::from_millis(1500)).unwrap();
        let lines: Vec<_> = summary.lines().collect();
        assert_eq!(
            lines[..2],
            ["10 tasks in 1.50 s: 1 succeeded, 7 failed, 2 not finished", "  task 1: Command exited with status 3"]
        );
        assert_eq!((&lines[6..], tally.exit_code(10)), (&["  and 2 more"][..], 1));
    }
}
