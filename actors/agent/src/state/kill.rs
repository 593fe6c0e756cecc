//! Orders to end tasks and executors.

use std::{collections::BTreeSet, time::Duration};

use mesolith_model::{Run, TaskStateExt, units};
use mesolith_runtime::Time;

use super::{Agent, updates::News};

/// The longest grace period when the agent stops with all its tasks.
const GRACE_WHEN_CLOSING: Duration = Duration::from_secs(2);

impl Agent {
    pub(super) fn kill(&mut self, run: Run, grace_period: Option<Duration>) {
        match self.tasks.get(&run).filter(|task| !task.record.state.is_terminal()).and_then(|task| task.container) {
            Some(container) if container == run => self.kill_command(run, grace_period),
            Some(executor) => {
                let asked = grace_period.or_else(|| self.own_grace_period(run));
                let cap = self.longest_grace_period().filter(|most| asked.is_none_or(|asked| asked > *most));
                self.kill_on_executor(executor, run, cap.or(grace_period));
            }
            None => self.stop_waiting(run, News::killed_during_launch()),
        }
    }

    pub(super) fn own_grace_period(&self, task: Run) -> Option<Duration> {
        units::grace_period(self.tasks[&task].record.details()?.kill_policy.as_ref()).ok()?
    }

    pub(super) fn shut_down(&mut self, run: Run) {
        self.cancel_waiting(Some(run), &News::killed_during_launch());
        match self.containers.get(&run).map(|container| container.is_command()) {
            Some(false) => self.shut_down_executor(run),
            _ => self.kill(run, None),
        }
    }

    /// Ends runs whose framework will hear no more of them. The master still learns when each has ended.
    pub(super) fn abandon(&mut self, runs: &BTreeSet<Run>) {
        // Custom executors go first, so that their tasks get SHUTDOWN and no KILL besides.
        let mut pods = Vec::new();
        for &run in runs {
            if let Some(container) = self.containers.get_mut(&run).filter(|container| !container.is_command()) {
                container.abandoned = true;
                let is_pod = container.is_pod();
                self.store_container(run);
                if is_pod { pods.push(run) } else { self.shut_down_executor(run) }
            }
        }
        // The last goes first, so that no task gets to start because one before it in the line has ended.
        for &run in runs.iter().rev() {
            let Some(task) = self.tasks.get(&run) else { continue };
            let follows_executor = task.container.is_some_and(|own| self.containers[&own].abandoned);
            self.silence(run);
            if !follows_executor {
                self.kill(run, None);
            }
        }
        pods.into_iter().for_each(|run| self.shut_down_executor(run));
    }

    /// Ends every process soon, and launches no more. Frameworks hear of it as long as the link lasts.
    pub fn close(&mut self, now: Time) {
        (self.now, self.closing) = (now, true);
        self.cancel_waiting(None, &News::killed_during_launch());
        for run in self.processes.values().copied().collect::<Vec<_>>() {
            self.shut_down(run);
            self.escalate_within(run, GRACE_WHEN_CLOSING);
        }
    }

    /// Whether the last process has ended after [`close`](Self::close).
    pub fn is_closed(&self) -> bool {
        self.closing && self.processes.is_empty()
    }
}
