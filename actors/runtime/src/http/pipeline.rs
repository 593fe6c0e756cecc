//! Calls that a client has sent behind the current one, without waiting for its reply.
//!
//! A route takes them straight from the connection's input, hands them to its actor together, and answers each in
//! turn. Only calls with the very same head but for its length are taken, so what the route has learnt from the first
//! one's method, path and headers holds for all. Any other call, and any with a fault, comes the usual way.

use std::io::Write;
use std::time::SystemTime;

use actix_web::body::MessageBody;
use actix_web::http::header::{self, HttpDate};
use actix_web::http::{ConnectionType, Version};
use actix_web::{HttpRequest, HttpResponse};
use mesolith_model::CallError;
use mesolith_wire::Wire;

use super::connection::Connection;
use super::exchange::SERVER;
use super::{Reply, call};

/// Bounds how long one client's turn with an actor lasts.
const MOST_CALLS: usize = 128;
/// A larger call gains nothing, and would be decoded twice if it is declined.
const LARGEST_CALL: usize = 8 << 10;

/// An actor's answer to a call. A remark says why a call that was accepted had no effect.
pub type Outcome = Result<Option<String>, CallError>;

/// The means to answer the calls that were taken behind a request.
#[must_use]
pub struct Pipeline {
    connection: Option<Connection>,
    replies: Vec<Reply>,
}

impl Pipeline {
    /// Takes the calls that have arrived behind `request`, whose own has been read, for as long as `admit` returns
    /// something, and adds that to `calls`.
    pub fn take<M: Wire, T>(request: &HttpRequest, calls: &mut Vec<T>, mut admit: impl FnMut(M) -> Option<T>) -> Self {
        let is_plain = request.version() == Version::HTTP_11
            && request.head().connection_type() == ConnectionType::KeepAlive
            && !request.headers().contains_key(header::EXPECT);
        let (connection, mut replies) = (request.conn_data::<Connection>().filter(|_| is_plain).cloned(), Vec::new());
        if let (Some(connection), Ok(encoding)) = (&connection, call::body_encoding(request)) {
            let mut plain = None;
            let mut take = |body: &[u8]| {
                let has_room = calls.len() < MOST_CALLS && body.len() <= LARGEST_CALL;
                let decoded = has_room.then(|| encoding.decode::<M>(body).ok())??;
                calls.push(admit(decoded.message)?);
                replies.push(plain.get_or_insert_with(|| Reply::new(request)).clone().ignoring(&decoded.ignored));
                Some(())
            };
            connection.take_following(|body| take(body).is_some());
        }
        Self { connection, replies }
    }

    /// Answers the request with the first outcome and the calls behind it with the others: a 202, or a refusal. A call
    /// without an outcome is told that the daemon is stopping.
    pub fn answer(self, reply: &Reply, outcomes: Vec<Outcome>) -> HttpResponse {
        let mut outcomes = outcomes.into_iter();
        let mut respond = |reply: &Reply| match outcomes.next() {
            Some(Ok(remark)) => reply.accepted_with(remark),
            Some(Err(fault)) => reply.refuse(fault.into()),
            None => reply.refuse(super::Refusal::stopping(())),
        };
        let first = respond(reply);
        if let Some(connection) = self.connection.filter(|_| !self.replies.is_empty()) {
            let (date, mut text) = (HttpDate::from(SystemTime::now()).to_string(), Vec::new());
            self.replies.iter().for_each(|reply| write_response(respond(reply), &date, &mut text));
            connection.follow_with(text);
        }
        first
    }
}

/// Writes a response with a plain body as `exchange` and actix would.
fn write_response(response: HttpResponse, date: &str, out: &mut Vec<u8>) {
    let (head, body) = response.into_parts();
    let (status, body) = (head.status(), body.try_into_bytes().unwrap_or_default());
    for part in ["HTTP/1.1 ", status.as_str(), " ", status.canonical_reason().unwrap_or_default()] {
        out.extend_from_slice(part.as_bytes());
    }
    _ = write!(out, "\r\nContent-Length: {}\r\nDate: {date}\r\n", body.len());
    if !status.is_success() {
        _ = write!(out, "Server: {SERVER}\r\n");
    }
    for (name, value) in head.headers() {
        for word in name.as_str().as_bytes().split_inclusive(|byte| *byte == b'-') {
            out.push(word[0].to_ascii_uppercase());
            out.extend_from_slice(&word[1..]);
        }
        [b": ", value.as_bytes(), b"\r\n"].into_iter().for_each(|part| out.extend_from_slice(part));
    }
    out.extend_from_slice(b"\r\n");
    out.extend_from_slice(&body);
}
