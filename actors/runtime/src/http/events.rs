//! A stream of events from an actor to a subscriber, and the watch on a subscriber that stops reading.

use std::fmt;
use std::io;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use actix_web::body::{BodySize, MessageBody};
use actix_web::{HttpRequest, HttpResponse};
use bytes::{Buf, Bytes};
use futures::FutureExt;
use futures::future::BoxFuture;
use mesolith_wire::{Encoding, MessageSchema, Wire, json, recordio};
use tokio::time::{sleep, timeout};

use super::EventReceiver;
use super::connection::Connection;
use crate::queue::{self, Consumer, Producer, Queue};
use crate::tcp::STALL;

/// How many times its limit a stream may queue before it is cut off without delay.
const OVERDRAFT: usize = 8;
/// How often a congested or finished stream is checked for progress.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
const LARGE_BLOCK: usize = 32 << 10;

/// Marks the response of an event stream, which is never compressed, and ends as soon as its peer closes.
pub(super) struct Endless;

/// The actor's end of an event stream. Dropping it ends the response after what is queued.
///
/// The connection is reset if its peer takes nothing for 5 s while the stream is congested or has ended,
/// and at once if 8 times the limit is queued.
pub struct EventSender<E> {
    producer: Producer,
    event: PhantomData<fn(E)>,
}

impl<E: Wire> EventSender<E> {
    /// A stream whose reader is in this process, and decides by itself when to give up on its peer.
    pub fn channel(limit: usize) -> (Self, EventReceiver<E>) {
        let (producer, consumer) = queue::new(limit, limit.saturating_mul(OVERDRAFT));
        (Self { producer, event: PhantomData }, EventReceiver::new(consumer))
    }

    /// Queues `event` without blocking. Does nothing if the connection is gone.
    pub fn send(&self, event: &E) {
        self.producer.push(event);
    }

    /// States how much memory the actor holds for answers that it has not produced yet.
    pub fn set_owed(&self, bytes: usize) {
        self.producer.set_owed(bytes);
    }

    /// Whether the queued and owed bytes together are past the limit. False once the connection is gone.
    pub fn is_congested(&self) -> bool {
        self.producer.queue.status().congested
    }

    /// Whether the queued bytes alone are past the limit.
    pub fn is_full(&self) -> bool {
        self.producer.queue.status().full
    }

    /// Whether the connection is gone.
    pub fn is_closed(&self) -> bool {
        self.producer.queue.status().dead
    }

    /// Resolves when the connection is gone or this sender is dropped.
    pub fn closed(&self) -> impl Future<Output = ()> + Send + 'static + use<E> {
        self.producer.queue.clone().until(|status| status.finished).map(drop)
    }

    /// Resolves when less than 64 KiB is queued, or the connection is gone.
    pub fn drained(&self) -> impl Future<Output = ()> + Send + 'static + use<E> {
        self.producer.queue.clone().until(|status| status.drained).map(drop)
    }

    /// Calls `then` once it has [drained](Self::drained). One that is closed already gets no call, since it counts as
    /// drained and would lose what is sent next.
    pub fn when_drained(&self, then: impl FnOnce() + 'static) {
        if !self.is_closed() {
            actix::spawn(self.drained().map(|()| then()));
        }
    }

    /// Resolves when the stream is not congested, or the connection is gone.
    pub fn relieved(&self) -> impl Future<Output = ()> + Send + 'static + use<E> {
        self.producer.queue.clone().until(|status| !status.congested).map(drop)
    }
}

impl<E> fmt::Debug for EventSender<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("EventSender").field(&self.producer.queue.status()).finish()
    }
}

pub(super) fn open<E: Wire>(request: &HttpRequest, encoding: Encoding, limit: usize) -> (EventSender<E>, HttpResponse) {
    let (producer, consumer) = queue::new(limit, limit.saturating_mul(OVERDRAFT));
    if let Some(connection) = request.conn_data::<Connection>().cloned() {
        let peer = request.peer_addr().map_or_else(|| "a peer".into(), |address| address.to_string());
        let queue = producer.queue.clone();
        actix::spawn(async move {
            if let Some(fault) = watch(&queue, &connection).await {
                tracing::warn!("Disconnecting the subscriber {peer}: {fault} (--max_stream_buffer is {limit} bytes)");
                connection.hang_up();
            }
        });
    }
    let json_of = (encoding == Encoding::Json).then(E::schema);
    let body = Records { consumer, block: Bytes::new(), json_of, text: Vec::new(), pause: None };
    let mut response = HttpResponse::Ok().content_type(encoding.media_type()).body(body);
    response.extensions_mut().insert(Endless);
    (EventSender { producer, event: PhantomData }, response)
}

/// Resolves with the reason to cut the stream off, or with `None` once it has ended by itself.
async fn watch(queue: &Arc<Queue>, connection: &Connection) -> Option<String> {
    loop {
        let mut status = queue.clone().until(|status| status.congested || status.finished).await;
        let at_risk_since = Instant::now();
        while status.congested || status.finished || status.dead {
            if status.overflowed {
                return Some(format!("more than {OVERDRAFT} times the limit is queued for it"));
            }
            match connection.blocked_since() {
                Some(since) if since.max(at_risk_since).elapsed() >= STALL => {
                    return Some(format!("it has read none of its events for {} s", STALL.as_secs()));
                }
                None if status.dead => return None,
                // The last bytes of a stream that has ended are still waiting.
                Some(_) if status.dead => sleep(CHECK_INTERVAL).await,
                _ => drop(timeout(CHECK_INTERVAL, queue.clone().until(|now| !now.congested && !now.finished)).await),
            }
            status = queue.status();
        }
    }
}

/// Yields one RecordIO record at a time. Actix makes each an HTTP chunk, which some clients rely on.
struct Records {
    consumer: Consumer,
    block: Bytes,
    json_of: Option<&'static MessageSchema>,
    /// Room for the JSON of one event after another, until the block ends.
    text: Vec<u8>,
    /// Awaited at the end of a large block, so that a long backlog does not keep the thread from its other sockets.
    pause: Option<BoxFuture<'static, ()>>,
}

impl MessageBody for Records {
    type Error = io::Error;

    fn size(&self) -> BodySize {
        BodySize::Stream
    }

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Bytes>>> {
        if self.block.is_empty() {
            // An empty slice would still hold its block's memory.
            (self.block, self.text) = Default::default();
            if let Some(pause) = &mut self.pause {
                ready!(pause.poll_unpin(cx));
                self.pause = None;
            }
            let Some(block) = ready!(self.consumer.poll_block(cx)) else { return Poll::Ready(None) };
            self.pause = (block.len() >= LARGE_BLOCK).then(|| tokio::task::yield_now().boxed());
            self.block = block;
        }
        let Self { block, json_of, text, .. } = &mut *self;
        let mut rest = &block[..];
        let event = queue::split_message(&mut rest).expect("blocks hold whole messages");
        let record = match json_of {
            Some(schema) => {
                text.clear();
                json::write_encoded(schema, event, text);
                recordio::frame(text)
            }
            None => recordio::frame(event),
        };
        block.advance(block.len() - rest.len());
        Poll::Ready(Some(Ok(record.into())))
    }
}
