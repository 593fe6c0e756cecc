//! An error response that says why.

use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use mesolith_model::CallError;

use super::exchange::SERVER;

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// A status and its reason, sent as plain text that browsers will not take for anything else.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Refusal {
    status: StatusCode,
    pub(super) reason: String,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Refusal {
    /// A refusal with any status.
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), headers: Vec::new() }
    }

    /// A 400.
    pub fn bad_request(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    /// A 501 that says "`what` is not supported".
    pub fn not_supported(what: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::NOT_IMPLEMENTED, format!("{what} is not supported"))
    }

    /// A 503, for the error of a channel whose actor has stopped.
    pub fn stopping<E>(_: E) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the daemon is stopping")
    }

    /// A 405, unless the request has one of the `allowed` methods.
    pub fn unless_method(request: &HttpRequest, allowed: &[Method]) -> Result<(), Self> {
        if allowed.contains(request.method()) {
            return Ok(());
        }
        let names = allowed.iter().map(Method::as_str).collect::<Vec<_>>().join(", ");
        let refusal = Self::new(
            StatusCode::METHOD_NOT_ALLOWED,
            format!("{} takes only {names}, not {}", request.path(), request.method()),
        );
        Err(refusal.with_header(header::ALLOW, HeaderValue::try_from(names).expect("the names of methods are ASCII")))
    }

    /// Adds a header, such as `Allow` or `Location`.
    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    /// The bytes that end a connection whose request never reached actix's routes.
    pub(super) fn to_last_response(&self) -> String {
        let Self { status, reason, .. } = self;
        format!(
            "HTTP/1.1 {status}\r\nConnection: close\r\nServer: {SERVER}\r\nContent-Type: {PLAIN_TEXT}\r\n\
             X-Content-Type-Options: nosniff\r\nContent-Length: {}\r\n\r\n{reason}",
            reason.len()
        )
    }
}

impl From<CallError> for Refusal {
    fn from(fault: CallError) -> Self {
        let status = match fault {
            CallError::Invalid(_) => StatusCode::BAD_REQUEST,
            CallError::NotSubscribed(_) | CallError::Forbidden(_) => StatusCode::FORBIDDEN,
            CallError::Conflict(_) => StatusCode::CONFLICT,
            CallError::Unsupported(_) => StatusCode::NOT_IMPLEMENTED,
            CallError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, fault.to_string())
    }
}

impl From<mesolith_access::Denied> for Refusal {
    fn from(denied: mesolith_access::Denied) -> Self {
        Self::new(StatusCode::FORBIDDEN, denied.0)
    }
}

impl ResponseError for Refusal {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        response.insert_header((header::CONTENT_TYPE, HeaderValue::from_static(PLAIN_TEXT)));
        response.insert_header((header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")));
        for header in &self.headers {
            response.append_header(header.clone());
        }
        response.body(self.reason.clone())
    }
}
