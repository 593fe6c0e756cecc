//! Follows the containers of earlier keepers: their ends by pidfd, their statuses in those keepers' journals.

use std::{
    collections::{HashMap, HashSet},
    mem,
    os::fd::OwnedFd,
    path::Path,
    rc::Rc,
    thread,
    time::{Duration, Instant},
};

use rustix::{
    event::epoll,
    process::{Resource, Signal, getrlimit},
};

use super::{Keeper, closing::End, memory, procfs};
use crate::{
    journal::{self, Reader},
    protocol::{self, Exited, Hello, Identity, Report, Run},
};

/// How long an earlier keeper that still runs may take to write what it must, and how often to look.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(5);
/// How often to check containers that have no pidfd, and to remove finished journals.
const POLL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Predecessors {
    journals: Vec<Reader>,
    /// By the pid of the main process.
    watched: HashMap<i32, (Rc<str>, Option<OwnedFd>)>,
    ending: Vec<Ending>,
    settle_at: Option<Instant>,
    poll_at: Option<Instant>,
}

/// A container that has ended, whose status may be yet to come.
struct Ending {
    id: Rc<str>,
    /// Is there if the end was seen as it happened.
    pidfd: Option<OwnedFd>,
    give_up_at: Instant,
}

impl Predecessors {
    pub fn deadline(&self) -> Option<Instant> {
        self.settle_at.into_iter().chain(self.poll_at).min()
    }

    pub fn saw_end(&mut self, pid: i32, epoll: &OwnedFd) {
        if let Some((id, pidfd)) = self.watched.remove(&pid) {
            pidfd.iter().for_each(|pidfd| _ = epoll::delete(epoll, pidfd));
            self.await_status(id, pidfd);
        }
    }

    /// The earlier keepers that still run.
    pub fn living(&self) -> HashSet<Identity> {
        self.journals.iter().map(|journal| journal.keeper).filter(|keeper| procfs::is_running(*keeper)).collect()
    }

    pub fn release(&mut self, ids: &HashSet<Rc<str>>) {
        self.watched.retain(|_, (id, _)| !ids.contains(id));
        self.ending.retain(|ending| !ids.contains(&ending.id));
    }

    fn await_status(&mut self, id: Rc<str>, pidfd: Option<OwnedFd>) {
        let now = Instant::now();
        self.ending.push(Ending { id, pidfd, give_up_at: now + PATIENCE });
        self.settle_at = Some(now);
    }

    fn status(&self, container: &str) -> Option<i32> {
        self.journals.iter().find_map(|journal| journal.statuses.get(container).copied())
    }
}

impl Keeper {
    /// Reports on every expected container, and kills the other old ones.
    pub(super) fn take_over(&mut self, hello: Hello) {
        self.open_journals();
        let journaled = self.predecessors.journals.iter_mut().flat_map(|journal| mem::take(&mut journal.runs));
        let runs: HashMap<_, _> = journaled.chain(hello.running).map(|run| (run.container.clone(), run)).collect();
        let claimed = self.predecessors.journals.iter_mut().flat_map(|journal| mem::take(&mut journal.claims));
        let mut claims: HashMap<_, _> = claimed.collect();
        let mut expected: HashSet<_> = hello.expected.into_iter().collect();
        let mut unwanted = Vec::new();
        for (container, mut run) in runs {
            let is_expected = expected.remove(&container);
            run.survives_agent &= is_expected;
            if is_expected || self.predecessors.status(&container).is_none() {
                self.follow(run, is_expected);
                unwanted.extend((!is_expected).then_some(container));
            }
        }
        if !expected.is_empty() && self.channel.is_connected() {
            for run in find_unrecorded(&mut expected) {
                self.follow(Run { cgroups: claims.remove(&run.container).map(Box::new), ..run }, true);
            }
        }
        for container in expected {
            self.channel.send(Report::Exited(Exited { container, ..Exited::default() }));
        }
        for (container, cgroups) in claims {
            if !self.containers.contains_key(container.as_str()) && cgroups.exist() {
                self.discard(container.into(), cgroups);
            }
        }
        // Only now are the containers known that are nested in them.
        unwanted.iter().for_each(|container| self.signal(container, Signal::KILL));
        for run in hello.abandoned {
            self.tree.ended(run.container.as_str().into(), &run, false);
        }
        self.predecessors.poll_at = Some(Instant::now());
    }

    pub(super) fn follow_predecessors(&mut self, now: Instant) {
        if self.predecessors.settle_at.take_if(|due| *due <= now).is_some() {
            self.settle(now);
        }
        if self.predecessors.poll_at.take_if(|due| *due <= now).is_some() {
            self.poll(now);
        }
    }

    fn open_journals(&mut self) {
        let paths = journal::list(Path::new(journal::DIRECTORY)).unwrap_or_default();
        // If the agent has gone already, a journal may be that of a successor.
        if !self.channel.is_connected() {
            return;
        }
        let (boot, give_up_at) = (procfs::boot(), Instant::now() + PATIENCE);
        for path in paths.iter().filter(|path| *path != self.journal.path() && journal::is_readable(path)) {
            match open_once_detached(path, &boot, give_up_at) {
                Ok(Some(reader)) => self.predecessors.journals.push(reader),
                Ok(None) => journal::remove(path),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => self.channel.send(Report::Warning(format!("cannot read {path:?}: {error}"))),
            }
        }
    }

    fn follow(&mut self, run: Run, is_expected: bool) {
        let (id, pid): (Rc<str>, _) = (run.container.as_str().into(), run.process.pid);
        self.closings.nest(&id, run.parent());
        if !run.has_process() && self.predecessors.status(&id).is_none() {
            // Nothing ties it to the keeper that made it. The agent passes over a start that it does not expect.
            return self.admit(id, Run { keeper: self.identity, ..run });
        }
        self.memory.include(&run);
        // Half of the descriptors are kept for launches. Containers beyond that are polled.
        let has_room = (self.predecessors.watched.len() as u64) < getrlimit(Resource::Nofile).current.unwrap_or(0) / 2;
        let pidfd = has_room.then(|| procfs::open(pid)).flatten();
        if procfs::is_running(run.process) {
            let token = epoll::EventData::new_u64(pid as u64);
            let pidfd = pidfd.filter(|pidfd| epoll::add(&self.epoll, pidfd, token, epoll::EventFlags::IN).is_ok());
            self.predecessors.watched.insert(pid, (id.clone(), pidfd));
            if is_expected {
                self.channel.send(Report::Started(run.clone()));
            }
        } else {
            self.predecessors.await_status(id.clone(), None);
        }
        self.containers.insert(id, run);
    }

    /// Reports the ended containers whose status is known, or never will be.
    fn settle(&mut self, now: Instant) {
        // In this order: a keeper that is seen dead has written all that it will.
        let living = self.predecessors.living();
        for journal in &mut self.predecessors.journals {
            let _ = journal.refresh();
        }
        let mut unswept = false;
        for ending in mem::take(&mut self.predecessors.ending) {
            let status = self.predecessors.status(&ending.id);
            let has_parent = self.containers.get(&ending.id).is_some_and(|run| living.contains(&run.keeper));
            if status.is_none() && has_parent && now < ending.give_up_at {
                self.predecessors.ending.push(ending);
                self.predecessors.settle_at = Some(now + RETRY);
            } else if let Some(run) = self.containers.remove(&ending.id) {
                unswept |= status.is_none() && run.cgroups.is_none();
                let status = status.or_else(|| procfs::exit_status(run.process, ending.pidfd.as_ref()));
                let noted = self.predecessors.journals.iter().find_map(|own| own.out_of_memory.get(&run.container));
                let out_of_memory = noted.copied().or_else(|| memory::ran_out(&run));
                // The status moves to this keeper's journal, so that the old one can go.
                if let Some(status) = status.filter(|_| run.survives_agent) {
                    let started = self.journal.started(ending.id.clone(), &run);
                    let result = started.and_then(|()| self.journal.exited(&ending.id, status, out_of_memory));
                    self.journaled(result);
                }
                let mut expired = self.predecessors.journals.iter().flat_map(|journal| &journal.expired);
                if expired.any(|own| own.contains(&run.container)) {
                    self.channel.send(Report::Expired(run.container.clone()));
                }
                self.close(ending.id, run, End { status, out_of_memory, just_now: ending.pidfd.is_some() });
            }
        }
        if unswept {
            // No parent has killed the group, and the report leaves at the end of this turn.
            self.tree.walk(&self.containers, &|pid| self.children.contains_key(&pid) || self.launches.is_fetcher(pid));
        }
    }

    fn poll(&mut self, now: Instant) {
        let has_ended = |id| self.containers.get(id).is_none_or(|run: &Run| !procfs::is_running(run.process));
        let polled = self.predecessors.watched.iter().filter(|(_, (id, pidfd))| pidfd.is_none() && has_ended(id));
        for pid in polled.map(|(pid, _)| *pid).collect::<Vec<_>>() {
            self.predecessors.saw_end(pid, &self.epoll);
        }
        // Once the agent has gone, the journals are for its successor's keeper to remove.
        if self.channel.is_connected() {
            self.predecessors.journals.retain(|journal| {
                let is_needed = procfs::is_running(journal.keeper)
                    || self.containers.values().any(|run| run.keeper == journal.keeper);
                if !is_needed {
                    journal::remove(&journal.path);
                }
                is_needed
            });
        }
        if !self.predecessors.journals.is_empty() || !self.predecessors.watched.is_empty() {
            self.predecessors.poll_at = Some(now + POLL);
        }
    }
}

/// Takes those out of `missing` that run although no journal says so, since one was cut short or its keeper killed.
/// The main process is taken to be the oldest that leads a session and has the container's `MESOS_SANDBOX`.
fn find_unrecorded(missing: &mut HashSet<String>) -> Vec<Run> {
    let mut leaders = procfs::all();
    leaders.retain(|process| process.pid == process.session && !process.ended);
    leaders.sort_by_key(|process| (process.start, process.pid));
    let work_dir = std::env::current_dir().ok();
    let claim = |main: procfs::Process| {
        let sandbox = procfs::sandbox_of(main.pid)?;
        let inner = protocol::path(&sandbox).strip_prefix(work_dir.as_ref()?).ok()?;
        let container = missing.take(inner.file_name()?.to_str()?)?;
        let (process, keeper) = (main.identity(), Identity::default());
        Some(Run { container, sandbox, process, keeper, survives_agent: true, wants_stderr: true, ..Run::default() })
    };
    leaders.into_iter().filter_map(claim).collect()
}

/// Until a keeper has seen its agent go, it may start more containers, or rewrite its journal.
fn open_once_detached(path: &Path, boot: &str, give_up_at: Instant) -> std::io::Result<Option<Reader>> {
    loop {
        match Reader::open(path, boot)? {
            Some(reader) if reader.detached => return Ok(Some(reader)),
            Some(reader) if procfs::is_running(reader.keeper) && Instant::now() < give_up_at => thread::sleep(RETRY),
            _ => return Reader::open(path, boot),
        }
    }
}
