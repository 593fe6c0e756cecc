//! What the master takes.

use mesolith_access::Caller;
use mesolith_allocator::{AgentKey, Proposals};
use mesolith_hooks::Answer;
use mesolith_model::{
    CallError, Invalid, OfferId, Operation,
    scheduler::{Call, Subscription},
};
use mesolith_registry::Recorded;
use mesolith_runtime::{Time, http::EventSender, link};
use mesolith_wire::{
    link::{ToAgent, ToMaster, to_agent},
    v1::scheduler::Event,
};
use tokio::sync::{mpsc, oneshot};

use crate::{
    Command, CommandError, Master, PolicyChange, PolicyError, Registration, StreamId,
    state::{addresses::Origin, watch::Happening},
};

/// A RECONCILE of more tasks, or of all, is left to the master's own thread.
const FEW_QUESTIONS: usize = 16;

/// What the HTTP workers and the other actors hand to the master.
pub(crate) enum Input {
    Subscribe {
        stream: StreamId,
        events: EventSender<Event>,
        subscription: Result<Box<Subscription>, Invalid>,
    },
    /// The same from a scheduler that listens at an address. `void` gets what [`Master::subscribe_from`] returns.
    SubscribeFrom {
        stream: StreamId,
        events: EventSender<Event>,
        subscription: Result<Box<Subscription>, Invalid>,
        origin: Origin,
        void: oneshot::Sender<Option<Vec<OfferId>>>,
    },
    Deactivate(StreamId),
    Call {
        framework: String,
        stream: Option<StreamId>,
        call: Call,
        verdict: Verdict,
    },
    /// Pipelined calls, none of which waits for the registry or a reader. Their effects are carried out together.
    Calls {
        stream: Option<StreamId>,
        calls: Vec<(String, Call)>,
        verdicts: oneshot::Sender<Vec<Result<Option<String>, CallError>>>,
    },
    /// Sends an event that the state has no part in, if the stream is still there.
    Event(StreamId, Box<Event>),
    Operate {
        caller: Caller,
        agent: String,
        operation: Box<Operation>,
        verdict: Verdict,
    },
    StreamClosed(StreamId),
    StreamDrained(StreamId),
    Register {
        key: AgentKey,
        orders: link::Sender<ToAgent>,
        registration: Result<Box<Registration>, Invalid>,
    },
    Reports(AgentKey, Vec<ToMaster>),
    LinkClosed(AgentKey, String),
    /// Sends an order that the state has no part in, if the link is still there.
    Order(AgentKey, Box<to_agent::Message>),
    /// Changes weights or quota. A change that is made is answered once it is stored.
    Policy(Caller, PolicyChange, PolicyVerdict),
    /// An operator's command. One that is carried out is answered once that is stored.
    Command(Caller, Command, oneshot::Sender<Result<(), CommandError>>),
    /// Asks for a snapshot under this ticket, and for all changes after it.
    Watch {
        ticket: u64,
        feed: Feed,
    },
    /// Nobody follows the changes any more.
    Unwatch,
    /// Looks at the state. It runs on the master's thread, so it must be quick.
    Read(Reader),
    Proposals(Proposals),
    Answers(Vec<Answer>),
    Recorded(Recorded),
    /// A deadline may have passed.
    Wake,
}

pub(super) type Verdict = oneshot::Sender<Result<Option<String>, CallError>>;
type PolicyVerdict = oneshot::Sender<Result<(), PolicyError>>;
pub(super) type Feed = mpsc::UnboundedSender<Vec<Happening>>;
type Reader = Box<dyn FnOnce(&Master, Time) + Send>;

impl Input {
    /// Whether its work is in proportion to its own size, and not to that of a framework or of the cluster.
    pub(super) fn is_brief(&self) -> bool {
        match self {
            Self::Call { call: Call::Reconcile(tasks), .. } => (1..=FEW_QUESTIONS).contains(&tasks.len()),
            Self::Call { call: Call::Teardown | Call::UpdateFramework(_) | Call::ReconcileOperations(_), .. } => false,
            Self::Call { .. } => true,
            Self::Calls { .. } | Self::Register { .. } | Self::Reports(..) | Self::Answers(_) => true,
            Self::Event(..) | Self::Order(..) => true,
            _ => false,
        }
    }
}
