//! What happens to every request before its route, and to every response after it.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use actix_http::body::{BodySize, BoxBody, MessageBody};
use actix_http::{ConnectionType, Payload, Request, Response};
use actix_web::dev::{Service, ServiceResponse};
use actix_web::http::header::{self, HeaderMap, HeaderValue};
use actix_web::http::{StatusCode, Version};
use bytes::Bytes;
use futures::{StreamExt, stream};

use super::connection::{Connection, Phase, ReaderWatch};
use super::events::Endless;
use super::{gzip, path};

/// The `Server` header of an error or redirect, by which an agent tells a refusal from a stranger.
pub(crate) const SERVER: &str = "Mesolith";
/// How long a reply waits for more of a body that its route did not want.
const SKIP_PATIENCE: Duration = Duration::from_secs(2);
/// The size from which the reader of a reply is watched.
const LONG: u64 = 1 << 20;

/// Passes `request` to `app` and prepares its answer for the connection.
pub(super) fn exchange<S>(
    mut request: Request,
    process_name: &str,
    app: &S,
) -> impl Future<Output = Result<Response<Tracked>, actix_web::Error>> + use<S>
where
    S: Service<Request, Response = ServiceResponse, Error = actix_web::Error>,
{
    let connection = request.conn_data::<Connection>().cloned().expect("the server attaches it to every connection");
    connection.enter(Phase::Answering);
    if let Some(uri) = path::normalise(request.uri(), process_name) {
        request.head_mut().uri = uri;
    }
    let declared = content_length(&request.head().headers);
    let has_body = declared > 0 || request.head().headers.contains_key(header::TRANSFER_ENCODING);
    let body = has_body.then(|| share_body(&mut request, connection.clone()));
    let (accepts_gzip, version) = (gzip::is_accepted(&request.head().headers), request.version());
    let answer = app.call(request);
    async move {
        let mut response: Response<BoxBody> = answer.await.map_or_else(|e| e.error_response().into(), Into::into);
        let (status, is_endless) = (response.status(), response.extensions().contains::<Endless>());
        if status == StatusCode::SWITCHING_PROTOCOLS {
            connection.enter(Phase::Upgraded);
        } else if is_endless {
            connection.enter(Phase::Streaming);
        } else if let Some(body) = body
            && (declared > connection.max_body as u64 || !skip(&body, connection.max_body).await)
        {
            response.head_mut().set_connection_type(ConnectionType::Close);
        }
        if !status.is_success() {
            response.headers_mut().insert(header::SERVER, HeaderValue::from_static(SERVER));
        }
        if accepts_gzip && !is_endless {
            response = gzip::compress(response);
        }
        let watch = (!is_endless && prepare_if_long(&mut response, version)).then(|| connection.watch_reader());
        response.head_mut().set_camel_case_headers(true);
        Ok(response.map_body(|_, body| Tracked { body, connection, _watch: watch }))
    }
}

/// Whether a reply is long. One of unknown length goes to an HTTP/1.0 client without chunks, and ends with a close.
fn prepare_if_long(response: &mut Response<BoxBody>, version: Version) -> bool {
    let size = response.body().size();
    if size == BodySize::Stream && version < Version::HTTP_11 {
        response.head_mut().no_chunking(true);
        response.head_mut().set_connection_type(ConnectionType::Close);
    }
    matches!(size, BodySize::Stream | BodySize::Sized(LONG..))
}

/// The length that a request declares, or 0.
pub(super) fn content_length(headers: &HeaderMap) -> u64 {
    headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.trim().parse().ok()).unwrap_or(0)
}

/// Keeps a hold on the body, of which the route may leave some unread.
fn share_body(request: &mut Request, connection: Connection) -> Rc<RefCell<Payload>> {
    let mut payload = request.take_payload();
    let asking = stream::poll_fn(move |cx| {
        let part = payload.poll_next_unpin(cx);
        if part.is_pending() {
            connection.want_body();
        }
        part
    });
    let body: Rc<RefCell<Payload>> = Rc::new(RefCell::new(Payload::Stream { payload: Box::pin(asking) }));
    let shared = body.clone();
    let view = stream::poll_fn(move |cx| shared.borrow_mut().poll_next_unpin(cx));
    *request.payload() = Payload::Stream { payload: Box::pin(view) };
    body
}

/// Reads a body to its end, so that the connection stays usable. False if it is too large or too slow for that.
async fn skip(body: &RefCell<Payload>, mut allowance: usize) -> bool {
    let mut body = stream::poll_fn(|cx| body.borrow_mut().poll_next_unpin(cx));
    loop {
        match tokio::time::timeout(SKIP_PATIENCE, body.next()).await {
            Ok(None) => return true,
            Ok(Some(Ok(part))) if part.len() <= allowance => allowance -= part.len(),
            _ => return false,
        }
    }
}

/// A response body that tells the connection when actix is done with it.
pub(super) struct Tracked {
    body: BoxBody,
    connection: Connection,
    _watch: Option<ReaderWatch>,
}

impl MessageBody for Tracked {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(cx)
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.connection.reply_ended();
    }
}
