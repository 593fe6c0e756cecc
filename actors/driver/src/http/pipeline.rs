//! Requests that go out in order on one connection, without waiting for earlier answers.

use std::{collections::VecDeque, io, pin::pin};

use bytes::BytesMut;
use mesolith_tls::Stream;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::{Instant, sleep},
};

use super::{
    ANSWER_TIMEOUT, Peer,
    replies::{Replies, Reply},
    silence,
};

struct Exchange {
    request: Vec<u8>,
    done: Option<Box<Done>>,
}

type Done = dyn FnOnce(io::Result<Reply>) + Send;

impl Exchange {
    fn end(&mut self, outcome: impl FnOnce() -> io::Result<Reply>) {
        if let Some(done) = self.done.take() {
            done(outcome());
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.end(|| Err(io::Error::other("the driver has given the connection up")));
    }
}

/// Connects when it has something to send. A broken connection fails the requests that wait on it.
#[derive(Clone, Debug)]
pub(crate) struct Pipeline(mpsc::UnboundedSender<Exchange>);

impl Pipeline {
    /// The task ends once every clone is dropped and every request is done with.
    pub fn open(peer: &Peer) -> (Self, JoinHandle<()>) {
        let (sender, queue) = mpsc::unbounded_channel();
        (Self(sender), tokio::spawn(serve(peer.clone(), queue)))
    }

    /// Queues a request. `done` runs on the pipeline's task, or with an error once that has been ended.
    pub fn send(&self, request: Vec<u8>, done: impl FnOnce(io::Result<Reply>) + Send + 'static) {
        let _ = self.0.send(Exchange { request, done: Some(Box::new(done)) });
    }

    pub async fn ask(&self, request: Vec<u8>) -> io::Result<Reply> {
        let (sender, answer) = oneshot::channel();
        self.send(request, move |reply| drop(sender.send(reply)));
        answer.await.map_err(|_| io::Error::other("the driver's runtime has ended"))?
    }
}

async fn serve(peer: Peer, mut queue: mpsc::UnboundedReceiver<Exchange>) {
    let mut waiting = VecDeque::new();
    loop {
        if waiting.is_empty() {
            let Some(first) = queue.recv().await else { return };
            waiting.push_back(first);
        }
        let ended = async { converse(peer.dial().await?, &mut queue, &mut waiting).await }.await;
        if let Err(cause) = ended {
            waiting.extend(std::iter::from_fn(|| queue.try_recv().ok()));
            for mut exchange in waiting.drain(..) {
                exchange.end(|| Err(io::Error::new(cause.kind(), cause.to_string())));
            }
        }
    }
}

/// Returns `Ok` only if the peer has acted on nothing that is left in `waiting`.
async fn converse(
    stream: Stream,
    queue: &mut mpsc::UnboundedReceiver<Exchange>,
    waiting: &mut VecDeque<Exchange>,
) -> io::Result<()> {
    let (reader, mut writer) = tokio::io::split(stream);
    let mut is_flushed = false;
    let (mut replies, mut output, mut open) = (Replies::new(reader), BytesMut::new(), true);
    waiting.iter().for_each(|exchange| output.extend_from_slice(&exchange.request));
    let mut deadline = pin!(sleep(ANSWER_TIMEOUT));
    while open || !waiting.is_empty() {
        tokio::select! {
            biased;
            reply = replies.whole() => {
                if waiting.is_empty() {
                    return Ok(());
                }
                let reply = reply?;
                let is_last = reply.head.says("Connection", "close");
                if let Some(mut exchange) = waiting.pop_front() {
                    exchange.end(|| Ok(reply));
                }
                if is_last {
                    return Ok(());
                }
                deadline.as_mut().reset(Instant::now() + ANSWER_TIMEOUT);
            }
            exchange = queue.recv(), if open => {
                open = exchange.is_some();
                if waiting.is_empty() {
                    deadline.as_mut().reset(Instant::now() + ANSWER_TIMEOUT);
                }
                exchange.iter().for_each(|exchange| output.extend_from_slice(&exchange.request));
                waiting.extend(exchange);
                is_flushed = false;
            }
            written = write(&mut writer, &mut output), if !is_flushed => is_flushed = written.map(|()| true)?,
            () = &mut deadline, if !waiting.is_empty() => return Err(silence()),
        }
    }
    Ok(())
}

/// Cancel safe. TLS keeps back what a full socket has not taken, until a flush.
async fn write(writer: &mut (impl AsyncWrite + Unpin), output: &mut BytesMut) -> io::Result<()> {
    writer.write_all_buf(output).await?;
    writer.flush().await
}
