//! The keeper: one thread, one event loop, and the parent of every container.

mod channel;
mod closing;
mod confine;
mod exits;
pub mod fork;
mod launch;
mod memory;
mod orphaned;
mod predecessors;
pub mod procfs;
mod program;
mod setup;
mod signals;
mod spawn;
mod streams;
mod tree;

use std::{
    collections::HashMap,
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
    rc::Rc,
    time::{Duration, Instant},
};

use rustix::{
    event::{Timespec, epoll},
    process::Signal,
};

pub use self::setup::seal_inherited_descriptors;
use self::{
    channel::Channel, closing::Closings, exits::Exits, launch::Launches, memory::Watch, orphaned::Orphaned,
    predecessors::Predecessors, spawn::Spawner, tree::Tree,
};
use crate::{
    fetcher,
    isolation::cgroups::Layout,
    journal,
    presence::Presence,
    protocol::{Hello, Identity, Report, Request, Run},
};

/// Tokens for epoll. Any other is the pid of a predecessor's container.
const CHANNEL: u64 = u64::MAX;
const EXITS: u64 = u64::MAX - 1;

/// Running containers by id: the keeper's own, and those it follows for its predecessors.
type Containers = HashMap<Rc<str>, Run>;

struct Keeper {
    identity: Identity,
    epoll: OwnedFd,
    channel: Channel,
    journal: journal::Writer,
    presence: Presence,
    recovery_timeout: Duration,
    fetcher: fetcher::Config,
    layout: Option<Layout>,
    containers: Containers,
    /// The main processes of the keeper's own containers.
    children: HashMap<i32, Rc<str>>,
    spawner: Spawner,
    launches: Launches,
    exits: Exits,
    tree: Tree,
    closings: Closings,
    memory: Watch,
    predecessors: Predecessors,
    orphaned: Option<Orphaned>,
}

/// Serves the agent at the other end of standard input, until it and the last container are gone.
pub fn run() -> io::Result<()> {
    let mut keeper = Keeper::new()?;
    while keeper.orphaned.is_none() || keeper.has_work() {
        keeper.turn()?;
    }
    keeper.layout.iter().for_each(Layout::remove_root);
    keeper.journal.close();
    Ok(())
}

impl Keeper {
    fn new() -> io::Result<Self> {
        let setup = setup::become_keeper()?;
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for (source, token) in [(setup.socket.as_fd(), CHANNEL), (setup.child_signals.as_fd(), EXITS)] {
            epoll::add(&epoll, source, epoll::EventData::new_u64(token), epoll::EventFlags::IN)?;
        }
        let identity = procfs::identify(rustix::process::getpid().as_raw_pid());
        let journals = Path::new(journal::DIRECTORY);
        let unusable = |error| io::Error::other(format!("cannot write to {journals:?} in the work_dir: {error}"));
        Ok(Self {
            identity,
            epoll,
            channel: Channel::new(setup.socket),
            journal: journal::Writer::create(journals, &procfs::boot(), identity).map_err(unusable)?,
            presence: Presence::open(journals).map_err(unusable)?,
            recovery_timeout: Duration::ZERO,
            fetcher: fetcher::Config::default(),
            layout: None,
            containers: HashMap::new(),
            children: HashMap::new(),
            spawner: Spawner::new(setup.agent_umask),
            launches: Launches::default(),
            exits: Exits::new(setup.child_signals),
            tree: Tree::new(identity),
            closings: Closings::default(),
            memory: Watch::default(),
            predecessors: Predecessors::default(),
            orphaned: None,
        })
    }

    fn has_work(&self) -> bool {
        !self.containers.is_empty()
            || self.launches.is_fetching()
            || self.tree.deadline().is_some()
            || self.closings.has_work()
    }

    fn turn(&mut self) -> io::Result<()> {
        for token in self.wait()? {
            match token {
                CHANNEL => self.receive(),
                EXITS => self.reap_signalled(),
                pid => self.predecessors.saw_end(pid as i32, &self.epoll),
            }
        }
        let now = Instant::now();
        self.reap_the_rest(now);
        self.follow_predecessors(now);
        self.await_agent(now);
        self.watch_memory(now);
        self.close_some();
        let is_known = |pid| self.children.contains_key(&pid) || self.launches.is_fetcher(pid);
        self.tree.act(now, &self.containers, &is_known);
        self.launch_some();
        self.channel.flush(&self.epoll)
    }

    fn wait(&self) -> io::Result<Vec<u64>> {
        let now = Instant::now();
        let deadlines = [
            self.launches.is_ready().then_some(now),
            self.exits.deadline(),
            self.tree.deadline(),
            self.closings.deadline(),
            self.memory.deadline(),
            self.predecessors.deadline(),
            self.orphaned.as_ref().map(Orphaned::deadline),
        ];
        let soonest = deadlines.into_iter().flatten().min();
        let timeout = soonest.and_then(|due| Timespec::try_from(due.saturating_duration_since(now)).ok());
        let mut events = Vec::with_capacity(64);
        match epoll::wait(&self.epoll, rustix::buffer::spare_capacity(&mut events), timeout.as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => Ok(events.into_iter().map(|event| event.data.u64()).collect()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn receive(&mut self) {
        for request in self.channel.receive() {
            match request {
                Request::Hello(hello) => self.greet(hello),
                Request::Launch(spec) => self.enqueue(spec),
                Request::Resize(resize) => self.resize(resize),
                Request::Signal(signalling) => self.signal_main(&signalling.container, signalling.number),
                Request::Resume(container) => self.resume(container),
                Request::Terminate(container) => self.signal(&container, Signal::TERM),
                Request::Kill(container) => self.signal(&container, Signal::KILL),
                Request::Forget(container) => {
                    let result = self.journal.forget(&container);
                    self.journaled(result);
                }
            }
        }
        if self.channel.is_closed() && self.orphaned.is_none() {
            self.lose_agent();
        }
    }

    fn greet(&mut self, mut hello: Hello) {
        self.recovery_timeout = Duration::from_millis(hello.recovery_timeout_ms);
        self.closings.patience = Duration::from_millis(hello.destroy_timeout_ms);
        (self.layout, self.fetcher) = (hello.layout.take(), std::mem::take(&mut hello.fetcher));
        self.take_over(hello);
    }

    /// Whether a write to the journal worked. If not, the agent hears why.
    fn journaled(&mut self, result: io::Result<()>) -> bool {
        let warn =
            |error| format!("cannot write {:?}, so tasks may not survive the agent: {error}", self.journal.path());
        result.map_err(|error| self.channel.send(Report::Warning(warn(error)))).is_ok()
    }
}
