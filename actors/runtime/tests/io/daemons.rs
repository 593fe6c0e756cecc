//! The table of routes, and what master and agent serve alike.

use std::collections::BTreeMap;
use std::path::Path;

use actix_web::{HttpRequest, HttpResponse, web};
use futures::future::LocalBoxFuture;
use mesolith_runtime::http::{self, Daemon, Endpoint, Endpoints, Gate, Refusal, Who};
use mesolith_runtime::metrics::Metrics;
use mesolith_wire::Encoding;
use mesolith_wire::v1::agent::{Call, Response};
use serde_json::{Value, json};

use crate::harness::{Server, post};

#[derive(Clone)]
struct Agent(BTreeMap<String, String>, Gate);

impl Daemon for Agent {
    fn kind(&self) -> &'static str {
        "agent"
    }

    fn flags(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    fn gate(&self) -> &Gate {
        &self.1
    }

    fn metrics(&self) -> LocalBoxFuture<'_, Result<Metrics, Refusal>> {
        let mut metrics = Metrics::default();
        metrics.gauge("slave/up", 1.0);
        Box::pin(async { Ok(metrics) })
    }
}

async fn call(request: HttpRequest, payload: web::Payload, agent: web::Data<Agent>) -> Result<HttpResponse, Refusal> {
    let (call, reply) = http::read_call::<Call>(&request, payload).await?;
    http::answer_shared_call(&call, &reply, &**agent, &http::caller(&request)).await
}

fn start(log_dir: &Path) -> Server {
    let agent = Agent([("log_dir".into(), log_dir.to_str().unwrap().into())].into(), Gate::default());
    let own = [
        Endpoint::action("POST", "/api/v1", Who::WRITERS, "Calls.").to(|| web::to(call)),
        Endpoint::page("/listed", Who::READERS, "Other."),
    ];
    Server::start(move |routes| {
        Endpoints::new(&own).mount(routes, agent.clone(), |routes| {
            routes.route("/listed", web::to(HttpResponse::Ok)).route("/unlisted", web::to(HttpResponse::Ok));
        });
    })
}

/// The answer to a call, which is read as the agent's protobuf message.
fn ask(server: &Server, call: Value) -> Result<Value, (u16, String)> {
    let headers = "Content-Type: application/json\r\nAccept: application/x-protobuf\r\n";
    let response = server.connect().send(post("/api/v1", headers, call.to_string())).whole();
    if response.status != 200 {
        return Err((response.status, response.text().into()));
    }
    let message = Encoding::Protobuf.decode::<Response>(&response.body).unwrap().message;
    Ok(serde_json::from_slice(&Encoding::Json.encode(&message)).unwrap())
}

#[test]
fn only_what_help_lists_is_served_and_a_page_also_under_its_json_name() {
    let server = start(Path::new("/logs"));
    let mut client = server.connect();
    let help: Value = serde_json::from_slice(&client.get("/help?format=json").body).unwrap();
    assert!(
        help["routes"]
            .as_array()
            .unwrap()
            .contains(&json!({"path": "/api/v1", "methods": ["POST"], "who": "readwrite", "summary": "Calls."}))
    );
    client.get("/help").assert(200, "\n/listed  ");
    client.get("/listed").assert(200, "");
    client.get("/unlisted").assert(404, "No endpoint answers GET /unlisted");
    client.get("/slave(1)/flags.json").assert(200, r#"{"flags":{"log_dir":"/logs"}}"#);
    client.get("/api/v1.json").assert(404, "No endpoint");
    client.get("/profiler/start").assert(501, "not supported");
}

#[test]
fn the_shared_calls_fit_the_messages_of_the_agent() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mesolith-agent.log"), "started").unwrap();
    let server = start(folder.path());
    let answer = |kind: &str, argument: Value| {
        let mut answer = ask(&server, json!({"type": kind, kind.to_lowercase(): argument})).unwrap();
        assert_eq!(answer["type"], kind);
        answer[kind.to_lowercase()].take()
    };
    assert_eq!(answer("GET_HEALTH", Value::Null), json!({"healthy": true}));
    assert_eq!(answer("GET_FLAGS", Value::Null)["flags"][0]["name"], "log_dir");
    assert!(answer("GET_VERSION", Value::Null)["version_info"]["build_time"].as_f64().unwrap() > 1e9);
    assert_eq!(answer("GET_METRICS", json!({})), json!({"metrics": [{"name": "slave/up", "value": 1.0}]}));
    assert_eq!(answer("LIST_FILES", json!({"path": "/slave/log"})), json!({}));
    let piece = answer("READ_FILE", json!({"path": "/slave/log", "offset": 1, "length": 3}));
    assert_eq!(piece, json!({"size": 7, "data": "dGFy"}));
    let missing = "a call of type READ_FILE needs the field 'read_file'";
    assert_eq!(ask(&server, json!({"type": "READ_FILE"})), Err((400, missing.into())));

    let mut client = server.connect();
    client.get("/files/download?path=/slave/log").assert(200, "started");
    client.get("/files/debug").assert(200, "mesolith-agent.log");
    client.get("/files/read?path=/master/log").assert(404, "is not /slave/log");
}

#[test]
fn the_verbosity_is_raised_by_call_or_endpoint_and_falls_back() {
    let server = start(Path::new("/logs"));
    let mut client = server.connect();
    let set = |nanoseconds: i64| {
        ask(
            &server,
            json!({"type": "SET_LOGGING_LEVEL", "set_logging_level": {"level": 2, "duration": {"nanoseconds": nanoseconds}}}),
        )
    };
    assert_eq!(set(-1).unwrap_err().0, 400);
    for (query, words) in
        [("level=1", "'duration'"), ("level=-1&duration=1secs", "level is"), ("level=1&duration=1", "unit")]
    {
        client.get(&format!("/logging/toggle?{query}")).assert(400, words);
    }
    assert_eq!(client.get("/logging/toggle").text(), "0\n");
    set(i64::MAX).unwrap();
    assert_eq!(ask(&server, json!({"type": "GET_LOGGING_LEVEL"})).unwrap()["get_logging_level"]["level"], 2);
    assert_eq!(client.get("/logging/toggle?level=1&duration=1days").text(), "1\n");
    client.get("/logging/toggle?level=1&duration=1ms");
    let pauses = std::iter::repeat_n(std::time::Duration::from_millis(10), 6000);
    assert!(pauses.map(std::thread::sleep).any(|()| client.get("/logging/toggle").text() == "0\n"));
}
