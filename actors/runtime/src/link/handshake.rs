//! Both sides of the HTTP exchange that opens a link.

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use actix_http::ws;
use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::BytesMut;
use mesolith_access::Credential;
use mesolith_tls::Stream;
use tokio::io::AsyncWriteExt;

use super::Error;
use crate::http::Refusal;
use crate::http::exchange::SERVER;
use crate::tcp;

/// The WebSocket subprotocol, by which each side knows the other.
const PROTOCOL: &str = "mesolith";
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_HEAD: usize = 64 * 1024;
const MAX_REASON: usize = 1024;

pub(super) fn answer(request: &HttpRequest) -> Result<HttpResponse, Refusal> {
    let refuse = |fault: &dyn std::fmt::Display| {
        Refusal::bad_request(format!("{} is the WebSocket that Mesolith agents dial: {fault}", request.path()))
    };
    let mut response = ws::handshake(request.head()).map_err(|error| refuse(&error))?;
    if request.headers().get(header::SEC_WEBSOCKET_PROTOCOL).is_none_or(|protocol| protocol != PROTOCOL) {
        return Err(refuse(&format!("expected the subprotocol {PROTOCOL:?}")));
    }
    let response = response.insert_header((header::SEC_WEBSOCKET_PROTOCOL, PROTOCOL)).finish();
    Ok(HttpResponse::from(response).map_into_boxed_body())
}

/// Asks for the upgrade, and returns what arrived after the response.
pub(super) async fn ask(
    stream: &mut Stream,
    host: &str,
    path: &str,
    credential: Option<&Credential>,
) -> Result<BytesMut, Error> {
    let key = BASE64_STANDARD.encode(fastrand::u128(..).to_le_bytes());
    let login = credential.map(|own| format!("Authorization: {}\r\n", own.to_basic())).unwrap_or_default();
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: {host}\r\n{login}Connection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key}\r\nSec-WebSocket-Protocol: {PROTOCOL}\r\n\r\n"
    );
    let exchange = async {
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        let mut input = BytesMut::new();
        loop {
            if poll_fn(|cx| tcp::poll_fill(stream, cx, &mut input)).await? == 0 {
                return Err(Error::ClosedByPeer);
            }
            if let Some(length) = check(&input, &key, path)? {
                return Ok(input.split_off(length));
            }
        }
    };
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {} s", PATIENCE.as_secs()));
    tokio::time::timeout(PATIENCE, exchange).await.map_err(late)?
}

/// The length of the response that accepts the link, or `None` if more input is needed.
fn check(input: &[u8], key: &str, path: &str) -> Result<Option<usize>, Error> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    let length = match response.parse(input) {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(httparse::Status::Partial) if input.len() < MAX_HEAD => return Ok(None),
        _ => return Err(Error::NotMesolith("its answer is not HTTP".into())),
    };
    let header = |name: &str| response.headers.iter().find(|h| h.name.eq_ignore_ascii_case(name)).map(|h| h.value);
    let status = response.code.unwrap_or_default();
    let accepted = header("sec-websocket-accept") == Some(&ws::hash_key(key.as_bytes()));
    if status == 101 && accepted && header("sec-websocket-protocol") == Some(PROTOCOL.as_bytes()) {
        return Ok(Some(length));
    }
    // An agent is a Mesolith daemon too, and has no such path.
    if header("server") != Some(SERVER.as_bytes()) || status == 404 {
        return Err(Error::NotMesolith(format!("it answers GET {path} with HTTP status {status}")));
    }
    let leader = header("location").and_then(|url| str::from_utf8(url).ok()?.split_once("//")?.1.split('/').next());
    if let Some(leader) = leader.filter(|_| status == 307) {
        return Err(Error::Redirected(leader.into()));
    }
    let declared = header("content-length").and_then(|value| str::from_utf8(value).ok()?.parse().ok());
    match input[length..].get(..MAX_REASON.min(declared.unwrap_or(0))) {
        Some(reason) => Err(Error::Refused { status, reason: String::from_utf8_lossy(reason).into() }),
        None => Ok(None),
    }
}
