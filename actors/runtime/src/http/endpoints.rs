//! The table of a daemon's routes. A path that it lacks is not served, so `/help` is complete.

use std::fmt::Write;
use std::sync::Arc;

use actix_service::{IntoServiceFactory, Service, ServiceFactory};
use actix_web::dev::AppConfig;
use actix_web::http::Uri;
use actix_web::http::header::HeaderMap;
use actix_web::web::{self, ServiceConfig};
use actix_web::{App, HttpMessage, HttpRequest, HttpResponse, ResponseError, Route, guard};
use futures::TryFutureExt;
use futures::future::{Either, ok};
use mesolith_access::{Action, Caller};
use serde_json::{Value, json};

use super::{Daemon, Form, Refusal, Who, browsers, gate, server, standard};

/// One row of the table. In its path, `{name}` stands for the rest of a segment, and `{name:.*}` for all that follows.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    methods: &'static str,
    path: &'static str,
    who: Who,
    needs: Option<Action>,
    summary: &'static str,
    is_page: bool,
    /// Absent if another crate mounts the route.
    handler: Option<fn() -> Route>,
}

impl Endpoint {
    /// A route that changes nothing. With a handler, it also answers with `.json` behind its path.
    pub const fn page(path: &'static str, who: Who, summary: &'static str) -> Self {
        Self { is_page: true, ..Self::action("GET", path, who, summary) }
    }

    /// Any other route. Its handler checks the method.
    pub const fn action(methods: &'static str, path: &'static str, who: Who, summary: &'static str) -> Self {
        Self { methods, path, who, needs: None, summary, is_page: false, handler: None }
    }

    /// An endpoint of Mesos that answers 501.
    pub const fn unsupported(path: &'static str) -> Self {
        Self::action("GET", path, Who::Anyone, "Not supported.").to(|| web::to(standard::refuse))
    }

    /// Gives it its handler.
    pub const fn to(self, handler: fn() -> Route) -> Self {
        Self { handler: Some(handler), ..self }
    }

    /// Closes all of it to those who may not do `action`. The object of `get_endpoints` is its path.
    pub const fn needs(self, action: Action) -> Self {
        Self { needs: Some(action), ..self }
    }

    /// Its path, or the pattern of its paths.
    pub const fn path(&self) -> &'static str {
        self.path
    }

    fn has_json_name(&self) -> bool {
        self.is_page && self.handler.is_some() && !self.path.ends_with(".json")
    }

    fn matches(&self, path: &str) -> bool {
        let mut segments = path.strip_suffix(".json").filter(|_| self.has_json_name()).unwrap_or(path).split('/');
        for pattern in self.path.split('/') {
            match segments.next() {
                Some(_) if pattern.ends_with(":.*}") => return true,
                Some(segment) if segment == pattern => {}
                Some(segment) if pattern.split_once('{').is_some_and(|(start, _)| segment.starts_with(start)) => {}
                _ => return false,
            }
        }
        segments.next().is_none()
    }

    fn mount(&self, routes: &mut ServiceConfig) {
        let Some(handler) = self.handler else { return };
        routes.route(self.path, handler());
        if self.has_json_name() {
            routes.route(&format!("{}.json", self.path), handler());
        }
    }
}

/// All routes of a daemon.
#[derive(Clone, Debug)]
pub struct Endpoints(Arc<[Endpoint]>);

impl Endpoints {
    /// A daemon's `own` routes, the busiest first, and those that master and agent share.
    pub fn new(own: &[Endpoint]) -> Self {
        // A pattern costs a regex for every request that gets past it, so those come last.
        let mut rows: Vec<_> = own.iter().chain(standard::SHARED).copied().collect();
        rows.sort_by_key(|own| own.path.contains('{'));
        Self(rows.into())
    }

    /// Answers a request that must not reach its route. `path` is the one that the router goes by.
    fn turn_away(&self, request: &HttpRequest, path: &str, daemon: &dyn Daemon) -> Option<HttpResponse> {
        let Some(row) = self.0.iter().find(|own| own.matches(path)) else {
            return Some(Refusal::bad_request("the path has a needless escape").error_response());
        };
        if let Some(answer) = daemon.gate().browsers.preflight(request) {
            return Some(answer);
        }
        gate::admit(request, (row.path, row.who, row.needs), daemon).err().map(|refusal| refusal.error_response())
    }

    /// Only the routes that change nothing.
    pub fn pages(&self) -> Self {
        Self(self.0.iter().filter(|endpoint| endpoint.is_page).copied().collect())
    }

    /// Mounts the routes. Handlers find `daemon` in their `web::Data`, and `others` mounts the rows without one.
    pub fn mount<D: Daemon + 'static>(
        &self,
        routes: &mut ServiceConfig,
        daemon: D,
        others: impl FnOnce(&mut ServiceConfig),
    ) {
        let (table, daemon) = (self.clone(), Arc::new(daemon));
        let is_listed =
            guard::fn_guard(move |request| table.0.iter().any(|own| own.matches(request.head().uri.path())));
        let scope = web::scope("").guard(is_listed).configure(|routes| {
            routes.app_data(web::Data::new(self.clone())).app_data(web::Data::from(daemon.clone()));
            routes.app_data(web::Data::<dyn Daemon>::from(daemon.clone() as Arc<dyn Daemon>));
            let (patterns, plain): (Vec<&Endpoint>, _) = self.0.iter().partition(|own| own.path.contains('{'));
            plain.iter().for_each(|endpoint| endpoint.mount(routes));
            others(routes);
            patterns.iter().for_each(|endpoint| endpoint.mount(routes));
        });
        let table = self.clone();
        routes.service(scope.wrap_fn(move |request, route| {
            let origin = daemon.gate().browsers.trusted(request.headers()).cloned();
            let answer = match table.turn_away(request.request(), request.match_info().as_str(), &*daemon) {
                Some(answer) => Either::Left(ok(request.into_response(answer))),
                None => Either::Right(route.call(request)),
            };
            answer.map_ok(|mut answer| {
                origin.into_iter().for_each(|origin| browsers::share(answer.headers_mut(), origin));
                answer
            })
        }));
    }

    /// What `routes` answer to a GET that comes through no socket, from a `caller` who is authenticated already.
    pub async fn get(
        routes: impl FnOnce(&mut ServiceConfig),
        target: Uri,
        headers: HeaderMap,
        caller: Caller,
    ) -> HttpResponse {
        let app = App::new().default_service(web::to(server::not_found)).configure(routes);
        let mut request = actix_http::Request::new();
        (request.head_mut().uri, request.head_mut().headers) = (target, headers);
        request.extensions_mut().insert(gate::Vouched(caller));
        match app.into_factory().new_service(AppConfig::default()).await {
            Ok(service) => service.call(request).await.map_or_else(|fault| fault.error_response(), Into::into),
            Err(()) => Refusal::stopping(()).error_response(),
        }
    }
}

pub(super) async fn help(request: HttpRequest, table: web::Data<Endpoints>) -> HttpResponse {
    let mut rows: Vec<_> =
        table.0.iter().map(|own| (own.path.replace(":.*", ""), own.methods, own.who.name(), own.summary)).collect();
    rows.sort_unstable();
    if request.path().ends_with(".json") || Form::of_query(&request).get("format") == Some("json") {
        let routes = rows.iter().map(|(path, methods, who, summary)| {
            json!({"path": path, "methods": Value::from_iter(methods.split(", ")), "who": who, "summary": summary})
        });
        return super::json(&request, json!({"routes": Value::from_iter(routes)}).to_string().into_bytes());
    }
    let (width, mut text) = (rows.iter().map(|row| row.0.len()).max().unwrap_or_default(), String::new());
    for (path, methods, who, summary) in rows {
        _ = writeln!(text, "{path:width$}  {methods:9}  {who:10}  {summary}");
    }
    HttpResponse::Ok().content_type("text/plain; charset=utf-8").body(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_matches_whole_segments_and_a_page_its_json_name() {
        let page = Endpoint::page("/a/b", Who::Anyone, "").to(|| web::to(HttpResponse::Ok));
        let pattern = Endpoint::action("GET", "/a/{id}/{rest:.*}", Who::Anyone, "");
        let cases = [
            (page, ["/a/b", "/a/b.json"], ["/a", "/a/bc", "/a/b/c"]),
            (pattern, ["/a/1/x", "/a/1/x/y"], ["/a/1", "/b/1/x", "/"]),
            (Endpoint::page("/", Who::Anyone, ""), ["/", "/"], ["/.json", "/a", "*"]),
        ];
        for (endpoint, matching, others) in cases {
            assert!(matching.iter().all(|path| endpoint.matches(path)), "{endpoint:?}");
            assert!(!others.iter().any(|path| endpoint.matches(path)), "{endpoint:?}");
        }
    }
}
