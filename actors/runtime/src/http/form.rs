//! The fields of a query or of a posted form.

use std::collections::BTreeMap;

use actix_web::http::Method;
use actix_web::{HttpRequest, web};

use super::{Refusal, read_body};

/// Of several fields with one name, the last counts. Bytes that are not UTF-8 are replaced.
#[derive(Debug)]
pub struct Form(BTreeMap<String, String>);

impl Form {
    /// One without fields.
    pub const EMPTY: Self = Self(BTreeMap::new());

    /// The request's query.
    pub fn of_query(request: &HttpRequest) -> Self {
        Self::parse(request.query_string())
    }

    /// The query and the body of a POST, or a 405.
    pub async fn posted(request: &HttpRequest, payload: web::Payload) -> Result<Self, Refusal> {
        Refusal::unless_method(request, &[Method::POST])?;
        let body = read_body(request, payload).await?;
        let mut form = Self::of_query(request);
        form.0.append(&mut Self::parse(String::from_utf8_lossy(&body).trim_start_matches('\u{feff}').trim()).0);
        Ok(form)
    }

    fn parse(text: &str) -> Self {
        Self(web::Query::from_query(text).map(web::Query::into_inner).unwrap_or_default())
    }

    /// The value of a field.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The value of a field, or a 400 if it is missing or empty.
    pub fn require(&self, name: &str) -> Result<&str, Refusal> {
        let missing = || Refusal::bad_request(format!("the parameter '{name}' is missing"));
        self.get(name).filter(|value| !value.is_empty()).ok_or_else(missing)
    }

    /// Whether a field that selects among things is absent, or has `value`.
    pub fn admits(&self, name: &str, value: &str) -> bool {
        self.get(name).is_none_or(|wanted| wanted == value)
    }
}
