//! Schedulers on the v0 protocol. To the master, each is a subscriber like one of the v1 API.

mod calls;
mod cram_md5;
mod events;
mod exchanges;
mod grants;
mod session;
mod troubles;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use actix_web::{HttpRequest, http::StatusCode, web::Payload};
use futures::future::{BoxFuture, LocalBoxFuture};
use mesolith_access::{Credential, Guard};
use mesolith_model::{
    Invalid, OfferId, quoted,
    scheduler::{Call, Subscription},
};
use mesolith_runtime::http::{EventSender, Refusal};
use mesolith_wire::v1::scheduler::Event;

pub use self::troubles::{Subject, Trouble};
use self::{calls::Wish, exchanges::Exchanges, grants::Grants, session::Session, troubles::Troubles};
use crate::{
    Letter, Message, Peer, Pid, Post,
    letter::LARGEST_REFUSED,
    messages::{
        AuthenticateMessage, AuthenticationStartMessage, AuthenticationStepMessage, FrameworkErrorMessage,
        ShutdownMessage,
    },
};

const LARGEST_OF_EXCHANGE: usize = 4096;
const REMOVED: &str = "Framework has been removed";
const NO_AGENTS: &str = "this master is Mesolith, which takes no agents of Apache Mesos: run `mesolith agent` instead";

/// What the adapter needs of the leading master.
pub trait Leader: Send + Sync {
    /// Hands in a SUBSCRIBE, whose outcome is the first of its events. If the same scheduler had the framework last,
    /// the future gives the offers that it still held, which are void now.
    fn subscribe(&self, application: Application) -> (Box<dyn Seat>, BoxFuture<'static, Option<Vec<OfferId>>>);

    /// What has become of a framework that the scheduler at `address` believes to be its own.
    fn fate(&self, framework: String, address: String) -> LocalBoxFuture<'_, Option<Fate>>;
}

/// One subscription at the master. Dropping it is a disconnect.
pub trait Seat: Send + Sync {
    /// Carries out a call whose message had `size` bytes. A remark says why it had no effect.
    fn call(&self, framework: String, call: Call, size: usize) -> LocalBoxFuture<'_, Result<Option<String>, Refusal>>;

    /// Stops the framework's offers until it subscribes again.
    fn deactivate(&self);
}

/// A SUBSCRIBE.
pub struct Application {
    /// What it asks for, or what is wrong with that.
    pub subscription: Result<Box<Subscription>, Invalid>,
    /// Where its events go.
    pub events: EventSender<Event>,
    /// The scheduler's pid.
    pub address: String,
    /// Whether it may take the framework from a scheduler at another address.
    pub takes_over: bool,
}

/// Why a scheduler has no subscription any more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Its connection broke, and nobody has taken its place.
    Disconnected,
    /// It has had the time to find this master, and has not subscribed.
    Missed,
    /// The framework has ended.
    Removed,
}

/// How a master serves drivers.
pub struct Config {
    /// Its own pid. Drivers ignore messages from any other.
    pub pid: Pid,
    /// Its way out.
    pub post: Post,
    /// Its credentials.
    pub guard: Guard,
    /// Whether frameworks must authenticate, on either protocol.
    pub is_closed: bool,
    /// Whether agents take messages for executors from the master alone.
    pub relays_all_messages: bool,
    /// `--max_stream_buffer`.
    pub max_stream_buffer: usize,
}

/// A master's side of the protocol.
pub struct Schedulers {
    config: Config,
    leader: Box<dyn Leader>,
    sessions: Mutex<HashMap<Pid, Arc<Session>>>,
    exchanges: Mutex<Exchanges>,
    grants: Mutex<Grants>,
    troubles: Mutex<Troubles>,
}

/// Why a message was not acted on.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// It is well formed. As in Mesos it gets a 202, which here has the reason as its body.
    Dropped(String),
    /// It is faulty, or not supported.
    Refused(Refusal),
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

fn no_agents() -> Fault {
    Refusal::new(StatusCode::NOT_IMPLEMENTED, NO_AGENTS).into()
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Schedulers {
    /// One that knows no driver yet.
    pub fn new(config: Config, leader: impl Leader + 'static) -> Arc<Self> {
        let (sessions, exchanges, grants, troubles) = Default::default();
        Arc::new(Self { config, leader: Box::new(leader), sessions, exchanges, grants, troubles })
    }

    /// Acts on a message of which only the head has been read. It must be called within an actix `System`.
    pub async fn receive(
        self: &Arc<Self>,
        letter: Letter,
        request: &HttpRequest,
        payload: Payload,
    ) -> Result<(), Fault> {
        match letter.kind.as_str() {
            AuthenticateMessage::NAME => {
                self.begin_exchange(&letter.with_small_body(payload, LARGEST_OF_EXCHANGE).await?)
            }
            AuthenticationStartMessage::NAME | AuthenticationStepMessage::NAME => {
                self.continue_exchange(&letter.with_small_body(payload, LARGEST_OF_EXCHANGE).await?)
            }
            "mesos.internal.RegisterSlaveMessage" => {
                self.tell(&letter, &ShutdownMessage { message: Some(NO_AGENTS.into()) });
                Err(no_agents())
            }
            // An agent that has had a master may run tasks, which the order to shut down would kill.
            "mesos.internal.ReregisterSlaveMessage" => Err(no_agents()),
            _ => match self.proof(&letter).await {
                None if self.config.is_closed => self.turn_away(letter, payload).await,
                credential => self.serve(&letter.with_body(request, payload).await?, credential).await,
            },
        }
    }

    /// The drivers that could not be answered lately, latest first.
    pub fn troubles(&self) -> Vec<Trouble> {
        lock(&self.troubles).list(Instant::now())
    }

    /// How many times a driver has begun to authenticate.
    pub fn authentications(&self) -> u64 {
        lock(&self.exchanges).begun
    }

    async fn serve(self: &Arc<Self>, letter: &Letter, credential: Option<Credential>) -> Result<(), Fault> {
        let (framework, call) = match calls::read(letter)? {
            Wish::Subscribe { subscription, force } => {
                return self.subscribe(letter, credential, subscription, force).await;
            }
            Wish::Call { framework, call } => (framework, call),
        };
        let principal = credential.as_ref().map(Credential::principal);
        match self.session(&letter.from).filter(|session| session.admit(letter, principal, &self.config)) {
            Some(session) => session.carry_out(framework, call, letter.body.len()).await,
            None => {
                self.tell_fate(letter, framework.clone()).await;
                return Err(Fault::Dropped(format!("it is not subscribed as the framework {}", quoted(&framework))));
            }
        }
        Ok(())
    }

    /// The credential that was proved for the sender, if it still holds.
    async fn proof(&self, letter: &Letter) -> Option<Credential> {
        let mut credential = lock(&self.grants).find(letter, Instant::now());
        if credential.is_none() && self.config.is_closed {
            let vouched = self.session(&letter.from)?.vouch(letter);
            credential = vouched.await;
        }
        credential.filter(|own| self.config.guard.authenticate(own).is_some())
    }

    /// Answers a sender that must authenticate. Anybody can claim the pid of a subscribed driver, so that driver is
    /// left alone for as long as its own connection stands and its credential holds.
    async fn turn_away(&self, letter: Letter, payload: Payload) -> Result<(), Fault> {
        let cause = "it has not authenticated on this connection: this master needs a principal and its secret";
        if let Some(session) = self.session(&letter.from) {
            if session.has_lost_proof(&letter) {
                session.expel("Framework disconnected: its credential has changed");
            }
        } else {
            let letter = letter.with_small_body(payload, LARGEST_REFUSED).await?;
            match calls::read(&letter)? {
                Wish::Subscribe { .. } => self.abort(&letter, format!("Framework is not authenticated: {cause}")),
                Wish::Call { framework, .. } => self.tell_fate(&letter, framework).await,
            }
        }
        Err(Fault::Dropped(cause.into()))
    }

    /// A driver has no heartbeat, and would go on calling for ever. A subscribed one is not made to abort by whoever
    /// claims its pid.
    async fn tell_fate(&self, letter: &Letter, framework: String) {
        let message = match self.leader.fate(framework, letter.from.to_string()).await {
            Some(Fate::Disconnected) => "Framework disconnected: the master's connection to it has broken",
            Some(Fate::Missed) => "Framework disconnected: the master has changed, and it has not subscribed again",
            Some(Fate::Removed) => REMOVED,
            None => return,
        };
        if self.session(&letter.from).is_none() {
            self.abort(letter, message.into());
        }
    }

    fn abort(&self, letter: &Letter, message: String) {
        self.tell(letter, &FrameworkErrorMessage { message });
    }

    fn tell(&self, letter: &Letter, message: &impl Message) {
        self.config.post.tell(&self.config.pid, &letter.from, letter.source, message);
    }

    fn peer(&self, letter: &Letter) -> Peer {
        self.config.post.peer(&self.config.pid, &letter.from, letter.source)
    }

    fn session(&self, pid: &Pid) -> Option<Arc<Session>> {
        lock(&self.sessions).get(pid).cloned()
    }

    /// Dials the sender of a first message, and notes whatever keeps an answer from getting through.
    async fn reach(&self, letter: &Letter, subject: &Subject) -> Option<Peer> {
        let peer = self.peer(letter);
        let outcome = peer.connected().await;
        let (own, mut troubles) = (&self.config.pid, lock(&self.troubles));
        let is_other = |to: &SocketAddr| (to.ip().to_canonical(), to.port()) != (own.ip(), own.address().port());
        match (&outcome, letter.to.filter(is_other)) {
            (Err(cause), _) => troubles.note_break(subject, cause, Instant::now()),
            (Ok(()), Some(to)) => troubles.note_alias(subject, to, own, Instant::now()),
            (Ok(()), None) => troubles.clear(subject),
        }
        outcome.ok().map(|()| peer)
    }
}
