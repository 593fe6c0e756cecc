//! The agent's side of registering with a master.

use mesolith_model::{AgentId, Format, link::PROTOCOL};
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{self, to_master::Message},
    v1::{self, TaskState, task_status::Reason},
};
use tracing::{error, info};

use super::{Agent, Effect, container::Phase, updates::News};

#[derive(Debug)]
pub(super) enum Link {
    Down,
    /// The account of what the agent holds is on its way. Later changes follow it; updates wait for the answer.
    Registering,
    Up(Box<v1::MasterInfo>),
}

impl Agent {
    /// Takes a new link, and sends the account of all that the agent holds.
    pub fn link_opened(&mut self, now: Time) {
        self.link_closed(now);
        self.link = Link::Registering;
        let tasks = self.tasks.iter().map(|(run, task)| link::HeldTask {
            run: run.0,
            task: task.as_acknowledged(),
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
            ..Default::default()
        };
        self.report(Message::Register(register));
    }

    /// Takes the end of the link. Tasks run on, and their updates wait. Those that hooks hold never start, since the
    /// master may have told their framework that they are lost.
    pub fn link_closed(&mut self, now: Time) {
        (self.now, self.link) = (now, Link::Down);
        let message = "The agent lost its master while hooks held the launch";
        self.cancel_waiting(None, &News::from_agent(TaskState::TaskDropped, Reason::AgentDisconnected, message));
    }

    /// Whether a master has admitted the agent on the present link.
    pub fn is_registered(&self) -> bool {
        matches!(self.link, Link::Up(_))
    }

    pub(super) fn registered(&mut self, registered: link::Registered) {
        let id = match AgentId::parse(&registered.agent_id) {
            Ok(id) if self.id.as_ref().is_none_or(|own| *own == id) => id,
            _ => {
                return error!(id = ?registered.agent_id, "the master has answered with an id that this agent cannot take");
            }
        };
        info!(agent = %id, master = registered.master.pid(), "registered with the master");
        if self.id.is_none() {
            self.effects.push(Effect::Identify(self.config.info(Some(&id), Format::Refined).into()));
            self.id = Some(id);
        }
        self.link = Link::Up(registered.master.into());
        self.send_updates_again(self.tasks.keys().copied().collect());
    }
}
