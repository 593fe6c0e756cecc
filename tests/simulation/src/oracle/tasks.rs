//! The truth about tasks.

use mesolith_model::TaskStateExt;
use mesolith_wire::{
    link,
    v1::{self, TaskState, task_status::Reason},
};

use super::Oracle;
use crate::{env::Env, settings::CPUS};

#[derive(Debug, Default)]
pub struct TaskTruth {
    pub framework: String,
    pub checkpoints: bool,
    pub agent: String,
    pub host: usize,
    pub is_command: bool,
    /// The tasks of its group, if the DEFAULT executor runs it.
    pub group: Vec<String>,
    /// Its port, disk and volume.
    pub things: Vec<String>,
    pub shared_volume: Option<String>,
    pub has_started: bool,
    pub is_running: bool,
    /// How it has ended, if that is in the keeper's journal or the agent has acknowledged it to the executor.
    pub end: Option<TaskState>,
    /// The terminal update that its agent has sent.
    pub reported_end: Option<TaskState>,
    /// A framework was told that it is over for good.
    pub is_buried: bool,
    pub was_unreachable: bool,
    /// Something has happened after which its updates may be lost, and it may be called ended while it is being killed.
    pub is_excused: bool,
    /// A loss of power may have brought back updates that were done with.
    pub may_relapse: bool,
}

impl Oracle {
    pub fn excuse(&mut self, applies: impl Fn(&TaskTruth) -> bool) {
        self.tasks.values_mut().for_each(|task| task.is_excused |= applies(task));
    }

    pub fn power_lost(&mut self, host: usize) {
        self.tasks.values_mut().for_each(|task| task.may_relapse |= task.host == host);
        self.excuse(|task| task.host == host);
    }

    pub fn running_on(&self, host: usize) -> impl Iterator<Item = (&String, &TaskTruth)> {
        self.tasks.iter().filter(move |(_, task)| task.is_running && task.host == host)
    }

    pub fn assert_unused(&self, host: usize, thing: &String, deed: &str) {
        for (id, task) in self.running_on(host) {
            let uses_it = task.things.contains(thing) || task.shared_volume.as_ref() == Some(thing);
            assert!(!uses_it, "{thing} is {deed} while {id} uses it");
        }
    }

    pub fn start(&mut self, id: &str, host: usize) {
        let task = &self.tasks[id];
        assert!(!task.has_started, "{id} starts twice");
        assert!(!task.is_buried, "{id} starts after its end");
        assert_eq!(task.host, host, "{id} starts on the wrong host");
        assert!(self.running_on(host).count() < CPUS, "{id} starts while all cpus are in use");
        task.things.iter().for_each(|thing| self.assert_unused(host, thing, "allocated again"));
        self.tasks.entry(id.into()).and_modify(|task| (task.has_started, task.is_running) = (true, true));
    }

    pub fn stop(&mut self, id: &str) {
        self.tasks.get_mut(id).unwrap().is_running = false;
    }

    pub fn record_end(&mut self, id: &str, state: TaskState) {
        self.tasks.get_mut(id).unwrap().end = Some(state);
    }

    /// Judges an agent's account as it leaves the agent.
    pub fn judge_account(&self, host: usize, account: &link::Register) {
        for (id, _) in self.running_on(host) {
            let is_listed =
                account.tasks.iter().any(|own| own.task.task_id.value == *id && !own.task.state().is_terminal());
            assert!(is_listed, "the agent has forgotten {id}, which runs");
        }
        let all = account.estate.iter().flat_map(|estate| &estate.total);
        let volumes: Vec<_> = all.filter_map(|own| Some(&own.disk.as_ref()?.persistence.as_ref()?.id)).collect();
        for (id, _) in self.volumes.iter().filter(|(_, own)| **own == host) {
            assert!(volumes.contains(&id), "the agent has lost the volume {id}");
        }
    }
}

pub(super) fn judge(status: &v1::TaskStatus, env: &mut Env) {
    use TaskState::*;
    let (id, state) = (&status.task_id.value, status.state());
    env.note(state.as_str_name());
    status.reason.iter().for_each(|_| env.note(status.reason().as_str_name()));
    let task = env.oracle.tasks.get_mut(id).unwrap();
    let is_from_agent = status.uuid.is_some();
    let is_final = match state {
        _ if is_from_agent => state.is_terminal(),
        _ if matches!(
            status.reason(),
            Reason::TaskKilledDuringLaunch
                | Reason::TaskUnauthorized
                | Reason::TaskInvalid
                | Reason::TaskGroupUnauthorized
                | Reason::TaskGroupInvalid
        ) =>
        {
            true
        }
        _ if task.is_excused => false,
        TaskLost | TaskUnknown | TaskUnreachable => !task.was_unreachable,
        _ => state.is_terminal(),
    };
    task.is_buried |= is_final;
    assert!(!is_final || !task.is_running, "{id} is called {state:?} while it runs");
    assert!(state != TaskFinished || task.has_started, "{id} is called finished, and has never started");
    if !is_from_agent || task.may_relapse {
        return;
    }
    assert!(task.reported_end.is_none_or(|end| end == state), "{id} has an update after its end");
    task.reported_end = Some(state).filter(TaskState::is_terminal);
    if let Some(end) = task.end.filter(|_| state.is_terminal()) {
        // A command may exit by itself after the agent has begun to kill it, and a drain has its own word for a kill.
        let was_killed = matches!(state, TaskKilled | TaskGoneByOperator) && (task.is_command || end == TaskKilled);
        assert!(state == end || was_killed, "{id} has ended as {end:?}, and is called {state:?}");
    }
}
