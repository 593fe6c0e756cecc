//! From the end of a main process to its report. That waits until the containers within have been reported, and until
//! the cgroups are empty and gone, so that the resources really are free.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    rc::Rc,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use super::{Keeper, memory};
use crate::{
    files,
    isolation::cgroups::Cgroups,
    protocol::{self, Exited, OutOfMemory, Report, Run},
};

const STDERR_TAIL: usize = 1024;
/// Attempts between two looks at the socket.
const PER_TURN: usize = 64;
/// The pause before the next attempt is half of the time since the first, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What is known of a container's end.
pub struct End {
    pub status: Option<i32>,
    pub out_of_memory: Option<OutOfMemory>,
    /// Whether it was seen as it happened.
    pub just_now: bool,
}

#[derive(Default)]
pub struct Closings {
    /// How long a report waits at most.
    pub patience: Duration,
    open: HashMap<Rc<str>, Closing>,
    due: BTreeSet<(Instant, Rc<str>)>,
    /// The containers that are nested in each, from their launch to their report, and the reverse.
    nested: HashMap<Rc<str>, HashSet<Rc<str>>>,
    parents: HashMap<Rc<str>, Rc<str>>,
}

struct Closing {
    report: Option<Exited>,
    cgroups: Option<Cgroups>,
    since: Instant,
    is_overdue: bool,
}

impl Closings {
    pub fn deadline(&self) -> Option<Instant> {
        self.due.first().map(|(due, _)| *due)
    }

    /// Cgroups that cannot be emptied keep no keeper alive. Its journal hands them to the next.
    pub fn has_work(&self) -> bool {
        self.open.values().any(|closing| !closing.is_overdue)
    }

    pub fn nest(&mut self, container: &str, parent: Option<&str>) {
        if let Some(parent) = parent {
            self.nested.entry(parent.into()).or_default().insert(container.into());
            self.parents.insert(container.into(), parent.into());
        }
    }

    pub fn unnest(&mut self, container: &str) {
        let Some(parent) = self.parents.remove(container) else { return };
        if self.nested.get_mut(&parent).is_some_and(|siblings| siblings.remove(container) && siblings.is_empty()) {
            self.nested.remove(&parent);
        }
    }

    fn add(&mut self, id: Rc<str>, report: Option<Exited>, cgroups: Option<Cgroups>) {
        let since = Instant::now();
        if self.open.insert(id.clone(), Closing { report, cgroups, since, is_overdue: false }).is_none() {
            self.due.insert((since, id));
        }
    }
}

impl Keeper {
    /// Ends a container that this keeper holds, which has left `containers`.
    pub(super) fn end_own(&mut self, id: Rc<str>, run: Run, status: i32) {
        let (status, out_of_memory) = (if run.is_hollow { 0 } else { status }, memory::ran_out(&run));
        if run.survives_agent {
            let result = self.journal.exited(&id, status, out_of_memory);
            self.journaled(result);
        }
        self.close(id, run, End { status: Some(status), out_of_memory, just_now: true });
    }

    pub(super) fn close(&mut self, id: Rc<str>, run: Run, End { status, out_of_memory, just_now }: End) {
        match &run.cgroups {
            Some(cgroups) => self.claim(&id, cgroups),
            None if run.has_process() => self.tree.ended(id.clone(), &run, just_now),
            None => {}
        }
        let nested: Vec<_> = self.closings.nested.get(&id).into_iter().flatten().cloned().collect();
        nested.iter().for_each(|inner| self.signal(inner, Signal::KILL));
        let stderr_tail = run.wants_stderr.then(|| stderr_tail(&run)).flatten();
        let report = Exited { container: run.container, status, stderr_tail, out_of_memory };
        match run.cgroups {
            None if nested.is_empty() => self.report(report),
            cgroups => self.closings.add(id, Some(report), cgroups.map(|own| *own)),
        }
    }

    /// Empties and removes cgroups whose container nobody waits for.
    pub(super) fn discard(&mut self, id: Rc<str>, cgroups: Cgroups) {
        self.claim(&id, &cgroups);
        self.closings.add(id, None, Some(cgroups));
    }

    pub(super) fn claim(&mut self, id: &Rc<str>, cgroups: &Cgroups) {
        let result = self.journal.claim(id, cgroups);
        self.journaled(result);
    }

    pub(super) fn close_some(&mut self) {
        for _ in 0..PER_TURN {
            let Some(now) = self.closings.deadline().map(|_| Instant::now()) else { return };
            let Some((_, id)) = self.closings.due.first().filter(|(due, _)| *due <= now).cloned() else { return };
            self.closings.due.pop_first();
            let Some(mut closing) = self.closings.open.remove(&id) else { continue };
            if !self.try_to_close(&id, &mut closing, now) {
                let pause = ((now - closing.since) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                self.closings.due.insert((now + pause, id.clone()));
                self.closings.open.insert(id, closing);
            }
        }
    }

    fn try_to_close(&mut self, id: &str, closing: &mut Closing, now: Instant) -> bool {
        let is_late = now - closing.since > self.closings.patience;
        if self.closings.nested.contains_key(id) && !is_late {
            return false;
        }
        if closing.cgroups.take_if(|cgroups| cgroups.remove()).is_some() {
            let result = self.journal.release(id);
            self.journaled(result);
        }
        if let Some(cgroups) = &closing.cgroups {
            cgroups.kill();
            if !is_late || std::mem::replace(&mut closing.is_overdue, true) {
                return false;
            }
            let left = cgroups.processes();
            self.channel.send(Report::Warning(format!("the processes {left:?} of the container {id} do not die")));
        }
        closing.report.take().into_iter().for_each(|report| self.report(report));
        closing.cgroups.is_none()
    }

    fn report(&mut self, exited: Exited) {
        self.closings.unnest(&exited.container);
        self.channel.send(Report::Exited(exited));
    }
}

fn stderr_tail(run: &Run) -> Option<String> {
    // It is usually empty, and looking costs far less than opening it safely.
    if protocol::path(&run.sandbox).join("stderr").symlink_metadata().ok()?.len() == 0 {
        return Some(String::new());
    }
    let (top, sandbox) = run.anchor();
    let read = |offset| files::read(top, &sandbox.join("stderr"), offset, STDERR_TAIL).ok();
    let start = read(None)?.size.saturating_sub(STDERR_TAIL as u64);
    Some(String::from_utf8_lossy(&read(Some(start))?.data).into_owned())
}
