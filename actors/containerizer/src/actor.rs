//! The actix shell: feeds the state, and carries its effects to the keeper, the agent and the name service.

use std::{
    io, mem,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, Recipient, ResponseFuture, WeakAddr};
use mesolith_model::ContainerId;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::{
    Commands, Events, frame, helper,
    isolation::{self, Isolator},
    journal,
    link::Link,
    presence::Presence,
    protocol::{Hello, Report},
    sandbox,
    state::{Folders, Sizes, State},
    usage::{Measure, Usage},
    users::{self, Lookup},
};

/// The least time between the starts of two keepers.
const RESTART_INTERVAL: Duration = Duration::from_secs(1);

/// The agent's settings that matter here.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    /// The keeper's working directory; its journals are in `meta/keepers` below.
    pub work_dir: PathBuf,
    /// How long containers that survive the agent wait for the next one.
    pub recovery_timeout: Duration,
    /// How containers are kept apart.
    pub isolation: isolation::Config,
    /// The fetcher's cache and limits.
    pub fetcher: crate::fetcher::Config,
}

/// Why the containerizer did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The binary cannot serve as the keeper.
    #[error("this program cannot run tasks: its main must first call mesolith_containerizer::run_helper_if_asked")]
    NoHelper,
    /// The directory of the journals cannot be made, read or written.
    #[error("cannot use {0:?}: {1}")]
    Directory(PathBuf, io::Error),
    /// Another agent runs in the same work_dir.
    #[error("another agent is using {0:?}: stop it, or give this one its own --work_dir")]
    InUse(PathBuf),
    /// A journal has a format that this build does not know.
    #[error("{0:?} was written by a newer version: run that version, or end its tasks and remove the file")]
    Format(PathBuf),
    /// This machine cannot do what the settings for isolation ask.
    #[error("{0}")]
    Isolation(String),
    /// The keeper's process cannot be started.
    #[error("cannot start the keeper process: {0}")]
    Keeper(io::Error),
}

/// Runs containers for one agent. When its last address is dropped, the keeper takes the agent to be gone.
pub struct Containerizer {
    state: State,
    events: Recipient<Events>,
    work_dir: PathBuf,
    keeper: UnboundedSender<Vec<u8>>,
    keeper_started: Instant,
    /// The pause between two measurements of the sandboxes, if they are measured.
    disk_watch: Option<Duration>,
    _presence: Presence,
}

enum Notice {
    Reports(Vec<Report>),
    KeeperEnded,
    LookedUp(String, Lookup),
    DisksAreDue,
    Measured(Vec<(ContainerId, Sizes)>),
}

impl Message for Notice {
    type Result = ();
}

impl Containerizer {
    /// Starts the actor on the current arbiter, and its keeper, which takes over from earlier ones.
    ///
    /// Each `expected` container gets `Started` if it still runs, and `Exited` otherwise. Other old ones are killed.
    pub fn start(
        config: Config,
        expected: Vec<ContainerId>,
        events: Recipient<Events>,
    ) -> Result<Addr<Containerizer>, StartError> {
        if !helper::dispatches() {
            return Err(StartError::NoHelper);
        }
        let work_dir =
            std::path::absolute(&config.work_dir).map_err(|error| StartError::Directory(config.work_dir, error))?;
        let _presence = claim_journals(&work_dir.join(journal::DIRECTORY))?;
        config.fetcher.clear_cache();
        // Before the keeper starts, since it may move the agent to another cgroup.
        let layout = isolation::host::prepare(&config.isolation).map_err(StartError::Isolation)?;
        let milliseconds = |duration: Duration| duration.as_millis().try_into().unwrap_or(u64::MAX);
        let hello = Hello {
            recovery_timeout_ms: milliseconds(config.recovery_timeout),
            destroy_timeout_ms: milliseconds(config.isolation.destroy_timeout),
            layout,
            fetcher: config.fetcher,
            ..Hello::default()
        };
        let disk_watch = config.isolation.has(Isolator::Disk).then_some(config.isolation.disk_watch_interval);
        let link = Link::start(&work_dir).map_err(StartError::Keeper)?;
        Ok(Self::create(|context| {
            let keeper = connect(async { Ok(link) }, context.address().downgrade());
            let state = State::new(expected, hello, config.isolation);
            Self { state, events, work_dir, keeper, keeper_started: Instant::now(), disk_watch, _presence }
        }))
    }

    fn replace_keeper(&mut self, context: &Context<Self>) {
        tracing::warn!("the keeper process has ended; starting another");
        self.keeper_started = Instant::now().max(self.keeper_started + RESTART_INTERVAL);
        let (due, work_dir) = (self.keeper_started, self.work_dir.clone());
        let link = async move {
            tokio::time::sleep_until(due.into()).await;
            Link::start(&work_dir)
        };
        self.keeper = connect(link, context.address().downgrade());
        self.state.greet_keeper();
    }

    /// The wait holds no address, so that it does not keep the actor alive.
    fn plan_disk_watch(&self, context: &Context<Self>) {
        let Some(pause) = self.disk_watch else { return };
        let actor = context.address().downgrade();
        actix::spawn(async move {
            tokio::time::sleep(pause).await;
            actor.upgrade().inspect(|actor| actor.do_send(Notice::DisksAreDue));
        });
    }

    fn carry_out_effects(&mut self, context: &Context<Self>) {
        let effects = mem::take(&mut self.state.effects);
        if !effects.requests.is_empty() {
            let mut bytes = Vec::new();
            effects.requests.iter().for_each(|request| frame::put(request, &mut bytes));
            // This fails only when `KeeperEnded` is on its way, which sets all right.
            let _ = self.keeper.send(bytes);
        }
        if !effects.events.is_empty() {
            self.events.do_send(Events(effects.events));
        }
        for name in effects.lookups {
            look_up(name, context.address());
        }
    }
}

fn claim_journals(directory: &Path) -> Result<Presence, StartError> {
    let failed = |error| StartError::Directory(directory.to_owned(), error);
    sandbox::create_traversable(directory).map_err(failed)?;
    if let Some(path) = journal::list(directory).map_err(failed)?.into_iter().find(|path| !journal::is_readable(path)) {
        return Err(StartError::Format(path));
    }
    let presence = Presence::open(directory).map_err(failed)?;
    match presence.announce() {
        Ok(()) => Ok(presence),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(StartError::InUse(directory.to_owned())),
        Err(error) => Err(failed(error)),
    }
}

/// Serves a keeper for as long as the returned sender lives.
fn connect(
    link: impl Future<Output = io::Result<Link>> + 'static,
    actor: WeakAddr<Containerizer>,
) -> UnboundedSender<Vec<u8>> {
    let (sender, frames) = unbounded_channel();
    actix::spawn(async move {
        let notify = |notice| {
            if let Some(actor) = actor.upgrade() {
                actor.do_send(notice);
            }
        };
        match link.await {
            Ok(link) => link.serve(frames, |reports| notify(Notice::Reports(reports))).await,
            Err(error) => tracing::error!("{}", StartError::Keeper(error)),
        }
        notify(Notice::KeeperEnded);
    });
    sender
}

/// Uses a thread of its own, so that a name service that hangs delays neither other users nor a shutdown.
fn look_up(name: String, actor: Addr<Containerizer>) {
    let (user, weak) = (name.clone(), actor.downgrade());
    let spawned = std::thread::Builder::new().name("user-lookup".into()).spawn(move || {
        let lookup = users::look_up(&user);
        if let Some(actor) = weak.upgrade() {
            actor.do_send(Notice::LookedUp(user, lookup));
        }
    });
    if let Err(error) = spawned {
        let message = format!("cannot look up the user {name:?}: {error}");
        actor.do_send(Notice::LookedUp(name, Err(message)));
    }
}

/// Uses a thread of its own, so that a large sandbox delays no shutdown.
fn measure_disks(all: Vec<(ContainerId, Folders)>, actor: Addr<Containerizer>) {
    let weak = actor.downgrade();
    let spawned = std::thread::Builder::new().name("disk-watch".into()).spawn(move || {
        let measure = |folder: PathBuf| isolation::disk::used(&folder).map(|bytes| (folder, bytes));
        let sizes =
            all.into_iter().map(|(id, folders)| (id, folders.into_iter().filter_map(measure).collect())).collect();
        weak.upgrade().inspect(|actor| actor.do_send(Notice::Measured(sizes)));
    });
    if let Err(error) = spawned {
        tracing::warn!(%error, "cannot measure the sandboxes");
        actor.do_send(Notice::Measured(Vec::new()));
    }
}

impl Actor for Containerizer {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        self.state.greet_keeper();
        self.plan_disk_watch(context);
        self.carry_out_effects(context);
    }
}

impl Handler<Commands> for Containerizer {
    type Result = ();

    fn handle(&mut self, Commands(commands): Commands, context: &mut Context<Self>) {
        let now = Instant::now();
        commands.into_iter().for_each(|command| self.state.command(command, now));
        self.carry_out_effects(context);
    }
}

impl Handler<Measure> for Containerizer {
    type Result = ResponseFuture<Vec<Usage>>;

    fn handle(&mut self, Measure(subjects): Measure, _: &mut Context<Self>) -> Self::Result {
        let (count, survey) = (subjects.len(), self.state.survey(subjects));
        let measured = tokio::task::spawn_blocking(move || survey.measure());
        Box::pin(async move { measured.await.unwrap_or_else(|_| vec![Usage::default(); count]) })
    }
}

impl Handler<Notice> for Containerizer {
    type Result = ();

    fn handle(&mut self, notice: Notice, context: &mut Context<Self>) {
        match notice {
            Notice::Reports(reports) => reports.into_iter().for_each(|report| self.state.report(report)),
            Notice::KeeperEnded => self.replace_keeper(context),
            Notice::LookedUp(name, lookup) => self.state.looked_up(name, lookup, Instant::now()),
            Notice::DisksAreDue => measure_disks(self.state.folders(), context.address()),
            Notice::Measured(sizes) => {
                self.state.measured(sizes);
                self.plan_disk_watch(context);
            }
        }
        self.carry_out_effects(context);
    }
}
