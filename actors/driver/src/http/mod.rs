//! The little of HTTP/1.1 that the drivers need.
//!
//! The usual clients wait for each answer before they send the next request. Calls must keep their order, so that
//! would limit a framework to one call per round trip.

mod parser;
mod pipeline;
mod replies;
mod subscription;

use std::{fmt, io, time::Duration};

use mesolith_tls::Stream;
use mesolith_wire::{Encoding, Wire};
pub(crate) use pipeline::Pipeline;
pub(crate) use replies::Reply;
pub(crate) use subscription::{Opened, Subscription};

use crate::Tls;

/// How long a peer that owes an answer may be silent.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// A master or an agent.
#[derive(Clone, Debug)]
pub(crate) struct Peer {
    /// `host:port`.
    pub address: String,
    /// Its `name:port`, if its certificate may lack the address.
    pub alias: Option<String>,
    pub tls: Option<Tls>,
}

impl Peer {
    pub fn new(address: &str, tls: Option<Tls>) -> Self {
        Self { address: address.into(), alias: None, tls }
    }

    pub async fn dial(&self) -> io::Result<Stream> {
        let either = [&self.address, self.alias.as_ref().unwrap_or(&self.address)].map(String::as_str);
        mesolith_detector::dial_either(either, self.tls.as_ref()).await.map(|(stream, _)| stream)
    }
}

/// Where calls go, and the headers that each of them carries.
pub(crate) struct Endpoint {
    pub peer: Peer,
    head: String,
}

impl Endpoint {
    pub fn new(peer: Peer, path: &str, authorization: Option<String>) -> Self {
        let (address, media) = (&peer.address, Encoding::Protobuf.media_type());
        let head = format!("POST {path} HTTP/1.1\r\nHost: {address}\r\nContent-Type: {media}\r\nAccept: {media}\r\n");
        authorization.iter().fold(Self { peer, head }, |own, value| own.with_header("Authorization", value))
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.head += &format!("{name}: {value}\r\n");
        self
    }

    /// The whole request that carries `call`.
    pub fn post(&self, call: &impl Wire) -> Vec<u8> {
        let body = Encoding::Protobuf.encode(call);
        [self.head.as_bytes(), format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(), &body].concat()
    }
}

impl fmt::Debug for Endpoint {
    /// Leaves out the headers, which may hold a token.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Endpoint").field(&self.peer.address).finish()
    }
}

fn malformed(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

fn silence() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("silent for {ANSWER_TIMEOUT:?}"))
}
