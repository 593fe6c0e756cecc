//! Starts and stops the server.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_http::{HttpService, KeepAlive};
use actix_server::ServerHandle;
use actix_service::{
    IntoServiceFactory, Service, ServiceFactory, apply_fn_factory, fn_factory, fn_service, map_config,
};
use actix_web::dev::AppConfig;
use actix_web::http::StatusCode;
use actix_web::web::{self, ServiceConfig};
use actix_web::{App, HttpRequest, HttpResponse};
use futures::FutureExt;
use tokio::net::TcpStream;

use super::connection::Connection;
use super::exchange::exchange;
use super::peers::Peers;
use super::{Gate, PeerBounds, Refusal, entrance};
use crate::tcp;

/// How a server runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// The name under which every path is served too: `master` or `slave(1)`.
    pub process_name: &'static str,
    /// The largest request body, in bytes.
    pub max_body: usize,
    /// The number of threads; at least one is started.
    pub workers: usize,
    /// The certificates, if it speaks TLS.
    pub tls: Option<mesolith_tls::Server>,
    /// What one address may hold.
    pub bounds: PeerBounds,
}

impl Options {
    /// Those of a daemon behind `gate`.
    pub fn new(process_name: &'static str, max_body: usize, workers: usize, gate: &Gate) -> Self {
        Self { process_name, max_body, workers, tls: gate.tls.clone(), bounds: PeerBounds::default() }
    }
}

/// A running server. Dropping this leaves it running until its actix system stops.
#[derive(Debug)]
pub struct Server {
    handle: ServerHandle,
}

impl Server {
    /// Stops listening and drops all connections, without waiting for replies or streams to end.
    pub async fn stop(self) {
        self.handle.stop(false).await;
    }
}

/// Serves `routes` on `listener`, starting at once. Must be called inside an actix system.
pub fn serve(
    listener: TcpListener,
    options: Options,
    routes: impl Fn(&mut ServiceConfig) + Send + Clone + 'static,
) -> io::Result<Server> {
    // After a failover all agents connect at once. The kernel caps this at `net.core.somaxconn`.
    socket2::SockRef::from(&listener).listen(i32::from(u16::MAX))?;
    let peers = Peers::new(options.bounds);
    let mut server = actix_server::Server::build()
        .workers(options.workers.clamp(1, 512))
        .max_concurrent_connections(1 << 30)
        .worker_max_blocking_threads(2 * super::output::MOST_LARGE)
        .disable_signals()
        .listen(options.process_name, listener, move || worker(options.clone(), peers.clone(), routes.clone()))?
        .run();
    let handle = server.handle();
    // The first poll starts the threads, and ends the future only if that fails.
    match (&mut server).now_or_never() {
        Some(result) => result?,
        None => drop(actix::spawn(server)),
    }
    Ok(Server { handle })
}

/// What one thread does with each connection.
fn worker(
    Options { process_name, max_body, tls, .. }: Options,
    peers: Arc<Peers>,
    routes: impl Fn(&mut ServiceConfig) + 'static,
) -> impl ServiceFactory<TcpStream, Config = (), Response = (), Error = (), InitError = ()> {
    let app = App::new().default_service(web::to(not_found)).configure(routes);
    let app = map_config(app.into_factory(), |()| AppConfig::default());
    let app = apply_fn_factory(app, move |request, app| exchange(request, process_name, app));
    let http = HttpService::build()
        .keep_alive(KeepAlive::Os)
        .client_request_timeout(Duration::ZERO)
        .client_disconnect_timeout(Duration::ZERO)
        .h1_allow_half_closed(false)
        .on_connect_ext(|connection: &Connection, data| drop(data.insert(connection.clone())))
        .h1(app);
    fn_factory(move || {
        let (http, peers, tls) = (http.new_service(()), peers.clone(), tls.clone());
        async move {
            let shared = Rc::new((http.await?, peers, tls));
            Ok(fn_service(move |socket| {
                let shared = shared.clone();
                async move {
                    let (http, peers, tls) = &*shared;
                    attend(socket, peers, tls.as_ref(), max_body, http).await;
                    Ok(())
                }
            }))
        }
    })
}

async fn attend(
    socket: TcpStream,
    peers: &Arc<Peers>,
    tls: Option<&mesolith_tls::Server>,
    max_body: usize,
    http: &impl Service<(Connection, Option<SocketAddr>)>,
) -> Option<()> {
    // A peer that has reset the connection has no address, but its calls may still be there to read.
    let peer = socket.peer_addr().ok();
    let mut seat = peers.admit(peer.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip()))?;
    tcp::tune(&socket);
    let stream = match tls {
        Some(tls) => Box::pin(entrance::secure(socket, tls, &mut seat)).await?,
        None => socket.into(),
    };
    let connection = Connection::new(stream, seat, max_body);
    let dispatcher = Box::pin(http.call((connection.clone(), peer)));
    connection.run(dispatcher).await;
    Some(())
}

pub(super) async fn not_found(request: HttpRequest) -> Result<HttpResponse, Refusal> {
    Err(Refusal::new(StatusCode::NOT_FOUND, format!("No endpoint answers {} {}", request.method(), request.path())))
}
