//! The task that owns a link's socket: it writes what is queued and reads frames for the receiver.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use actix_http::ws::{CloseCode, OpCode, Parser};
use bytes::{Bytes, BytesMut};
use mesolith_tls::Stream;
use tokio::io::{AsyncWriteExt, WriteHalf};
use tokio::sync::{mpsc, watch};

use super::{Error, MAX_QUEUED};
use crate::queue::{Consumer, Queue};
use crate::tcp;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Server,
    Client,
}

pub(super) struct Pump {
    pub role: Role,
    pub outgoing: Consumer,
    pub incoming: mpsc::Sender<Bytes>,
    /// Set before `incoming` is dropped.
    pub end: Arc<OnceLock<Error>>,
}

impl Pump {
    pub async fn run(mut self, mut stream: Stream, input: BytesMut) {
        let end = self.exchange(&mut stream, input).await;
        let orderly = matches!(end, Error::Closed | Error::ClosedByPeer);
        let _ = self.end.set(end);
        drop(self);
        if orderly { tcp::linger(stream).await } else { tcp::reset_on_close(stream.tcp()) }
    }

    async fn exchange(&mut self, stream: &mut Stream, input: BytesMut) -> Error {
        let (read_half, write_half) = tokio::io::split(stream);
        let (pings, pongs) = watch::channel(Bytes::new());
        let queue = self.outgoing.queue.clone();
        let mut reading = pin!(read(read_half, input, self.role, &self.incoming, pings));
        tokio::select! {
            Err(end) = &mut reading => end,
            _ = queue.until(|status| status.overflowed) => Error::Overflow,
            written = write(write_half, self.role, &mut self.outgoing, pongs) => match written {
                Ok(()) => Error::Closed,
                Err(error) if error.kind() == io::ErrorKind::TimedOut => error.into(),
                // The peer is gone, but its last messages may still be there to read.
                Err(error) => reading.await.err().unwrap_or(error.into()),
            },
        }
    }
}

/// Hands on each whole binary message. It returns only with the reason why the link has ended.
pub(super) async fn read(
    mut socket: impl tokio::io::AsyncRead + Unpin,
    mut input: BytesMut,
    role: Role,
    incoming: &mpsc::Sender<Bytes>,
    pings: watch::Sender<Bytes>,
) -> Result<std::convert::Infallible, Error> {
    let mut batch = BytesMut::new();
    loop {
        let frame = Parser::parse(&mut input, role == Role::Server, MAX_QUEUED);
        let Some((last, kind, payload)) = frame.map_err(|error| Error::Protocol(error.to_string()))? else {
            if poll_fn(|cx| tcp::poll_fill(&mut socket, cx, &mut input)).await? == 0 {
                return Err(Error::ClosedByPeer);
            }
            continue;
        };
        let payload = payload.unwrap_or_default();
        match kind {
            OpCode::Binary | OpCode::Continue if batch.len() + payload.len() > MAX_QUEUED => {
                return Err(Error::Protocol(format!("a message is larger than {} MiB", MAX_QUEUED >> 20)));
            }
            OpCode::Binary | OpCode::Continue => {
                batch.unsplit(payload);
                if last && !batch.is_empty() {
                    let _ = incoming.send(std::mem::take(&mut batch).freeze()).await;
                }
            }
            OpCode::Ping => drop(pings.send(Bytes::copy_from_slice(&payload))),
            OpCode::Pong => {}
            OpCode::Close => return Err(Error::ClosedByPeer),
            OpCode::Text | OpCode::Bad => return Err(Error::Protocol("a frame is not binary".into())),
        }
    }
}

/// Writes a frame for each block of the queue, and a close frame after the last.
async fn write(
    mut socket: WriteHalf<&mut Stream>,
    role: Role,
    outgoing: &mut Consumer,
    mut pongs: watch::Receiver<Bytes>,
) -> io::Result<()> {
    let (queue, mask) = (outgoing.queue.clone(), role == Role::Client);
    loop {
        let mut frame = BytesMut::new();
        tokio::select! {
            block = poll_fn(|cx| outgoing.poll_block(cx)) => match block {
                Some(block) => Parser::write_message(&mut frame, block, OpCode::Binary, true, mask),
                None => {
                    Parser::write_close(&mut frame, Some(CloseCode::Normal.into()), mask);
                    return write_frame(&mut socket, frame, &queue).await;
                }
            },
            Ok(()) = pongs.changed() => {
                Parser::write_message(&mut frame, &*pongs.borrow_and_update(), OpCode::Pong, true, mask);
            }
        }
        write_frame(&mut socket, frame, &queue).await?;
    }
}

/// Waits for the peer as long as the sender lives. After that, a peer that stalls must not hold the queue for ever.
async fn write_frame(socket: &mut WriteHalf<&mut Stream>, mut frame: BytesMut, queue: &Arc<Queue>) -> io::Result<()> {
    loop {
        let step = async {
            match frame.is_empty() {
                true => socket.flush().await.map(|()| true),
                false => socket.write_buf(&mut frame).await.map(|_| false),
            }
        };
        let stalled = async {
            queue.clone().until(|status| status.finished).await;
            tokio::time::sleep(tcp::STALL).await;
        };
        tokio::select! {
            biased;
            is_done = step => if is_done? { return Ok(()) },
            () = stalled => return Err(io::Error::new(io::ErrorKind::TimedOut, "the peer does not take the last messages")),
        }
    }
}
