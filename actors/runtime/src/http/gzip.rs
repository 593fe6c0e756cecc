//! Compresses documents for the clients that ask for it.

use std::error::Error;
use std::io::Write;

use actix_http::Response;
use actix_web::body::{BodySize, BodyStream, BoxBody, MessageBody};
use actix_web::http::header::{self, HeaderMap, HeaderValue};
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::{Stream, StreamExt, stream};

use super::output;

/// Less is not worth it.
const SMALLEST: u64 = 1024;
/// More is compressed on another thread.
const MOST_AT_ONCE: usize = 32 << 10;
const COMPRESSIBLE: [&str; 4] = ["application/json", "application/x-protobuf", "text/", "image/svg"];

pub(super) fn is_accepted(headers: &HeaderMap) -> bool {
    let codings = headers.get_all(header::ACCEPT_ENCODING).filter_map(|value| value.to_str().ok());
    codings.flat_map(|list| list.split(',')).any(|coding| {
        let (name, parameter) = coding.split_once(';').unwrap_or((coding, ""));
        let quality = parameter.split_once('=').and_then(|(_, quality)| quality.trim().parse::<f32>().ok());
        name.trim().eq_ignore_ascii_case("gzip") && quality != Some(0.0)
    })
}

/// The response with its body compressed, if that is of a type and size that gain by it.
pub(super) fn compress(mut response: Response<BoxBody>) -> Response<BoxBody> {
    let kind = response.headers().get(header::CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let gains = matches!(response.body().size(), BodySize::Stream | BodySize::Sized(SMALLEST..))
        && COMPRESSIBLE.iter().any(|start| kind.starts_with(start.as_bytes()));
    if !gains || !response.status().is_success() || response.headers().contains_key(header::CONTENT_ENCODING) {
        return response;
    }
    response.headers_mut().insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    response.headers_mut().append(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    response.map_body(|_, body| match body.try_into_bytes() {
        Ok(small) if small.len() <= MOST_AT_ONCE => {
            BoxBody::new(encoder.write_all(&small).and_then(|()| encoder.finish()).expect("a Vec takes every write"))
        }
        Ok(large) => BoxBody::new(BodyStream::new(compressed(BoxBody::new(large), encoder))),
        Err(stream) => BoxBody::new(BodyStream::new(compressed(stream, encoder))),
    })
}

fn compressed(body: BoxBody, encoder: GzEncoder<Vec<u8>>) -> impl Stream<Item = Result<Bytes, Box<dyn Error>>> {
    stream::try_unfold((output::parts(body), Some(encoder)), |(mut parts, encoder)| async move {
        let Some(mut encoder) = encoder else { return Ok(None) };
        let Some(part) = parts.next().await.transpose()? else {
            return Ok(Some((encoder.finish()?.into(), (parts, None))));
        };
        let work = tokio::task::spawn_blocking(move || {
            let _turn = output::take_turn();
            encoder.write_all(&part).map(|()| encoder)
        });
        let mut encoder = work.await??;
        Ok(Some((std::mem::take(encoder.get_mut()).into(), (parts, Some(encoder)))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gzip_must_be_named_with_a_quality_above_zero() {
        let cases = [("gzip", true), ("br, GZip ;q=0.1", true), ("gzip; q=0", false), ("identity", false), ("", false)];
        for (text, expected) in cases {
            let mut headers = HeaderMap::new();
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static(text));
            assert_eq!(is_accepted(&headers), expected, "{text}");
        }
    }
}
