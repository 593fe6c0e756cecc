//! The actor's logic: where each container stands, so that each event is told once whatever happens to keepers.

use std::{
    collections::BTreeMap,
    os::unix::ffi::OsStringExt,
    time::{Duration, Instant},
};

use mesolith_model::ContainerId;

use crate::{
    Command, Download, Event, Launch, Stage,
    protocol::{Failure, Fetch, Hello, Report, Request, Run, Spec, User},
    users::Lookup,
};

/// How long the ids and groups of a user are used before they are looked up again.
const USER_LIFETIME: Duration = Duration::from_secs(60);

/// What the actor is to do next.
#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    pub requests: Vec<Request>,
    pub events: Vec<Event>,
    pub lookups: Vec<String>,
}

enum Phase {
    /// Its user is being looked up.
    Waiting(Box<Launch>),
    /// The keeper has the launch. The run has no process yet.
    Launching(Run),
    /// An earlier agent launched it, and the keeper has yet to report on it.
    Expected,
    Running(Run),
    /// Its outcome stays in a journal until the agent forgets it.
    Ended,
}

struct Container {
    phase: Phase,
    /// Whether the agent wants its outcome kept.
    remembered: bool,
    killed: bool,
}

pub struct State {
    containers: BTreeMap<ContainerId, Container>,
    users: BTreeMap<String, (Instant, Option<User>)>,
    waiting: BTreeMap<String, Vec<ContainerId>>,
    recovery_timeout: Duration,
    pub effects: Effects,
}

impl State {
    pub fn new(expected: Vec<ContainerId>, recovery_timeout: Duration) -> Self {
        let expect = |id| (id, Container { phase: Phase::Expected, remembered: true, killed: false });
        let containers = expected.into_iter().map(expect).collect();
        let (users, waiting, effects) = Default::default();
        Self { containers, users, waiting, recovery_timeout, effects }
    }

    /// Hands everything to a new keeper. Launches that the last one left unanswered may have started, so they fail.
    pub fn greet_keeper(&mut self) {
        let recovery_timeout_ms = self.recovery_timeout.as_millis().try_into().unwrap_or(u64::MAX);
        let mut hello = Hello { recovery_timeout_ms, ..Hello::default() };
        let (mut kills, mut lost) = (Vec::new(), Vec::new());
        for (id, container) in &self.containers {
            match &container.phase {
                Phase::Waiting(_) => continue,
                Phase::Launching(run) => {
                    hello.abandoned.push(run.clone());
                    lost.push(id.clone());
                    continue;
                }
                Phase::Running(run) => hello.running.push(run.clone()),
                Phase::Expected | Phase::Ended => {}
            }
            hello.expected.push(id.to_string());
            kills.extend(container.killed.then(|| Request::Kill(id.to_string())));
        }
        self.effects.requests.push(Request::Hello(hello));
        self.effects.requests.extend(kills);
        for id in lost {
            self.fail(id, Failure::new(Stage::Exec, "the agent's keeper process ended during the launch"));
        }
    }

    pub fn command(&mut self, command: Command, now: Instant) {
        match command {
            Command::Launch(launch) => self.launch(launch, now),
            Command::Resume(id) => self.effects.requests.push(Request::Resume(id.to_string())),
            Command::Resize(..) => {}
            Command::Terminate(id) => self.signal(id, false),
            Command::Kill(id) => self.signal(id, true),
            Command::Forget(id) => {
                let Some(container) = self.containers.get_mut(&id) else { return };
                container.remembered = false;
                if matches!(container.phase, Phase::Ended) {
                    self.forget(&id);
                }
            }
        }
    }

    pub fn looked_up(&mut self, name: String, lookup: Lookup, now: Instant) {
        for id in self.waiting.remove(&name).unwrap_or_default() {
            let Some(container) = self.containers.get_mut(&id) else { continue };
            let Phase::Waiting(launch) = &container.phase else { continue };
            match &lookup {
                Ok(user) => container.phase = send(Launch::clone(launch), user.clone(), &mut self.effects),
                Err(message) => self.fail(id, Failure::new(Stage::User, message)),
            }
        }
        self.users.retain(|_, (expiry, _)| now < *expiry);
        if let Ok(user) = lookup {
            self.users.insert(name, (now + USER_LIFETIME, user));
        }
    }

    pub fn report(&mut self, report: Report) {
        match report {
            Report::Prepared(id) => {
                if let Some((id, Container { phase: Phase::Launching(_), .. })) = self.find(&id) {
                    self.effects.events.push(Event::Prepared(id));
                }
            }
            Report::Started(run) => {
                let Some((id, container)) = self.find(&run.container) else { return };
                if matches!(container.phase, Phase::Launching(_) | Phase::Expected) {
                    let pid = run.process.pid.unsigned_abs();
                    container.phase = Phase::Running(run);
                    self.effects.events.push(Event::Started { container: id, pid });
                }
            }
            Report::Failed(failed) => {
                if let Some((id, Container { phase: Phase::Launching(_), .. })) = self.find(&failed.container) {
                    self.fail(id, failed.failure);
                }
            }
            Report::Exited(exited) => {
                let Some((id, container)) = self.find(&exited.container) else { return };
                let journaled = match &container.phase {
                    Phase::Running(run) => run.survives_agent,
                    Phase::Expected => true,
                    _ => return,
                };
                container.phase = Phase::Ended;
                if !journaled {
                    self.containers.remove(&id);
                } else if !container.remembered {
                    self.forget(&id);
                }
                let (status, stderr_tail) = (exited.status, exited.stderr_tail);
                self.effects.events.push(Event::Exited { container: id, status, stderr_tail });
            }
            Report::Expired(id) => {
                if let Some((id, Container { phase: Phase::Expected | Phase::Running(_), .. })) = self.find(&id) {
                    self.effects.events.push(Event::Expired(id));
                }
            }
            Report::Warning(message) => tracing::warn!("keeper: {message}"),
        }
    }

    fn launch(&mut self, launch: Launch, now: Instant) {
        let id = launch.container.clone();
        if self.containers.contains_key(&id) {
            return tracing::warn!(container = %id, "ignoring a second launch of one container");
        }
        if let Some((name, _)) = launch.environment.iter().find(|(name, _)| name.contains('=')) {
            let message = format!("cannot run {:?}: the name of the variable {name:?} contains \"=\"", launch.program);
            return self.fail(id, Failure::new(Stage::Exec, message));
        }
        let phase = match launch.user.as_ref().map(|name| (name, self.users.get(name))) {
            None => send(launch, None, &mut self.effects),
            Some((_, Some((expiry, user)))) if now < *expiry => send(launch, user.clone(), &mut self.effects),
            Some((name, _)) => {
                let waiting = self.waiting.entry(name.clone()).or_default();
                self.effects.lookups.extend(waiting.is_empty().then(|| name.clone()));
                waiting.push(id.clone());
                Phase::Waiting(Box::new(launch))
            }
        };
        self.containers.insert(id, Container { phase, remembered: true, killed: false });
    }

    fn signal(&mut self, id: ContainerId, kill: bool) {
        let Some(container) = self.containers.get_mut(&id) else { return };
        container.killed |= kill;
        match container.phase {
            Phase::Waiting(_) => self.fail(id, Failure::cancelled()),
            Phase::Ended => {}
            _ if kill => self.effects.requests.push(Request::Kill(id.to_string())),
            _ => self.effects.requests.push(Request::Terminate(id.to_string())),
        }
    }

    fn find(&mut self, id: &str) -> Option<(ContainerId, &mut Container)> {
        let id = ContainerId::parse(id).ok()?;
        self.containers.get_mut(&id).map(|container| (id, container))
    }

    fn fail(&mut self, container: ContainerId, failure: Failure) {
        self.containers.remove(&container);
        self.effects.events.push(Event::Failed { container, stage: failure.stage(), message: failure.message });
    }

    fn forget(&mut self, id: &ContainerId) {
        self.containers.remove(id);
        self.effects.requests.push(Request::Forget(id.to_string()));
    }
}

fn send(launch: Launch, user: Option<User>, effects: &mut Effects) -> Phase {
    let fetch = |Download { uri, executable, extract, cache, output_file }| Fetch {
        uri,
        executable,
        extract,
        cache,
        output_file,
    };
    let spec = Spec {
        container: launch.container.to_string(),
        sandbox: launch.sandbox.into_os_string().into_vec(),
        user,
        program: launch.program,
        argv: launch.argv,
        environment: launch.environment.iter().map(|(name, value)| [name, "=", value].concat()).collect(),
        downloads: launch.downloads.into_iter().map(fetch).collect(),
        survives_agent: launch.survives_agent,
        wants_stderr: launch.wants_stderr,
        pauses: launch.pauses,
    };
    let run = Run { container: spec.container.clone(), sandbox: spec.sandbox.clone(), ..Run::default() };
    effects.requests.push(Request::Launch(spec));
    Phase::Launching(run)
}

#[cfg(test)]
mod tests;
