//! Reads responses from a socket.

use std::io;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::{
    malformed,
    parser::{Head, Parser, Part},
};
use crate::{Error, error::is_denial};

const LARGEST_BODY: usize = 16 << 20;
const LONGEST_EXPLANATION: usize = 2000;

/// A whole response.
#[derive(Debug)]
pub(crate) struct Reply {
    pub head: Head,
    pub body: BytesMut,
}

impl Reply {
    /// The reply if it is a success, and otherwise the error that it stands for.
    pub fn judge(answer: io::Result<Self>, address: &str, call: &'static str) -> Result<Self, Error> {
        match answer {
            Ok(reply) if (200..300).contains(&reply.head.status) => Ok(reply),
            Ok(reply) => Err(reply.refusal(address, call)),
            Err(cause) => Err(Error::Unanswered { address: address.into(), cause }),
        }
    }

    pub fn refusal(&self, address: &str, call: &'static str) -> Error {
        Error::Refused { address: address.into(), call, status: self.head.status, explanation: self.explanation() }
    }

    /// Whether the same call may succeed once its sender is subscribed.
    pub fn is_temporary(&self) -> bool {
        matches!(self.head.status, 403 | 503) && !is_denial(self.head.status, &self.explanation())
    }

    pub fn explanation(&self) -> String {
        match String::from_utf8_lossy(&self.body).trim() {
            "" => "it gave no reason".into(),
            text => text.chars().take(LONGEST_EXPLANATION).collect(),
        }
    }
}

/// The responses on one connection. Every method is cancel safe.
pub(super) struct Replies<R> {
    socket: R,
    parser: Parser,
    /// The response whose body [`Self::whole`] is collecting.
    pub unfinished: Option<Reply>,
}

impl<R: AsyncRead + Unpin> Replies<R> {
    pub fn new(socket: R) -> Self {
        Self { socket, parser: Parser::default(), unfinished: None }
    }

    pub async fn part(&mut self) -> io::Result<Part> {
        loop {
            if let Some(part) = self.parser.next_part()? {
                return Ok(part);
            }
            self.parser.input.reserve(16 << 10);
            if self.socket.read_buf(&mut self.parser.input).await? == 0 {
                return self.parser.close();
            }
        }
    }

    pub async fn whole(&mut self) -> io::Result<Reply> {
        loop {
            let part = self.part().await?;
            self.unfinished = match (part, self.unfinished.take()) {
                (Part::Head(head), _) => Some(Reply { head, body: BytesMut::new() }),
                (Part::Data(data), Some(mut reply)) if reply.body.len() + data.len() <= LARGEST_BODY => {
                    reply.body.extend_from_slice(&data);
                    Some(reply)
                }
                (Part::End, Some(reply)) => return Ok(reply),
                _ => return Err(malformed(format!("its reply is larger than {LARGEST_BODY} bytes"))),
            };
        }
    }
}
