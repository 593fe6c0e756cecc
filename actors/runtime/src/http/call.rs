//! Reads the body of a request, and the call in it.

use actix_web::http::header::{self, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, web};
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use mesolith_wire::{Encoding, Wire};

use super::connection::Connection;
use super::exchange::content_length;
use super::{Refusal, Reply, accept};

/// The limit for a request that did not come through [`serve`](super::serve), as in a route's unit test.
const DEFAULT_MAX_BODY: usize = 16 << 20;
const EXPECTED: &str = "expected application/json or application/x-protobuf";

/// The whole body, or a 413 if it is larger than the server's `max_body`.
pub async fn read_body(request: &HttpRequest, mut payload: web::Payload) -> Result<Bytes, Refusal> {
    let limit = request.conn_data::<Connection>().map_or(DEFAULT_MAX_BODY, |connection| connection.max_body);
    let too_large = || {
        let reason = format!("The request's body is larger than the limit of {limit} bytes (--max_request_size)");
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
    };
    if content_length(request.headers()) > limit as u64 {
        return Err(too_large());
    }
    let mut body = BytesMut::new();
    while let Some(part) = payload.next().await {
        let part =
            part.map_err(|_| Refusal::bad_request("The request's body is cut off, or its chunks are invalid"))?;
        if part.len() > limit - body.len() {
            return Err(too_large());
        }
        body.extend_from_slice(&part);
    }
    Ok(body.freeze())
}

/// The message that was posted, in JSON or protobuf, and the means to answer it.
pub async fn read_call<M: Wire>(request: &HttpRequest, payload: web::Payload) -> Result<(M, Reply), Refusal> {
    Refusal::unless_method(request, &[Method::POST])?;
    let encoding = body_encoding(request)?;
    let decoded = encoding.decode::<M>(&read_body(request, payload).await?).map_err(|error| {
        let status = if error.is_too_large() { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
        Refusal::new(status, format!("The body is not a valid call in {}: {error}", encoding.media_type()))
    })?;
    Ok((decoded.message, Reply::new(request).ignoring(&decoded.ignored)))
}

pub(super) fn body_encoding(request: &HttpRequest) -> Result<Encoding, Refusal> {
    let text = |name| request.headers().get(name).map(|value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()));
    let unsupported = |reason: String| Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason);
    if let Some(coding) = text(header::CONTENT_ENCODING).filter(|coding| !coding.eq_ignore_ascii_case("identity")) {
        return Err(unsupported(format!("The Content-Encoding {coding:?} is not supported")));
    }
    let Some(content_type) = text(header::CONTENT_TYPE) else {
        return Err(Refusal::bad_request(format!("The request has no Content-Type; {EXPECTED}")));
    };
    accept::named(&content_type)
        .ok_or_else(|| unsupported(format!("The Content-Type {content_type:?} is not supported; {EXPECTED}")))
}
