//! What the agent asks of the containerizer, and what it hears back.

use std::{fmt, net::IpAddr, path::PathBuf};

use mesolith_model::ContainerId;

use crate::{Allowance, Confinement, Limitation, Volume};

/// Commands, taken in order. Those for unknown containers are ignored.
#[derive(Debug, Clone, PartialEq)]
pub struct Commands(pub Vec<Command>);

impl actix::Message for Commands {
    type Result = ();
}

/// Events, in the order in which they happened.
#[derive(Debug, Clone, PartialEq)]
pub struct Events(pub Vec<Event>);

impl actix::Message for Events {
    type Result = ();
}

/// One thing to do.
#[derive(Debug, Clone, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "most commands are launches")]
pub enum Command {
    /// Starts a container under a new id. It ends in one `Failed`, or in `Started` and then one `Exited`.
    Launch(Launch),
    /// Starts the program of a container that is `Prepared`.
    Resume(ContainerId),
    /// Changes what a running container may use, and which persistent volumes it has, as its tasks come and go.
    Resize(ContainerId, Allowance, Vec<Volume>),
    /// Sends SIGTERM to all processes of a container, or cancels its launch.
    Terminate(ContainerId),
    /// Sends SIGKILL to all processes of a container, or cancels its launch.
    Kill(ContainerId),
    /// Sends the signal with this number to the main process of a container, or cancels its launch.
    Signal(ContainerId, i32),
    /// The agent has stored the outcome, so the journal may drop it.
    Forget(ContainerId),
}

/// A program to run, and its surroundings.
#[derive(Clone, PartialEq)]
pub struct Launch {
    /// The name by which commands and events refer to it.
    pub container: ContainerId,
    /// The absolute path of the sandbox to make, `.../runs/CONTAINER_ID`.
    pub sandbox: PathBuf,
    /// Whom it runs as; `None` is the agent's user.
    pub user: Option<String>,
    /// A path, absolute or relative to the sandbox, or a name to search for in the `PATH` of `environment`.
    /// If it is empty, nothing runs: the container holds nested ones until it is signalled, and then exits with 0.
    pub program: String,
    /// All arguments, the zeroth included; empty means `[program]`.
    pub argv: Vec<String>,
    /// The whole environment.
    pub environment: Vec<(String, String)>,
    /// Files to put in the sandbox first.
    pub downloads: Vec<Download>,
    /// Whether it keeps running while the agent restarts.
    pub survives_agent: bool,
    /// Whether `Exited` carries the end of its `stderr`.
    pub wants_stderr: bool,
    /// Whether it reports `Prepared` after its downloads, and waits for `Resume`.
    pub pauses: bool,
    /// What it may use and see.
    pub confinement: Confinement,
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("container", &self.container)
            .field("sandbox", &self.sandbox)
            .field("user", &self.user)
            .field("program", &self.program)
            .field("argv", &self.argv)
            .field("environment", &self.environment.iter().map(|(name, _)| name).collect::<Vec<_>>())
            .field("downloads", &self.downloads)
            .field("survives_agent", &self.survives_agent)
            .field("wants_stderr", &self.wants_stderr)
            .field("pauses", &self.pauses)
            .field("allowance", &self.confinement.allowance)
            .field("parent", &self.confinement.parent)
            .finish()
    }
}

/// A file to fetch into the sandbox.
#[derive(Clone, PartialEq)]
pub struct Download {
    /// An absolute path, or a `file`, `http` or `https` URI.
    pub uri: String,
    /// Whether the file becomes executable. Such a file is never unpacked.
    pub executable: bool,
    /// Whether an archive is to be unpacked.
    pub extract: bool,
    /// Whether it goes through the agent's cache.
    pub cache: bool,
    /// Its path in the sandbox; by default the last segment of the URI's path.
    pub output_file: Option<String>,
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Download")
            .field("uri", &crate::fetcher::without_password(&self.uri))
            .field("executable", &self.executable)
            .field("extract", &self.extract)
            .field("cache", &self.cache)
            .field("output_file", &self.output_file)
            .finish()
    }
}

/// What happened to a container.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// Its sandbox is made and its downloads are done, and it pauses as its launch asked.
    Prepared(ContainerId),
    /// It has addresses of its own, each with the name of its network. `Started` follows.
    Networked(ContainerId, Vec<(String, IpAddr)>),
    /// Its program runs.
    Started {
        /// The container.
        container: ContainerId,
        /// Its main process, which leads its session and its process group. Zero if it needs none.
        pid: u32,
    },
    /// Its launch came to nothing.
    Failed {
        /// The container.
        container: ContainerId,
        /// How far the launch got.
        stage: Stage,
        /// The cause, for the task's owner to read.
        message: String,
    },
    /// It was killed since no agent had come within the recovery timeout. `Exited` follows.
    Expired(ContainerId),
    /// It is killed for going over a limit. `Exited` follows.
    Limited(ContainerId, Limitation),
    /// Its main process has ended, the others have been killed, and the containers within it have been reported.
    Exited {
        /// The container.
        container: ContainerId,
        /// The raw wait status, unless it cannot be known.
        status: Option<i32>,
        /// The last KiB of its `stderr`, if the launch asked for it and the file can be read.
        stderr_tail: Option<String>,
    },
}

/// The step at which a launch failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Finding or becoming the user.
    User,
    /// Making or entering the sandbox.
    Sandbox,
    /// A download.
    Fetch,
    /// Setting up its cgroups, namespaces, mounts or limits, or getting its image.
    Isolation,
    /// Starting the program.
    Exec,
    /// `Terminate` or `Kill` came before the start.
    Cancelled,
}
