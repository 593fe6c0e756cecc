//! The agent's routes. Workers decode and check here, so that the actor gets only typed input.

mod executor;
mod export;
mod files;
mod operator;
mod state;

use std::{io, net::TcpListener, sync::Arc};

use actix::Addr;
use actix_web::{HttpRequest, HttpResponse, web};
use mesolith_runtime::{
    Time,
    http::{self, Refusal, Server},
    metrics::Metrics,
};
use mesolith_stats::Stats;
use tokio::sync::oneshot;

use crate::{
    Agent, Config,
    actor::{AgentActor, Input},
};

/// Endpoints that Mesos's agent has and this one lacks.
const UNSUPPORTED: &[&str] =
    &["/containers", "/files/{rest:.*}", "/flags", "/help", "/logging/toggle", "/monitor/statistics"];

/// What the routes work with.
#[derive(Clone)]
pub(crate) struct Edge {
    pub agent: Addr<AgentActor>,
    pub hooks: mesolith_hooks::Hooks,
    pub providers: mesolith_providers::Providers,
    pub stats: Stats,
    pub config: Arc<Config>,
}

pub(crate) fn serve(listener: TcpListener, edge: Edge) -> io::Result<Server> {
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(2));
    let options = http::Options { process_name: "slave(1)", max_body: edge.config.max_request_size, workers };
    http::serve(listener, options, move |routes| {
        routes
            .app_data(web::Data::new(edge.clone()))
            .route("/api/v1/executor", web::to(executor::call))
            .route("/api/v1", web::to(operator::call))
            // pymesos posts there, which Mesos serves only because it routes by prefix.
            .route("/api/v1/operator", web::to(operator::call))
            .route("/files/read", web::to(files::read))
            .route("/state", web::to(state::page))
            .route("/metrics/snapshot", web::to(metrics_snapshot))
            .route("/metrics", web::to(prometheus));
        mesolith_stats::http::add_routes(routes, &edge.stats);
        edge.hooks.routes(routes);
        edge.providers.routes(routes);
        http::add_standard_routes(routes, UNSUPPORTED);
    })
}

impl Edge {
    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Agent, Time) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, answer) = oneshot::channel();
        self.agent.do_send(Input::Read(Box::new(move |state, now| _ = sender.send(read(state, now)))));
        answer.await.map_err(Refusal::stopping)
    }

    async fn metrics(&self) -> Result<Metrics, Refusal> {
        let provided = self.providers.snapshot().await?.total;
        let mut metrics = self.read(move |state, now| state.metrics_with(&provided, now)).await?;
        metrics.merge(self.providers.metrics().await?);
        metrics.merge(self.stats.metrics().await?);
        metrics.merge(self.hooks.metrics().await);
        metrics.add_system();
        Ok(metrics)
    }
}

async fn metrics_snapshot(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    Ok(http::metrics_snapshot(&request, &edge.metrics().await?))
}

async fn prometheus(edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    mesolith_stats::http::prometheus(&edge.stats, &edge.metrics().await?).await
}
