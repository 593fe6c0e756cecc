//! Finds and signals all the processes of a container, wherever they have gone. One with cgroups needs none of this.
//!
//! A process belongs where its parent does; else where it did at the last walk; else to the container whose session
//! it is in; else to the one that its `MESOS_SANDBOX` names. The keeper is a subreaper, so that whatever its own
//! containers leave behind stays below it.

use std::{
    collections::{HashMap, HashSet},
    mem,
    rc::Rc,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{
    Containers,
    procfs::{self, Process},
};
use crate::protocol::{Identity, Run};

/// A sweep comes this long after an exit, or later if that keeps sweeps to a twentieth of the time.
const SWEEP_DELAY: Duration = Duration::from_millis(100);
const MAX_SWEEP_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq)]
enum Owner {
    Container(Rc<str>),
    /// Any of the containers that ran at this tick.
    Unknown {
        since: u64,
    },
}

struct Member {
    owner: Owner,
    killed: bool,
}

/// A container whose remains have yet to be swept.
struct Ended {
    id: Rc<str>,
    /// A visit has none of its own.
    sandbox: Option<Vec<u8>>,
    /// Its session. One with that id whose members started later may be another.
    session: Option<Identity>,
    /// Its orphans did not come to this keeper.
    foreign: bool,
}

pub struct Tree {
    keeper: Identity,
    /// Processes other than main ones, as of the last walk.
    members: HashMap<Identity, Member>,
    ended: Vec<Ended>,
    requests: HashMap<Rc<str>, Signal>,
    /// Signals wait for this, so that walks leave half of the time for launches.
    rest_until: Instant,
    sweep_at: Option<Instant>,
    sweep_delay: Duration,
}

/// What shows that a process belongs to a container.
#[derive(Default)]
struct Marks<'a> {
    sessions: HashMap<i32, (&'a Rc<str>, u64)>,
    sandboxes: HashMap<&'a [u8], &'a Rc<str>>,
    /// Whether to look at the environment of processes that are not the keeper's children, too.
    everywhere: bool,
}

impl Tree {
    pub fn new(keeper: Identity) -> Self {
        let (members, ended, requests) = Default::default();
        Self { keeper, members, ended, requests, rest_until: Instant::now(), sweep_at: None, sweep_delay: SWEEP_DELAY }
    }

    pub fn request(&mut self, container: Rc<str>, signal: Signal) {
        let pending = self.requests.entry(container).or_insert(signal);
        if signal == Signal::KILL {
            *pending = signal;
        }
    }

    /// Marks what is left of a container for the next sweep. Its session counts only if it ended `just_now`.
    pub fn ended(&mut self, id: Rc<str>, run: &Run, just_now: bool) {
        let session = just_now.then(|| procfs::identify(run.process.pid));
        let sandbox = (!run.is_visit()).then(|| run.sandbox.clone());
        self.ended.push(Ended { id, sandbox, session, foreign: run.keeper != self.keeper });
        self.sweep_at.get_or_insert_with(|| Instant::now() + self.sweep_delay);
    }

    /// Leaves the processes of these containers to another keeper.
    pub fn release(&mut self, ids: &HashSet<Rc<str>>) {
        self.members.retain(|_, member| !matches!(&member.owner, Owner::Container(id) if ids.contains(id)));
    }

    pub fn deadline(&self) -> Option<Instant> {
        (!self.requests.is_empty()).then_some(self.rest_until).into_iter().chain(self.sweep_at).min()
    }

    /// Sends the requested signals and sweeps, if either is due. `is_known` tells the children that are no orphans.
    pub fn act(&mut self, now: Instant, containers: &Containers, is_known: &dyn Fn(i32) -> bool) {
        if !self.requests.is_empty() && self.rest_until <= now {
            self.walk(containers, is_known);
        }
        if self.sweep_at.take_if(|due| *due <= now).is_some() {
            let began = Instant::now();
            let found_more = self.may_have_strays(containers, is_known) && self.walk(containers, is_known);
            self.sweep_delay = (began.elapsed() * 20).clamp(SWEEP_DELAY, MAX_SWEEP_DELAY);
            if !found_more {
                self.ended = Vec::new();
            }
        }
    }

    /// Goes through `/proc` once, to send the requested signals and to kill strays. Returns whether it killed any.
    pub fn walk(&mut self, containers: &Containers, is_known: &dyn Fn(i32) -> bool) -> bool {
        let began = Instant::now();
        let owned = self.attribute(containers, is_known);
        let requests = mem::take(&mut self.requests);
        let own_group = |id| containers.get(id).filter(|run| run.keeper == self.keeper).map(|run| run.process.pid);
        for (id, signal) in &requests {
            if let Some(group) = own_group(id).and_then(Pid::from_raw) {
                let _ = kill_process_group(group, *signal);
            }
        }
        let oldest = self.oldest_start(containers);
        let (mut members, mut found) = (HashMap::new(), false);
        for (process, owner) in &owned {
            let killed = is_stray(owner, containers, oldest);
            if killed && !self.members.get(&process.identity()).is_some_and(|member| member.killed) {
                process.signal(Signal::KILL);
                found = true;
            } else if let Owner::Container(id) = owner
                && let Some(signal) = requests.get(id)
                && own_group(id) != Some(process.group)
            {
                process.signal(*signal);
            }
            if !is_known(process.pid) {
                members.insert(process.identity(), Member { owner: owner.clone(), killed });
            }
        }
        self.members = members;
        self.rest_until = Instant::now() + began.elapsed();
        if found {
            // A stray may have forked before the signal reached it.
            self.sweep_at.get_or_insert(Instant::now() + SWEEP_DELAY);
        }
        found
    }

    /// Spares the walk in the usual case, where every orphan is known to belong to a running container.
    fn may_have_strays(&self, containers: &Containers, is_known: &dyn Fn(i32) -> bool) -> bool {
        let is_settled = |pid| match Process::read(pid).and_then(|process| self.members.get(&process.identity())) {
            Some(Member { owner: Owner::Container(id), killed }) => *killed || containers.contains_key(id),
            _ => false,
        };
        self.ended.iter().any(|ended| ended.foreign)
            || !procfs::children(self.keeper.pid).into_iter().all(|pid| is_known(pid) || is_settled(pid))
    }

    fn oldest_start(&self, containers: &Containers) -> Option<u64> {
        containers.values().filter(|run| run.keeper == self.keeper).map(|run| run.process.started_by).min()
    }

    /// Every process that belongs to a container, parents first.
    fn attribute(&self, containers: &Containers, is_known: &dyn Fn(i32) -> bool) -> Vec<(Process, Owner)> {
        let processes: HashMap<_, _> = procfs::all().into_iter().map(|process| (process.pid, process)).collect();
        let marks = self.marks(containers, &processes);
        procfs::attribute(&processes, |process| self.owner(process, &marks, is_known(process.pid)))
    }

    fn marks<'a>(&'a self, containers: &'a Containers, processes: &HashMap<i32, Process>) -> Marks<'a> {
        let mut marks = Marks::default();
        for ended in &self.ended {
            marks.sessions.extend(ended.session.map(|session| (session.pid, (&ended.id, session.started_by))));
            marks.sandboxes.extend(ended.sandbox.as_deref().map(|sandbox| (sandbox, &ended.id)));
            marks.everywhere |= ended.foreign;
        }
        for (id, run) in containers {
            if processes.get(&run.process.pid).is_some_and(|main| main.is(run.process)) {
                marks.sessions.insert(run.process.pid, (id, u64::MAX));
            }
            marks.sandboxes.extend((!run.is_visit()).then_some((run.sandbox.as_slice(), id)));
            marks.everywhere |= run.keeper != self.keeper && self.requests.contains_key(id);
        }
        marks
    }

    /// The owner of a process whose parent has none.
    fn owner(&self, process: &Process, marks: &Marks, is_known: bool) -> Option<Owner> {
        let remembered = self.members.get(&process.identity()).map(|member| member.owner.clone());
        if let Some(Owner::Container(_)) = remembered {
            return remembered;
        }
        let is_orphan = process.parent == self.keeper.pid && !is_known;
        let by_session = marks.sessions.get(&process.session).filter(|(_, until)| process.start <= *until);
        let by_sandbox = || {
            let sandbox = (is_orphan || marks.everywhere && !is_known).then(|| procfs::sandbox_of(process.pid))??;
            marks.sandboxes.get(sandbox.as_slice()).copied()
        };
        match by_session.map(|(id, _)| *id).or_else(by_sandbox) {
            Some(id) => Some(Owner::Container(id.clone())),
            None => remembered.or_else(|| is_orphan.then(|| Owner::Unknown { since: procfs::ticks() })),
        }
    }
}

fn is_stray(owner: &Owner, containers: &Containers, oldest_start: Option<u64>) -> bool {
    match owner {
        Owner::Container(id) => !containers.contains_key(id),
        Owner::Unknown { since } => oldest_start.is_none_or(|start| start > *since),
    }
}
