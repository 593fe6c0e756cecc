//! What an operator can have the master do to frameworks, tasks, agents and machines.

use mesolith_access::Denied;
use mesolith_model::quoted;
use mesolith_wire::v1;

/// An operator's command. Ids are plain text, since what they name need not exist.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// Removes a framework, with its tasks.
    Teardown(String),
    /// Kills a task, as its framework would.
    Kill {
        /// The framework's id.
        framework: String,
        /// The task's id.
        task: String,
    },
    /// Declares that an agent and its tasks will never return.
    MarkGone(String),
    /// Deactivates an agent, and ends all that it runs.
    Drain(String, v1::DrainConfig),
    /// Takes an agent out of the offers.
    Deactivate(String),
    /// Offers an agent again.
    Reactivate(String),
    /// Replaces the maintenance schedule.
    Schedule(v1::maintenance::Schedule),
    /// Shuts down the agents of scheduled machines, and admits none there.
    StartMaintenance(Vec<v1::MachineId>),
    /// Admits agents on these machines again, and takes the machines off the schedule.
    StopMaintenance(Vec<v1::MachineId>),
}

impl Command {
    /// What it does, for the log.
    pub(crate) fn deed(&self) -> String {
        let list = |machines: &[v1::MachineId]| {
            let names = machines.iter().map(|own| own.hostname.as_deref().unwrap_or(own.ip()));
            quoted(&names.collect::<Vec<_>>().join(" "))
        };
        match self {
            Self::Teardown(id) => format!("tears down the framework {}", quoted(id)),
            Self::Kill { framework, task } => format!("kills the task {} of {}", quoted(task), quoted(framework)),
            Self::MarkGone(id) => format!("marks the agent {} as gone", quoted(id)),
            Self::Drain(id, _) => format!("drains the agent {}", quoted(id)),
            Self::Deactivate(id) => format!("deactivates the agent {}", quoted(id)),
            Self::Reactivate(id) => format!("reactivates the agent {}", quoted(id)),
            Self::Schedule(schedule) => format!("schedules {} windows of maintenance", schedule.windows.len()),
            Self::StartMaintenance(machines) => format!("begins the maintenance of {}", list(machines)),
            Self::StopMaintenance(machines) => format!("ends the maintenance of {}", list(machines)),
        }
    }
}

/// Why a [`Command`] has changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    /// It is wrong, or does not apply. As in Mesos, most commands take an unknown id so too.
    #[error("{0}")]
    Invalid(String),
    /// What it names does not exist.
    #[error("{0}")]
    NotFound(String),
    /// The ACLs do not allow it.
    #[error(transparent)]
    Forbidden(#[from] Denied),
}
