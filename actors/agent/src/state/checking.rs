//! Runs the health checks and general checks of command tasks.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_containerizer::{
    Command, Confinement, Event, Launch, Parent, Stage, Streams,
    checks::{Checker, Network, Outcome, Progress, Report, Step},
};
use mesolith_model::{
    ContainerId, Invalid, Program, Run,
    check::{Check, Probe},
};
use mesolith_runtime::Time;
use mesolith_wire::{
    store::{self, Ending},
    v1::{self, TaskState},
};
use prost::Message;

use super::{Agent, Effect, Timer, container::Phase, launch::inherited, updates::News};

/// With this many updates of a task unacknowledged, a check's next one takes the place of the newest.
pub(super) const MOST_PENDING: usize = 16;

/// How many probes of one task may be under way, those included that have been killed and have yet to end.
const MOST_PROBES: usize = 8;

/// The wait status of a command that SIGKILL has ended.
const KILLED: i32 = 9;

/// Names one attempt of one check of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProbeId {
    task: Run,
    position: usize,
    attempt: u64,
}

#[derive(Debug)]
pub(super) struct Checks {
    /// As the task has stated them, without progress.
    stated: store::Checks,
    /// None until the task runs.
    checkers: Vec<Checker>,
    /// The probes that are under way, each with its container if it is a command.
    running: BTreeMap<ProbeId, Option<ContainerId>>,
    /// The positions of the checks whose last command was ended by SIGKILL.
    killed: BTreeSet<usize>,
    /// The task is ending.
    is_over: bool,
}

impl Checks {
    pub fn of(task: &v1::TaskInfo) -> Option<Box<Self>> {
        (task.health_check.is_some() || task.check.is_some()).then(|| {
            let (health_check, check) = (task.health_check.as_deref().cloned(), task.check.as_deref().cloned());
            Self::new(store::Checks { health_check, check, progress: Vec::new() }).into()
        })
    }

    fn new(stated: store::Checks) -> Self {
        Self { stated, checkers: Vec::new(), running: BTreeMap::new(), killed: BTreeSet::new(), is_over: false }
    }

    pub fn restore(mut stored: store::Checks, now: Time) -> Result<Box<Self>, Invalid> {
        let progress = std::mem::take(&mut stored.progress);
        let mut checks = Self::new(stored);
        for (check, progress) in checks.parse()?.into_iter().zip(progress) {
            let progress = Progress::decode(&progress[..]).map_err(|fault| Invalid(fault.to_string()))?;
            checks.checkers.push(Checker::resume(check, progress, now));
        }
        Ok(checks.into())
    }

    pub fn to_wire(&self) -> store::Checks {
        let progress = self.checkers.iter().map(|checker| checker.progress().encode_to_vec()).collect();
        store::Checks { progress, ..self.stated.clone() }
    }

    fn parse(&self) -> Result<Vec<Check>, Invalid> {
        self.stated.health_check.iter().map(Check::health).chain(self.stated.check.iter().map(Check::general)).collect()
    }

    /// Puts the latest results in a status.
    pub fn describe(&self, status: &mut v1::TaskStatus) {
        self.checkers.iter().for_each(|checker| checker.describe(status));
    }
}

impl Agent {
    fn checks(&mut self, run: Run) -> Option<&mut Checks> {
        self.containers.get_mut(&run)?.checks.as_deref_mut()
    }

    /// For a task that has just started.
    pub(super) fn begin_checks(&mut self, run: Run) {
        let now = self.now;
        let Some(checks) = self.checks(run) else { return };
        // The task would have been refused if they could not be read.
        checks.checkers = checks.parse().into_iter().flatten().map(|check| Checker::start(check, now)).collect();
        self.store_container(run);
    }

    pub(super) fn schedule_checks(&mut self, run: Run) {
        let container = self.containers.get(&run).filter(|own| own.ending.is_none());
        let Some(checks) = container.and_then(|own| own.checks.as_ref()).filter(|own| !own.is_over) else { return };
        for (position, checker) in checks.checkers.iter().enumerate() {
            match checker.deadline() {
                Some(deadline) => self.deadlines.set(Timer::Check(run, position), deadline),
                None => self.deadlines.cancel(&Timer::Check(run, position)),
            }
        }
    }

    /// The results so far stay in the task's statuses.
    pub(super) fn stop_checks(&mut self, run: Run) {
        let Some(checks) = self.checks(run).filter(|own| !own.is_over) else { return };
        checks.is_over = true;
        let (count, running) = (checks.checkers.len(), checks.running.keys().copied().collect::<Vec<_>>());
        (0..count).for_each(|position| self.deadlines.cancel(&Timer::Check(run, position)));
        running.into_iter().for_each(|probe| self.end_probe(probe));
    }

    pub(super) fn wake_check(&mut self, task: Run, position: usize) {
        let now = self.now;
        match self.checks(task).and_then(|checks| checks.checkers[position].wake(now)) {
            Some(Step::Probe(attempt)) => self.start_probe(ProbeId { task, position, attempt }),
            Some(Step::TimedOut(attempt, report)) => {
                self.end_probe(ProbeId { task, position, attempt });
                report.into_iter().for_each(|report| self.report_check(task, report));
            }
            None => {}
        }
        self.schedule_checks(task);
    }

    fn start_probe(&mut self, id: ProbeId) {
        let container = &self.containers[&id.task];
        let (Some(checks), Phase::Running(pid)) = (&container.checks, container.phase) else { return };
        let visit = match checks.checkers[id.position].check().probe.clone() {
            _ if checks.running.len() >= MOST_PROBES => {
                return self.probed(id, Outcome::Failed("earlier probes have not ended".into()), self.now);
            }
            Probe::Command(Program { unresolved: Some(cause), .. }) => {
                return self.probed(id, Outcome::Failed(cause), self.now);
            }
            Probe::Command(program) => Some(self.launch_probe(id, &program)),
            Probe::Endpoint(endpoint) => {
                let first = container.networks.iter().flat_map(|network| &network.ip_addresses).next();
                let address = first.and_then(|own| own.ip_address().parse().ok());
                self.effects.push(Effect::Probe(id, endpoint.into(), Network { pid, address }));
                None
            }
        };
        self.checks(id.task).into_iter().for_each(|checks| _ = checks.running.insert(id, visit.clone()));
    }

    fn launch_probe(&mut self, probe: ProbeId, program: &Program) -> ContainerId {
        let (id, task) = (ContainerId::from((self.new_uuid)()), &self.containers[&probe.task]);
        // A user that the check names would get round a hook that pins the task's.
        let login = store::Login { user: task.login.user.clone(), ..inherited(&task.login, program) };
        let (sandbox, has_image) = (self.sandbox(&task.facts), self.has_image(probe.task));
        let parent = Some(Parent { container: task.facts.id.clone(), is_visit: true });
        self.effects.push(Effect::Container(Command::Launch(Launch {
            downloads: Vec::new(),
            survives_agent: false,
            confinement: Confinement { parent, streams: Streams::Nowhere, ..Default::default() },
            ..self.launch_within(probe.task, id.clone(), sandbox, &login, Some(program), has_image)
        })));
        self.probes.insert(id.clone(), probe);
        id
    }

    /// A command stays among the running probes until the containerizer has reported its end.
    fn end_probe(&mut self, id: ProbeId) {
        let Some(checks) = self.checks(id.task) else { return };
        match checks.running.get(&id).cloned() {
            Some(Some(container)) => self.effects.push(Effect::Container(Command::Kill(container))),
            Some(None) => {
                checks.running.remove(&id);
                self.effects.push(Effect::EndProbe(id));
            }
            None => {}
        }
    }

    pub(super) fn probe_event(&mut self, probe: ProbeId, event: Event) {
        let (container, outcome) = match event {
            Event::Exited { container, status: None, .. }
            | Event::Failed { container, stage: Stage::Cancelled, .. } => (container, Outcome::Unknown),
            Event::Exited { container, status: Some(status), .. } => (container, Outcome::Exited(status)),
            Event::Failed { container, message, .. } => (container, Outcome::Failed(message)),
            _ => return,
        };
        self.probes.remove(&container);
        self.effects.push(Effect::Container(Command::Forget(container)));
        self.probed(probe, outcome, self.now);
    }

    /// Takes the outcome of an [`Effect::Probe`].
    pub fn probed(&mut self, id: ProbeId, mut outcome: Outcome, now: Time) {
        self.now = now;
        let Some(checks) = self.checks(id.task).filter(|own| !own.is_over) else { return };
        checks.running.remove(&id);
        // A task that ends takes its probes along, and they are reported first. So only a second such end counts.
        if outcome != Outcome::Exited(KILLED) {
            checks.killed.remove(&id.position);
        } else if checks.killed.insert(id.position) {
            outcome = Outcome::Unknown;
        }
        if let Some(report) = checks.checkers[id.position].finish(id.attempt, outcome, now) {
            self.report_check(id.task, report);
        }
        self.schedule_checks(id.task);
    }

    fn report_check(&mut self, run: Run, Report { reason, message, kills }: Report) {
        // Each status has the results of all checks, so only history is lost. Its record is overwritten.
        if let Some(task) = self.tasks.get_mut(&run).filter(|task| task.pending.len() >= MOST_PENDING) {
            task.pending.pop_back();
        }
        let news = News::from_executor(TaskState::TaskRunning, Some(message.clone()));
        self.announce(run, News { reason: Some(reason), ..news });
        if kills && self.begin_ending(run, Ending::Unhealthy) {
            self.containers.entry(run).and_modify(|own| own.remark = Some(message.into()));
            self.terminate(run, None);
        } else {
            self.store_container(run);
        }
    }
}
