//! The routes of the stats actor, and the admission of exports.

mod gate;
mod intake;
mod pages;
mod sniff;
#[cfg(test)]
mod tests;

use actix_web::{
    http::{
        StatusCode,
        header::{self, HeaderValue},
    },
    web,
};
use mesolith_model::ContainerId;
use mesolith_runtime::http::Refusal;

pub(crate) use self::gate::Gate;
pub use self::{
    gate::Turn,
    intake::admit_call,
    pages::{filter, prometheus},
};
use crate::{Rejection, Stats, Token};

/// Where an agent serves its statistics, and a master those of all agents.
pub const LIST_PATH: &str = "/executors/exported.json";

/// The header in which a master says how many of its agents are missing from that list.
pub const UNASKED_HEADER: &str = "mesolith-agents-unasked";

/// The path in a container's `$MESOS_EXPORT_URL`.
pub fn export_path(container: &ContainerId, token: &Token) -> String {
    format!("/executors/export/{container}/{}", token.reveal())
}

/// Adds [`LIST_PATH`] and every [`export_path`].
pub fn add_routes(routes: &mut web::ServiceConfig, stats: &Stats) {
    routes
        .app_data(web::Data::new(stats.clone()))
        .route("/executors/export/{container}/{token}", web::to(intake::post))
        .route(LIST_PATH, web::to(pages::list));
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        let refusal = |status| Self::new(status, rejection.to_string());
        match rejection {
            Rejection::UnknownSender => refusal(StatusCode::FORBIDDEN),
            Rejection::UnknownTask(_) | Rejection::Malformed(_) | Rejection::TooDeep => {
                refusal(StatusCode::BAD_REQUEST)
            }
            Rejection::TooLarge { .. } => refusal(StatusCode::PAYLOAD_TOO_LARGE),
            Rejection::TooFrequent(_) => {
                refusal(StatusCode::TOO_MANY_REQUESTS).with_header(header::RETRY_AFTER, HeaderValue::from_static("1"))
            }
            Rejection::Full(_) => refusal(StatusCode::INSUFFICIENT_STORAGE),
        }
    }
}

fn query<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, Refusal> {
    let parsed = web::Query::from_query(text).map(web::Query::into_inner);
    parsed.map_err(|fault| Refusal::bad_request(format!("{}: {fault}", mesolith_model::quoted(text))))
}

fn wrong_method(found: &actix_web::http::Method, allowed: &'static str) -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("This endpoint takes only {allowed}, not {found}"))
        .with_header(header::ALLOW, HeaderValue::from_static(allowed))
}
