//! Reads the bodies of exports, from an export URL and from the executor API.

use std::{pin::pin, time::Duration};

use actix_web::{
    FromRequest, HttpMessage, HttpRequest, HttpResponse, ResponseError, dev,
    error::PayloadError,
    http::{Method, StatusCode, header},
    web::{self, Bytes},
};
use futures::{Stream, StreamExt, stream};
use mesolith_model::quoted;
use mesolith_runtime::http::Refusal;
use tokio::time::timeout;

use super::{Turn, query, sniff, wrong_method};
use crate::{Export, Rejection, Stats, Token};

/// A body up to this size needs no turn. It is also enough to hold the ids and the type of a call.
const SMALL: usize = 4096;
/// A sender that takes longer over its body gives up its turn, so that it holds up nobody.
const LEASE: Duration = Duration::from_millis(250);
/// A sender that takes longer still is refused.
const PATIENCE: Duration = Duration::from_secs(10);
/// How many bytes one byte of an export can take in a JSON call: `\u0041`.
const LONGEST_ESCAPE: usize = 6;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Target {
    task_id: Option<String>,
}

/// The route of an export URL. It takes any `Content-Type`, since `curl -d` claims to send a form.
pub(super) async fn post(
    request: HttpRequest,
    payload: web::Payload,
    path: web::Path<(String, String)>,
    stats: web::Data<Stats>,
) -> Result<HttpResponse, Refusal> {
    if request.method() != Method::POST {
        return Err(wrong_method(request.method(), "POST"));
    }
    let take = async {
        let container = path.0.parse().map_err(|_| Rejection::UnknownSender)?;
        let Target { task_id: task } = query(request.query_string())?;
        let (json, _turn) = Body::new(&request, payload).receive(&stats, stats.max_size).await?;
        stats.export(Export { container, token: Some(Token::new(&path.1)), task, json }).await
    };
    take.await.map(|()| HttpResponse::Accepted().finish()).inspect_err(|refusal| {
        if refusal.status_code() == StatusCode::FORBIDDEN {
            let (peer, container) = (request.peer_addr().map(|own| own.ip()), quoted(&path.0));
            mesolith_runtime::http::warn_of_stranger(peer, None, format_args!("refused: {refusal} ({container})"));
        }
    })
}

/// Makes a call of the executor API wait for its turn if it is a large export. Any other call passes at once.
/// The caller reads the payload that it gets back, and keeps the turn until it has answered.
pub async fn admit_call(
    stats: &Stats,
    request: &HttpRequest,
    payload: web::Payload,
    max_body: usize,
) -> Result<(web::Payload, Option<Turn>), Refusal> {
    let mut body = Body::new(request, payload);
    // One that is too large for the server is refused by it, without a wait for its first bytes.
    if body.is_small() || body.declared.is_some_and(|size| size > max_body) {
        return Ok((body.rest, None));
    }
    body.read_past(SMALL).await?;
    let is_json = request.content_type().eq_ignore_ascii_case("application/json");
    if body.read.len() <= SMALL || !sniff::is_export(&body.read[..SMALL], is_json) {
        return Ok((payload_of(request, stream::iter([Ok(body.read.into())]).chain(body.rest)).await?, None));
    }
    let limit = stats.max_size.saturating_mul(if is_json { LONGEST_ESCAPE } else { 1 }).saturating_add(SMALL);
    let (whole, turn) = body.receive(stats, limit).await?;
    Ok((payload_of(request, stream::iter([Ok(whole)])).await?, turn))
}

async fn payload_of(
    request: &HttpRequest,
    parts: impl Stream<Item = Result<Bytes, PayloadError>> + 'static,
) -> Result<web::Payload, Refusal> {
    let mut payload: dev::Payload = dev::Payload::Stream { payload: Box::pin(parts) };
    web::Payload::from_request(request, &mut payload).await.map_err(Refusal::stopping)
}

/// A request's body, of which a part may have been read.
struct Body {
    declared: Option<usize>,
    read: Vec<u8>,
    rest: web::Payload,
}

impl Body {
    fn new(request: &HttpRequest, rest: web::Payload) -> Self {
        let length = request.headers().get(header::CONTENT_LENGTH);
        Self { declared: length.and_then(|length| length.to_str().ok()?.trim().parse().ok()), read: Vec::new(), rest }
    }

    fn is_small(&self) -> bool {
        self.declared.is_some_and(|size| size <= SMALL)
    }

    /// Reads to the end, or until it has more than `size` bytes.
    async fn read_past(&mut self, size: usize) -> Result<(), Refusal> {
        while self.read.len() <= size
            && let Some(part) = self.rest.next().await
        {
            let cut_off = |_| Refusal::bad_request("The request's body is cut off, or its chunks are invalid");
            self.read.extend_from_slice(&part.map_err(cut_off)?);
        }
        Ok(())
    }

    /// The whole body, or a 413 if it has more than `limit` bytes.
    async fn receive(mut self, stats: &Stats, limit: usize) -> Result<(Bytes, Option<Turn>), Refusal> {
        if self.is_small() {
            self.read_past(SMALL).await?;
            return Ok((self.read.into(), None));
        }
        let expected = self.declared.unwrap_or(limit);
        let mut turn = stats.gate.enter(expected).await?;
        if expected <= limit {
            self.read.reserve_exact(self.declared.unwrap_or(0).saturating_sub(self.read.len()));
            let mut reading = pin!(self.read_past(limit));
            if let Ok(outcome) = timeout(LEASE, &mut reading).await {
                outcome?;
            } else {
                drop(turn);
                let reason = format!("The export's body did not arrive within {} s", PATIENCE.as_secs());
                timeout(PATIENCE, reading).await.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, reason))??;
                turn = stats.gate.enter(expected).await?;
            }
        }
        if expected.max(self.read.len()) <= limit {
            return Ok((self.read.into(), Some(turn)));
        }
        // The server would skip the rest too, but for all senders at once.
        let _ = timeout(LEASE, async { while let Some(Ok(_)) = self.rest.next().await {} }).await;
        let size = stats.max_size.saturating_add(1);
        Err(stats.ask(move |store, _| store.refuse_unread(size)).await?.into())
    }
}
