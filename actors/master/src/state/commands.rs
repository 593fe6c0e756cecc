//! Hands each command of an operator to its concern.

use mesolith_access::Caller;
use mesolith_model::{TaskStateExt, quoted, scheduler::Named};
use mesolith_runtime::Time;
use tracing::info;

use super::Master;
use crate::{Command, CommandError, demands};

impl Master {
    /// [`command_as`](Self::command_as) an operator who may do everything.
    pub fn command(&mut self, command: Command, now: Time) -> Result<(), CommandError> {
        self.command_as(&Caller::default(), command, now)
    }

    /// Carries out a command, or refuses it and changes nothing. Its answer must wait for [`awaited`](Self::awaited).
    pub fn command_as(&mut self, caller: &Caller, command: Command, now: Time) -> Result<(), CommandError> {
        self.now = now;
        match &command {
            // One that does not exist has no principal to judge by, and is refused for that.
            Command::Teardown(id) | Command::Kill { framework: id, .. } => {
                let owner = self.frameworks.get(id.as_str()).map(|entry| entry.spec.info().principal.as_deref());
                owner.map_or(Ok(()), |owner| demands::permit_command(caller, &command, owner))?;
            }
            _ => demands::permit_command(caller, &command, None)?,
        }
        let deed = command.deed();
        self.obey(command).inspect(|()| info!(principal = caller.principal(), "an operator {deed}"))
    }

    fn obey(&mut self, command: Command) -> Result<(), CommandError> {
        match command {
            Command::Teardown(id) => {
                let unknown = || CommandError::Invalid(format!("there is no framework {}", quoted(&id)));
                let id = self.frameworks.get(id.as_str()).ok_or_else(unknown)?.id.clone();
                self.remove_framework(&id, "an operator tore it down");
                Ok(())
            }
            Command::Kill { framework, task } => self.kill_for_operator(&framework, task),
            Command::MarkGone(id) => self.mark_gone(&id),
            Command::Drain(id, config) => self.drain(&id, config),
            Command::Deactivate(id) => self.deactivate(&id),
            Command::Reactivate(id) => self.reactivate(&id),
            Command::Schedule(schedule) => self.schedule(schedule).map_err(CommandError::Invalid),
            Command::StartMaintenance(machines) => self.start_maintenance(machines).map_err(CommandError::Invalid),
            Command::StopMaintenance(machines) => self.stop_maintenance(machines).map_err(CommandError::Invalid),
        }
    }

    fn kill_for_operator(&mut self, framework: &str, task: String) -> Result<(), CommandError> {
        let unknown = || CommandError::NotFound(format!("there is no framework {}", quoted(framework)));
        let entry = self.frameworks.get(framework).ok_or_else(unknown)?;
        let (id, name) = (entry.id.clone(), quoted(&task));
        match entry.tasks.get(task.as_str()).map(|own| own.record.state) {
            Some(state) if state.is_terminal() => {
                return Err(CommandError::Invalid(format!("the task {name} has ended: {}", state.as_str_name())));
            }
            None if entry.unreachable.get(task.as_str()).is_some() => {
                return Err(CommandError::Invalid(format!("the agent of the task {name} is unreachable")));
            }
            None if !entry.waiting.contains_key(task.as_str()) => {
                return Err(CommandError::NotFound(format!("the framework {id} has no running task {name}")));
            }
            _ => {}
        }
        self.kill(&id, Named { task, agent: None }, None)
            .map(drop)
            .map_err(|own| CommandError::Invalid(own.to_string()))
    }
}
