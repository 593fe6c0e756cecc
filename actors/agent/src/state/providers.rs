//! What passes between the agent and its provider manager, which owns all facts about providers.

use mesolith_model::{Resources, Run, TaskStateExt};
use mesolith_providers::{Report, Request};
use mesolith_runtime::Time;

use super::{Agent, Effect, register::Link};

impl Agent {
    /// Takes a report from the provider manager. One that was meant for an earlier link is dropped.
    pub fn providers_reported(&mut self, report: Report, now: Time) {
        self.now = now;
        match report {
            Report::Account { link, providers, operations } => {
                if link == self.links.opened && matches!(self.link, Link::Opening) {
                    self.register(providers, operations);
                }
            }
            Report::Link { link, message } => {
                if link == self.links.opened {
                    self.report(*message);
                }
            }
            Report::Published { run, outcome } => self.published(run, outcome),
        }
    }

    /// Has the resources of `run` published and its volumes linked, and returns whether it must wait for that.
    pub(super) fn provide(&mut self, container: Run, run: Run) -> bool {
        let needed = self.provided_to(run);
        if needed.is_empty() {
            return self.link_volumes(container, run);
        }
        let others = self.resources_in_use().filter(|(other, _)| *other != run);
        let in_use = others.flat_map(|(_, own)| own.iter()).filter(|own| own.provider().is_some()).cloned().collect();
        self.effects.push(Effect::Providers(Request::Publish { run, needed, in_use }));
        true
    }

    pub(super) fn provided_to(&self, run: Run) -> Resources {
        self.resources_of(run).map(|own| own.filter(|resource| resource.provider().is_some())).unwrap_or_default()
    }

    fn published(&mut self, run: Run, outcome: Result<(), String>) {
        let container = match self.tasks.get(&run) {
            Some(task) => task.container.filter(|_| !task.record.state.is_terminal()),
            None => self.preparation(run).map(|_| run),
        };
        let Some(container) = container else { return };
        if outcome.is_err() || !self.link_volumes(container, run) {
            self.linked(run, outcome, self.now);
        }
    }
}
