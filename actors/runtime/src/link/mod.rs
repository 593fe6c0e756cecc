//! The WebSocket between master and agent: binary frames of length-delimited protobuf messages.
//!
//! After the handshake both ends run the same task on the bare socket, which without TLS holds no buffer while it is
//! idle.

mod handshake;
mod pump;

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use actix_web::{HttpRequest, HttpResponse, web};
use bytes::Bytes;
use futures::FutureExt;
use mesolith_access::Credential;
use mesolith_tls::Stream;
use prost::Message;
use tokio::sync::mpsc;

use self::pump::{Pump, Role};
use crate::http::Refusal;
use crate::http::connection::Connection;
use crate::queue::{self, Producer};

/// The most that a link queues, and so also its largest message.
const MAX_QUEUED: usize = 256 << 20;
/// How much it queues before those who can wait should.
const CONGESTED: usize = 1 << 20;

/// Why a link could not be opened, or has ended.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// What answered is something else, such as a master of Apache Mesos.
    #[error("the peer is not a Mesolith master: {0}")]
    NotMesolith(String),
    /// A Mesolith daemon answered with an error.
    #[error("the master refused the link with status {status}: {reason}")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The start of the response's body.
        reason: String,
    },
    /// A standby has named the `host:port` of the leader.
    #[error("the master does not lead, and names {0}")]
    Redirected(String),
    /// The peer dropped its [`Sender`], or its process ended.
    #[error("the peer closed the link")]
    ClosedByPeer,
    /// This end dropped its [`Sender`], or its server stopped.
    #[error("the link was closed on this side")]
    Closed,
    /// The peer fell too far behind, or one message was too large.
    #[error("more than {} MiB were queued for the peer", MAX_QUEUED >> 20)]
    Overflow,
    /// The peer sent something that is no frame or no message.
    #[error("the peer broke the link's protocol: {0}")]
    Protocol(String),
    /// The socket failed.
    #[error("the connection failed: {0}")]
    Io(Arc<io::Error>),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}

/// The sending half. Dropping it sends what is queued and closes the link.
pub struct Sender<Out> {
    producer: Producer,
    message: PhantomData<fn(Out)>,
}

impl<Out: Message> Sender<Out> {
    /// Queues `message` without blocking. Does nothing once the link has ended.
    pub fn send(&self, message: &Out) {
        self.producer.push(message);
    }

    /// Whether more than 1 MiB waits for the peer. False once the link has ended.
    pub fn is_congested(&self) -> bool {
        self.producer.queue.status().congested
    }

    /// Resolves when the link is not congested, or has ended.
    pub fn relieved(&self) -> impl Future<Output = ()> + Send + 'static + use<Out> {
        self.producer.queue.clone().until(|status| !status.congested).map(drop)
    }
}

impl<Out> fmt::Debug for Sender<Out> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Sender").field(&self.producer.queue.status()).finish()
    }
}

/// The receiving half. While it is not read, neither is the socket; once it is dropped, what arrives is discarded.
#[derive(Debug)]
pub struct Receiver<In> {
    batches: mpsc::Receiver<Bytes>,
    end: Arc<OnceLock<Error>>,
    message: PhantomData<fn() -> In>,
}

impl<In: Message + Default> Receiver<In> {
    /// The next messages, at least one, or why there will be no more. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Vec<In>, Error> {
        let Some(batch) = self.batches.recv().await else {
            return Err(self.end.get_or_init(|| Error::Closed).clone());
        };
        let (mut batch, mut messages) = (&batch[..], Vec::new());
        while !batch.is_empty() {
            let message = queue::split_message(&mut batch).ok_or_else(|| "a message is cut off".to_owned());
            match message.and_then(|message| In::decode(message).map_err(|error| error.to_string())) {
                Ok(message) => messages.push(message),
                Err(fault) => return Err(self.give_up(Error::Protocol(fault))),
            }
        }
        Ok(messages)
    }

    /// Nothing may be delivered after a gap.
    fn give_up(&mut self, error: Error) -> Error {
        self.batches.close();
        while self.batches.try_recv().is_ok() {}
        self.end = Arc::new(OnceLock::from(error.clone()));
        error
    }
}

/// For the fuzzer: the messages that a link makes of these bytes, and why it ends.
#[doc(hidden)]
pub fn read_frames<In: Message + Default>(bytes: &[u8], is_server: bool) -> (Vec<In>, Error) {
    let ((incoming, batches), (pings, _)) = (mpsc::channel(bytes.len() + 1), tokio::sync::watch::channel(Bytes::new()));
    let role = if is_server { Role::Server } else { Role::Client };
    let end = pump::read(bytes, Default::default(), role, &incoming, pings).now_or_never().and_then(Result::err);
    drop(incoming);
    let (mut receiver, mut all) =
        (Receiver { batches, end: Arc::new(end.unwrap_or(Error::Closed).into()), message: PhantomData }, Vec::new());
    loop {
        match receiver.next().now_or_never().unwrap_or(Err(Error::Closed)) {
            Ok(messages) => all.extend(messages),
            Err(end) => return (all, end),
        }
    }
}

fn halves<In, Out>(role: Role) -> (Pump, Sender<Out>, Receiver<In>) {
    let (producer, outgoing) = queue::new(CONGESTED, MAX_QUEUED);
    let (incoming, batches) = mpsc::channel(1);
    let end = Arc::new(OnceLock::new());
    let pump = Pump { role, outgoing, incoming, end: end.clone() };
    (pump, Sender { producer, message: PhantomData }, Receiver { batches, end, message: PhantomData })
}

/// Accepts a link on a server of [`http::serve`](crate::http::serve). It opens once the route returns the response.
pub fn accept<In: Message + Default, Out: Message>(
    request: &HttpRequest,
    _payload: web::Payload,
) -> Result<(HttpResponse, Sender<Out>, Receiver<In>), Refusal> {
    let response = handshake::answer(request)?;
    let connection =
        request.conn_data::<Connection>().ok_or_else(|| Refusal::not_supported("A link on this server"))?;
    let socket = connection.take_over();
    let (pump, sender, receiver) = halves(Role::Server);
    tokio::spawn(async move {
        if let Ok((stream, input)) = socket.await {
            pump.run(stream, input).await;
        }
    });
    Ok((response, sender, receiver))
}

/// Opens a link over `stream`, which leads to `host`, and shows it the credential. The handshake may take 10 s.
pub async fn dial<In: Message + Default, Out: Message>(
    mut stream: Stream,
    host: &str,
    path: &str,
    credential: Option<&Credential>,
) -> Result<(Sender<Out>, Receiver<In>), Error> {
    crate::tcp::tune(stream.tcp());
    let input = handshake::ask(&mut stream, host, path, credential).await?;
    let (pump, sender, receiver) = halves(Role::Client);
    tokio::spawn(pump.run(stream, input));
    Ok((sender, receiver))
}
