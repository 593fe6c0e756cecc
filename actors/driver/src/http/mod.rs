//! The little of HTTP/1.1 that the drivers need.
//!
//! The usual clients wait for each answer before they send the next request. Calls must keep their order, so that
//! would limit a framework to one call per round trip.

mod parser;
mod pipeline;
mod replies;
mod subscription;

use std::{fmt, io, time::Duration};

use mesolith_wire::{Encoding, Wire};
pub(crate) use pipeline::Pipeline;
pub(crate) use replies::Reply;
pub(crate) use subscription::{Opened, Subscription};

/// How long a peer that owes an answer may be silent.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// Where calls go, and the headers that each of them carries.
pub(crate) struct Endpoint {
    /// `host:port`.
    pub address: String,
    head: String,
}

impl Endpoint {
    pub fn new(address: &str, path: &str) -> Self {
        let media = Encoding::Protobuf.media_type();
        let head = format!("POST {path} HTTP/1.1\r\nHost: {address}\r\nContent-Type: {media}\r\nAccept: {media}\r\n");
        Self { address: address.into(), head }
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
        f.debug_tuple("Endpoint").field(&self.address).finish()
    }
}

fn malformed(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

fn silence() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("silent for {ANSWER_TIMEOUT:?}"))
}
