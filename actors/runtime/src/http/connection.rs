//! One client's connection, which actix sees one request at a time.
//!
//! Left to itself, actix closes a connection on which it answers a call while the next one's body is still missing,
//! and forgets buffered calls when the peer closes. A route may also take calls past actix: see `pipeline`.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use actix_web::http::StatusCode;
use bytes::{Buf, Bytes, BytesMut};
use mesolith_tls::Stream;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::peers::Seat;
use super::splitter::{MAX_PART, Malformed, Splitter};
use super::vigil::{Activity, Verdict, Vigil};
use super::{Keep, Refusal};
use crate::tcp;

/// How far we read past the current request, to see the peer's close.
const READ_AHEAD: usize = 64 * 1024;
/// How much of a body actix is given before its reader must ask for more. Left to itself it takes 256 KiB, whether
/// the route wants them or not, and keeps a buffer of that size for the life of the connection.
const BODY_CREDIT: usize = MAX_PART;
/// Replies to pipelined calls are held back up to this size and time, to share a system call.
const CORK_SIZE: usize = 16 * 1024;
const CORK_TIME: Duration = Duration::from_millis(1);
/// How long the reader of a long reply may take nothing, and how often that is checked.
const READER_PATIENCE: Duration = Duration::from_secs(30);
const READER_CHECK: Duration = Duration::from_millis(250);

/// Where the current request stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// There is none, so the next may begin.
    #[default]
    Idle,
    /// Actix has its head, and has not called a route yet.
    Parsing,
    /// A route works on it, or its reply, which has an end, is being written.
    Answering,
    /// Its reply may never end.
    Streaming,
    /// Its reply is a 101, after which the socket is no longer actix's.
    Upgraded,
}

/// A socket after an upgrade, and what was read from it already.
pub(crate) type Upgraded = (Stream, BytesMut);

/// See [`Connection::watch_reader`].
pub(super) type ReaderWatch = oneshot::Sender<()>;

#[derive(Default)]
struct State {
    /// Absent once the connection has ended.
    stream: Option<Stream>,
    vigil: Option<Vigil>,
    splitter: Splitter,
    /// The rest of the piece that actix is reading.
    released: Bytes,
    /// How much of the current body actix has been given since its reader last ran dry.
    unasked: usize,
    corked: BytesMut,
    /// The replies to calls that the current route has taken from the input. They wait for actix to write its own.
    following: Vec<u8>,
    phase: Phase,
    /// The peer sends no more.
    eof: bool,
    /// No further request may begin.
    closing: bool,
    /// A reply has ended, and actix must look at the input again.
    has_more: bool,
    hung_up: bool,
    /// A write has failed.
    broken: bool,
    /// The latest read has found nothing, in the middle of a request.
    starved: bool,
    /// The current body is a stream, which may pause for any time.
    may_pause: bool,
    /// The last answer, which no route gives.
    farewell: Option<Refusal>,
    blocked_since: Option<Instant>,
    heir: Option<oneshot::Sender<Upgraded>>,
    task: Option<Waker>,
    /// Dropped with the connection.
    life: Option<tokio::sync::watch::Sender<Keep>>,
}

/// A handle on a connection, and the socket that actix is given. Routes find it in `conn_data`.
#[derive(Clone)]
pub(crate) struct Connection {
    state: Rc<RefCell<State>>,
    pub(super) max_body: usize,
}

impl Connection {
    pub(super) fn new(stream: Stream, seat: Seat, max_body: usize) -> Self {
        let state = State { stream: Some(stream), vigil: Some(Vigil::new(seat)), ..State::default() };
        Self { state: Rc::new(RefCell::new(state)), max_body }
    }

    /// Drives actix's `dispatcher` for this connection, and then closes the socket or hands it over.
    pub(super) async fn run(self, dispatcher: impl Future) {
        self.dispatch(dispatcher).await;
        let mut state = self.state.take();
        let Some(mut stream) = state.stream.take() else { return };
        if state.hung_up {
            return tcp::reset_on_close(stream.tcp());
        }
        if let Some(farewell) = &state.farewell {
            state.corked.extend_from_slice(farewell.to_last_response().as_bytes());
        }
        let _ = timeout(tcp::STALL, async { stream.write_all(&state.corked).await.and(stream.flush().await) }).await;
        match state.heir {
            Some(heir) if state.phase == Phase::Upgraded => drop(heir.send((stream, state.splitter.input))),
            _ => tcp::linger(stream).await,
        }
    }

    async fn dispatch(&self, dispatcher: impl Future) {
        let (mut dispatcher, mut cork_timer) = (pin!(dispatcher), pin!(None));
        let mut serve = |cx: &mut Context<'_>| {
            self.state.borrow_mut().task = Some(cx.waker().clone());
            if self.state.borrow().hung_up || dispatcher.as_mut().poll(cx).is_ready() {
                return Poll::Ready(false);
            }
            let mut state = self.state.borrow_mut();
            if state.corked.is_empty() {
                cork_timer.set(None);
            } else if cork_timer.is_none() {
                cork_timer.set(Some(sleep(CORK_TIME)));
            }
            let due = cork_timer.as_mut().as_pin_mut().is_some_and(|timer| timer.poll(cx).is_ready());
            if due && state.poll_uncork(cx).is_ready() {
                cork_timer.set(None);
            }
            state.flush_records(cx);
            if std::mem::take(&mut state.has_more) {
                return Poll::Ready(true);
            }
            if state.has_overstayed(cx) { Poll::Ready(false) } else { Poll::Pending }
        };
        while poll_fn(&mut serve).await {
            // A task that merely wakes itself gets dozens of turns before the thread looks at its other sockets.
            tokio::task::yield_now().await;
        }
    }

    pub(super) fn enter(&self, phase: Phase) {
        let mut state = self.state.borrow_mut();
        state.phase = phase;
        if let (Phase::Streaming, Some(stream)) = (phase, &state.stream) {
            tcp::shorten_backlog(stream.tcp());
        }
        if matches!(phase, Phase::Streaming | Phase::Upgraded) {
            state.splitter.pattern = None;
            state.wake();
        }
    }

    /// The reply is wholly in actix's hands, so the next request may begin.
    pub(super) fn reply_ended(&self) {
        let mut state = self.state.borrow_mut();
        state.splitter.pattern = None;
        if state.phase != Phase::Upgraded {
            state.phase = Phase::Idle;
            state.closing |= state.splitter.in_body();
        }
        state.has_more = state.eof || state.closing || !state.splitter.input.is_empty();
    }

    /// Shows `take` the bodies of the whole requests that wait behind the current one and have its head, until it
    /// declines one. Those that it takes never reach actix, and need a [`follow_with`](Self::follow_with).
    pub(super) fn take_following(&self, mut take: impl FnMut(&[u8]) -> bool) {
        let splitter = &mut self.state.borrow_mut().splitter;
        let Some(pattern) = splitter.pattern.take().filter(|_| !splitter.in_body()) else { return };
        let (mut rest, mut taken) = (&splitter.input[..], 0);
        while pattern.split(&mut rest).is_some_and(|body| body.len() <= self.max_body && take(body)) {
            taken = splitter.input.len() - rest.len();
        }
        splitter.input.advance(taken);
    }

    /// Has `replies` sent behind that to the current request.
    pub(super) fn follow_with(&self, replies: Vec<u8>) {
        self.state.borrow_mut().following = replies;
    }

    /// The reader of the body has taken all that there is.
    pub(super) fn want_body(&self) {
        let mut state = self.state.borrow_mut();
        if std::mem::take(&mut state.unasked) >= BODY_CREDIT {
            state.wake();
        }
    }

    /// Lifts the bound on how slowly the current body may arrive.
    pub(super) fn allow_pauses(&self) {
        self.state.borrow_mut().may_pause = true;
    }

    /// Since when the peer has taken none of the bytes that wait for it.
    pub(super) fn blocked_since(&self) -> Option<Instant> {
        self.state.borrow().blocked_since
    }

    /// Until the result is dropped, resets the connection if its peer has gone or stops reading. A long reply holds a
    /// thread, a file or a channel.
    pub(super) fn watch_reader(&self) -> ReaderWatch {
        self.state.borrow().stream.iter().map(Stream::tcp).for_each(tcp::shorten_backlog);
        let (connection, (watch, mut ended)) = (self.clone(), oneshot::channel());
        actix::spawn(async move {
            while timeout(READER_CHECK, &mut ended).await.is_err() {
                let is_stalled = connection.blocked_since().is_some_and(|since| since.elapsed() >= READER_PATIENCE);
                if is_stalled || connection.state.borrow().broken {
                    return connection.hang_up();
                }
            }
        });
        watch
    }

    /// A channel that closes when the connection has ended.
    pub(super) fn life(&self) -> tokio::sync::watch::Receiver<Keep> {
        self.state.borrow_mut().life.get_or_insert_default().subscribe()
    }

    /// Resets the connection, whatever actix is waiting for.
    pub(super) fn hang_up(&self) {
        let mut state = self.state.borrow_mut();
        state.hung_up = true;
        state.wake();
    }

    /// Asks for the socket, which comes once the current request has been answered with a 101.
    #[cfg(feature = "link")]
    pub(crate) fn take_over(&self) -> oneshot::Receiver<Upgraded> {
        let (heir, socket) = oneshot::channel();
        self.state.borrow_mut().heir = Some(heir);
        socket
    }
}

impl State {
    fn wake(&self) {
        if let Some(task) = &self.task {
            task.wake_by_ref();
        }
    }

    /// Whether the connection must end because its peer is too slow, or has too many idle ones.
    fn has_overstayed(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(vigil) = &mut self.vigil else { return false };
        vigil.seat.set_streaming(self.phase == Phase::Streaming);
        let activity = match self.phase {
            Phase::Streaming | Phase::Upgraded => Activity::Served,
            _ if self.starved && !self.may_pause => Activity::Starved,
            _ if self.life.as_ref().is_some_and(|life| life.borrow().is_held()) => Activity::Served,
            _ if self.phase == Phase::Idle || self.starved || self.blocked_since.is_some() => Activity::Idle,
            _ => Activity::Served,
        };
        match vigil.poll(cx, activity) {
            Some(Verdict::Late(refusal)) => self.farewell = Some(refusal),
            Some(Verdict::Surplus) => self.hung_up = true,
            None => return false,
        }
        true
    }

    /// The next bytes for actix; empty at the end.
    fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        self.starved = false;
        loop {
            // While the peer takes no replies it gets no more answered, or they would pile up.
            let idle = self.phase == Phase::Idle && self.blocked_since.is_none() && self.following.is_empty();
            if self.phase == Phase::Upgraded || (idle && self.closing) {
                return Poll::Ready(Ok(Bytes::new()));
            }
            let in_body = self.splitter.in_body();
            if in_body && self.unasked >= BODY_CREDIT && matches!(self.phase, Phase::Parsing | Phase::Answering) {
                return Poll::Pending;
            }
            let wanted = !self.closing && (idle || in_body);
            match wanted.then(|| self.splitter.next_piece()) {
                Some(Ok(Some(piece))) => {
                    self.phase = if in_body { self.phase } else { Phase::Parsing };
                    self.unasked = if in_body { self.unasked + piece.len() } else { 0 };
                    self.may_pause &= in_body;
                    if let Some(vigil) = &mut self.vigil {
                        if in_body { vigil.note_body(piece.len()) } else { vigil.note_head() }
                    }
                    return Poll::Ready(Ok(piece));
                }
                Some(Err(malformed)) => {
                    // A broken body is for its route to answer.
                    (self.closing, self.farewell) = (true, (!in_body).then(|| refuse(&malformed)));
                    return Poll::Ready(Ok(Bytes::new()));
                }
                Some(Ok(None)) if self.eof => return Poll::Ready(Ok(Bytes::new())),
                Some(Ok(None)) => {}
                None => ready!(self.poll_may_read_ahead())?,
            }
            let Some(stream) = &mut self.stream else { return Poll::Ready(Ok(Bytes::new())) };
            let filled = tcp::poll_fill(stream, cx, &mut self.splitter.input);
            self.starved = filled.is_pending() && wanted && (in_body || !self.splitter.input.is_empty());
            self.eof = !matches!(ready!(filled), Ok(1..));
        }
    }

    /// Holds the peer's close back until its calls are answered, except from a reply that may never end.
    /// Whatever ends this wait wakes the task.
    fn poll_may_read_ahead(&mut self) -> Poll<io::Result<()>> {
        let full = self.splitter.input.len() >= READ_AHEAD;
        match self.phase {
            Phase::Streaming if self.eof => return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into())),
            Phase::Streaming if full => (self.closing, self.splitter) = (true, Splitter::default()),
            _ if self.eof || full => return Poll::Pending,
            _ => {}
        }
        Poll::Ready(Ok(()))
    }

    /// Swallows errors: calls that a peer sent before it left are still carried out, and reading finds the end.
    fn poll_send(&mut self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<usize> {
        let Some(stream) = &mut self.stream else { return Poll::Ready(bytes.len()) };
        let sent = Pin::new(stream).poll_write(cx, bytes);
        self.broken |= matches!(sent, Poll::Ready(Err(_)));
        let sent = sent.map(|sent| sent.unwrap_or(bytes.len()));
        if sent.is_pending() {
            self.blocked_since.get_or_insert_with(Instant::now);
        } else if self.blocked_since.take().is_some() {
            self.wake();
        }
        sent
    }

    /// With TLS, a write that has succeeded may have left bytes that did not fit the socket.
    fn flush_records(&mut self, cx: &mut Context<'_>) {
        if let Some(stream) = self.stream.as_mut().filter(|stream| stream.needs_flush()) {
            self.broken |= matches!(Pin::new(stream).poll_flush(cx), Poll::Ready(Err(_)));
        }
    }

    fn poll_uncork(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut corked = std::mem::take(&mut self.corked);
        while !corked.is_empty() {
            let Poll::Ready(sent) = self.poll_send(cx, &corked) else {
                self.corked = corked;
                return Poll::Pending;
            };
            corked.advance(sent);
        }
        Poll::Ready(())
    }
}

fn refuse(malformed: &Malformed) -> Refusal {
    let too_large = *malformed == Malformed::HeadTooLarge;
    let status = if too_large { StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE } else { StatusCode::BAD_REQUEST };
    Refusal::new(status, malformed.to_string())
}

impl AsyncRead for Connection {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, space: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let mut state = self.state.borrow_mut();
        let mut piece = std::mem::take(&mut state.released);
        if piece.is_empty() {
            piece = ready!(state.poll_piece(cx))?;
        }
        let size = piece.len().min(space.remaining());
        space.put_slice(&piece[..size]);
        state.released = piece.slice(size..);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let mut state = self.state.borrow_mut();
        if state.phase == Phase::Parsing {
            // No route was called, so this is actix's own 400, which gives no reason. Ours takes its place.
            state.farewell = Some(refuse(&Malformed::Head));
            return Poll::Ready(Err(io::ErrorKind::InvalidData.into()));
        }
        let more_follow =
            state.phase == Phase::Idle && !(state.splitter.input.is_empty() && state.following.is_empty());
        if more_follow && state.blocked_since.is_none() && state.corked.len() + bytes.len() <= CORK_SIZE {
            state.corked.extend_from_slice(bytes);
            return Poll::Ready(Ok(bytes.len()));
        }
        ready!(state.poll_uncork(cx));
        state.poll_send(cx, bytes).map(Ok)
    }

    /// Actix has written all that it had. `Connection::dispatch` sends what stays corked.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = self.state.borrow_mut();
        if state.phase == Phase::Idle && !state.following.is_empty() {
            let replies = std::mem::take(&mut state.following);
            state.corked.extend_from_slice(&replies);
            if state.splitter.input.is_empty() || state.corked.len() > CORK_SIZE {
                _ = state.poll_uncork(cx);
            }
            state.has_more = true;
        }
        Poll::Ready(Ok(()))
    }

    /// `Connection::run` closes the socket.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.state.borrow_mut().poll_uncork(cx).map(Ok)
    }
}
