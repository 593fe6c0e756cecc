//! Knows what has really happened, and judges what the daemons say and do by that.

mod operations;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Amount, Resources};
use mesolith_registry::Fact;
use mesolith_wire::{
    registry::agent::Standing,
    v1::{self, scheduler::Event},
};

pub use self::{operations::OperationTruth, tasks::TaskTruth};
use crate::env::Env;

/// What a daemon has confirmed to a caller.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// This framework never subscribes again.
    Removed(String),
    /// This agent or provider is never admitted again.
    Gone(String),
    /// This agent is not offered.
    Withheld(String),
    /// This task ends, unless the master crashes or loses sight of its agent first.
    Killed(String),
}

#[derive(Default)]
pub struct Oracle {
    pub tasks: BTreeMap<String, TaskTruth>,
    /// Those with an id.
    pub operations: BTreeMap<String, OperationTruth>,
    /// The volumes on agents' own disks that a framework was told of and has not asked to destroy, with their hosts.
    volumes: BTreeMap<String, usize>,
    doomed_volumes: BTreeSet<String>,
    answered: BTreeSet<String>,
    promises: BTreeSet<Promise>,
}

impl Oracle {
    pub fn promise(&mut self, promise: Promise) {
        self.promises.insert(promise);
    }

    pub fn revoke(&mut self, promise: &Promise) {
        self.promises.remove(promise);
    }

    pub fn has_promised(&self, promise: &Promise) -> bool {
        self.promises.contains(promise)
    }

    pub fn master_crashed(&mut self) {
        self.promises.retain(|promise| !matches!(promise, Promise::Killed(_)));
    }

    pub fn admitted(&self, id: &str) {
        assert!(!self.has_promised(&Promise::Gone(id.into())), "{id} is admitted after it was marked gone");
    }
}

/// The names of the ports, disks and volumes among some resources. Only a shared volume may have two users.
pub fn things(resources: &Resources) -> Vec<String> {
    let mut names = Vec::new();
    for resource in resources.iter() {
        if let Amount::Ranges(ports) = resource.amount() {
            names.extend(
                ports.spans().iter().flat_map(|(first, last)| *first..=*last).map(|port| format!("port {port}")),
            );
        }
        names.extend(resource.volume_id().map(String::from));
        names.extend(
            resource.disk().and_then(|disk| disk.source.as_ref()?.id.clone()).filter(|_| !resource.is_shared()),
        );
    }
    names
}

pub fn host_of(offer: &v1::Offer) -> usize {
    offer.hostname.trim_start_matches(char::is_alphabetic).parse().unwrap()
}

/// Judges an event as it leaves the master.
pub fn judge_event(event: &Event, env: &mut Env) {
    let oracle = &env.oracle;
    if let Some(id) = event.subscribed.as_ref().map(|own| &own.framework_id.value) {
        assert!(!oracle.has_promised(&Promise::Removed(id.clone())), "{id} subscribes after its teardown");
    }
    for offer in event.offers.iter().flat_map(|own| &own.offers) {
        let agent = &offer.agent_id.value;
        assert!(!oracle.has_promised(&Promise::Withheld(agent.clone())), "{agent} is offered though it is deactivated");
        for thing in things(&Resources::from_wire(&offer.resources).unwrap().exclusive()) {
            oracle.assert_unused(host_of(offer), &thing, "offered");
        }
    }
    event.update.iter().for_each(|update| tasks::judge(&update.status, env));
    event.update_operation_status.iter().for_each(|update| operations::judge(&update.status, env));
}

/// Takes note of what the master is about to store, and returns the promise that this ends.
pub fn judge_fact(fact: &Fact, env: &mut Env) -> Option<Promise> {
    match fact {
        Fact::Framework(id, record) if record.as_ref().is_none_or(|own| own.info.is_none()) => {
            env.note("a framework is removed");
            env.oracle.excuse(|task| task.framework == id.as_str());
        }
        Fact::Agent(_, Some(record)) if record.standing() == Standing::Admitted => {}
        Fact::Agent(id, Some(record)) if record.standing() == Standing::Unreachable => {
            env.note("an agent becomes unreachable");
            env.oracle.tasks.values_mut().for_each(|task| task.was_unreachable |= task.agent == id.as_str());
        }
        Fact::Agent(id, _) => {
            env.note("an agent is removed");
            env.oracle.excuse(|task| task.agent == id.as_str());
            env.oracle.operations.values_mut().for_each(|own| own.is_excused |= own.agent == id.as_str());
            return Some(Promise::Withheld(id.to_string()));
        }
        _ => {}
    }
    None
}
