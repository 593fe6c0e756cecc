//! Reads a message from a request.

use std::net::{IpAddr, SocketAddr};

use actix_web::{
    HttpRequest,
    http::{
        Method, StatusCode,
        header::{self, HeaderName},
    },
    web::{self, Bytes},
};
use mesolith_model::quoted;
use mesolith_runtime::http::{self, Line, Refusal};

use crate::{Message, Pid, Settings};

/// The path of a daemon's row for messages. The server has taken the daemon's name off by then.
pub const ROUTE: &str = "/mesos.{message}";

/// The largest first message that is read for the sake of telling its sender why it is refused.
pub(crate) const LARGEST_REFUSED: usize = 64 << 10;

const FROM: HeaderName = HeaderName::from_static("libprocess-from");

/// A message that has arrived, and is not decoded yet.
#[derive(Clone, Debug)]
pub struct Letter {
    /// Who it claims to be from.
    pub from: Pid,
    /// Where it really came from.
    pub source: IpAddr,
    /// The connection that it came on.
    pub line: Line,
    /// Whether it is in chunks, as only libprocess itself sends it. That takes the loss of `line` for the daemon's.
    pub is_chunked: bool,
    /// The address by which the sender knows the daemon, if it says so.
    pub to: Option<SocketAddr>,
    /// The name of its type, to compare with [`Message::NAME`].
    pub kind: String,
    /// Its protobuf bytes.
    pub body: Bytes,
}

/// Whether a request is a message, however faulty.
pub fn is_message(request: &HttpRequest) -> bool {
    request.method() == Method::POST && request.path().starts_with("/mesos.") && sender(request).is_some()
}

/// The pid that a request claims to be from, unchecked.
pub fn sender(request: &HttpRequest) -> Option<&str> {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    text(FROM).or_else(|| text(header::USER_AGENT)?.strip_prefix("libprocess/"))
}

impl Letter {
    /// Reads the head of a request to [`ROUTE`]. That says who sends it, and so how much of a body it may have.
    pub fn head(request: &HttpRequest, settings: &Settings) -> Result<Self, Refusal> {
        Refusal::unless_method(request, &[Method::POST])?;
        let from = sender(request).ok_or_else(|| {
            Refusal::bad_request("a libprocess message names its sender in the header Libprocess-From")
        })?;
        // Not even the daemon's own pages, or those of --allowed_origins.
        if request.headers().contains_key(header::ORIGIN) {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "a web page may not send libprocess messages"));
        }
        if !settings.is_on {
            return Err(Refusal::new(StatusCode::NOT_FOUND, "the v0 protocol is turned off (--no-libprocess)"));
        }
        Ok(Self {
            from: from.parse().map_err(|fault| Refusal::bad_request(format!("the sender {fault}")))?,
            source: request.peer_addr().ok_or_else(|| Refusal::stopping(()))?.ip().to_canonical(),
            line: Line::of(request),
            is_chunked: request.headers().contains_key(header::TRANSFER_ENCODING),
            to: request.headers().get(header::HOST).and_then(|host| host.to_str().ok()?.parse().ok()),
            kind: request.path().trim_start_matches('/').into(),
            body: Bytes::new(),
        })
    }

    /// Adds a body of up to `--max_request_size`.
    pub async fn with_body(self, request: &HttpRequest, payload: web::Payload) -> Result<Self, Refusal> {
        Ok(Self { body: http::read_body(request, payload).await?, ..self })
    }

    /// Adds the body of a sender that is not admitted, which must not hold much of the daemon's memory.
    pub async fn with_small_body(self, payload: web::Payload, limit: usize) -> Result<Self, Refusal> {
        let cause = format!("a sender that is not admitted may send at most {limit} bytes in this message");
        let body =
            payload.to_bytes_limited(limit).await.map_err(|_| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, cause));
        Ok(Self { body: body?.map_err(|_| Refusal::bad_request("the body is cut off"))?, ..self })
    }

    /// Decodes it, with the checks of the v1 API.
    pub fn open<M: Message>(&self) -> Result<M, Refusal> {
        M::decode(&self.body).map_err(|fault| Refusal::bad_request(format!("the body is no {}: {fault}", M::NAME)))
    }

    /// The answer to a type that the daemon does not take.
    pub fn unsupported(&self) -> Refusal {
        Refusal::not_supported(format_args!("the message {}", quoted(&self.kind)))
    }
}

/// A message as it arrives from a driver on this host.
#[cfg(test)]
pub(crate) fn of<M: Message>(message: &M) -> Letter {
    let (from, source) = ("scheduler(1)@127.0.0.1:1".parse().unwrap(), [127, 0, 0, 1].into());
    Letter {
        from,
        source,
        line: Line::stand_in().0,
        is_chunked: false,
        to: None,
        kind: M::NAME.into(),
        body: message.encode().into(),
    }
}
