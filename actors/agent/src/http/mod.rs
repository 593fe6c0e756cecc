//! The agent's routes. Workers decode and check here, so that the actor gets only typed input.

mod attach;
mod containers;
mod executor;
mod export;
mod files;
pub(crate) mod libprocess;
mod listings;
mod nested;
mod operator;
mod sight;
mod state;

use std::{collections::BTreeMap, io, net::TcpListener, path::PathBuf, sync::Arc, time::UNIX_EPOCH};

use actix::Addr;
use actix_web::{
    HttpRequest, HttpResponse, guard,
    http::{Uri, header::HeaderMap},
    web,
};
use futures::future::LocalBoxFuture;
use mesolith_access::{Action, Caller, Realm};
use mesolith_runtime::{
    Time,
    http::{self, Daemon, Endpoint, Endpoints, Gate, Refusal, Sandbox, Server, Who},
    metrics::Metrics,
};
use mesolith_stats::Stats;
use tokio::sync::oneshot;

use crate::{
    Agent, Config,
    actor::{AgentActor, Input},
    state::snapshot::Snapshot,
    usage::Meter,
    watches::Watches,
};

#[rustfmt::skip]
const ENDPOINTS: &[Endpoint] = &[
    Endpoint::action("POST", "/api/v1/executor", Who::In(Realm::Executors), "The executor API.")
        .to(|| web::to(executor::call)),
    Endpoint::action("POST", "/executors/export/{container}/{token}", Who::Holder,
        "Takes a task's statistics: $MESOS_EXPORT_URL."),
    Endpoint::action("POST", mesolith_libprocess::ROUTE, Who::Holder, "A message of the v0 protocol.")
        .to(|| web::to(libprocess::receive)),
    Endpoint::action("POST", "/api/v1/resource_provider", Who::In(Realm::Providers), "The resource provider API.")
        .needs(Action::ModifyProvider),
    Endpoint::action("POST", "/api/v1", Who::WRITERS, "The operator API.").to(|| web::to(operator::call)),
    // pymesos posts there, which Mesos serves only because it routes by prefix.
    Endpoint::action("POST", "/api/v1/operator", Who::WRITERS, "The same as /api/v1.").to(|| web::to(operator::call)),

    Endpoint::page("/state", Who::READERS, "The agent's resources, frameworks, executors and tasks.")
        .to(|| web::to(state::page)),
    Endpoint::page("/containers", Who::READERS,
        "The running containers, with their use of CPU and memory. ?container_id=&show_nested=")
        .needs(Action::GetEndpoint)
        .to(|| web::to(containers::page)),
    Endpoint::page("/monitor/statistics", Who::READERS, "The same as /containers.")
        .needs(Action::GetEndpoint).to(|| web::to(containers::page)),
    Endpoint::page("/metrics", Who::READERS, "The metrics and the exported numbers, for Prometheus.")
        .needs(Action::GetEndpoint).to(|| web::to(prometheus)),
    Endpoint::page("/providers", Who::READERS, "The resource providers: connected, disconnected and removed."),
    Endpoint::page("/resource_providers", Who::READERS, "The answer to GET_RESOURCE_PROVIDERS.")
        .to(|| web::to(operator::providers_page)),
    Endpoint::page("/operations", Who::READERS, "The answer to GET_OPERATIONS.")
        .to(|| web::to(operator::operations_page)),
    Endpoint::page(mesolith_stats::http::LIST_PATH, Who::READERS, "What the executors export."),

    Endpoint::unsupported("/containerizer/debug"),
];

/// What the routes work with.
#[derive(Clone)]
pub(crate) struct Edge {
    pub agent: Addr<AgentActor>,
    pub executors: libprocess::Executors,
    pub hooks: mesolith_hooks::Hooks,
    pub providers: mesolith_providers::Providers,
    pub stats: Stats,
    pub meter: Arc<Meter>,
    pub config: Arc<Config>,
}

pub(crate) fn serve(listener: TcpListener, edge: Edge) -> io::Result<Server> {
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(2));
    let options = http::Options::new("slave(1)", edge.config.max_request_size, workers, &edge.config.gate);
    let endpoints = Endpoints::new(ENDPOINTS);
    http::serve(listener, options, move |routes| edge.mount(&endpoints, routes))
}

/// For containers in a network of their own. They reach the executors' two protocols and their export URL, and nothing
/// else.
pub(crate) fn serve_containers(listener: TcpListener, edge: Edge) -> io::Result<Server> {
    let address = listener.local_addr()?;
    let (gateway, edge) = (address.ip().to_string(), Edge { executors: edge.executors.at(address), ..edge });
    if edge.config.gate.tls.as_ref().is_some_and(|tls| !tls.is_for(&gateway)) {
        tracing::warn!("containers on a bridge dial the agent at {gateway}, and its TLS certificate is not for that");
    }
    let options = http::Options::new("slave(1)", edge.config.max_request_size, 1, &edge.config.gate);
    let endpoints = Endpoints::new(ENDPOINTS);
    http::serve(listener, options, move |routes| {
        let is_open = guard::fn_guard(|request| {
            let path = request.head().uri.path();
            path == "/api/v1/executor" || path.starts_with("/executors/export/") || path.starts_with("/mesos.")
        });
        routes.service(web::scope("").guard(is_open).configure(|routes| edge.mount(&endpoints, routes)));
    })
}

impl Edge {
    fn mount(&self, endpoints: &Endpoints, routes: &mut web::ServiceConfig) {
        endpoints.mount(routes, self.clone(), |routes| {
            mesolith_stats::http::add_routes(routes, &self.stats);
            self.hooks.routes(routes);
            self.providers.routes(routes);
        });
    }

    /// Answers a GET that the master relays. It reaches no route that changes anything.
    pub async fn page(&self, target: Uri, headers: HeaderMap, caller: Caller) -> HttpResponse {
        Endpoints::get(|routes| self.mount(&Endpoints::new(ENDPOINTS).pages(), routes), target, headers, caller).await
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Agent, Time) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, answer) = oneshot::channel();
        self.agent.do_send(Input::Read(Box::new(move |state, now| _ = sender.send(read(state, now)))));
        answer.await.map_err(Refusal::stopping)
    }

    async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Agent, &mut Watches, Time) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, answer) = oneshot::channel();
        self.agent.do_send(Input::Change(Box::new(|state, watches, now| _ = sender.send(change(state, watches, now)))));
        answer.await.map_err(Refusal::stopping)
    }

    async fn snapshot(&self, reader: &Caller) -> Result<Snapshot, Refusal> {
        let mut snapshot = self.read(|state, _| state.snapshot()).await?;
        sight::narrow(&mut snapshot, reader);
        Ok(snapshot)
    }

    async fn provided(&self, reader: &Caller) -> Result<mesolith_providers::Snapshot, Refusal> {
        let mut snapshot = self.providers.snapshot().await?;
        sight::narrow_providers(&mut snapshot, reader);
        Ok(snapshot)
    }
}

impl Daemon for Edge {
    fn kind(&self) -> &'static str {
        "agent"
    }

    fn flags(&self) -> &BTreeMap<String, String> {
        &self.config.flags
    }

    fn gate(&self) -> &Gate {
        &self.config.gate
    }

    fn metrics(&self) -> LocalBoxFuture<'_, Result<Metrics, Refusal>> {
        Box::pin(async {
            let provided = self.providers.snapshot().await?.total;
            let mut metrics = self.read(move |state, now| state.metrics_with(&provided, now)).await?;
            metrics.merge(self.providers.metrics().await?);
            metrics.merge(self.stats.metrics().await?);
            metrics.merge(self.hooks.metrics().await);
            let fetcher = &self.config.containers.fetcher;
            metrics.gauge("containerizer/fetcher/cache_size_total_bytes", fetcher.cache_size as f64);
            metrics.gauge("containerizer/fetcher/cache_size_used_bytes", fetcher.cache_used() as f64);
            metrics.add_system();
            Ok(metrics)
        })
    }

    fn admit_token(&self, token: &str) -> Option<Caller> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        self.config.jwt_secret_key.as_ref()?.verify(token, now).map(Caller::of_executor)
    }

    fn sandbox<'a>(
        &'a self,
        path: &'a str,
        caller: &'a Caller,
    ) -> LocalBoxFuture<'a, Result<Option<Sandbox>, Refusal>> {
        Box::pin(files::find(path, caller, self))
    }

    fn sandboxes<'a>(&'a self, caller: &'a Caller) -> LocalBoxFuture<'a, Result<BTreeMap<String, PathBuf>, Refusal>> {
        Box::pin(async {
            let (snapshot, caller) = (self.read(|state, _| state.snapshot()).await?, caller.clone());
            web::block(move || files::attached(&snapshot, &caller)).await.map_err(Refusal::stopping)
        })
    }
}

async fn prometheus(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    mesolith_stats::http::prometheus(&edge.stats, &edge.metrics().await?, http::caller(&request)).await
}
