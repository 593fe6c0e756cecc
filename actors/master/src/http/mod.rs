//! The master's routes. Workers decode and check here, so that the actor gets only typed input.

mod admission;
mod channel;
mod commands;
mod edge;
mod explain;
mod exported;
mod holdings;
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

use actix_web::{HttpResponse, http::header, web};
use mesolith_runtime::http::{self, Daemon, Endpoint, Endpoints, Refusal, Server};
use mesolith_wire::v1::master::call::Type;

pub(crate) use self::edge::Edge;

#[rustfmt::skip]
const ENDPOINTS: &[Endpoint] = &[
    Endpoint::action("POST", "/api/v1/scheduler", "The scheduler API.").to(|| web::to(scheduler::call)),
    Endpoint::action("POST", "/api/v1", "The operator API.").to(|| web::to(operator::call)),
    // pymesos posts there, which Mesos serves only because it routes by prefix.
    Endpoint::action("POST", "/api/v1/operator", "The same as /api/v1.").to(|| web::to(operator::call)),
    Endpoint::action("GET", mesolith_model::link::PATH, "The WebSocket that agents dial.").to(|| web::to(link::open)),
    Endpoint::action("GET", channel::ROUTE, "An agent's WebSocket for bulk data.").to(|| web::to(channel::accept)),

    Endpoint::page("/state", "All agents, frameworks and tasks.").to(|| web::to(pages::state)),
    Endpoint::page("/state-summary", "Agents and frameworks, with counts of tasks.").to(|| web::to(pages::summary)),
    Endpoint::page("/slaves", "The agents. ?slave_id=").to(|| web::to(pages::agents)),
    Endpoint::page("/frameworks", "The frameworks, with their tasks. ?framework_id=").to(|| web::to(pages::frameworks)),
    Endpoint::page("/tasks", "Tasks. ?limit=&offset=&order=asc&framework_id=&task_id=&agent_id=&state=&search=")
        .to(|| web::to(pages::tasks)),
    Endpoint::page("/roles", "Each role's frameworks, weight, quota and resources.").to(|| web::to(roles::page)),
    Endpoint::page("/explain", "Why a framework gets no offers. ?framework_id=&role=").to(|| web::to(explain::page)),
    Endpoint::page("/reservations", "The dynamic reservations and their owners.").to(|| web::to(reservations::list)),
    Endpoint::page("/maintenance/status", "The machines that are scheduled or down.").to(|| web::to(commands::status)),
    Endpoint::page("/metrics", "The metrics, for Prometheus.").to(|| web::to(prometheus)),
    Endpoint::page("/redirect", "A 307 to the leading master.").to(|| web::to(redirect)),
    Endpoint::page(mesolith_stats::http::LIST_PATH, "What the executors of all agents export.")
        .to(|| web::to(exported::page)),
    Endpoint::action("GET", relay::ROUTE, "A read-only page of an agent.").to(|| web::to(relay::page)),

    Endpoint::action("POST", "/teardown", "Removes a framework. Form: frameworkId").to(|| web::to(commands::teardown)),
    Endpoint::action("POST", "/tasks/kill", "Kills a task. Form: frameworkId, taskId").to(|| web::to(commands::kill)),
    Endpoint::action("GET, POST", "/maintenance/schedule", "The maintenance schedule.")
        .to(|| web::to(commands::schedule)),
    Endpoint::action("POST", "/machine/down", "Begins the maintenance of machines.").to(|| web::to(commands::down)),
    Endpoint::action("POST", "/machine/up", "Ends the maintenance of machines.").to(|| web::to(commands::up)),
    Endpoint::action("GET, PUT", "/weights", "The weights of roles.").to(|| web::to(policy::weights)),
    Endpoint::action("GET, POST", "/quota", "The quota of roles.").to(|| web::to(policy::quota)),
    Endpoint::action("DELETE", "/quota/{role:.*}", "Removes a role's quota.").to(|| web::to(policy::quota_of_role)),
    Endpoint::action("POST", "/reserve", "Reserves resources. Form: slaveId, resources, source")
        .to(|| reservations::form(Type::ReserveResources)),
    Endpoint::action("POST", "/unreserve", "Ends reservations. Form: slaveId, resources")
        .to(|| reservations::form(Type::UnreserveResources)),
    Endpoint::action("POST", "/create-volumes", "Creates persistent volumes. Form: slaveId, volumes")
        .to(|| reservations::form(Type::CreateVolumes)),
    Endpoint::action("POST", "/destroy-volumes", "Destroys persistent volumes. Form: slaveId, volumes")
        .to(|| reservations::form(Type::DestroyVolumes)),

    Endpoint::page("/", "The web UI."),
    Endpoint::page("/ui", "A 303 to the web UI."),
    Endpoint::page("/ui/usage.json", "Total, used and offered resources over the last 6 hours. ?since="),
    Endpoint::page("/ui/{name:.*}", "A file of the web UI."),

    Endpoint::unsupported("/registrar(1)/registry"),
];

pub(crate) fn serve(listener: TcpListener, edge: Edge) -> io::Result<Server> {
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    let options = http::Options { process_name: "master", max_body: edge.config.max_request_size, workers };
    let (endpoints, ui) = (Endpoints::new(ENDPOINTS), ui::Ui::default());
    http::serve(listener, options, move |routes| {
        endpoints.mount(routes, edge.clone(), |routes| {
            edge.hooks.routes(routes);
            ui.add_routes(routes, &edge);
        });
    })
}

async fn prometheus(edge: web::Data<Edge>) -> Result<HttpResponse, Refusal> {
    http::scrape(edge.metrics().await?).await
}

async fn redirect(edge: web::Data<Edge>) -> HttpResponse {
    let (name, port) = (&edge.config.node.hostname, edge.config.node.address.port());
    let location = if name.contains(':') { format!("//[{name}]:{port}") } else { format!("//{name}:{port}") };
    HttpResponse::TemporaryRedirect().insert_header((header::LOCATION, location)).finish()
}
