//! Responses of the endpoints that serve a document.

use std::io::Write;

use actix_web::http::header;
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError, web};
use mesolith_wire::Wire;
use mesolith_wire::json::AsJson;
use serde::{Serialize, Serializer};

use super::{Form, Output, Refusal, output};
use crate::metrics::Metrics;

/// Serializes messages as an array, in a document that is not a message itself.
#[derive(Debug)]
pub struct Messages<M>(pub Vec<M>);

impl<M: Wire> Serialize for Messages<M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(AsJson))
    }
}

/// A 200 with the JSON document `body`, wrapped in a call of the function that `?jsonp=` names, if any.
pub fn json(request: &HttpRequest, body: Vec<u8>) -> HttpResponse {
    match begin(request) {
        Ok((mut response, None)) => response.body(body),
        Ok((mut response, Some(callback))) => response.body([callback.as_bytes(), b"(", &body, b")"].concat()),
        Err(refusal) => refusal.error_response(),
    }
}

/// Like [`json`], for a document that may be large: it is written on another thread, while it is sent.
pub async fn document(
    request: &HttpRequest,
    write: impl FnOnce(&mut Output) -> serde_json::Result<()> + Send + 'static,
) -> Result<HttpResponse, Refusal> {
    let (mut response, callback) = begin(request)?;
    let body = output::produce(move |out| {
        let Some(callback) = callback else { return Ok(write(out)?) };
        write!(out, "{callback}(")?;
        write(out)?;
        out.write_all(b")")
    });
    Ok(response.body(body.await?))
}

/// Like [`document`], for one that is built whole.
pub async fn render(
    request: &HttpRequest,
    write: impl FnOnce() -> serde_json::Result<Vec<u8>> + Send + 'static,
) -> Result<HttpResponse, Refusal> {
    document(request, |out| out.write_all(&write()?).map_err(serde_json::Error::io)).await
}

/// The head of a JSON document's response, and the function that it is to be wrapped in.
fn begin(request: &HttpRequest) -> Result<(HttpResponseBuilder, Option<String>), Refusal> {
    let callback = Form::of_query(request).get("jsonp").map(String::from);
    let is_identifier = |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '$' | '.');
    if let Some(name) = callback.as_ref().filter(|name| name.is_empty() || !name.chars().all(is_identifier)) {
        return Err(Refusal::bad_request(format!("jsonp is {name:?}; expected letters, digits, '_', '$' and '.'")));
    }
    let mut response = HttpResponse::Ok();
    response.content_type(if callback.is_some() { "text/javascript" } else { "application/json" });
    response.insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    Ok((response, callback))
}

/// The answer of `/metrics/snapshot`.
pub fn metrics_snapshot(request: &HttpRequest, metrics: &Metrics) -> HttpResponse {
    json(request, metrics.to_json())
}

/// The answer to Prometheus's scrape.
pub fn prometheus(metrics: &Metrics) -> HttpResponse {
    exposition(metrics.to_prometheus())
}

/// Like [`prometheus`], for many metrics: they are written on another thread.
pub async fn scrape(metrics: Metrics) -> Result<HttpResponse, Refusal> {
    web::block(move || metrics.to_prometheus()).await.map(exposition).map_err(Refusal::stopping)
}

fn exposition(text: String) -> HttpResponse {
    HttpResponse::Ok().content_type("text/plain; version=0.0.4; charset=utf-8").body(text)
}
