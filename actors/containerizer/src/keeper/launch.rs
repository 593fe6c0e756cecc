//! A container's way from the queue, through its sandbox and its downloads, to its start.

use std::{
    collections::{HashMap, VecDeque},
    fs::File,
    rc::Rc,
};

use rustix::process::{Pid, Signal, kill_process};

use super::{
    Keeper,
    program::{self, Setting},
    setup, streams,
};
use crate::{
    Stage, fetcher,
    protocol::{Failed, Failure, Report, Run, Spec, cause},
    sandbox::{self, Output},
};

/// Launches between two looks at the socket and the exits.
const PER_TURN: usize = 8;
/// A queue that grew beyond this leaves memory worth returning.
const BURST: usize = 128;

#[derive(Default)]
pub struct Launches {
    order: VecDeque<String>,
    queued: HashMap<String, Box<Spec>>,
    /// By the pid of the fetcher.
    fetching: HashMap<i32, Box<Fetching>>,
    /// The fetchers that have not been cancelled.
    fetchers: HashMap<String, i32>,
    /// Those that wait for the agent's word before they start.
    paused: HashMap<String, Box<(Spec, Output)>>,
}

struct Fetching {
    spec: Spec,
    output: Output,
    order: File,
}

impl Launches {
    /// The launch of a container that has not started.
    pub fn find(&mut self, container: &str) -> Option<&mut Spec> {
        let fetching = self.fetchers.get(container).and_then(|pid| self.fetching.get_mut(pid));
        let paused = self.paused.get_mut(container).map(|paused| &mut paused.0);
        self.queued.get_mut(container).map(|spec| &mut **spec).or(paused).or(fetching.map(|own| &mut own.spec))
    }

    pub fn is_ready(&self) -> bool {
        !self.order.is_empty()
    }

    pub fn is_fetching(&self) -> bool {
        !self.fetching.is_empty()
    }

    pub fn is_fetcher(&self, pid: i32) -> bool {
        self.fetching.contains_key(&pid)
    }

    /// The containers that have not started.
    pub fn all(&self) -> Vec<String> {
        self.queued.keys().chain(self.paused.keys()).chain(self.fetchers.keys()).cloned().collect()
    }
}

fn kill_fetcher(pid: i32) {
    if let Some(pid) = Pid::from_raw(pid) {
        let _ = kill_process(pid, Signal::KILL);
    }
}

impl Keeper {
    pub(super) fn enqueue(&mut self, spec: Spec) {
        self.closings.nest(&spec.container, spec.nesting.as_ref().map(|nesting| nesting.parent.as_str()));
        self.launches.order.push_back(spec.container.clone());
        self.launches.queued.insert(spec.container.clone(), Box::new(spec));
    }

    pub(super) fn launch_some(&mut self) {
        for _ in 0..PER_TURN {
            let Some(container) = self.launches.order.pop_front() else { break };
            if let Some(Err(failure)) = self.launches.queued.remove(&container).map(|spec| self.prepare(*spec)) {
                self.fail(container, failure);
            }
        }
        if !self.launches.is_ready() && self.launches.order.capacity() > BURST {
            (self.launches.order, self.launches.queued) = Default::default();
            setup::release_free_memory();
        }
    }

    pub(super) fn cancel(&mut self, container: &str) {
        if let Some(spec) = self.launches.queued.remove(container) {
            self.fail(spec.container, Failure::cancelled());
        } else if let Some(paused) = self.launches.paused.remove(container) {
            self.fail(paused.0.container, Failure::cancelled());
        } else if let Some(pid) = self.launches.fetchers.remove(container) {
            kill_fetcher(pid);
        }
    }

    /// Goes on with a launch, if the process that ended was its fetcher.
    pub(super) fn fetcher_ended(&mut self, pid: i32, status: i32) {
        let Some(fetching) = self.launches.fetching.remove(&pid) else { return };
        let Fetching { spec, output, order } = *fetching;
        let container = spec.container.clone();
        let fetched = match self.launches.fetchers.remove(&container) {
            Some(_) => fetcher::outcome(&order, status),
            None => Err(Failure::cancelled()),
        };
        if let Err(failure) = fetched.and_then(|()| self.proceed(spec, output)) {
            self.fail(container, failure);
        }
    }

    fn prepare(&mut self, spec: Spec) -> Result<(), Failure> {
        let output = if spec.is_visit() { streams::nowhere()? } else { sandbox::create(&spec)? };
        if spec.downloads.is_empty() {
            return self.proceed(spec, output);
        }
        let failed = |reason| Failure::new(Stage::Fetch, format!("cannot start the fetcher: {reason}"));
        let order = fetcher::order(&spec, &self.fetcher).map_err(|error| failed(cause(error)))?;
        let pid = program::start(
            &mut self.spawner,
            &fetcher::program(&spec),
            Setting { stdin: Some(&order), ..Setting::plain(&output) },
        )
        .map_err(|failure| failed(failure.message))?;
        self.launches.fetchers.insert(spec.container.clone(), pid);
        self.launches.fetching.insert(pid, Box::new(Fetching { spec, output, order }));
        Ok(())
    }

    fn proceed(&mut self, spec: Spec, output: Output) -> Result<(), Failure> {
        if !spec.pauses {
            return self.start(spec, output);
        }
        self.channel.send(Report::Prepared(spec.container.clone()));
        self.launches.paused.insert(spec.container.clone(), Box::new((spec, output)));
        Ok(())
    }

    pub(super) fn resume(&mut self, container: String) {
        let Some(paused) = self.launches.paused.remove(&container) else { return };
        if let Err(failure) = self.start(paused.0, paused.1) {
            self.fail(container, failure);
        }
    }

    fn start(&mut self, mut spec: Spec, output: Output) -> Result<(), Failure> {
        let id: Rc<str> = spec.container.as_str().into();
        let output = streams::open(&spec, output)?;
        if spec.stands_in {
            spec.user = None;
        }
        let mut run = Run {
            keeper: self.identity,
            survives_agent: spec.survives_agent,
            wants_stderr: spec.wants_stderr,
            is_hollow: spec.program.is_empty(),
            stands_in: spec.stands_in,
            ..Run::default()
        };
        if let Err(failure) = self.start_confined(&id, &spec, &output, &mut run) {
            run.cgroups.into_iter().for_each(|cgroups| self.discard(id.clone(), *cgroups));
            return Err(failure);
        }
        self.admit(id, Run { container: spec.container, sandbox: spec.sandbox, nesting: spec.nesting, ..run });
        Ok(())
    }

    /// Makes a container that has started one of the keeper's own.
    pub(super) fn admit(&mut self, id: Rc<str>, mut run: Run) {
        if run.survives_agent {
            // Without a record the next agent could not find it, so it has to end with this one.
            let result = self.journal.started(id.clone(), &run);
            run.survives_agent = self.journaled(result);
        }
        self.channel.send(Report::Started(run.clone()));
        if run.has_process() {
            self.exits.expect_soon(run.process.pid);
            self.children.insert(run.process.pid, id.clone());
        }
        self.memory.include(&run);
        self.containers.insert(id, run);
    }

    fn fail(&mut self, container: String, failure: Failure) {
        self.closings.unnest(&container);
        self.channel.send(Report::Failed(Failed { container, failure }));
    }
}
