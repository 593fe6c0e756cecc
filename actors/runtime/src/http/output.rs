//! Replies that are written on another thread, at the pace of their reader.

use std::cell::Cell;
use std::error::Error;
use std::io::{self, Write};
use std::pin::Pin;
use std::sync::LazyLock;

use actix_web::body::{BodyStream, BoxBody, MessageBody};
use actix_web::http::StatusCode;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use serde::Serialize;
use serde_json::ser::Formatter;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use super::Refusal;

/// A reply of less than this is sent whole, with its length, and waits for no other. A large one goes in such parts.
const PART: usize = 128 << 10;
/// How many large replies are under way at a time. Each has a thread.
pub(super) const MOST_LARGE: usize = 256;
/// How many of them may hold back more than [`SMALL_HOARD`] bytes, for a length that must be sent first.
const MOST_HOARDS: usize = 8;
const SMALL_HOARD: usize = 4 << 20;
/// Gives their threads a third of the weight of those that serve calls.
const NICENESS: i32 = 5;

static LARGE: Semaphore = Semaphore::const_new(MOST_LARGE);
static HOARDS: Semaphore = Semaphore::const_new(MOST_HOARDS);
/// Large replies take turns, a part at a time, so that they leave processors to the actors.
static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(0, |cores| cores.get() / 2).max(2)));

type Permit = Option<SemaphorePermit<'static>>;

enum Part {
    More(Bytes),
    Last(Bytes),
    Failed(io::Error),
}

/// Where a reply is written. A write blocks while the reader is behind, and fails once it has gone.
pub struct Output {
    buffer: Vec<u8>,
    /// The size of the buffer at which the writer pauses.
    pause_at: usize,
    /// How many lengths are still to be put into the buffer.
    unknown_lengths: usize,
    parts: mpsc::Sender<Part>,
    place: Permit,
    hoard: Permit,
    turn: Permit,
}

/// Takes bytes for JSON text that is complete, which serde_json's `RawValue` would parse once more.
struct Verbatim;

impl Formatter for Verbatim {
    fn write_byte_array<W: ?Sized + Write>(&mut self, out: &mut W, json: &[u8]) -> io::Result<()> {
        out.write_all(json)
    }
}

impl Output {
    /// Writes a JSON document, which may hold [`Tasks`](super::Tasks).
    pub fn json(&mut self, document: &impl Serialize) -> serde_json::Result<()> {
        document.serialize(&mut serde_json::Serializer::with_formatter(self, Verbatim))
    }

    /// Writes what `fill` does, behind a header that depends on its length.
    pub(super) fn prefixed(
        &mut self,
        header: impl FnOnce(usize) -> Vec<u8>,
        fill: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let start = self.buffer.len();
        self.unknown_lengths += 1;
        fill(self)?;
        self.unknown_lengths -= 1;
        let header = header(self.buffer.len() - start);
        self.buffer.splice(start..start, header);
        Ok(())
    }

    fn pause(&mut self) -> io::Result<()> {
        self.turn = None;
        if self.place.is_none() {
            let reason = format!("{MOST_LARGE} large replies are under way already");
            self.place = Some(LARGE.try_acquire().map_err(|_| io::Error::new(io::ErrorKind::ResourceBusy, reason))?);
        }
        if self.unknown_lengths == 0 {
            self.send(Part::More)?;
            self.buffer.reserve(PART + PART / 16);
        } else if self.buffer.len() > SMALL_HOARD && self.hoard.is_none() {
            self.hoard = wait_for(&HOARDS);
        }
        self.turn = take_turn();
        self.pause_at = self.buffer.len() + PART;
        Ok(())
    }

    /// Sends the buffer, and its last piece as `last`.
    fn send(&mut self, last: fn(Bytes) -> Part) -> io::Result<()> {
        let send = |part| self.parts.blocking_send(part).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe));
        let mut bytes = Bytes::from(std::mem::take(&mut self.buffer));
        while bytes.len() > 2 * PART {
            send(Part::More(bytes.split_to(PART)))?;
        }
        send(last(bytes))
    }
}

impl Write for Output {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.buffer.extend_from_slice(bytes);
        if self.buffer.len() < self.pause_at { Ok(()) } else { self.pause() }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Blocks until it is this thread's turn to work on a large reply.
pub(super) fn take_turn() -> Permit {
    thread_local!(static HAS_STEPPED_BACK: Cell<bool> = const { Cell::new(false) });
    if !HAS_STEPPED_BACK.replace(true) {
        // On Linux this concerns only the calling thread, which never does more than answer reads.
        _ = rustix::process::nice(NICENESS);
    }
    wait_for(&TURNS)
}

fn wait_for(semaphore: &'static Semaphore) -> Permit {
    Handle::current().block_on(semaphore.acquire()).ok()
}

/// Runs `write` on another thread, and returns the body once it has begun. A later failure cuts the body off.
pub(super) async fn produce(
    write: impl FnOnce(&mut Output) -> io::Result<()> + Send + 'static,
) -> Result<BoxBody, Refusal> {
    let (parts, receiver) = mpsc::channel(1);
    let mut out =
        Output { buffer: Vec::new(), pause_at: PART, unknown_lengths: 0, parts, place: None, hoard: None, turn: None };
    tokio::task::spawn_blocking(move || {
        let outcome = write(&mut out);
        out.turn = None;
        if let Err(fault) = outcome.and_then(|()| out.send(Part::Last)) {
            _ = out.parts.blocking_send(Part::Failed(fault));
        }
    });
    body_from(receiver).await
}

async fn body_from(mut receiver: mpsc::Receiver<Part>) -> Result<BoxBody, Refusal> {
    let first = match receiver.recv().await.ok_or(()).map_err(Refusal::stopping)? {
        Part::Last(whole) => return Ok(BoxBody::new(whole)),
        Part::More(first) => first,
        Part::Failed(fault) => {
            let is_busy = fault.kind() == io::ErrorKind::ResourceBusy;
            let status = if is_busy { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::INTERNAL_SERVER_ERROR };
            return Err(Refusal::new(status, format!("cannot write the reply: {fault}")));
        }
    };
    let rest = stream::try_unfold(Some(receiver), |receiver| async {
        let Some(mut receiver) = receiver else { return Ok(None) };
        match receiver.recv().await.ok_or(io::ErrorKind::UnexpectedEof)? {
            Part::More(bytes) => Ok(Some((bytes, Some(receiver)))),
            Part::Last(bytes) => Ok(Some((bytes, None))),
            Part::Failed(fault) => Err(fault),
        }
    });
    Ok(BoxBody::new(BodyStream::new(stream::iter([Ok(first)]).chain(rest))))
}

/// A body as a stream.
pub fn parts(mut body: BoxBody) -> impl Stream<Item = Result<Bytes, Box<dyn Error>>> + Unpin {
    stream::poll_fn(move |cx| Pin::new(&mut body).poll_next(cx))
}
