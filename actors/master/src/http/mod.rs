//! The master's routes. Workers decode and check here, so that the actor gets only typed input.

mod channel;
mod explain;
mod exported;
mod link;
mod operator;
mod policy;
mod reservations;
mod roles;
mod scheduler;
mod state;

use std::{io, net::TcpListener, sync::Arc};

use actix::Addr;
use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_allocator::{AllocatorActor, Measure};
use mesolith_runtime::{
    Time,
    http::{self, Refusal, Server},
    metrics::Metrics,
};
use tokio::sync::oneshot;

use crate::{
    Config, Master,
    actor::{Input, MasterActor},
};

/// Endpoints that Mesos's master has and this one lacks.
const UNSUPPORTED: &[&str] = &[
    "/files/{rest:.*}",
    "/flags",
    "/frameworks",
    "/help",
    "/logging/toggle",
    "/machine/{rest:.*}",
    "/maintenance/{rest:.*}",
    "/redirect",
    "/slaves",
    "/state-summary",
    "/tasks",
    "/teardown",
];

/// What the routes work with.
#[derive(Clone)]
pub(crate) struct Edge {
    pub master: Addr<MasterActor>,
    pub allocator: Addr<AllocatorActor>,
    pub hooks: mesolith_hooks::Hooks,
    pub tickets: channel::Tickets,
    pub config: Arc<Config>,
}

pub(crate) fn serve(listener: TcpListener, edge: Edge) -> io::Result<Server> {
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    let options = http::Options { process_name: "master", max_body: edge.config.max_request_size, workers };
    http::serve(listener, options, move |routes| {
        routes
            .app_data(web::Data::new(edge.clone()))
            .route("/api/v1/scheduler", web::to(scheduler::call))
            .route("/api/v1", web::to(operator::call))
            // pymesos posts there, which Mesos serves only because it routes by prefix.
            .route("/api/v1/operator", web::to(operator::call))
            .route(mesolith_model::link::PATH, web::to(link::open))
            .route(channel::ROUTE, web::to(channel::accept))
            .route(mesolith_stats::http::LIST_PATH, web::to(exported::page))
            .route("/state", web::to(state::page))
            .route("/roles", web::to(roles::page))
            .route("/weights", web::to(policy::weights))
            .route("/quota", web::to(policy::quota))
            .route("/quota/{role:.*}", web::to(policy::quota_of_role))
            .route("/explain", web::to(explain::page))
            .route("/metrics/snapshot", web::to(metrics_snapshot))
            .route("/metrics", web::to(prometheus));
        reservations::add_routes(routes);
        edge.hooks.routes(routes);
        http::add_standard_routes(routes, UNSUPPORTED);
    })
}

impl Edge {
    async fn read<T: Send + 'static>(&self, read: fn(&Master, Time) -> T) -> Result<T, Refusal> {
        let (sender, answer) = oneshot::channel();
        self.master.do_send(Input::Read(Box::new(move |state, now| _ = sender.send(read(state, now)))));
        answer.await.map_err(Refusal::stopping)
    }

    async fn metrics(&self) -> Result<Metrics, Refusal> {
        let mut metrics = self.read(Master::metrics).await?;
        metrics.merge(self.allocator.send(Measure).await.map_err(Refusal::stopping)?);
        metrics.merge(self.hooks.metrics().await);
        metrics.add_system();
        Ok(metrics)
    }
}

async fn metrics_snapshot(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    Ok(http::metrics_snapshot(&request, &edge.metrics().await?))
}

async fn prometheus(edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    Ok(http::prometheus(&edge.metrics().await?))
}
