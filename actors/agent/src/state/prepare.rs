//! A container's way to its start: its pod starts, hooks settle its environment, its files are fetched, providers
//! publish its resources, its volumes are linked, and hooks look at its sandbox.
//! Most containers need none of that, and start with one command.

use mesolith_containerizer::{Command, Launch};
use mesolith_hooks::{Outcome as HookOutcome, Point, Subject};
use mesolith_model::Run;
use mesolith_wire::v1;

use super::{
    Agent,
    container::{Outcome, Phase},
    environment::SANDBOX,
    hooks::Ticket,
    updates::News,
};

/// What is special about a container that does not start at once.
#[derive(Debug, Default)]
pub(super) struct Preparation {
    /// Held back until its pod has started, and then while hooks have its environment.
    pub unsent: Option<Launch>,
    /// The keeper will wait for the agent's word.
    paused: bool,
    /// It has downloads whose outcome is yet to be counted.
    fetches: bool,
}

impl Preparation {
    /// Whether its program cannot have started.
    pub fn is_held(&self) -> bool {
        self.unsent.is_some() || self.paused
    }
}

impl Agent {
    pub(super) fn prepare(&mut self, run: Run, mut launch: Launch) {
        let (pod, has_program) = (self.containers[&run].pod(), !self.containers[&run].is_pod());
        match pod {
            Some(pod) if self.containers[&pod].phase == Phase::Starting => {
                let preparation = Preparation { unsent: Some(launch), ..Preparation::default() };
                self.containers.entry(run).and_modify(|own| own.preparation = Some(preparation.into()));
                return;
            }
            Some(pod) => self.link_member(pod, run),
            None => {}
        }
        launch.pauses = has_program && self.hooks.points.has(Point::PostFetch)
            || !self.links_of(run).is_empty()
            || !self.provided_to(run).is_empty();
        let (paused, fetches) = (launch.pauses, !launch.downloads.is_empty());
        let mut preparation = (paused || fetches).then(|| Preparation { paused, fetches, ..Preparation::default() });
        if has_program && self.hooks.points.has(Point::ExecutorEnvironment) {
            let variable = |(name, value): &(String, String)| v1::environment::Variable {
                name: name.clone(),
                value: Some(value.clone()),
                ..Default::default()
            };
            let environment = v1::Environment { variables: launch.environment.iter().map(variable).collect() };
            let (executor, framework) = (self.executor_info(run), self.containers[&run].facts.framework.clone());
            let subject = Subject::Environment { executor, environment };
            self.ask(Point::ExecutorEnvironment, &framework, subject, Some(Ticket::Environment(run)));
            preparation.get_or_insert_default().unsent = Some(launch);
        } else {
            self.dispatch(run, launch);
        }
        self.containers.entry(run).and_modify(|container| container.preparation = preparation.map(Box::new));
    }

    pub(super) fn environment_settled(&mut self, run: Run, outcome: HookOutcome) {
        let Some(mut launch) = self.preparation(run).and_then(|own| own.unsent.take()) else { return };
        match outcome {
            HookOutcome::Passed { subject: Some(Subject::Environment { environment, .. }), .. } => {
                let others = environment.variables.into_iter().filter(|variable| variable.name != SANDBOX);
                launch.environment.retain(|(name, _)| name == SANDBOX);
                let last: std::collections::BTreeMap<_, _> =
                    others.map(|own| (own.name, own.value.unwrap_or_default())).collect();
                launch.environment.extend(last.clone());
                self.containers.entry(run).and_modify(|own| own.login.variables = last);
            }
            other => {
                if let Some(news) = News::of_objection(other) {
                    return self.process_ended(launch.container, Outcome::Stopped(news));
                }
            }
        }
        self.store_container(run);
        self.dispatch(run, launch);
    }

    pub(super) fn prepared(&mut self, run: Run) {
        self.count_fetch(run, true);
        if !self.provide(run, run) {
            self.volumes_are_in_place(run);
        }
    }

    pub(super) fn volumes_are_in_place(&mut self, run: Run) {
        if self.containers[&run].is_pod() || !self.ask_about_sandbox(Point::PostFetch, run, Some(Ticket::Fetched(run)))
        {
            self.resume(run, None);
        }
    }

    /// Starts the program of a prepared container, or with an objection cancels its launch.
    pub(super) fn resume(&mut self, run: Run, objection: Option<News>) {
        let is_ending = self.containers.get(&run).is_some_and(|container| container.ending.is_some());
        let Some(preparation) = self.preparation(run).filter(|_| !is_ending) else { return };
        let command = if objection.is_some() { Command::Kill } else { Command::Resume };
        preparation.paused = objection.is_some();
        self.containers.entry(run).and_modify(|own| own.objection = objection.map(Box::new));
        self.store_container(run);
        self.signal(run, command);
    }

    pub(super) fn count_fetch(&mut self, run: Run, succeeded: bool) {
        if self.preparation(run).is_some_and(|own| std::mem::take(&mut own.fetches)) {
            *if succeeded { &mut self.counters.fetches } else { &mut self.counters.failed_fetches } += 1;
        }
    }

    pub(super) fn preparation(&mut self, run: Run) -> Option<&mut Preparation> {
        self.containers.get_mut(&run)?.preparation.as_deref_mut()
    }
}
