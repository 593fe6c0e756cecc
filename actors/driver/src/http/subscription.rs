//! A SUBSCRIBE call, and the stream of events that answers it.

use std::io;

use bytes::BytesMut;
use mesolith_tls::Stream;
use mesolith_wire::{Encoding, Wire, recordio};
use tokio::{io::AsyncWriteExt, time::timeout};

use super::{
    ANSWER_TIMEOUT, malformed,
    parser::{Head, Part},
    replies::{Replies, Reply},
    silence,
};

const LARGEST_EVENT: usize = 256 << 20;

/// The answer to SUBSCRIBE.
pub(crate) enum Opened<E> {
    /// A stream, its head and its first event.
    Stream(Subscription, Head, E),
    Refused(Reply),
}

pub(crate) struct Subscription {
    replies: Replies<Stream>,
    records: recordio::Decoder,
}

impl Subscription {
    pub async fn open<E: Wire>(socket: Stream, request: &[u8]) -> io::Result<Opened<E>> {
        timeout(ANSWER_TIMEOUT, Self::greet(socket, request)).await.map_err(|_| silence())?
    }

    async fn greet<E: Wire>(mut socket: Stream, request: &[u8]) -> io::Result<Opened<E>> {
        socket.write_all(request).await?;
        socket.flush().await?;
        let mut replies = Replies::new(socket);
        let Part::Head(head) = replies.part().await? else { return Err(malformed("its reply has no head")) };
        if head.status != 200 {
            replies.unfinished = Some(Reply { head, body: BytesMut::new() });
            return replies.whole().await.map(Opened::Refused);
        }
        if !head.says("Content-Type", Encoding::Protobuf.media_type()) {
            return Err(malformed("its reply is no stream of events; is it another kind of server?"));
        }
        let mut subscription = Self { replies, records: recordio::Decoder::new(LARGEST_EVENT) };
        let first = subscription.next().await?;
        Ok(Opened::Stream(subscription, head, first))
    }

    /// The next event. The end of the stream is an error too. Cancel safe.
    pub async fn next<E: Wire>(&mut self) -> io::Result<E> {
        loop {
            if let Some(record) = self.records.next_record().map_err(malformed)? {
                return Ok(Encoding::Protobuf.decode(&record).map_err(malformed)?.message);
            }
            match self.replies.part().await? {
                Part::Data(data) => self.records.push(&data),
                _ => return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the event stream ended")),
            }
        }
    }
}
