//! The master's routes. Workers decode and check here, so that the actor gets only typed input.

mod admission;
mod channel;
mod commands;
mod edge;
mod explain;
mod exported;
mod holdings;
pub(crate) mod libprocess;
mod link;
mod operator;
mod pages;
mod policy;
mod relay;
mod reservations;
mod roles;
mod scheduler;
mod ui;

use std::{io, net::TcpListener};

use actix_web::{HttpRequest, HttpResponse, http::header, web};
use mesolith_access::{Action, Realm};
use mesolith_runtime::http::{self, Daemon, Endpoint, Endpoints, Refusal, Server, Who};
use mesolith_wire::v1::master::call::Type;

pub(crate) use self::edge::Edge;

#[rustfmt::skip]
pub(crate) const ENDPOINTS: &[Endpoint] = &[
    Endpoint::action("POST", "/api/v1/scheduler", Who::In(Realm::Frameworks), "The scheduler API.")
        .to(|| web::to(scheduler::call)),
    Endpoint::action("POST", "/api/v1", Who::WRITERS, "The operator API.").to(|| web::to(operator::call)),
    // pymesos posts there, which Mesos serves only because it routes by prefix.
    Endpoint::action("POST", "/api/v1/operator", Who::WRITERS, "The same as /api/v1.").to(|| web::to(operator::call)),
    Endpoint::action("GET", mesolith_model::link::PATH, Who::In(Realm::Agents), "The WebSocket that agents dial.")
        .needs(Action::RegisterAgent).to(|| web::to(link::open)),
    Endpoint::action("GET", channel::ROUTE, Who::Holder, "An agent's WebSocket for bulk data.")
        .to(|| web::to(channel::accept)),
    Endpoint::action("POST", mesolith_libprocess::ROUTE, Who::Holder, "A message of a scheduler on the v0 protocol.")
        .to(|| web::to(libprocess::receive)),

    Endpoint::page("/state", Who::READERS, "All agents, frameworks and tasks.").to(|| web::to(pages::state)),
    Endpoint::page("/state-summary", Who::READERS, "Agents and frameworks, with counts of tasks.")
        .to(|| web::to(pages::summary)),
    Endpoint::page("/slaves", Who::READERS, "The agents. ?slave_id=").to(|| web::to(pages::agents)),
    Endpoint::page("/frameworks", Who::READERS, "The frameworks, with their tasks. ?framework_id=")
        .to(|| web::to(pages::frameworks)),
    Endpoint::page("/tasks", Who::READERS,
        "Tasks. ?limit=&offset=&order=asc&framework_id=&task_id=&agent_id=&state=&search=")
        .to(|| web::to(pages::tasks)),
    Endpoint::page("/roles", Who::READERS, "Each role's frameworks, weight, quota and resources.")
        .to(|| web::to(roles::page)),
    Endpoint::page("/explain", Who::READERS, "Why a framework gets no offers. ?framework_id=&role=")
        .to(|| web::to(explain::page)),
    Endpoint::page("/explain/drivers", Who::READERS, "The v0 drivers that the master's answers do not reach.")
        .to(|| web::to(libprocess::troubles)),
    Endpoint::page("/reservations", Who::READERS, "The dynamic reservations and their owners.")
        .to(|| web::to(reservations::list)),
    Endpoint::page("/maintenance/status", Who::READERS, "The machines that are scheduled or down.")
        .to(|| web::to(commands::status)),
    Endpoint::page("/metrics", Who::READERS, "The metrics, for Prometheus.")
        .needs(Action::GetEndpoint).to(|| web::to(prometheus)),
    Endpoint::page("/leading", Who::Anyone, "200 on the leading master; 307 or 503 on a standby.")
        .to(|| web::to(HttpResponse::Ok)),
    Endpoint::page("/redirect", Who::Anyone, "A 307 to the leading master.").to(|| web::to(redirect)),
    Endpoint::page(mesolith_stats::http::LIST_PATH, Who::READERS, "What the executors of all agents export.")
        .to(|| web::to(exported::page)),
    Endpoint::action("GET", relay::ROUTE, Who::READERS, "A read-only page of an agent.").to(|| web::to(relay::page)),

    Endpoint::action("POST", "/teardown", Who::WRITERS, "Removes a framework. Form: frameworkId")
        .to(|| web::to(commands::teardown)),
    Endpoint::action("POST", "/tasks/kill", Who::WRITERS, "Kills a task. Form: frameworkId, taskId")
        .to(|| web::to(commands::kill)),
    Endpoint::action("GET, POST", "/maintenance/schedule", Who::WRITERS, "The maintenance schedule.")
        .to(|| web::to(commands::schedule)),
    Endpoint::action("POST", "/machine/down", Who::WRITERS, "Begins the maintenance of machines.")
        .to(|| web::to(commands::down)),
    Endpoint::action("POST", "/machine/up", Who::WRITERS, "Ends the maintenance of machines.")
        .to(|| web::to(commands::up)),
    Endpoint::action("GET, PUT", "/weights", Who::WRITERS, "The weights of roles.").to(|| web::to(policy::weights)),
    Endpoint::action("GET, POST", "/quota", Who::WRITERS, "The quota of roles.").to(|| web::to(policy::quota)),
    Endpoint::action("DELETE", "/quota/{role:.*}", Who::WRITERS, "Removes a role's quota.")
        .to(|| web::to(policy::quota_of_role)),
    Endpoint::action("POST", "/reserve", Who::WRITERS, "Reserves resources. Form: slaveId, resources, source")
        .to(|| reservations::form(Type::ReserveResources)),
    Endpoint::action("POST", "/unreserve", Who::WRITERS, "Ends reservations. Form: slaveId, resources")
        .to(|| reservations::form(Type::UnreserveResources)),
    Endpoint::action("POST", "/create-volumes", Who::WRITERS, "Creates persistent volumes. Form: slaveId, volumes")
        .to(|| reservations::form(Type::CreateVolumes)),
    Endpoint::action("POST", "/destroy-volumes", Who::WRITERS, "Destroys persistent volumes. Form: slaveId, volumes")
        .to(|| reservations::form(Type::DestroyVolumes)),

    Endpoint::page("/", Who::READERS, "The web UI."),
    Endpoint::page("/ui", Who::Anyone, "A 303 to the web UI."),
    Endpoint::page("/ui/usage.json", Who::READERS, "Total, used and offered resources over the last 6 hours. ?since="),
    Endpoint::page("/ui/{name:.*}", Who::Anyone, "A file of the web UI."),

    Endpoint::unsupported("/registrar(1)/registry"),
];

pub(crate) fn serve(listener: TcpListener, edge: Edge) -> io::Result<Server> {
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    let options = http::Options::new("master", edge.config.max_request_size, workers, &edge.config.gate);
    let (endpoints, ui) = (Endpoints::new(ENDPOINTS), ui::Ui::default());
    http::serve(listener, options, move |routes| {
        endpoints.mount(routes, edge.clone(), |routes| {
            edge.hooks.routes(routes);
            ui.add_routes(routes, &edge);
        });
    })
}

async fn prometheus(request: HttpRequest, edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    http::scrape(edge.metrics_for(http::caller(&request)).await?).await
}

async fn redirect(edge: web::Data<Edge>) -> HttpResponse {
    let (name, port) = (&edge.config.node.hostname, edge.config.node.address.port());
    let location = if name.contains(':') { format!("//[{name}]:{port}") } else { format!("//{name}:{port}") };
    HttpResponse::TemporaryRedirect().insert_header((header::LOCATION, location)).finish()
}
