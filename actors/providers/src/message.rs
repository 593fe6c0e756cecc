//! What goes into the manager from its agent, and what comes out.

use mesolith_model::{AgentId, FrameworkId, Resources, Run};
use mesolith_runtime::store::Write;
use mesolith_wire::{
    link::{self, to_master},
    v1::{self, resource_provider::Event},
};
use uuid::Uuid;

/// Names one subscription of a provider. It is the value of the header `Mesos-Stream-Id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub Uuid);

/// From the agent.
#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    /// The agent has a new link, and waits for a [`Report::Account`] to register with.
    LinkOpened {
        /// Differs for each link.
        link: u64,
        /// The id that it will register under, if it has one.
        agent: Option<AgentId>,
    },
    /// The master has admitted the agent.
    Registered(AgentId),
    /// The link has broken.
    LinkClosed,
    /// The master's order.
    Apply(Box<link::Apply>),
    /// The master's order.
    Restate(link::RestateProvider),
    /// The master's order, for an operation that is not on the agent's own resources.
    Acknowledge(link::AcknowledgeOperation),
    /// Asks for the one answer to the master's questions.
    Questions {
        /// Those that the agent could not answer.
        questions: link::OperationQuestions,
        /// Its answers to the others.
        answered: Vec<v1::OperationStatus>,
    },
    /// A framework has a new stream, and needs its unacknowledged statuses again.
    Resend(FrameworkId),
    /// Has providers make resources ready for use. Exactly one [`Report::Published`] follows.
    Publish {
        /// The task or executor that waits.
        run: Run,
        /// Its resources.
        needed: Resources,
        /// Those of the other tasks and executors, which must stay published.
        in_use: Resources,
    },
}

/// To the agent.
#[derive(Clone, Debug, PartialEq)]
pub enum Report {
    /// The manager's part of a registration.
    Account {
        /// As in [`Request::LinkOpened`].
        link: u64,
        /// Those that are connected and have stated their resources.
        providers: Vec<link::ProviderState>,
        /// Those that are pending or await an acknowledgement.
        operations: Vec<v1::Operation>,
    },
    /// A message for the master, which must not be sent on another link.
    Link {
        /// As in [`Request::LinkOpened`].
        link: u64,
        /// What to send.
        message: Box<to_master::Message>,
    },
    /// The outcome of a [`Request::Publish`].
    Published {
        /// The task or executor that waits.
        run: Run,
        /// The cause, if it must not start.
        outcome: Result<(), String>,
    },
}

/// Reports, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct Reports(pub Vec<Report>);

impl actix::Message for Reports {
    type Result = ();
}

/// Something that the state wants done. The others must wait until the writes before them are committed.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Changes the store.
    Store(Write),
    /// Tells the agent.
    Report(Report),
    /// Sends an event to a provider.
    Event(StreamId, Box<Event>),
    /// Ends a stream after the events that were sent.
    EndStream(StreamId),
}
