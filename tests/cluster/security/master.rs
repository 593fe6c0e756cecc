//! Who may change what on a master: frameworks, operators and agents.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use serde_json::{Value, json};

use super::{closed_master, credentials_file, get_as, login, post_as, rule};
use crate::harness::{Cluster, Daemon, Events, Reply, Scheduler, eventually, request};

const SCHEDULER_API: &str = "/api/v1/scheduler";

pub(super) fn framework_of(principal: &str, master: &Daemon, fields: Value) -> Scheduler {
    Scheduler::subscribe_as(Some(login(principal)), master, fields)
}

pub(super) fn call_as(principal: &str, master: &Daemon, kind: &str, payload: Value) -> Reply {
    post_as(principal, master, "/api/v1", &json!({"type": kind, kind.to_lowercase(): payload}))
}

pub(super) fn reserved(name: &str, amount: f64, role: &str, principal: &str) -> Value {
    let reservation = json!({"type": "DYNAMIC", "role": role, "principal": principal});
    json!({"name": name, "type": "SCALAR", "scalar": {"value": amount}, "reservations": [reservation]})
}

fn subscription(info: Value) -> Value {
    json!({"type": "SUBSCRIBE", "framework_id": info["id"], "subscribe": {"framework_info": info}})
}

#[track_caller]
fn await_line(daemon: &Daemon, words: &[&str]) {
    let has_all = |line: &str| words.iter().all(|word| line.contains(word));
    eventually(&format!("a line with {words:?}"), || daemon.log().lines().any(has_all).then_some(()));
}

#[test]
fn a_framework_gets_the_authenticated_principal_and_answers_to_no_other() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[r#"--rate_limits={"limits": [{"principal": "bob", "qps": 1000}]}"#]);
    let posing = subscription(json!({"user": "nobody", "name": "x", "principal": "alice"}));
    assert_eq!(post_as("bob", &master, SCHEDULER_API, &posing).status, 400);

    for (owner, other) in [("alice", "bob"), ("bob", "alice")] {
        let mut framework = framework_of(owner, &master, json!({}));
        let info = json!({"id": {"value": framework.id}, "user": "nobody", "name": "renamed"});
        let mut thief =
            Events::open_as(Some(&login(other)), &master.address, SCHEDULER_API, &subscription(info.clone()));
        assert!(thief.next("ERROR")["message"].as_str().unwrap().contains("principal"));
        assert_eq!(framework.call("UPDATE_FRAMEWORK", json!({"framework_info": info})).status, 200);
        assert_eq!(master.metric(&format!("frameworks/{owner}/messages_received")), 1.0);

        framework.login = Some(login(other));
        let refused = framework.call("TEARDOWN", Value::Null);
        assert!(refused.status == 400 && refused.text().contains(owner), "{}", refused.text());
        let shown = master.get(&format!("/frameworks?framework_id={}", framework.id)).json()["frameworks"][0].take();
        assert_eq!((&shown["principal"], &shown["name"]), (&json!(owner), &json!("renamed")));
        await_line(&master, &["has subscribed", owner]);
        await_line(&master, &["refused", "call for a framework", &format!("{other}\" may not")]);
    }
}

#[test]
fn each_of_a_run_of_pipelined_calls_is_refused_or_carried_out_by_its_own_principal() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[]);
    let (alices, bobs) = (framework_of("alice", &master, json!({})), framework_of("bob", &master, json!({})));
    let decline = |principal, stream: &Scheduler, subject: &Scheduler| {
        let body = json!({"type": "DECLINE", "framework_id": {"value": subject.id}, "decline": {}}).to_string();
        format!(
            "POST {SCHEDULER_API} HTTP/1.1\r\nHost: {}\r\nAuthorization: {}\r\nMesos-Stream-Id: {}\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            master.address,
            login(principal),
            stream.events.head.header("Mesos-Stream-Id").unwrap(),
            body.len()
        )
    };
    let calls = [
        decline("alice", &alices, &alices),
        decline("bob", &alices, &alices),
        decline("bob", &alices, &alices),
        decline("bob", &bobs, &bobs),
        decline("bob", &bobs, &alices),
        decline("bob", &bobs, &bobs),
        format!("GET /health HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", master.address),
    ];
    let (mut socket, mut answers) = (TcpStream::connect(&master.address).unwrap(), String::new());
    socket.write_all(calls.concat().as_bytes()).unwrap();
    socket.read_to_string(&mut answers).unwrap();
    let statuses: Vec<_> = answers.split("HTTP/1.1 ").skip(1).map(|rest| &rest[..3]).collect();
    assert_eq!(statuses, ["202", "400", "400", "202", "400", "202", "200"]);
}

#[test]
fn every_form_and_call_that_changes_something_asks_the_rules_and_is_logged_with_its_principal() {
    let cluster = Cluster::new();
    let keys = mesolith_access::Action::ALL.iter().map(|action| {
        let rules = [rule(json!(["bob"]), action.field(), json!("NONE"))];
        (action.key().to_owned(), json!(rules))
    });
    let master = closed_master(&cluster, &[&format!("--acls={}", Value::Object(keys.collect()))]);
    let agent = cluster.agent(&master, &[]);
    let (framework, id) = (framework_of("alice", &master, json!({})), agent.get("/state").json()["id"].take());
    let (agent_id, machines) = (json!({"value": id}), json!([{"hostname": "far"}]));
    let schedule = json!({"windows": [{"machine_ids": machines, "unavailability": {"start": {"nanoseconds": 1}}}]});
    let disk = |principal| reserved("disk", 8.0, "dev", principal);
    let volume = |principal| {
        let mut own = disk(principal);
        own["disk"] = json!({"persistence": {"id": "v", "principal": principal}, "volume": {"container_path": "v", "mode": "RW"}});
        own
    };
    let form = |field: &str, list: Value| format!("slaveId={}&{field}=[{list}]", id.as_str().unwrap());
    let quota = json!({"role": "dev", "guarantee": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}}]});
    let weights = json!([{"role": "dev", "weight": 2}]);

    for (principal, is_allowed) in [("bob", false), ("ops", true)] {
        let forms = [
            ("POST", "/reserve", form("resources", disk(principal)), 202),
            ("POST", "/create-volumes", form("volumes", volume(principal)), 202),
            ("POST", "/destroy-volumes", form("volumes", volume(principal)), 202),
            ("POST", "/unreserve", form("resources", disk(principal)), 202),
            ("PUT", "/weights", weights.to_string(), 200),
            ("POST", "/quota", quota.to_string(), 200),
            ("DELETE", "/quota/dev", String::new(), 200),
            ("POST", "/maintenance/schedule", schedule.to_string(), 200),
            ("POST", "/machine/down", machines.to_string(), 200),
            ("POST", "/machine/up", machines.to_string(), 200),
            ("POST", "/tasks/kill", format!("frameworkId={}&taskId=none", framework.id), 404),
            ("POST", "/teardown", format!("frameworkId={}", framework.id), 200),
        ];
        for (method, path, body, status) in forms {
            let reply =
                request(&master.address, method, path, &[("Authorization", &login(principal))], body.as_bytes());
            let reply = reply.unwrap();
            assert_eq!(reply.status, if is_allowed { status } else { 403 }, "{principal} {path}: {}", reply.text());
        }
        let calls = [
            ("RESERVE_RESOURCES", json!({"agent_id": agent_id, "resources": [disk(principal)]}), 202),
            ("UPDATE_QUOTA", json!({"quota_configs": [{"role": "dev"}]}), 200),
            ("DEACTIVATE_AGENT", json!({"agent_id": agent_id}), 200),
            ("MARK_AGENT_GONE", json!({"agent_id": agent_id}), 200),
        ];
        for (kind, payload, status) in calls {
            let reply = call_as(principal, &master, kind, payload);
            assert_eq!(reply.status, if is_allowed { status } else { 403 }, "{principal} {kind}: {}", reply.text());
        }
    }
    for deed in ["converting", "the weights", "the quota", "schedules", "begins", "ends the", "tears down", "as gone"] {
        await_line(&master, &["INFO", deed, "principal=", "ops"]);
    }
    await_line(&master, &["refused", "bob", "teardown_frameworks"]);
}

#[test]
fn launches_and_kills_are_logged_only_where_frameworks_authenticate() {
    for is_closed in [true, false] {
        let cluster = Cluster::new();
        let master = if is_closed { closed_master(&cluster, &[]) } else { cluster.master(&[]) };
        let _agent = cluster.agent(&master, &[]);
        let mut framework = framework_of("alice", &master, json!({"principal": "alice"}));
        framework.launch("web", "sleep 600");
        framework.until("web", "TASK_RUNNING");
        framework.send("KILL", json!({"task_id": {"value": "web"}}));
        framework.send("TEARDOWN", Value::Null);
        await_line(&master, &["removing a framework", "alice"]);
        for deed in ["launches tasks", "kills the task"] {
            let tells = |line: &str| [deed, "alice", "\"web\""].iter().all(|word| line.contains(word));
            assert_eq!(master.log().lines().any(tells), is_closed, "{deed}: {}", master.log());
        }
    }
}

#[test]
fn only_a_listed_principal_that_may_register_agents_reaches_the_link() {
    let cluster = Cluster::new();
    let rules = [rule(json!(["node"]), "agents", json!("ANY")), rule(json!("ANY"), "agents", json!("NONE"))];
    let master =
        closed_master(&cluster, &["--authenticate_agents", &format!("--acls={}", json!({"register_agents": rules}))]);
    let path = mesolith_model::link::PATH;
    assert_eq!(request(&master.address, "GET", path, &[], b"").unwrap().status, 401);
    // The one that gets through is told that it has asked for no WebSocket.
    assert_eq!(["stranger", "bob", "node"].map(|principal| get_as(principal, &master, path).status), [401, 403, 400]);
    await_line(&master, &["refused", "bob", "register_agents"]);
}

#[test]
fn an_agent_needs_permission_to_register_and_for_its_static_reservations() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    let _agent = cluster.agent(&master, &["--resources=cpus:1;cpus(prod):1;mem:64"]);
    let mut restart = |acls: Value| {
        master.stop(rustix::process::Signal::TERM);
        master.start(&[&format!("--acls={acls}")]);
        let key = acls.as_object().unwrap().keys().next().unwrap().clone();
        await_line(&master, &["refused", &key]);
        assert_eq!(master.get("/slaves").json()["slaves"], json!([]));
    };
    restart(json!({"register_agents": [rule(json!("ANY"), "agents", json!("NONE"))]}));
    restart(json!({"reserve_resources": [rule(json!("NONE"), "roles", json!(["prod"]))]}));
}

#[test]
fn a_master_that_does_not_lead_has_the_gate_of_one_that_does() {
    let (cluster, silent) = (Cluster::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let acls = json!({"get_endpoints": [rule(json!(["bob"]), "paths", json!("NONE"))]});
    let flags = [
        &format!("--zk=zk://{}/mesos", silent.local_addr().unwrap()),
        &format!("--credentials={}", credentials_file(&cluster)),
        &format!("--acls={acls}"),
        "--authenticate_http_readonly",
        "--authenticate_http_readwrite",
    ];
    let standby = cluster.master(&flags);
    let anonymous = |path, headers: &[_]| request(&standby.address, "GET", path, headers, b"").unwrap().status;
    for path in ["/state", "/api/v1", "/hooks", "/", "/quota/dev"] {
        assert_eq!((anonymous(path, &[]), get_as("ops", &standby, path).status), (401, 503), "{path}");
    }
    for path in ["/metrics", "/metrics/snapshot"] {
        assert_eq!(["ops", "bob"].map(|principal| get_as(principal, &standby, path).status), [200, 403], "{path}");
    }
    assert_eq!(["/health", "/leading", "/redirect", "/nothing"].map(|path| anonymous(path, &[])), [200, 503, 503, 404]);
    assert_eq!(anonymous("/redirect", &[("Origin", "http://elsewhere.example")]), 403);
}

#[test]
fn the_manual_lists_every_key_with_its_entity_and_its_example_is_valid() {
    let manual = include_str!("../../../docs/acls.md");
    for action in mesolith_access::Action::ALL {
        let (key, field) = (format!("`{}`", action.key()), format!("| `{}`", action.field()));
        assert!(manual.lines().any(|row| row.contains(&key) && row.contains(&field)), "no row has {key} {field}");
    }
    let example = manual.split("```").nth(1).unwrap().strip_prefix("json").unwrap();
    assert!(!example.parse::<mesolith_access::Acls>().unwrap().is_permissive());
}
