//! The routes of a master that does not lead.

use std::{collections::BTreeMap, io, net::TcpListener, sync::Arc};

use actix_web::{
    HttpRequest, HttpResponse, ResponseError,
    http::{
        StatusCode,
        header::{self, HeaderValue},
    },
    web,
};
use futures::future::LocalBoxFuture;
use mesolith_libprocess::schedulers::Fault;
use mesolith_runtime::{
    Clock, Time,
    http::{self, Daemon, Endpoint, Endpoints, Gate, Refusal, Server},
    metrics::Metrics,
};
use tokio::sync::watch;
use uuid::Uuid;

use crate::{Config, Master, http::ENDPOINTS};

/// The leader's row, so that the same callers get through. The routes that all daemons share are its own.
fn stand_in(row: &Endpoint) -> Endpoint {
    row.to(if row.path() == "/metrics" { || web::to(prometheus) } else { || web::to(redirect) })
}

/// Where requests go: the leader's `host:port`, or why there is none.
pub(super) type Directions = Result<String, String>;

#[derive(Clone)]
pub(super) struct Standby {
    pub config: Arc<Config>,
    pub clock: Clock,
    pub started: Time,
    pub directions: watch::Sender<Directions>,
}

impl Standby {
    pub fn serve(&self, listener: TcpListener) -> io::Result<Server> {
        let options = http::Options::new("master", self.config.max_request_size, 1, &self.config.gate);
        let (standby, endpoints) = (self.clone(), Endpoints::new(&Vec::from_iter(ENDPOINTS.iter().map(stand_in))));
        http::serve(listener, options, move |routes| {
            endpoints.mount(routes, standby.clone(), |routes| _ = routes.route("/hooks", web::to(redirect)));
        })
    }
}

impl Daemon for Standby {
    fn kind(&self) -> &'static str {
        "master"
    }

    fn flags(&self) -> &BTreeMap<String, String> {
        &self.config.flags
    }

    fn gate(&self) -> &Gate {
        &self.config.gate
    }

    /// A leader's names, so that dashboards find them, with the values of an empty cluster.
    fn metrics(&self) -> LocalBoxFuture<'_, Result<Metrics, Refusal>> {
        let mut metrics = Master::new(self.config.clone(), Uuid::nil(), self.started).metrics(self.clock.now());
        metrics.gauge("master/elected", 0.0);
        metrics.counter("master/messages_authenticate", 0.0);
        metrics.add_system();
        Box::pin(async { Ok(metrics) })
    }
}

async fn redirect(request: HttpRequest, standby: web::Data<Standby>) -> HttpResponse {
    // A driver that followed a redirect would ignore the leader's answers, and this master may be about to lead.
    if mesolith_libprocess::is_message(&request) {
        let cause = match &*standby.directions.borrow() {
            Ok(leader) => format!("the leading master is {leader}; give the scheduler the masters' zk:// URL"),
            Err(cause) => format!("no master leads: {cause}"),
        };
        return crate::http::libprocess::answer(&request, Err(Fault::Dropped(cause)));
    }
    let rest = match request.path() {
        "/redirect" => "",
        _ => request.uri().path_and_query().map_or("", |own| own.as_str()),
    };
    let refusal = match &*standby.directions.borrow() {
        Ok(leader) => match HeaderValue::try_from(format!("//{leader}{rest}")) {
            Ok(location) => Refusal::new(StatusCode::TEMPORARY_REDIRECT, format!("The leading master is {leader}"))
                .with_header(header::LOCATION, location),
            Err(_) => Refusal::bad_request("the path cannot be sent on to the leading master"),
        },
        Err(cause) => Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("No master leads: {cause}"))
            .with_header(header::RETRY_AFTER, HeaderValue::from_static("1")),
    };
    refusal.error_response()
}

async fn prometheus(standby: web::Data<Standby>) -> Result<HttpResponse, Refusal> {
    Ok(http::prometheus(&standby.metrics().await?))
}
