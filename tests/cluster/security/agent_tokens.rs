//! The tokens of executors.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
};

use mesolith_access::{Claims, TokenKey};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{closed_agent, login, private_file};
use crate::harness::{Cluster, Daemon, Events, PATIENCE, Scheduler, eventually, request};

const API: &str = "/api/v1/executor";
const FLAG: &str = "--authenticate_http_executors";
const SECRET: &str = "a task's secret";

/// An executor whose process only tells its secrets. The test makes its calls.
struct Executor {
    framework: String,
    id: &'static str,
    token: String,
    export_url: String,
}

impl Executor {
    fn launch(scheduler: &mut Scheduler, agent: &Daemon, id: &'static str, task: &str) -> Self {
        let script = "echo $MESOS_EXECUTOR_AUTHENTICATION_TOKEN $MESOS_EXPORT_URL > told; \
                      until test -e stop; do sleep 0.05; done; rm told";
        let secret = json!({"type": "VALUE", "value": {"data": "YSB0YXNrJ3Mgc2VjcmV0"}});
        let environment = json!({"variables": [{"name": "KEY", "type": "SECRET", "secret": secret}]});
        let command = json!({"value": script, "environment": environment});
        scheduler.launch_with(task, json!({"executor": {"executor_id": {"value": id}, "command": command}}));
        let file = agent.sandbox(&scheduler.id, id).join("told");
        let told = eventually("the token", || fs::read_to_string(&file).ok().filter(|text| text.ends_with('\n')));
        let (token, export_url) = told.trim().split_once(' ').unwrap();
        Self { framework: scheduler.id.clone(), id, token: token.into(), export_url: export_url.into() }
    }

    fn call(&self, kind: &str, payload: Value) -> Value {
        let (framework, executor) = (json!({"value": self.framework}), json!({"value": self.id}));
        json!({"type": kind, "framework_id": framework, "executor_id": executor, kind.to_lowercase(): payload})
    }

    fn header(&self) -> String {
        format!("Bearer {}", self.token)
    }

    /// Also returns the id of its container.
    fn subscribe(&self, agent: &Daemon) -> (Events, Value) {
        let call = self.call("SUBSCRIBE", json!({}));
        let mut events = Events::open_with(&agent.address, API, &[("Authorization", &self.header())], &call);
        let container = events.next("SUBSCRIBED")["container_id"].take();
        (events, container)
    }
}

fn post(agent: &Daemon, path: &str, authorization: &str, call: &Value) -> u16 {
    let headers = [("Authorization", authorization), ("Content-Type", "application/json")];
    request(&agent.address, "POST", path, &headers, call.to_string().as_bytes()).unwrap().status
}

/// The statuses of calls that are sent in one write.
fn pipeline(agent: &Daemon, authorization: &str, calls: &[Value]) -> Vec<String> {
    let head =
        format!("POST {API} HTTP/1.1\r\nHost: a\r\nAuthorization: {authorization}\r\nContent-Type: application/json");
    let calls = calls
        .iter()
        .map(Value::to_string)
        .map(|body| format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
    let last = "GET /health HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n".to_owned();
    let (mut socket, mut text) = (TcpStream::connect(&agent.address).unwrap(), String::new());
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(calls.chain([last]).collect::<String>().as_bytes()).unwrap();
    socket.read_to_string(&mut text).unwrap();
    text.split("HTTP/1.1 ").skip(1).map(|reply| reply[..3].into()).collect()
}

#[test]
fn a_token_speaks_for_one_run_of_one_executor_and_outlives_the_agent() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut agent = closed_agent(&cluster, &master, &[FLAG, "--executor_reregistration_timeout=15secs"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({"checkpoint": true}));
    let [one, other] = ["one", "other"].map(|id| Executor::launch(&mut scheduler, &agent, id, id));
    let subscribe = one.call("SUBSCRIBE", json!({}));
    let headers = ["Bearer".into(), format!("{}A", one.header()), login("ops"), other.header()];
    assert_eq!(headers.map(|header| post(&agent, API, &header, &subscribe)), [401, 401, 401, 403]);

    let _streams = [&one, &other].map(|executor| executor.subscribe(&agent));
    let [own, foreign] = [&one, &other].map(|executor| executor.call("MESSAGE", json!({"data": "aGk="})));
    let heartbeat =
        json!({"type": "HEARTBEAT", "framework_id": {"value": "unused"}, "executor_id": {"value": "unused"}});
    let export = other.call("EXPORT", json!({"json": "{}"}));
    let calls = [own.clone(), own.clone(), foreign, heartbeat.clone(), export, own];
    assert_eq!(pipeline(&agent, &one.header(), &calls), ["202", "202", "403", "202", "403", "202", "200"]);

    agent.stop(Signal::KILL);
    agent.start(&[]);
    let _stream = one.subscribe(&agent);
    fs::write(agent.sandbox(&scheduler.id, "one").join("stop"), "").unwrap();
    scheduler.events.next_where("FAILURE", |failure| failure["executor_id"]["value"] == "one");
    let mut scheduler = Scheduler::subscribe(&master, json!({"id": {"value": scheduler.id}, "checkpoint": true}));
    let next = Executor::launch(&mut scheduler, &agent, "one", "again");
    let _stream = next.subscribe(&agent);
    for call in [subscribe, heartbeat, one.call("EXPORT", json!({"json": "{}"}))] {
        assert_eq!(post(&agent, API, &one.header(), &call), 403, "{call}");
    }
}

#[test]
fn on_the_operator_api_a_token_reaches_only_its_own_containers_and_it_shows_nowhere() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let key = format!("--jwt_secret_key={}", private_file(&cluster, "key", "a key from a file\n"));
    let agent = closed_agent(&cluster, &master, &[FLAG, &key]);
    assert_eq!(agent.get("/logging/toggle?level=1&duration=5mins").status, 200);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let [one, other] = ["one", "other"].map(|id| Executor::launch(&mut scheduler, &agent, id, id));
    let [(_own_stream, own), (_stream, foreign)] = [&one, &other].map(|executor| executor.subscribe(&agent));
    let container = own["value"].as_str().unwrap().into();
    let claims = Claims { framework: scheduler.id.clone(), executor: "one".into(), container };
    assert_eq!(TokenKey::new(b"a key from a file\n").sign(&claims), one.token);

    for kind in ["LAUNCH", "KILL", "WAIT", "REMOVE"].map(|verb| format!("{verb}_NESTED_CONTAINER")) {
        let statuses = [&foreign, &own].map(|parent| {
            let command = kind.starts_with("LAUNCH").then(|| json!({"value": "sleep 600"}));
            let arguments = json!({"container_id": {"value": "n", "parent": parent}, "command": command});
            post(&agent, "/api/v1", &one.header(), &json!({"type": kind, kind.to_lowercase(): arguments}))
        });
        assert_eq!(statuses, [403, 200], "{kind}");
    }
    for kind in ["GET_STATE", "GET_AGENT", "GET_FLAGS", "GET_HEALTH", "GET_CONTAINERS", "PRUNE_IMAGES"] {
        assert_eq!(post(&agent, "/api/v1", &one.header(), &json!({"type": kind})), 403, "{kind}");
    }
    for (path, status) in
        [("/state", 401), ("/files/debug", 401), ("/api/v1/resource_provider", 401), ("/logging/toggle", 403)]
    {
        assert_eq!(post(&agent, path, &one.header(), &json!({})), status, "{path}");
    }

    let export = one.export_url.split_once(&agent.address).unwrap().1;
    let foreign_page = request(&agent.address, "POST", export, &[("Origin", "http://elsewhere.example")], b"{}");
    assert_eq!(request(&agent.address, "POST", &format!("{export}0"), &[], b"{}").unwrap().status, 403);
    assert!(agent.log().contains("refused: No running executor or task exports at this address"));
    let mut texts = vec![foreign_page.unwrap().text(), agent.get(export).text()];
    for daemon in [&master, &agent] {
        texts.extend(["/state", "/flags", "/containers", "/hooks", "/metrics"].map(|page| daemon.get(page).text()));
        texts.extend([daemon.post("/api/v1", &json!({"type": "GET_STATE"})).text(), daemon.log()]);
    }
    let signature = one.token.rsplit('.').next().unwrap();
    for secret in [signature, export.rsplit('/').next().unwrap(), SECRET, "YSB0YXNrJ3Mgc2VjcmV0", "a key from"] {
        assert_eq!(texts.iter().find(|text| text.contains(secret)), None, "{secret}");
    }
}
