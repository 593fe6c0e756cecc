//! Messages between the actor and its keeper, which are always the same build.
//!
//! [`Run`], its parts and [`OutOfMemory`] are also stored in journals, which later builds read: their tags never change.

use std::{ffi::OsStr, io, os::unix::ffi::OsStrExt, path::Path};

use prost::{Message, Oneof};

use crate::{
    Stage, fetcher,
    isolation::{
        cgroups::{Cgroups, Layout, Limits},
        privileges::Capabilities,
        wishes::Wishes,
    },
};

/// From the actor to the keeper. `Hello` comes first, and once.
#[derive(Clone, PartialEq, Oneof)]
#[allow(clippy::large_enum_variant)]
pub enum Request {
    #[prost(message, tag = "1")]
    Hello(Hello),
    #[prost(message, tag = "2")]
    Launch(Spec),
    #[prost(string, tag = "3")]
    Terminate(String),
    #[prost(string, tag = "4")]
    Kill(String),
    #[prost(string, tag = "5")]
    Forget(String),
    #[prost(string, tag = "6")]
    Resume(String),
    #[prost(message, tag = "7")]
    Resize(Resize),
    #[prost(message, tag = "8")]
    Signal(Signalling),
}

/// From the keeper to the actor.
#[derive(Clone, PartialEq, Oneof)]
pub enum Report {
    #[prost(message, tag = "1")]
    Started(Run),
    #[prost(message, tag = "2")]
    Failed(Failed),
    #[prost(message, tag = "3")]
    Exited(Exited),
    #[prost(string, tag = "4")]
    Warning(String),
    #[prost(string, tag = "5")]
    Prepared(String),
    #[prost(string, tag = "6")]
    Expired(String),
}

crate::frame::framed!(Request, "1, 2, 3, 4, 5, 6, 7, 8");
crate::frame::framed!(Report, "1, 2, 3, 4, 5, 6");

/// What a new keeper takes over.
#[derive(Clone, PartialEq, Message)]
pub struct Hello {
    #[prost(uint64, tag = "1")]
    pub recovery_timeout_ms: u64,
    /// Containers to report on. Any other that an earlier keeper left is killed.
    #[prost(string, repeated, tag = "2")]
    pub expected: Vec<String>,
    /// Containers that ran under a keeper that died, and may be in no journal.
    #[prost(message, repeated, tag = "3")]
    pub running: Vec<Run>,
    /// Launches that such a keeper may or may not have started; they have no process.
    #[prost(message, repeated, tag = "4")]
    pub abandoned: Vec<Run>,
    /// Without it, containers get no cgroups.
    #[prost(message, optional, tag = "5")]
    pub layout: Option<Layout>,
    #[prost(uint64, tag = "6")]
    pub destroy_timeout_ms: u64,
    #[prost(message, required, tag = "7")]
    pub fetcher: fetcher::Config,
}

#[derive(Clone, PartialEq, Message)]
pub struct Resize {
    #[prost(string, tag = "1")]
    pub container: String,
    #[prost(message, optional, tag = "2")]
    pub limits: Option<Limits>,
    /// This and the next are the folders of its persistent volumes.
    #[prost(bytes = "vec", repeated, tag = "3")]
    pub read_only: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "4")]
    pub writable: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Signalling {
    #[prost(string, tag = "1")]
    pub container: String,
    #[prost(int32, tag = "2")]
    pub number: i32,
}

/// A launch whose user has been looked up.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct Spec {
    #[prost(string, tag = "1")]
    pub container: String,
    #[prost(bytes = "vec", tag = "2")]
    pub sandbox: Vec<u8>,
    #[prost(message, optional, tag = "3")]
    pub user: Option<User>,
    #[prost(string, tag = "4")]
    pub program: String,
    #[prost(string, repeated, tag = "5")]
    pub argv: Vec<String>,
    /// Entries of the form `NAME=value`.
    #[prost(string, repeated, tag = "6")]
    pub environment: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub downloads: Vec<Fetch>,
    #[prost(bool, tag = "8")]
    pub survives_agent: bool,
    #[prost(bool, tag = "9")]
    pub wants_stderr: bool,
    #[prost(bool, tag = "10")]
    pub pauses: bool,
    #[prost(message, optional, boxed, tag = "11")]
    pub nesting: Option<Box<Nesting>>,
    /// Without them, a nested container shares its parent's.
    #[prost(message, optional, tag = "12")]
    pub limits: Option<Limits>,
    #[prost(message, optional, boxed, tag = "13")]
    pub wishes: Option<Box<Wishes>>,
    /// The paths of three named pipes or one terminal. None are the files of the sandbox.
    #[prost(bytes = "vec", repeated, tag = "14")]
    pub streams: Vec<Vec<u8>>,
    #[prost(bool, tag = "15")]
    pub stands_in: bool,
    #[prost(string, optional, tag = "16")]
    pub label: Option<String>,
}

impl Spec {
    pub fn is_visit(&self) -> bool {
        self.nesting.as_ref().is_some_and(|nesting| nesting.is_visit)
    }

    /// See [`anchor`].
    pub fn anchor(&self) -> (&Path, &Path) {
        anchor(path(&self.sandbox), path(self.nesting.as_ref().map_or(&self.sandbox, |nesting| &nesting.top)))
    }
}

/// Where a nested container belongs.
#[derive(Clone, PartialEq, Message)]
pub struct Nesting {
    #[prost(string, tag = "1")]
    pub parent: String,
    #[prost(bool, tag = "2")]
    pub is_visit: bool,
    /// The sandbox of the outermost container.
    #[prost(bytes = "vec", tag = "3")]
    pub top: Vec<u8>,
}

/// Splits the path of a sandbox into the part that can be trusted, and the part that containers can change.
pub fn anchor<'a>(sandbox: &'a Path, top: &'a Path) -> (&'a Path, &'a Path) {
    sandbox.strip_prefix(top).map_or((sandbox, Path::new("")), |inner| (top, inner))
}

impl std::fmt::Debug for Spec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Spec").field("container", &self.container).finish_non_exhaustive()
    }
}

/// Credentials that differ from the agent's.
#[derive(Clone, PartialEq, Message)]
pub struct User {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, tag = "2")]
    pub uid: u32,
    #[prost(uint32, tag = "3")]
    pub gid: u32,
    #[prost(uint32, repeated, tag = "4")]
    pub groups: Vec<u32>,
}

/// A [`crate::Download`].
#[derive(Clone, PartialEq, Message)]
pub struct Fetch {
    #[prost(string, tag = "1")]
    pub uri: String,
    #[prost(bool, tag = "2")]
    pub executable: bool,
    #[prost(bool, tag = "3")]
    pub extract: bool,
    #[prost(string, optional, tag = "4")]
    pub output_file: Option<String>,
    #[prost(bool, tag = "5")]
    pub cache: bool,
}

/// Names one process, even once its pid has been used again.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Identity {
    #[prost(int32, tag = "1")]
    pub pid: i32,
    /// Clock ticks since boot at which the process held the pid: whoever holds it next starts later.
    #[prost(uint64, tag = "2")]
    pub started_by: u64,
}

/// A container that has started.
#[derive(Clone, PartialEq, Message)]
pub struct Run {
    #[prost(string, tag = "1")]
    pub container: String,
    #[prost(bytes = "vec", tag = "2")]
    pub sandbox: Vec<u8>,
    #[prost(message, required, tag = "3")]
    pub process: Identity,
    /// Its parent, who alone learns its exit status.
    #[prost(message, required, tag = "4")]
    pub keeper: Identity,
    #[prost(bool, tag = "5")]
    pub survives_agent: bool,
    #[prost(bool, tag = "6")]
    pub wants_stderr: bool,
    #[prost(message, optional, boxed, tag = "7")]
    pub cgroups: Option<Box<Cgroups>>,
    #[prost(message, optional, boxed, tag = "8")]
    pub nesting: Option<Box<Nesting>>,
    /// Those in which it differs from the agent, as flags of `clone`.
    #[prost(int32, tag = "9")]
    pub namespaces: i32,
    #[prost(message, optional, tag = "10")]
    pub capabilities: Option<Capabilities>,
    /// It has no program, and a process only if that must hold namespaces.
    #[prost(bool, tag = "11")]
    pub is_hollow: bool,
    #[prost(bool, tag = "12")]
    pub stands_in: bool,
}

impl Run {
    pub fn has_process(&self) -> bool {
        self.process.pid != 0
    }

    pub fn is_visit(&self) -> bool {
        self.nesting.as_ref().is_some_and(|nesting| nesting.is_visit)
    }

    pub fn parent(&self) -> Option<&str> {
        self.nesting.as_ref().map(|nesting| nesting.parent.as_str())
    }

    /// See [`anchor`].
    pub fn anchor(&self) -> (&Path, &Path) {
        anchor(path(&self.sandbox), path(self.nesting.as_ref().map_or(&self.sandbox, |nesting| &nesting.top)))
    }
}

/// The kernel has killed a process of a container. Both are bytes.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct OutOfMemory {
    #[prost(uint64, optional, tag = "1")]
    pub limit: Option<u64>,
    #[prost(uint64, tag = "2")]
    pub peak: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Failed {
    #[prost(string, tag = "1")]
    pub container: String,
    #[prost(message, required, tag = "2")]
    pub failure: Failure,
}

#[derive(Clone, PartialEq, Message)]
pub struct Exited {
    #[prost(string, tag = "1")]
    pub container: String,
    #[prost(int32, optional, tag = "2")]
    pub status: Option<i32>,
    #[prost(string, optional, tag = "3")]
    pub stderr_tail: Option<String>,
    #[prost(message, optional, tag = "4")]
    pub out_of_memory: Option<OutOfMemory>,
}

/// Why a launch failed.
#[derive(Clone, PartialEq, Message)]
pub struct Failure {
    #[prost(uint32, tag = "1")]
    stage: u32,
    #[prost(string, tag = "2")]
    pub message: String,
}

impl Failure {
    pub fn new(stage: Stage, message: impl Into<String>) -> Self {
        Self { stage: stage as u32, message: message.into() }
    }

    pub fn isolation(message: impl Into<String>) -> Self {
        Self::new(Stage::Isolation, message)
    }

    pub fn cancelled() -> Self {
        Self::new(Stage::Cancelled, "it was killed before it started")
    }

    pub fn stage(&self) -> Stage {
        let stages = [Stage::User, Stage::Sandbox, Stage::Fetch, Stage::Isolation, Stage::Cancelled];
        stages.into_iter().find(|stage| *stage as u32 == self.stage).unwrap_or(Stage::Exec)
    }
}

/// An error as the end of a message: in lower case, and without its number.
pub fn cause(error: impl Into<io::Error>) -> String {
    let error = error.into().to_string();
    let text = error.split(" (os error").next().unwrap_or_default();
    text.chars().take(1).flat_map(char::to_lowercase).chain(text.chars().skip(1)).collect()
}

/// A path as messages carry it.
pub fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
