//! The web UI: the files of this crate's `ui/` folder, built into the binary.

mod usage;

use std::hash::{DefaultHasher, Hash, Hasher};

use actix_web::{
    HttpRequest, HttpResponse,
    http::{Method, StatusCode, header},
    web,
};
use mesolith_model::quoted;
use mesolith_runtime::http::Refusal;

use super::Edge;

/// Only the master's own files load, nothing inline runs, and no script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($folder:literal: $($name:literal)*;)*) => {
        &[$($((concat!($folder, $name), include_str!(concat!("../../ui/", $folder, $name))),)*)*]
    };
}

const FILES: &[(&str, &str)] = files! {
    "": "app.js" "icon.svg" "theme.js";
    "css/": "base.css" "data.css" "parts.css" "shell.css";
    "core/": "cluster.js" "dom.js" "format.js" "frame.js" "http.js" "recordio.js" "resources.js" "router.js"
        "select.js" "stream.js" "sums.js" "tail.js";
    "parts/": "chart.js" "daemon.js" "dialog.js" "explanation.js" "files.js" "icons.js" "keyboard.js" "layout.js"
        "meter.js" "shell.js" "statistics.js" "table.js" "usage.js" "values.js";
    "views/": "agent.js" "agents.js" "executor.js" "executors.js" "framework.js" "frameworks.js" "hooks.js"
        "maintenance.js" "master.js" "overview.js" "providers.js" "reservations.js" "role.js" "roles.js" "task.js"
        "tasks.js";
};

/// What the workers of one server share.
#[derive(Clone, Default)]
pub(super) struct Ui(usage::History);

impl Ui {
    /// Adds `/` and what is beneath `/ui`, and starts to record the use of resources.
    pub fn add_routes(&self, routes: &mut web::ServiceConfig, edge: &Edge) {
        self.0.record(edge);
        routes
            .app_data(web::Data::new(self.0.clone()))
            .route("/", web::to(index))
            .route("/ui", web::to(async || HttpResponse::SeeOther().insert_header((header::LOCATION, "/")).finish()))
            .route("/ui/usage.json", web::to(usage::page))
            .route("/ui/{name:.*}", web::to(file));
    }
}

async fn index(request: HttpRequest) -> Result<HttpResponse, Refusal> {
    serve(&request, "text/html", include_str!("../../ui/index.html"))
}

async fn file(request: HttpRequest, name: web::Path<String>) -> Result<HttpResponse, Refusal> {
    let absent = || Refusal::new(StatusCode::NOT_FOUND, format!("the web UI has no file {}", quoted(&name)));
    let (_, text) = FILES.iter().find(|(own, _)| *own == *name).ok_or_else(absent)?;
    let kind = match name.rsplit('.').next() {
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript",
    };
    serve(&request, kind, text)
}

/// Browsers ask again at each load, so that they never mix the modules of two versions.
fn serve(request: &HttpRequest, kind: &str, text: &'static str) -> Result<HttpResponse, Refusal> {
    Refusal::unless_method(request, &[Method::GET, Method::HEAD])?;
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let tag = format!("W/\"{:x}\"", hasher.finish());
    let is_known = request.headers().get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let mut response = if is_known { HttpResponse::NotModified() } else { HttpResponse::Ok() };
    response
        .content_type(format!("{kind}; charset=utf-8"))
        .insert_header((header::ETAG, tag))
        .insert_header((header::CACHE_CONTROL, "no-cache"))
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    Ok(if is_known { response.finish() } else { response.body(text) })
}
