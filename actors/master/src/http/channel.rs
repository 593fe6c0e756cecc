//! The master's end of channels: second sockets to agents, on which it asks for data that must not hold up a link.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use actix_web::{HttpRequest, HttpResponse, http::StatusCode, web};
use mesolith_access::Caller;
use mesolith_allocator::AgentKey;
use mesolith_model::link::READERS_REVISION;
use mesolith_runtime::{http::Refusal, link};
use mesolith_wire::{
    channel::{Reader, Reply, Request, reply, request},
    link::{OpenChannel, to_agent},
};
use tokio::{sync::oneshot, time::timeout};
use uuid::Uuid;

use super::Edge;
use crate::actor::Input;

pub(super) const ROUTE: &str = "/link/channels/{ticket}";
/// How long an agent may take to dial, and to answer each request.
const PATIENCE: Duration = Duration::from_secs(5);

/// Why a channel gave no answer.
#[derive(Debug, thiserror::Error)]
pub(super) enum ChannelError {
    #[error("the agent did not answer within {} s", .0.as_secs())]
    Silent(Duration),
    #[error("the agent refused: {0}")]
    Refused(String),
    #[error("the agent's reply does not fit the request")]
    Mismatch,
    #[error(transparent)]
    Broken(#[from] link::Error),
}

/// The channels that agents have been asked to dial. A ticket is random, goes to one agent, and works once.
#[derive(Clone, Default)]
pub(super) struct Tickets(Arc<Mutex<HashMap<String, oneshot::Sender<Channel>>>>);

impl Tickets {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, oneshot::Sender<Channel>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Withdraws its ticket when the wait for the agent ends, however that happens.
struct Ticket<'a>(&'a Tickets, String);

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

/// A caller as an agent is told of it.
pub(super) fn reader(caller: &Caller) -> Reader {
    Reader { principal: caller.principal().map(String::from), rights: caller.rights() }
}

/// An older agent would pass over the reader's rights, and show it all.
pub(super) fn least_revision(reader: &Reader) -> u32 {
    if reader.rights.is_some() { READERS_REVISION } else { 0 }
}

/// An open channel. Dropping it closes it.
pub(super) struct Channel {
    requests: link::Sender<Request>,
    replies: link::Receiver<Reply>,
    reader: Option<Reader>,
}

impl Channel {
    /// Asks the agent on the link `agent` to dial, and waits for it. It must have the [`least_revision`].
    pub async fn open(edge: &Edge, agent: AgentKey, reader: &Reader) -> Result<Self, ChannelError> {
        let (ticket, (sender, dialled)) = (Ticket(&edge.tickets, Uuid::new_v4().to_string()), oneshot::channel());
        edge.tickets.lock().insert(ticket.1.clone(), sender);
        let path = ROUTE.replace("{ticket}", &ticket.1);
        edge.master.do_send(Input::Order(agent, to_agent::Message::OpenChannel(OpenChannel { path }).into()));
        let channel = timeout(PATIENCE, dialled).await.ok().and_then(Result::ok);
        Ok(Self { reader: Some(reader.clone()), ..channel.ok_or(ChannelError::Silent(PATIENCE))? })
    }

    /// Sends a request, and waits for its reply. After an error the channel is of no more use.
    pub async fn ask(&mut self, request: request::Message) -> Result<reply::Message, ChannelError> {
        self.ask_within(PATIENCE, request).await
    }

    pub async fn ask_within(
        &mut self,
        patience: Duration,
        request: request::Message,
    ) -> Result<reply::Message, ChannelError> {
        self.requests.send(&Request { message: Some(request), reader: self.reader.clone() });
        let replies = timeout(patience, self.replies.next()).await.map_err(|_| ChannelError::Silent(patience))??;
        match <[Reply; 1]>::try_from(replies) {
            Ok([Reply { message: Some(reply::Message::Refusal(reason)) }]) => Err(ChannelError::Refused(reason)),
            Ok([Reply { message: Some(reply) }]) => Ok(reply),
            _ => Err(ChannelError::Mismatch),
        }
    }
}

pub(super) async fn accept(
    request: HttpRequest,
    payload: web::Payload,
    ticket: web::Path<String>,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    let unknown = || Refusal::new(StatusCode::GONE, "The master waits for no channel with this ticket");
    let asker = edge.tickets.lock().remove(&*ticket).ok_or_else(unknown)?;
    let (response, requests, replies) = link::accept(&request, payload)?;
    asker.send(Channel { requests, replies, reader: None }).map_err(|_| unknown())?;
    Ok(response)
}
