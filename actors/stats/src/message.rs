//! What goes into the store, and what comes out.

use std::{fmt, str::FromStr, sync::Arc};

use actix_web::web::Bytes;
use mesolith_access::Caller;
use mesolith_model::{AgentId, ContainerId, ExecutorId, FrameworkId, Invalid, TaskId, quoted};

use crate::Token;

/// One run of a custom executor or of a command task.
#[derive(Clone, Debug, PartialEq)]
pub struct Exporter {
    /// Where it runs.
    pub agent: AgentId,
    /// Whose it is.
    pub framework: FrameworkId,
    /// Its id, which for a command task is the task's.
    pub executor: ExecutorId,
    /// Whether it is a command task, whose statistics are both an executor's and a task's.
    pub is_command: bool,
    /// The secret in its export URL.
    pub token: Token,
    /// Decide who may see its statistics.
    pub users: Users,
}

/// The users by which ACLs know an exporter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Users {
    /// That of its framework.
    pub framework: Arc<str>,
    /// Its own, if it names one.
    pub own: Option<Arc<str>>,
}

impl Users {
    pub(crate) fn of_executor(&self) -> &str {
        self.own.as_ref().unwrap_or(&self.framework)
    }
}

/// What the agent tells the store about who may export. One that names an unknown container is passed over.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// A container is about to start, or was found running.
    Started(ContainerId, Exporter),
    /// A custom executor is given a task.
    TaskStarted(ContainerId, TaskId),
    /// The task that it has just been given has another user than the executor.
    TaskRunsAs(ContainerId, TaskId, Arc<str>),
    /// A task of a custom executor has ended.
    TaskEnded(ContainerId, TaskId),
    /// A container has ended, and all its tasks with it.
    Ended(ContainerId),
}

/// A text that is to replace the statistics of an executor or a task.
#[derive(Clone, Debug)]
pub struct Export {
    /// The sender.
    pub container: ContainerId,
    /// What the sender showed. `None` if the agent has checked it.
    pub token: Option<Token>,
    /// `None` for the executor's own statistics.
    pub task: Option<String>,
    /// Not yet checked.
    pub json: Bytes,
}

/// Which entries a reader wants: those that match every id that is given.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// The executors of this framework.
    pub framework_id: Option<String>,
    /// The executors with this id.
    pub executor_id: Option<String>,
    /// The executors that hold statistics of a task with this id, without their other tasks.
    pub task_id: Option<String>,
    /// Gets only what it may see.
    #[serde(skip)]
    pub reader: Caller,
}

/// The place of an entry in the order of all entries. It stays valid when the entry goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub(crate) framework: FrameworkId,
    pub(crate) executor: ExecutorId,
    /// Tells runs with the same ids apart.
    pub(crate) serial: u64,
}

impl Cursor {
    pub(crate) fn is_namesake(&self, other: &Self) -> bool {
        self.executor == other.executor && self.framework == other.framework
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.framework, self.executor, self.serial)
    }
}

impl FromStr for Cursor {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut parts = text.splitn(3, '/');
        let mut parse = || {
            let (framework, executor) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
            Some(Self { framework, executor, serial: parts.next()?.parse().ok()? })
        };
        parse().ok_or_else(|| Invalid(format!("{} is no place in the list of statistics", quoted(text))))
    }
}

/// A part of a long answer. Readers take one at a time, so that a slow one holds no copy of the store.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// Whole entries. It may be empty.
    pub text: Vec<u8>,
    /// The last entry that was looked at, if others follow.
    pub next: Option<Cursor>,
}

/// What a filter matches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// How many entries.
    pub entries: usize,
    /// Changes whenever one of them comes, changes or goes, and with every start of the agent.
    pub version: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_reads_back_from_its_text() {
        assert_eq!("f 1/é/7".parse::<Cursor>().unwrap().to_string(), "f 1/é/7");
        for text in ["", "f/e", "f//1", "f/e/1/2"] {
            assert!(text.parse::<Cursor>().unwrap_err().0.ends_with("is no place in the list of statistics"));
        }
    }
}
