//! The agent's side of registering with a master.

use mesolith_model::{
    AgentId, Format,
    link::{PROTOCOL, REVISION},
};
use mesolith_providers::Request;
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{self, to_agent, to_master::Message},
    v1::{self, TaskState, task_status::Reason},
};
use tracing::{error, info, warn};

use super::{Agent, Effect, container::Phase, updates::News};

#[derive(Debug)]
pub(super) enum Link {
    Down,
    /// The provider manager has been asked for its part of the account.
    Opening,
    /// The account of what the agent holds is on its way. Later changes follow it; updates wait for the answer. So
    /// do orders, since only the answer shows whether this master still leads.
    Registering(Vec<to_agent::Message>),
    Up(Box<v1::MasterInfo>),
}

/// What the agent remembers of its links since it started.
#[derive(Debug, Default)]
pub(super) struct Links {
    /// Also the number of the present one.
    pub opened: u64,
    highest_election: u64,
    /// What the latest master has said.
    pub authenticates_frameworks: bool,
}

impl Agent {
    /// Takes a new link, for the account of all that the agent holds. That goes once the provider manager has answered.
    pub fn link_opened(&mut self, now: Time) {
        self.link_closed(now);
        if self.departure.is_some() {
            return self.effects.push(Effect::DropLink);
        }
        (self.link, self.links.opened) = (Link::Opening, self.links.opened + 1);
        self.effects.push(Effect::Providers(Request::LinkOpened { link: self.links.opened, agent: self.id.clone() }));
    }

    pub(super) fn register(&mut self, providers: Vec<link::ProviderState>, mut operations: Vec<v1::Operation>) {
        if self.departure.is_some() {
            return self.drop_link();
        }
        self.link = Link::Registering(Vec::new());
        operations.extend(self.operations.iter().cloned());
        let tasks = self.tasks.iter().map(|(run, task)| link::HeldTask {
            run: run.0,
            task: task.as_sent(),
            abandoned: task.abandoned.then_some(true),
        });
        let live = self.containers.iter().filter(|(_, container)| container.phase != Phase::Ended);
        let executors = live.filter_map(|(run, container)| {
            let (facts, framework) = (&container.facts, &self.frameworks[&container.facts.framework].spec);
            Some(link::HeldExecutor {
                run: run.0,
                info: facts.executor.as_ref()?.to_wire(framework, &facts.role),
                role: facts.role.to_string(),
                abandoned: container.abandoned.then_some(true),
            })
        });
        let register = link::Register {
            protocol: PROTOCOL,
            info: self.config.info(self.id.as_ref(), Format::Refined),
            address: self.config.node.to_wire(),
            frameworks: self.frameworks.values().map(|framework| framework.spec.info().clone()).collect(),
            tasks: tasks.collect(),
            executors: executors.collect(),
            estate: (self.estate.total != self.config.resources).then(|| self.estate.to_wire()),
            revision: Some(REVISION),
            speaks_tls: self.config.gate.tls.is_some().then_some(true),
            providers,
            operations,
        };
        self.report(Message::Register(register));
    }

    /// Takes the end of the link. Tasks run on, and their updates wait. Those that hooks hold never start, since the
    /// master may have told their framework that they are lost.
    pub fn link_closed(&mut self, now: Time) {
        self.now = now;
        if matches!(std::mem::replace(&mut self.link, Link::Down), Link::Down) {
            return;
        }
        self.effects.push(Effect::Providers(Request::LinkClosed));
        let message = "The agent lost its master while hooks held the launch";
        self.cancel_waiting(None, &News::from_agent(TaskState::TaskDropped, Reason::AgentDisconnected, message));
    }

    fn drop_link(&mut self) {
        self.link_closed(self.now);
        self.effects.push(Effect::DropLink);
    }

    /// Whether a master has admitted the agent on the present link.
    pub fn is_registered(&self) -> bool {
        matches!(self.link, Link::Up(_))
    }

    pub(super) fn registered(&mut self, registered: link::Registered) {
        let Link::Registering(early) = &mut self.link else { return };
        let (early, highest) = (std::mem::take(early), self.links.highest_election);
        if let Some(election) = registered.election.filter(|election| *election < highest) {
            warn!(master = registered.master.pid(), election, highest, "refused a master that has been deposed");
            return self.drop_link();
        }
        self.links.highest_election = registered.election.unwrap_or(highest);
        self.links.authenticates_frameworks = registered.authenticates_frameworks();
        let id = match AgentId::parse(&registered.agent_id) {
            Ok(id) if self.id.as_ref().is_none_or(|own| *own == id) => id,
            _ => {
                error!(id = ?registered.agent_id, "the master has answered with an id that this agent cannot take");
                return self.drop_link();
            }
        };
        info!(agent = %id, master = registered.master.pid(), "registered with the master");
        if self.id.is_none() {
            self.effects.push(Effect::Identify(self.config.info(Some(&id), Format::Refined).into()));
            self.id = Some(id.clone());
        }
        early.into_iter().for_each(|order| self.obey(order));
        self.set_drain(registered.drain);
        self.effects.push(Effect::Providers(Request::Registered(id)));
        self.link = Link::Up(registered.master.into());
        self.send_updates_again(self.tasks.keys().copied().collect());
        self.send_operations_again(None);
    }
}
