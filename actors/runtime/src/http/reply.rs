//! The answers to a call.

use std::fmt::Display;
use std::io;

use actix_web::body::BodyStream;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use futures::StreamExt;
use mesolith_wire::{Encoding, Wire};

use super::connection::Connection;
use super::{EventSender, Field, Fields, Refusal, accept, events, output};

/// Bounds on what is said about ignored fields, since proxies and clients refuse long headers.
const MAX_NAMED: usize = 8;
const MAX_NAME: usize = 200;

/// Builds responses in the encoding that the caller accepts. Each names the call's ignored fields in a `Warning`.
#[derive(Clone, Debug)]
pub struct Reply {
    encoding: Result<Encoding, Refusal>,
    /// In printable ASCII.
    ignored: Option<String>,
}

impl Reply {
    pub(super) fn new(request: &HttpRequest) -> Self {
        let ranges = request.headers().get_all(header::ACCEPT).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let ranges = ranges.collect::<Vec<_>>().join(",");
        let encoding = accept::preferred(&ranges).ok_or_else(|| {
            let reason = format!("Accept is {ranges:?}; it must allow application/json or application/x-protobuf");
            Refusal::new(StatusCode::NOT_ACCEPTABLE, reason)
        });
        Self { encoding, ignored: None }
    }

    pub(super) fn ignoring(self, ignored: &[impl Display]) -> Self {
        Self { ignored: (!ignored.is_empty()).then(|| describe(ignored)), ..self }
    }

    /// The encoding that the caller accepts, or a 406.
    pub fn encoding(&self) -> Result<Encoding, Refusal> {
        self.encoding.clone()
    }

    /// A 202.
    pub fn accepted(&self) -> HttpResponse {
        self.warn(HttpResponse::new(StatusCode::ACCEPTED))
    }

    /// A 202, with a `Warning` if there is a remark: why a call that clients expect to succeed had no effect.
    pub fn accepted_with(&self, remark: Option<String>) -> HttpResponse {
        add_warning(self.accepted(), remark.map(|remark| printable(&remark)).as_deref())
    }

    /// A 200 with no body and no `Content-Type`.
    pub fn ok(&self) -> HttpResponse {
        self.warn(HttpResponse::new(StatusCode::OK))
    }

    /// A 200 with `message`, or a 406.
    pub fn message<M: Wire>(&self, message: &M) -> HttpResponse {
        match self.encoding() {
            Ok(encoding) => {
                self.warn(HttpResponse::Ok().content_type(encoding.media_type()).body(encoding.encode(message)))
            }
            Err(refusal) => self.refuse(refusal),
        }
    }

    /// Like [`message`](Self::message), for one that may be large: `write` gives its fields, on another thread.
    pub async fn stream(
        &self,
        write: impl FnOnce(&mut Fields) -> io::Result<()> + Send + 'static,
    ) -> Result<HttpResponse, Refusal> {
        let encoding = self.encoding()?;
        let body = output::produce(move |out| Fields::write(out, encoding, write)).await?;
        Ok(self.warn(HttpResponse::Ok().content_type(encoding.media_type()).body(body)))
    }

    /// Like [`stream`](Self::stream), for the usual response: `head`, and in its `field` what `write` gives.
    pub async fn stream_in(
        &self,
        head: impl Wire + Send,
        field: Field,
        write: impl FnOnce(&mut Fields) -> io::Result<()> + Send + 'static,
    ) -> Result<HttpResponse, Refusal> {
        self.stream(move |fields| fields.merge(&head).and_then(|()| fields.nest(field, write))).await
    }

    /// Like [`stream`](Self::stream), for a message that is built whole.
    pub async fn build<M: Wire>(&self, build: impl FnOnce() -> M + Send + 'static) -> Result<HttpResponse, Refusal> {
        self.stream(|fields| fields.merge(&build())).await
    }

    /// The refusal, with the ignored fields added to its text: a misspelt one is the usual cause.
    pub fn refuse(&self, mut refusal: Refusal) -> HttpResponse {
        if let Some(ignored) = &self.ignored {
            refusal.reason = format!("{}\n{ignored}", refusal.reason);
        }
        self.warn(refusal.error_response())
    }

    /// A 200 that streams what is given to the sender, or a 406. The stream is congested past `limit` bytes.
    pub fn events<E: Wire>(
        &self,
        request: &HttpRequest,
        limit: usize,
    ) -> Result<(EventSender<E>, HttpResponse), Refusal> {
        let (sender, response) = events::open(request, self.encoding()?, limit);
        Ok((sender, self.warn(response)))
    }

    /// Puts a large event before all others in a response of [`events`](Self::events). It does not count against the
    /// limit, and `write` gives its fields on another thread.
    pub async fn begin_events(
        &self,
        request: &HttpRequest,
        events: HttpResponse,
        write: impl FnOnce(&mut Fields) -> io::Result<()> + Send + 'static,
    ) -> Result<HttpResponse, Refusal> {
        let (encoding, header) = (self.encoding()?, |length| format!("{length}\n").into_bytes());
        let first = output::produce(move |out| out.prefixed(header, |out| Fields::write(out, encoding, write))).await?;
        let watch = request.conn_data::<Connection>().map(Connection::watch_reader);
        // The chain drops its first part, and with it the watch, when that has ended.
        let first = output::parts(first).inspect(move |_| _ = watch.is_some());
        Ok(events.map_body(|_, rest| BodyStream::new(first.chain(output::parts(rest)))).map_into_boxed_body())
    }

    fn warn(&self, response: HttpResponse) -> HttpResponse {
        add_warning(response, self.ignored.as_deref())
    }
}

fn add_warning(mut response: HttpResponse, text: Option<&str>) -> HttpResponse {
    let quoted = text.map(|text| text.replace('\\', "\\\\").replace('"', "\\\""));
    if let Some(Ok(warning)) = quoted.map(|quoted| HeaderValue::try_from(format!("299 - \"{quoted}\""))) {
        response.headers_mut().append(header::WARNING, warning);
    }
    response
}

fn describe(ignored: &[impl Display]) -> String {
    let mut names: Vec<String> = ignored.iter().take(MAX_NAMED).map(|field| printable(&field.to_string())).collect();
    if ignored.len() > MAX_NAMED {
        names.push(format!("and {} more", ignored.len() - MAX_NAMED));
    }
    format!("Ignored: {}", names.join("; "))
}

fn printable(text: &str) -> String {
    let mut ascii = String::new();
    for character in text.chars() {
        match character {
            _ if ascii.len() >= MAX_NAME => return ascii + "...",
            ' '..='~' => ascii.push(character),
            _ => ascii.extend(character.escape_default()),
        }
    }
    ascii
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;

    use super::*;

    fn warning(ignored: &[String]) -> Option<String> {
        let response = Reply::new(&TestRequest::default().to_http_request()).ignoring(ignored).accepted();
        response.headers().get(header::WARNING).map(|value| value.to_str().unwrap().to_owned())
    }

    #[test]
    fn a_warning_is_escaped_ascii_of_bounded_length() {
        assert_eq!(warning(&[]), None);
        assert_eq!(warning(&["a\"\r\né".into(), "b".into()]).unwrap(), r#"299 - "Ignored: a\"\\r\\n\\u{e9}; b""#);
        let long = warning(&vec!["\"".repeat(10_000); 1000]).unwrap();
        assert!(long.len() < 4000 && long.ends_with("...; and 992 more\""), "{long}");
    }
}
