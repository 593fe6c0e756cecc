//! The master's end of an agent's link.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_access::Caller;
use mesolith_allocator::AgentKey;
use mesolith_runtime::{
    http::{self, Refusal},
    link,
};
use mesolith_wire::link::{ToAgent, ToMaster, to_master::Message};

use tokio::sync::Semaphore;

use super::Edge;
use crate::{
    Registration,
    actor::{Input, Mailbox},
};

const TIME_TO_REGISTER: Duration = Duration::from_secs(60);
/// After more reports than this, which this thread may have worked off itself, its other sockets have their turn.
const LONG_BATCH: usize = 32;

/// Only this many registrations are in the actor's mailbox at once, so calls are served between them however many
/// agents come back together.
static TURNS: Semaphore = Semaphore::const_new(32);
static LINKS: AtomicU64 = AtomicU64::new(0);

pub(super) async fn open(
    request: HttpRequest,
    payload: web::Payload,
    edge: web::Data<Edge>,
) -> Result<HttpResponse, Refusal> {
    let (response, orders, reports) = link::accept(&request, payload)?;
    let key = AgentKey(LINKS.fetch_add(1, Ordering::Relaxed));
    actix::spawn(relay(key, http::caller(&request), orders, reports, edge.master.clone()));
    Ok(response)
}

async fn relay(
    key: AgentKey,
    caller: Caller,
    orders: link::Sender<ToAgent>,
    mut reports: link::Receiver<ToMaster>,
    master: Mailbox,
) {
    let Ok(Ok(first)) = tokio::time::timeout(TIME_TO_REGISTER, reports.next()).await else { return };
    let mut first = first.into_iter();
    let Some(ToMaster { message: Some(Message::Register(register)) }) = first.next() else { return };
    let turn = TURNS.acquire().await;
    let registration = Registration::parse(register).and_then(|own| own.sent_by(&caller)).map(Box::new);
    master.send(Input::Register { key, orders, registration }).await;
    drop(turn);

    let mut batch: Vec<_> = first.collect();
    let cause = loop {
        let is_long = batch.len() > LONG_BATCH;
        // Waiting for the actor leaves a flood in the agent's socket, and not in the mailbox.
        master.send(Input::Reports(key, batch)).await;
        if is_long {
            tokio::task::yield_now().await;
        }
        match reports.next().await {
            Ok(next) => batch = next,
            Err(cause) => break cause,
        }
    };
    master.do_send(Input::LinkClosed(key, cause.to_string()));
}
