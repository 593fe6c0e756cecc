//! Kills, and the end of a container.

use mesolith_model::{ContainerId, units::format_size};

use super::{Container, Job, Phase, Remains, State};
use crate::{Command, Event, Limit, Limitation, Stage, docker::attendant, protocol::Failure};

impl State {
    pub(super) fn end(&mut self, id: ContainerId, command: fn(ContainerId) -> Command) {
        let Some(container) = self.containers.get_mut(&id) else { return };
        container.is_killed = true;
        match container.phase {
            Phase::Cancelling(_) | Phase::Closing(..) => return,
            Phase::Starting | Phase::Running => {}
            _ => self.enter(&id, Phase::Cancelling(None)),
        }
        self.effects.commands.push(command(id));
    }

    /// An attendant knows only how to terminate and to kill, so other signals go to the daemon.
    pub(super) fn signal(&mut self, id: ContainerId, number: i32) {
        match self.phase(&id) {
            _ if number == libc::SIGKILL => self.command(Command::Kill(id)),
            Some(Phase::Running) => self.effects.jobs.push(Job::Signal(id, number)),
            _ => self.command(Command::Terminate(id)),
        }
    }

    pub(super) fn failed(&mut self, id: &ContainerId, stage: Stage, message: &str) {
        let (stage, message) = match self.phase(id) {
            Some(Phase::Cancelling(Some(cause))) => (Stage::Isolation, cause.clone()),
            _ => (stage, message.to_owned()),
        };
        if matches!(self.phase(id), Some(Phase::Starting)) {
            self.effects.jobs.push(Job::Remove(id.clone()));
        }
        self.effects.events.push(Event::Failed { container: id.clone(), stage, message });
        self.retire(id);
    }

    pub(super) fn exited(&mut self, id: &ContainerId, status: Option<i32>, stderr_tail: Option<String>) {
        self.enter(id, Phase::Closing(status, stderr_tail));
        self.effects.jobs.push(Job::Close(id.clone()));
    }

    pub(super) fn closed(&mut self, id: ContainerId, remains: Remains) {
        self.tell_end(id.clone(), remains);
        self.retire(&id);
    }

    fn tell_end(&mut self, id: ContainerId, remains: Remains) {
        let Some(container) = self.containers.get(&id) else { return };
        let Phase::Closing(status, stderr_tail) = &container.phase else { return };
        if let Some(failure) = failure(container, &remains, *status, stderr_tail.as_deref()) {
            let stage = failure.stage();
            return self.effects.events.push(Event::Failed { container: id, stage, message: failure.message });
        }
        if let Some(pid) = container.attendant.filter(|_| !container.is_known) {
            self.effects.events.push(Event::Started { container: id.clone(), pid });
        }
        let status = match remains {
            Remains::Unknown => *status,
            Remains::NeverStarted(_) => None,
            Remains::Ended { code, exhausted } => {
                self.effects.events.extend(exhausted.map(|limit| Event::Limited(id.clone(), limitation(limit))));
                Some(i32::from(code) << 8)
            }
        };
        let stderr_tail = stderr_tail.clone().filter(|_| container.wants_stderr);
        self.effects.events.push(Event::Exited { container: id, status, stderr_tail });
    }
}

/// Why a container has not started, if it has not and the agent can still be told so.
fn failure(container: &Container, remains: &Remains, status: Option<i32>, stderr: Option<&str>) -> Option<Failure> {
    let cause = match remains {
        _ if container.is_known => return None,
        Remains::NeverStarted(cause) => cause.as_deref(),
        Remains::Unknown if container.is_killed || status == Some(attendant::FAILED << 8) => None,
        Remains::Unknown | Remains::Ended { .. } => return None,
    };
    let last_words = || stderr?.lines().rev().find_map(|line| line.strip_prefix(attendant::PREFIX));
    let cause = cause.or_else(last_words).unwrap_or("the process that attends it has ended");
    Some(match container.is_killed {
        true => Failure::cancelled(),
        false => Failure::new(Stage::Exec, format!("Docker cannot start its container: {cause}")),
    })
}

/// The cgroup has gone with the container, but it is only at the limit that the kernel kills for it.
fn limitation(limit: u64) -> Limitation {
    let message = match limit {
        0 => "The kernel killed the container, since the machine was out of memory".into(),
        _ => format!("Memory limit exceeded: the limit is {0}, and the peak was {0}", format_size(limit)),
    };
    Limitation { kind: Limit::Memory, used: limit, message }
}
