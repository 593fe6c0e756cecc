//! The actor's logic: where each container stands, so that each event is told once whatever happens to keepers.

mod order;
mod watch;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use mesolith_model::ContainerId;

use self::watch::Room;
pub use self::watch::{Folders, Sizes};
use crate::{
    Command, Event, Launch, Stage, isolation,
    protocol::{Exited, Failure, Hello, Report, Request, Run, Signalling, User},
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
    /// Whether the agent has heard that it went over a limit.
    limited: bool,
    room: Option<Box<Room>>,
}

impl Container {
    fn new(phase: Phase) -> Self {
        Self { phase, remembered: true, killed: false, limited: false, room: None }
    }

    fn run(&self) -> Option<&Run> {
        if let Phase::Running(run) = &self.phase { Some(run) } else { None }
    }
}

pub struct State {
    containers: BTreeMap<ContainerId, Container>,
    users: BTreeMap<String, (Instant, Option<User>)>,
    waiting: BTreeMap<String, Vec<ContainerId>>,
    /// The settings that every keeper gets.
    hello: Hello,
    isolation: isolation::Config,
    pub effects: Effects,
}

impl State {
    pub fn new(expected: Vec<ContainerId>, hello: Hello, isolation: isolation::Config) -> Self {
        let expect = |id| (id, Container::new(Phase::Expected));
        let containers = expected.into_iter().map(expect).collect();
        let (users, waiting, effects) = Default::default();
        Self { containers, users, waiting, hello, isolation, effects }
    }

    /// Hands everything to a new keeper. Launches that the last one left unanswered may have started, so they fail.
    pub fn greet_keeper(&mut self) {
        let mut hello = self.hello.clone();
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
            Command::Resize(id, allowance, volumes) => self.resize(&id, allowance, volumes),
            Command::Terminate(id) => self.signal(id, false),
            Command::Kill(id) => self.signal(id, true),
            Command::Signal(id, number) => match self.containers.get(&id).map(|container| &container.phase) {
                Some(Phase::Running(_) | Phase::Expected) if number != libc::SIGKILL => {
                    self.effects.requests.push(Request::Signal(Signalling { container: id.to_string(), number }));
                }
                _ => self.signal(id, true),
            },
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
            let Some(Container { phase: Phase::Waiting(launch), .. }) = self.containers.get(&id) else { continue };
            match &lookup {
                Ok(user) => self.send(Launch::clone(launch), user.clone()),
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
            Report::Exited(exited) => self.exited(exited),
            Report::Expired(id) => {
                if let Some((id, Container { phase: Phase::Expected | Phase::Running(_), .. })) = self.find(&id) {
                    self.effects.events.push(Event::Expired(id));
                }
            }
            Report::Warning(message) => tracing::warn!("keeper: {message}"),
        }
    }

    fn exited(&mut self, exited: Exited) {
        let Some((id, container)) = self.find(&exited.container) else { return };
        let journaled = match &container.phase {
            Phase::Running(run) => run.survives_agent,
            Phase::Expected => true,
            _ => return,
        };
        let limitation = exited.out_of_memory.filter(|_| !container.limited).map(watch::memory_limitation);
        container.phase = Phase::Ended;
        if !journaled {
            self.containers.remove(&id);
        } else if !container.remembered {
            self.forget(&id);
        }
        self.effects.events.extend(limitation.map(|limitation| Event::Limited(id.clone(), limitation)));
        self.effects.events.push(Event::Exited {
            container: id,
            status: exited.status,
            stderr_tail: exited.stderr_tail,
        });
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
        match launch.user.as_ref().map(|name| (name, self.users.get(name))) {
            None => self.send(launch, None),
            Some((_, Some((expiry, user)))) if now < *expiry => self.send(launch, user.clone()),
            Some((name, _)) => {
                let waiting = self.waiting.entry(name.clone()).or_default();
                self.effects.lookups.extend(waiting.is_empty().then(|| name.clone()));
                waiting.push(id.clone());
                self.containers.insert(id, Container::new(Phase::Waiting(Box::new(launch))));
            }
        }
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

#[cfg(test)]
mod tests;
