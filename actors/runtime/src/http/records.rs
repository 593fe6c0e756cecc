//! Requests and answers that are streams of RecordIO records, with the headers by which Mesos's agent names them.

use std::convert::Infallible;

use actix_web::http::{Method, StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, web};
use bytes::Bytes;
use futures::{Stream, StreamExt};
use mesolith_wire::{Encoding, Wire, recordio};

use super::connection::{Connection, Phase};
use super::events::Endless;
use super::{Refusal, accept};

const RECORDIO: &str = "application/recordio";
const MESSAGE_CONTENT_TYPE: &str = "Message-Content-Type";
const MESSAGE_ACCEPT: &str = "Message-Accept";
const KNOWN: &str = "application/json or application/x-protobuf";

fn text_of(request: &HttpRequest, name: &str) -> Option<String> {
    let values: Vec<_> = request.headers().get_all(name).map(|own| String::from_utf8_lossy(own.as_bytes())).collect();
    (!values.is_empty()).then(|| values.join(","))
}

fn names_recordio(types: &str) -> bool {
    types.split([',', ';']).any(|name| name.trim().eq_ignore_ascii_case(RECORDIO))
}

/// The body of a request that may never end. It holds one record at a time.
pub struct RecordReader {
    payload: web::Payload,
    decoder: recordio::Decoder,
    encoding: Encoding,
}

impl RecordReader {
    /// Whether the request's `Content-Type` announces records.
    pub fn is_needed(request: &HttpRequest) -> bool {
        text_of(request, header::CONTENT_TYPE.as_str()).is_some_and(|own| names_recordio(&own))
    }

    /// A record may have `max_record` bytes.
    pub fn open(request: &HttpRequest, payload: web::Payload, max_record: usize) -> Result<Self, Refusal> {
        Refusal::unless_method(request, &[Method::POST])?;
        let missing = || Refusal::bad_request(format!("A stream needs a {MESSAGE_CONTENT_TYPE} of {KNOWN}"));
        let name = text_of(request, MESSAGE_CONTENT_TYPE).ok_or_else(missing)?;
        let encoding = accept::named(&name).ok_or_else(|| {
            let reason = format!("The {MESSAGE_CONTENT_TYPE} {name:?} is not supported; expected {KNOWN}");
            Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason)
        })?;
        request.conn_data::<Connection>().into_iter().for_each(Connection::allow_pauses);
        Ok(Self { payload, decoder: recordio::Decoder::new(max_record), encoding })
    }

    /// The next message, or `None` at the end of the body.
    pub async fn next<M: Wire>(&mut self) -> Result<Option<M>, Refusal> {
        let cut_off = || Refusal::bad_request("The request's body is cut off, or its chunks are invalid");
        loop {
            if let Some(record) = self.decoder.next_record().map_err(unframed)? {
                let invalid =
                    |error| format!("A record is not a valid call in {}: {error}", self.encoding.media_type());
                let decoded = self.encoding.decode(&record).map_err(|error| Refusal::bad_request(invalid(error)))?;
                return Ok(Some(decoded.message));
            }
            match self.payload.next().await {
                Some(part) => self.decoder.push(&part.map_err(|_| cut_off())?),
                None if self.decoder.is_mid_record() => return Err(cut_off()),
                None => return Ok(None),
            }
        }
    }
}

fn unframed(error: recordio::Error) -> Refusal {
    let is_large = matches!(error, recordio::Error::TooLarge { .. });
    let status = if is_large { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
    Refusal::new(status, format!("The body is not a stream of records: {error}"))
}

/// How a caller wants a stream of records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordFormat {
    encoding: Encoding,
    /// The encoding is named in `Message-Content-Type`. Older clients find it in `Content-Type`.
    is_announced: bool,
}

impl RecordFormat {
    /// By `Accept` and `Message-Accept`, or a 406.
    pub fn accepted(request: &HttpRequest) -> Result<Self, Refusal> {
        let (outer, inner) = (text_of(request, "Accept").unwrap_or_default(), text_of(request, MESSAGE_ACCEPT));
        let is_announced = inner.is_some() || names_recordio(&outer);
        let (name, ranges) = if is_announced { (MESSAGE_ACCEPT, inner.unwrap_or_default()) } else { ("Accept", outer) };
        let refusal =
            || Refusal::new(StatusCode::NOT_ACCEPTABLE, format!("{name} is {ranges:?}; it must allow {KNOWN}"));
        Ok(Self { encoding: accept::preferred(&ranges).ok_or_else(refusal)?, is_announced })
    }

    /// A 200 that takes messages only as fast as its peer reads them, and drops the stream when the peer closes.
    pub fn respond<M: Wire>(self, messages: impl Stream<Item = M> + 'static) -> HttpResponse {
        let mut response = HttpResponse::Ok();
        match self.is_announced {
            true => response.content_type(RECORDIO).insert_header((MESSAGE_CONTENT_TYPE, self.encoding.media_type())),
            false => response.content_type(self.encoding.media_type()),
        };
        let frame = move |message| Ok::<_, Infallible>(Bytes::from(recordio::frame(&self.encoding.encode(&message))));
        let mut response = response.streaming(messages.map(frame));
        response.extensions_mut().insert(Endless);
        response
    }
}

/// For a wait that may never end. Unlike other work of a route, it is dropped when the peer closes.
pub async fn while_connected<T>(request: &HttpRequest, wait: impl Future<Output = T>) -> T {
    let connection = request.conn_data::<Connection>();
    connection.inspect(|own| own.enter(Phase::Streaming));
    let outcome = wait.await;
    connection.inspect(|own| own.enter(Phase::Answering));
    outcome
}

#[cfg(test)]
mod tests {
    use actix_web::test::TestRequest;

    use super::*;

    #[test]
    fn the_encoding_of_records_comes_from_message_accept_or_else_from_accept() {
        let accepted = |headers: &[(&'static str, &'static str)]| {
            let request = headers.iter().fold(TestRequest::post(), |request, header| request.insert_header(*header));
            RecordFormat::accepted(&request.to_http_request()).ok().map(|own| (own.encoding, own.is_announced))
        };
        let protobuf = Encoding::Protobuf.media_type();
        assert_eq!(accepted(&[]), Some((Encoding::Json, false)));
        assert_eq!(accepted(&[("Accept", protobuf)]), Some((Encoding::Protobuf, false)));
        assert_eq!(accepted(&[("Accept", RECORDIO)]), Some((Encoding::Json, true)));
        assert_eq!(accepted(&[("Accept", RECORDIO), (MESSAGE_ACCEPT, protobuf)]), Some((Encoding::Protobuf, true)));
        assert_eq!(accepted(&[("Accept", RECORDIO), (MESSAGE_ACCEPT, "text/html")]), None);
    }
}
