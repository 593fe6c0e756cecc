//! The agent's adapter: turns the messages of executors into the calls of the executor API, and its events back.
//!
//! A driver registers once, and after that only answers invitations. So the agent keeps its address as a callback,
//! and invites it again after a restart and after a broken connection.

mod callback;
mod seats;
mod sessions;
#[cfg(test)]
mod tests;
mod translate;

use std::net::SocketAddr;

use actix_web::{HttpRequest, http::StatusCode, web};
use mesolith_model::{
    CallError,
    executor::{Call, Caller, Standing, Subscription},
    quoted,
};
use mesolith_runtime::http::{EventSender, Refusal, warn_of_stranger};
use mesolith_wire::v1::executor::Event;
use tracing::warn;

use self::{callback::Callback, seats::Seats, translate::caller};
use crate::{
    Letter, Message, Post, Settings,
    letter::LARGEST_REFUSED,
    messages::{
        ExecutorToFrameworkMessage, FrameworkToExecutorMessage, RegisterExecutorMessage, ReregisterExecutorMessage,
        StatusUpdateMessage,
    },
};

const TURNED_OFF: &str = "the v0 protocol is turned off (--no-libprocess)";

/// The agent, as the adapter sees it. One that has stopped is [unavailable](CallError::Unavailable).
pub trait Host: Clone + 'static {
    /// What it knows of an executor.
    fn standing(&self, caller: &Caller) -> impl Future<Output = Result<Standing, CallError>>;

    /// Subscribes an executor, until the receiver of `events` is dropped.
    fn subscribe(
        &self,
        caller: &Caller,
        subscription: Subscription,
        events: EventSender<Event>,
    ) -> impl Future<Output = Result<(), CallError>>;

    /// Makes a call for the executor that has left `callback`.
    fn call(&self, caller: &Caller, callback: String, call: Call) -> impl Future<Output = Result<(), CallError>>;

    /// Passes on a message that a scheduler has sent straight to the agent.
    fn relay(&self, executor: &Caller, data: Vec<u8>) -> impl Future<Output = Result<(), CallError>>;

    /// Notes why an executor has no stream, for the statuses of its tasks.
    fn remark(&self, caller: &Caller, remark: String);
}

/// Serves the v0 protocol on an agent. Clones share their connections.
#[derive(Clone)]
pub struct Executors<H> {
    host: H,
    /// The address by which executors know the agent.
    address: SocketAddr,
    is_open_to_schedulers: bool,
    settings: Settings,
    objection: Option<&'static str>,
    max_stream_buffer: usize,
    post: Post,
    seats: Seats,
}

impl<H: Host> Executors<H> {
    /// For the agent at `address`.
    pub fn new(host: H, address: SocketAddr, settings: Settings, max_stream_buffer: usize) -> Self {
        Self {
            host,
            address,
            is_open_to_schedulers: true,
            objection: (!settings.is_on).then_some(TURNED_OFF),
            max_stream_buffer,
            post: Post::new(settings.clone(), max_stream_buffer),
            seats: Seats::default(),
            settings,
        }
    }

    /// Refuses all messages for this cause, if there is one.
    pub fn unless(self, objection: Option<&'static str>) -> Self {
        Self { objection: self.objection.or(objection), ..self }
    }

    /// For a further address of the agent, which is for executors alone.
    pub fn at(&self, address: SocketAddr) -> Self {
        Self { address, is_open_to_schedulers: false, ..self.clone() }
    }

    /// Takes a request to [`ROUTE`](crate::ROUTE). As in Mesos, a message of a rightful sender is accepted even if
    /// it is then dropped.
    pub async fn receive(&self, request: &HttpRequest, payload: web::Payload) -> Result<(), Refusal> {
        // Even while the protocol is off, a registration is read for the sake of its task's status.
        let letter = Letter::head(request, &Settings { is_on: true, ..self.settings.clone() })?;
        let letter = match self.objection {
            None => letter.with_body(request, payload).await?,
            Some(_) if letter.kind == RegisterExecutorMessage::NAME => {
                letter.with_small_body(payload, LARGEST_REFUSED).await?
            }
            Some(_) => letter,
        };
        // Most drivers read no response, so the log is where a refusal shows.
        self.take(&letter).await.inspect_err(|refusal| {
            let line = format!("refused the v0 message {} of {}: {refusal}", quoted(&letter.kind), letter.from);
            warn_of_stranger(Some(letter.source), None, line);
        })
    }

    async fn take(&self, letter: &Letter) -> Result<(), Refusal> {
        let sender = Callback { pid: letter.from.clone(), source: letter.source, agent: self.address };
        if let Some(objection) = self.objection {
            if letter.kind == RegisterExecutorMessage::NAME {
                let RegisterExecutorMessage { framework_id, executor_id } = letter.open()?;
                self.turn_away(&caller(framework_id, executor_id), &sender, objection).await?;
            }
            let status = if self.settings.is_on { StatusCode::FORBIDDEN } else { StatusCode::NOT_FOUND };
            return Err(Refusal::new(status, objection));
        }
        match letter.kind.as_str() {
            RegisterExecutorMessage::NAME => {
                let RegisterExecutorMessage { framework_id, executor_id } = letter.open()?;
                self.register(caller(framework_id, executor_id), sender, letter).await
            }
            ReregisterExecutorMessage::NAME => {
                let (caller, subscription) = translate::resumption(letter.open()?);
                self.resume(caller, sender, letter, subscription).await
            }
            StatusUpdateMessage::NAME => self.update(letter.open()?, &sender).await,
            ExecutorToFrameworkMessage::NAME => {
                let ExecutorToFrameworkMessage { framework_id, executor_id, data, .. } = letter.open()?;
                self.call(&caller(framework_id, executor_id), &sender, Ok(Call::Message(data))).await
            }
            FrameworkToExecutorMessage::NAME if self.is_open_to_schedulers => self.relay(letter.open()?).await,
            _ => Err(letter.unsupported()),
        }
    }

    /// An update need not name its executor.
    async fn update(&self, message: StatusUpdateMessage, sender: &Callback) -> Result<(), Refusal> {
        let update = message.update;
        let executor = match &update.executor_id {
            Some(id) => id.value.clone(),
            None => self.seats.holder(&sender.pid).ok_or_else(|| forbidden("no executor has this pid"))?.executor,
        };
        let caller = Caller { framework: update.framework_id.value.clone(), executor };
        let call = translate::status(update, &caller).map(|status| Call::Update(status.into()));
        self.call(&caller, sender, call.map_err(Into::into)).await
    }

    async fn call(&self, caller: &Caller, sender: &Callback, call: Result<Call, CallError>) -> Result<(), Refusal> {
        let Err(fault) = async { self.host.call(caller, sender.to_string(), call?).await }.await else { return Ok(()) };
        if !sender.is_that_of(&self.host.standing(caller).await?) {
            return Err(impostor(caller));
        }
        warn!(framework = caller.framework, executor = caller.executor, "dropped a message of an executor: {fault}");
        Ok(())
    }

    async fn relay(&self, message: FrameworkToExecutorMessage) -> Result<(), Refusal> {
        match self.host.relay(&caller(message.framework_id, message.executor_id), message.data).await {
            Err(fault @ CallError::NotSubscribed(_)) => return Err(fault.into()),
            Err(fault) => warn!("dropped a framework's message: {fault}"),
            Ok(()) => {}
        }
        Ok(())
    }
}

fn forbidden(cause: impl Into<String>) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, cause)
}

fn impostor(Caller { framework, executor }: &Caller) -> Refusal {
    let (executor, framework) = (quoted(executor), quoted(framework));
    forbidden(format!("the sender has not registered as the executor {executor} of the framework {framework}"))
}
