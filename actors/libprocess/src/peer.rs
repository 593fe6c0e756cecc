//! The queue of messages for one party, and what has become of the connection to it.

use std::{fmt, io::Write, net::IpAddr, pin::pin, sync::Arc, time::Duration};

use mesolith_runtime::http::EventReceiver;
use mesolith_wire::Wire;
use tokio::{sync::watch, time::timeout};

use crate::{Message, Pid, post::MOST_PEERS};

/// With less than this queued, a peer is ready for more.
const DRAINED: usize = 64 << 10;
/// How many times its limit may be queued for a peer. One message can be larger than the limit.
const OVERDRAFT: usize = 8;
/// How long a peer may read nothing while its events are past their limit, or nobody has more for it.
pub(crate) const STALL: Duration = Duration::from_secs(5);

/// Why a peer gets no more messages.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Break {
    /// Its pid names no host or no port.
    #[error("that is no address to connect to")]
    NoAddress,
    /// It was not dialled, since its message came from this other address.
    #[error("its message came from {0}, and no other address is dialled unless --libprocess_networks has it")]
    Elsewhere(IpAddr),
    /// It was not dialled, since too many connections are open.
    #[error("{MOST_PEERS} connections to other drivers are open, which is the limit")]
    TooMany,
    /// No connection came about.
    #[error("{0}")]
    Unreachable(String),
    /// Its answer to the first message shows that it is somebody else.
    #[error("what listens there is not that driver: {0}")]
    Stranger(String),
    /// The connection has ended.
    #[error("the connection has closed")]
    Closed,
    /// The daemon's server is going down.
    #[error("the daemon is stopping")]
    Stopping,
    /// It does not keep up.
    #[error("it does not read its messages (--max_stream_buffer)")]
    Behind,
}

#[derive(Default)]
pub(crate) struct State {
    queue: Vec<u8>,
    /// The bytes that were ever queued, and those of them that the socket has taken.
    queued: usize,
    written: usize,
    /// How many [`Peer`]s there are.
    holders: usize,
    was_connected: bool,
    end: Option<Break>,
}

struct Shared {
    to: Pid,
    /// The headers that all messages share.
    headers: String,
    limit: usize,
    state: watch::Sender<State>,
}

/// The connection's end of a [`Peer`].
#[derive(Clone)]
pub(crate) struct Outbox(Arc<Shared>);

/// One ordered connection to a party. Once the last clone is dropped, it sends what is queued and closes.
pub struct Peer(Outbox);

impl Outbox {
    pub fn open(own: &Pid, to: &Pid, limit: usize) -> (Self, Peer) {
        // Go's driver compares `Keep-Alive` by case, and with this `User-Agent` it sends no responses.
        let headers = format!(
            "User-Agent: libprocess/{own}\r\nLibprocess-From: {own}\r\nConnection: Keep-Alive\r\nHost: {}\r\n",
            to.address()
        );
        let state = watch::Sender::new(State { holders: 1, ..State::default() });
        let outbox = Self(Arc::new(Shared { to: to.clone(), headers, limit, state }));
        (outbox.clone(), Peer(outbox))
    }

    /// Another holder, unless it has ended.
    pub fn share(&self) -> Option<Peer> {
        let mut is_open = false;
        self.change(|state| {
            is_open = state.end.is_none();
            state.holders += usize::from(is_open);
        });
        is_open.then(|| Peer(self.clone()))
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub fn note_connected(&self) {
        self.change(|state| state.was_connected = true);
    }

    pub fn note_written(&self, bytes: usize) {
        self.change(|state| state.written += bytes);
    }

    /// The first cause stays.
    pub fn end(&self, cause: Break) {
        self.change(|state| state.finish(cause));
    }

    /// What to write next, or `None` once there will be no more.
    pub async fn take(&self) -> Option<Vec<u8>> {
        loop {
            self.until(|state| state.end.is_some() || state.holders == 0 || !state.queue.is_empty()).await;
            let (mut bytes, mut has_ended) = (Vec::new(), false);
            self.change(|state| {
                bytes = std::mem::take(&mut state.queue);
                if bytes.is_empty() && state.holders == 0 {
                    state.finish(Break::Closed);
                }
                has_ended = state.end.is_some();
            });
            if has_ended || !bytes.is_empty() {
                return (!has_ended).then_some(bytes);
            }
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.0.state.borrow().holders == 0
    }

    pub async fn ended(&self) -> Break {
        self.until(|state| state.end.is_some()).await;
        self.cause().unwrap_or(Break::Closed)
    }

    fn cause(&self) -> Option<Break> {
        self.0.state.borrow().end.clone()
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        self.0.state.send_modify(change);
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        _ = self.0.state.subscribe().wait_for(condition).await;
    }
}

impl State {
    fn finish(&mut self, cause: Break) {
        self.end.get_or_insert(cause);
        self.queue = Vec::new();
    }

    fn unwritten(&self) -> usize {
        self.queued - self.written
    }
}

impl Peer {
    /// Who it leads to.
    pub fn pid(&self) -> &Pid {
        &self.0.0.to
    }

    /// Queues a message without blocking. If 8 times the limit is queued already, the connection is cut instead.
    pub fn send<M: Message>(&self, message: &M) {
        let (Shared { to, headers, limit, .. }, body) = (&*self.0.0, message.encode());
        self.0.change(|state| {
            if state.end.is_some() || state.unwritten() > limit.saturating_mul(OVERDRAFT).max(4 * DRAINED) {
                return state.finish(Break::Behind);
            }
            let (name, length, before) = (to.name(), body.len(), state.queue.len());
            _ = write!(state.queue, "POST /{name}/{} HTTP/1.1\r\n{headers}Content-Length: {length}\r\n\r\n", M::NAME);
            state.queue.extend_from_slice(&body);
            state.queued += state.queue.len() - before;
        });
    }

    /// Why it takes no more messages, if so.
    pub fn broken(&self) -> Option<Break> {
        self.0.cause()
    }

    /// Resolves once the connection stands, or will not. The future does not keep it open.
    pub fn connected(&self) -> impl Future<Output = Result<(), Break>> + Send + 'static + use<> {
        let outbox = self.0.clone();
        async move {
            outbox.until(|state| state.was_connected || state.end.is_some()).await;
            outbox.cause().map_or(Ok(()), Err)
        }
    }

    /// Resolves once the connection has ended or failed to come about. The future does not keep it open.
    pub fn closed(&self) -> impl Future<Output = Break> + Send + 'static + use<> {
        let outbox = self.0.clone();
        async move { outbox.ended().await }
    }

    /// Resolves once less than 64 KiB is queued, or the connection has ended.
    pub fn drained(&self) -> impl Future<Output = ()> + Send + 'static + use<> {
        let outbox = self.0.clone();
        async move { outbox.until(|state| state.end.is_some() || state.unwritten() < DRAINED).await }
    }

    /// Gives each of `events` to `translate`, which sends what stands for it, at the pace at which the peer reads.
    /// It ends with the stream, or with the connection. A peer that falls behind is cut off, as on the v1 API.
    pub async fn forward<E: Wire>(
        &self,
        events: &mut EventReceiver<E>,
        mut translate: impl FnMut(E),
    ) -> Result<(), Break> {
        let overflowed = events.overflowed();
        let pump = async {
            while let Some(batch) = events.next().await {
                for event in batch {
                    translate(event);
                    self.await_reader(events).await?;
                }
                tokio::task::coop::consume_budget().await;
            }
            Ok(())
        };
        let outcome = tokio::select! {
            biased;
            cause = self.closed() => Err(cause),
            () = overflowed => Err(Break::Behind),
            outcome = pump => outcome,
        };
        outcome.inspect_err(|cause| self.0.end(cause.clone()))
    }

    async fn await_reader<E: Wire>(&self, events: &EventReceiver<E>) -> Result<(), Break> {
        let progress = || {
            let state = self.0.0.state.borrow();
            (state.unwritten() >= DRAINED).then_some(state.written)
        };
        let mut drained = pin!(self.drained());
        while let Some(before) = progress() {
            match timeout(STALL, &mut drained).await {
                Ok(()) => break,
                Err(_) if events.is_congested() && progress() == Some(before) => return Err(Break::Behind),
                Err(_) => {}
            }
        }
        Ok(())
    }
}

impl Clone for Peer {
    fn clone(&self) -> Self {
        self.0.change(|state| state.holders += 1);
        Self(self.0.clone())
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.0.change(|state| state.holders -= 1);
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Peer({})", self.pid())
    }
}
