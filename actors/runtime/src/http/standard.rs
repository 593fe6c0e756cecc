//! The routes that master and agent have alike.

use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::Duration;

use actix_web::http::header::HttpDate;
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use mesolith_access::{Action, Caller};
use mesolith_model::units::parse_duration;
use mesolith_model::{MESOLITH_VERSION, MESOS_VERSION, quoted};
use mesolith_wire::v1::VersionInfo;
use serde_json::{Value, json};

use super::{Daemon, Endpoint, Form, Refusal, Who, attached, endpoints, files};
use crate::logging;

#[rustfmt::skip]
pub(super) const SHARED: &[Endpoint] = &[
    Endpoint::page("/health", Who::Anyone, "200 while the daemon serves.").to(|| web::to(HttpResponse::Ok)),
    Endpoint::page("/version", Who::Anyone, "The versions of the Mesos API and of Mesolith.")
        .to(|| web::to(version_page)),
    Endpoint::page("/help", Who::Anyone, "This list. ?format=json").to(|| web::to(endpoints::help)),
    Endpoint::page("/flags", Who::READERS, "The value of every flag.").needs(Action::ViewFlags).to(|| web::to(flags)),
    Endpoint::page("/metrics/snapshot", Who::READERS, "The metrics, under Mesos's names.")
        .needs(Action::GetEndpoint).to(|| web::to(metrics)),
    Endpoint::page("/files/browse", Who::READERS, "The entries of a folder. ?path=").to(|| web::to(files::browse)),
    Endpoint::page("/files/read", Who::READERS, "A piece of a file. ?path=&offset=&length=&encoding=base64")
        .to(|| web::to(files::read)),
    Endpoint::page("/files/download", Who::READERS, "A whole file. ?path=").to(|| web::to(files::download)),
    Endpoint::page("/files/debug", Who::READERS, "The paths that /files serves.")
        .needs(Action::GetEndpoint).to(|| web::to(files::debug)),
    Endpoint::page("/hooks", Who::READERS, "The hooks, their calls and their failures.").needs(Action::ViewFlags),
    Endpoint::action("GET, POST", "/logging/toggle", Who::WRITERS,
        "Tells or raises the log's verbosity. ?level=1&duration=5mins")
        .needs(Action::GetEndpoint)
        .to(|| web::to(toggle)),
    Endpoint::unsupported("/__processes__"),
    Endpoint::unsupported("/memory-profiler/{action}"),
    Endpoint::unsupported("/profiler/{action}"),
    Endpoint::unsupported("/system/stats.json"),
];

/// Adds `/health` and `/version`, and answers 501 on the paths of those Mesos endpoints that the daemon lacks.
pub fn add_standard_routes(routes: &mut web::ServiceConfig, unsupported: &[&str]) {
    routes.route("/health", web::to(HttpResponse::Ok)).route("/version", web::to(version_page));
    for path in unsupported {
        routes.route(path, web::to(refuse));
    }
}

/// The keys of `/version`, with which `/state` begins too.
pub fn version() -> Value {
    let VersionInfo { version, build_date, build_time, build_user, .. } = &*VERSION;
    json!({
        "version": version,
        "mesolith_version": MESOLITH_VERSION,
        "build_date": build_date,
        "build_time": build_time,
        "build_user": build_user,
    })
}

/// The binary holds no date, so that builds can be reproduced. The time and owner of its file stand in.
pub(super) static VERSION: LazyLock<VersionInfo> = LazyLock::new(|| {
    let file = std::fs::metadata("/proc/self/exe").ok().filter(|file| (0..1 << 37).contains(&file.mtime()));
    VersionInfo {
        version: MESOS_VERSION.into(),
        build_date: file.as_ref().and_then(|file| Some(HttpDate::from(file.modified().ok()?).to_string())),
        build_time: file.as_ref().map(|file| file.mtime() as f64),
        build_user: file.map(|file| attached::user_name(file.uid())),
        ..VersionInfo::default()
    }
});

async fn version_page(request: HttpRequest) -> Result<HttpResponse, Refusal> {
    super::document(&request, |out| serde_json::to_writer(out, &version())).await
}

async fn flags(request: HttpRequest, daemon: web::Data<dyn Daemon>) -> HttpResponse {
    super::json(&request, json!({"flags": daemon.flags()}).to_string().into_bytes())
}

async fn metrics(request: HttpRequest, daemon: web::Data<dyn Daemon>) -> Result<HttpResponse, Refusal> {
    let metrics = daemon.metrics_for(super::caller(&request)).await?;
    super::render(&request, move || Ok(metrics.to_json())).await
}

async fn toggle(request: HttpRequest, daemon: web::Data<dyn Daemon>) -> Result<HttpResponse, Refusal> {
    let query = Form::of_query(&request);
    if query.get("level").or(query.get("duration")).is_some() {
        let log = |refusal: &_| super::gate::log(&request, super::caller(&request).principal(), refusal);
        daemon.gate().browsers.admit_strictly(&request).inspect_err(log)?;
        let (level, duration) = (query.require("level")?, query.require("duration")?);
        let refuse = |_| Refusal::bad_request(format!("level is {}; expected 0 or more", quoted(level)));
        let duration = parse_duration(duration).map_err(|fault| Refusal::bad_request(fault.within("duration").0))?;
        set_verbosity(&super::caller(&request), level.parse().map_err(refuse)?, duration)?;
    }
    Ok(HttpResponse::Ok().content_type("text/plain; charset=utf-8").body(format!("{}\n", logging::verbosity())))
}

pub(super) fn set_verbosity(caller: &Caller, level: u32, duration: Duration) -> Result<(), Refusal> {
    caller.check(Action::SetLogLevel, None)?;
    tracing::info!(principal = caller.principal(), level, ?duration, "the log's verbosity is changed");
    logging::set_verbosity(level, duration);
    Ok(())
}

pub(super) async fn refuse(request: HttpRequest) -> HttpResponse {
    Refusal::not_supported(format!("the endpoint {}", request.path())).error_response()
}
