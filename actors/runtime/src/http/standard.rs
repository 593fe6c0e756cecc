//! The routes that master and agent have alike.

use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use mesolith_model::{MESOLITH_VERSION, MESOS_VERSION};

use super::{Refusal, json};

/// Adds `/health` and `/version`, and answers 501 on the paths of those Mesos endpoints that the daemon lacks.
pub fn add_standard_routes(routes: &mut web::ServiceConfig, unsupported: &[&str]) {
    routes.route("/health", web::to(HttpResponse::Ok)).route("/version", web::to(version));
    for path in unsupported {
        routes.route(path, web::to(refuse));
    }
}

async fn version(request: HttpRequest) -> HttpResponse {
    let versions = serde_json::json!({"version": MESOS_VERSION, "mesolith_version": MESOLITH_VERSION});
    json(&request, versions.to_string().into_bytes())
}

async fn refuse(request: HttpRequest) -> HttpResponse {
    Refusal::not_supported(format!("the endpoint {}", request.path())).error_response()
}
