//! Responses of the endpoints that serve a document.

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};

use super::Refusal;
use crate::metrics::Metrics;

/// A 200 with the JSON document `body`, wrapped in a call of the function that `?jsonp=` names, if any.
pub fn json(request: &HttpRequest, body: Vec<u8>) -> HttpResponse {
    let query = web::Query::<Vec<(String, String)>>::from_query(request.query_string());
    let callback = query.iter().flat_map(|query| query.iter()).find(|(key, _)| key == "jsonp");
    let is_identifier = |character: char| character.is_ascii_alphanumeric() || matches!(character, '_' | '$' | '.');
    match callback {
        None => HttpResponse::Ok().content_type("application/json").body(body),
        Some((_, name)) if !name.is_empty() && name.chars().all(is_identifier) => HttpResponse::Ok()
            .content_type("text/javascript")
            .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
            .body([name.as_bytes(), b"(", &body, b")"].concat()),
        Some((_, name)) => {
            Refusal::bad_request(format!("jsonp is {name:?}; expected letters, digits, '_', '$' and '.'"))
                .error_response()
        }
    }
}

/// Like [`json`], for a large document: it is written on another thread, so that the worker's other calls go on.
pub async fn render(
    request: &HttpRequest,
    write: impl FnOnce() -> serde_json::Result<Vec<u8>> + Send + 'static,
) -> Result<HttpResponse, Refusal> {
    match web::block(write).await.map_err(Refusal::stopping)? {
        Ok(body) => Ok(json(request, body)),
        Err(fault) => Err(Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot write the page: {fault}"))),
    }
}

/// The answer of `/metrics/snapshot`.
pub fn metrics_snapshot(request: &HttpRequest, metrics: &Metrics) -> HttpResponse {
    json(request, metrics.to_json())
}

/// The answer to Prometheus's scrape.
pub fn prometheus(metrics: &Metrics) -> HttpResponse {
    HttpResponse::Ok().content_type("text/plain; version=0.0.4; charset=utf-8").body(metrics.to_prometheus())
}
