//! The operator APIs, and the endpoints that tools read.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use mesolith_wire::{
    Encoding, Wire,
    v1::{agent, master},
};
use serde_json::{Value, json};

use crate::harness::{Cluster, Daemon, Events, Reply, Scheduler, eventually, request};

/// A cluster on which `done` has finished, `broken` has failed, and `busy` runs.
struct Stage {
    scheduler: Scheduler,
    agent: Daemon,
    master: Daemon,
    _cluster: Cluster,
}

fn stage() -> Stage {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({"name": "a \"batch\"\n"}));
    let tasks = [("done", "true", "TASK_FINISHED"), ("broken", "exit 3", "TASK_FAILED")];
    for (id, script, state) in tasks.into_iter().chain([("busy", "seq 2000000 >/dev/null; sleep 600", "TASK_RUNNING")])
    {
        scheduler.launch(id, script);
        scheduler.until(id, state);
    }
    scheduler.offer(3.5);
    for daemon in [&master, &agent] {
        let completed = || query(daemon, "GET_TASKS")["completed_tasks"].as_array().map(Vec::len);
        eventually("the acknowledgements", || completed().filter(|count| *count == 2));
    }
    Stage { scheduler, agent, master, _cluster: cluster }
}

fn call(daemon: &Daemon, kind: &str, argument: Value) -> Reply {
    daemon.post("/api/v1", &json!({"type": kind, kind.to_lowercase(): argument}))
}

fn query(daemon: &Daemon, kind: &str) -> Value {
    daemon.post("/api/v1", &json!({"type": kind})).json()[kind.to_lowercase()].take()
}

fn form(daemon: &Daemon, path: &str, body: &str) -> Reply {
    request(&daemon.address, "POST", path, &[], body.as_bytes()).unwrap()
}

fn subscribe(master: &Daemon) -> Events {
    Events::open(&master.address, "/api/v1", &json!({"type": "SUBSCRIBE"}))
}

/// The text at a JSON pointer in each element, with spaces between.
fn each(list: &Value, pointer: &str) -> String {
    let items = list.as_array().into_iter().flatten();
    items.map(|item| item.pointer(pointer).unwrap().as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

/// The lists are written by field name and number, so this checks both against the schema.
fn assert_same_in_both_encodings<M: Wire>(daemon: &Daemon, kinds: &[&str]) {
    for kind in kinds {
        let [json, protobuf] = [Encoding::Json, Encoding::Protobuf].map(|encoding| {
            let headers = [("Content-Type", "application/json"), ("Accept", encoding.media_type())];
            let reply =
                request(&daemon.address, "POST", "/api/v1", &headers, json!({"type": kind}).to_string().as_bytes());
            let decoded = encoding.decode::<M>(&reply.unwrap().body).unwrap();
            assert_eq!(decoded.ignored, [], "{kind}");
            serde_json::from_slice::<Value>(&Encoding::Json.encode(&decoded.message)).unwrap()
        });
        assert!(json[kind.to_lowercase()].is_object(), "{json}");
        assert_eq!(json, protobuf);
    }
}

#[test]
fn every_listing_is_the_same_in_both_encodings_and_the_rest_is_not_supported() {
    let Stage { master, agent, .. } = &stage();
    let both =
        ["GET_STATE", "GET_TASKS", "GET_EXECUTORS", "GET_FRAMEWORKS", "GET_OPERATIONS", "GET_FLAGS", "GET_VERSION"];
    let own = ["GET_AGENTS", "GET_MASTER", "GET_MAINTENANCE_STATUS", "GET_MAINTENANCE_SCHEDULE"];
    assert_same_in_both_encodings::<master::Response>(master, &[&both[..], &own].concat());
    assert_same_in_both_encodings::<agent::Response>(
        agent,
        &[&both[..], &["GET_AGENT", "GET_RESOURCE_PROVIDERS"]].concat(),
    );

    assert_eq!(each(&query(master, "GET_TASKS")["tasks"], "/status_update_state"), "TASK_RUNNING");
    assert_eq!(each(&query(agent, "GET_TASKS")["launched_tasks"], "/name"), "busy");
    let allocated = &query(master, "GET_AGENTS")["agents"][0]["allocated_resources"];
    assert_eq!(
        (each(allocated, "/name"), each(allocated, "/allocation_info/role")),
        ("cpus mem".into(), "dev dev".into())
    );
    for kind in ["ADD_RESOURCE_PROVIDER_CONFIG", "PRUNE_IMAGES"] {
        let reply = call(agent, kind, Value::Null);
        assert_eq!((reply.status, reply.text()), (501, format!("the operator call {kind} is not supported")));
    }
}

#[test]
fn tasks_are_filtered_ordered_and_paged_and_say_why_they_failed() {
    let Stage { master, .. } = &stage();
    for (query, ids, total) in [
        ("", "busy broken done", 3),
        ("order=asc&limit=-1", "done broken busy", 3),
        ("offset=1&limit=1", "broken", 3),
        ("limit=0", "", 3),
        ("limit=many&offset=99999999999999999999", "", 3),
        ("state=TASK_FAILED,TASK_FINISHED", "broken done", 2),
        ("search=B&limit=1", "busy", 2),
        ("agent_id=other", "", 0),
    ] {
        let page = master.get(&format!("/master/tasks.json?{query}")).json();
        assert_eq!((each(&page["tasks"], "/id"), &page["total"]), (ids.into(), &json!(total)), "{query}");
    }
    assert!(master.get("/tasks?state=running").text().contains("such as TASK_RUNNING"));
    let statuses = master.get("/tasks?task_id=broken").json()["tasks"][0]["statuses"].take();
    assert!(statuses.as_array().unwrap().last().unwrap()["message"].as_str().unwrap().contains('3'), "{statuses}");
}

#[test]
fn the_pages_agree_on_what_runs_and_what_it_uses() {
    let Stage { master, agent, scheduler, .. } = &stage();
    let summary = master.get("/state-summary").json();
    for row in [&summary["slaves"][0], &summary["frameworks"][0]] {
        assert_eq!([&row["TASK_RUNNING"], &row["TASK_FAILED"], &row["TASK_LOST"]], [1, 1, 0]);
        assert_eq!([&row["used_resources"]["cpus"], &row["offered_resources"]["cpus"]], [0.5, 3.5]);
    }
    assert_eq!(master.get("/master/frameworks/").json()["frameworks"], master.get("/state.json").json()["frameworks"]);
    assert_eq!(master.get("/frameworks?framework_id=other").json()["frameworks"], json!([]));
    assert_eq!(each(&master.get("/slaves").json()["slaves"][0]["used_resources_full"], "/name"), "cpus mem");
    let redirect = request(&master.address, "HEAD", "/master/redirect", &[], b"").unwrap();
    let location = master.address.replace("127.0.0.1", "//localhost");
    assert_eq!((redirect.status, redirect.header("Location")), (307, Some(&*location)));

    let container = agent.get("/monitor/statistics.json").json()[0].take();
    assert_eq!([&container["framework_id"], &container["source"]], [&scheduler.id, "busy"]);
    assert!(container["statistics"]["mem_rss_bytes"].as_u64().unwrap() > 0);
    assert_eq!(query(agent, "GET_CONTAINERS")["containers"][0]["container_id"]["value"], container["container_id"]);
    assert_eq!(agent.get("/containers?container_id=other").json(), json!([]));
}

#[test]
fn every_route_in_help_answers() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    for daemon in [&master, &cluster.agent(&master, &[])] {
        let paths = each(&daemon.get("/help?format=json").json()["routes"], "/path");
        assert!(paths.contains("/api/v1 ") && paths.contains("/hooks "));
        for path in paths.split(' ').filter(|path| !path.starts_with("/agents") && !path.starts_with("/ui/{")) {
            let reply = daemon.get(&path.replace(['{', '}'], ""));
            assert!(reply.status != 404 && reply.status != 500, "{path}: {}", reply.text());
        }
    }
}

#[test]
fn an_operator_kills_a_task_and_tears_its_framework_down_under_the_eyes_of_a_subscriber() {
    let Stage { master, scheduler, .. } = &mut stage();
    let (mut events, framework) = (subscribe(master), format!("frameworkId={}", scheduler.id));
    assert_eq!(events.next("SUBSCRIBED")["get_state"], query(master, "GET_STATE"));
    assert_eq!(events.read().unwrap()["type"], "HEARTBEAT");

    assert_eq!(master.get(&format!("/tasks/kill?{framework}&taskId=busy")).status, 405);
    assert!(form(master, "/tasks/kill", &framework).text().contains("'taskId'"));
    assert_eq!(form(master, "/tasks/kill", &format!("{framework}&taskId=done")).status, 404);
    assert_eq!(form(master, "/tasks/kill?taskId=busy", &format!("\u{feff}{framework}\r\n")).status, 202);
    scheduler.until("busy", "TASK_KILLED");
    events.next_where("TASK_UPDATED", |event| event["state"] == "TASK_KILLED");

    assert_eq!(
        [form(master, "/teardown", &framework).status, form(master, "/teardown", &framework).status],
        [200, 400]
    );
    assert_eq!(events.next("FRAMEWORK_REMOVED")["framework_info"]["id"]["value"], scheduler.id);
}

#[test]
fn the_oldest_subscriber_makes_room_and_one_that_reads_nothing_is_cut_off() {
    let cluster = Cluster::new();
    let master = cluster.master(&["--max_operator_event_stream_subscribers=2", "--max_stream_buffer=64KB"]);
    let count = || master.metric("master/operator_event_stream_subscribers");
    let [mut oldest, _deaf, mut reader] = [(); 3].map(|()| subscribe(&master));
    assert_eq!(oldest.read().unwrap()["type"], "SUBSCRIBED");
    while oldest.read().is_some() {}
    assert_eq!(count(), 2.0);

    eventually("the deaf subscriber's end", || {
        let scheduler = Scheduler::subscribe(&master, json!({"name": "n".repeat(50_000)}));
        reader
            .next_where("FRAMEWORK_ADDED", |event| event["framework"]["framework_info"]["id"]["value"] == scheduler.id);
        drop(scheduler);
        reader.next("FRAMEWORK_REMOVED");
        (count() == 1.0).then_some(())
    });
    assert!(master.log().contains("--max_stream_buffer"));
    drop(reader);
    eventually("the last subscriber's end", || (count() == 0.0).then_some(()));
}

#[test]
fn a_drain_and_a_maintenance_show_on_the_pages_and_bad_ones_name_their_cause() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let id = json!({"value": cluster.agent(&master, &[]).get("/state").json()["id"]});
    let drain =
        |seconds| call(&master, "DRAIN_AGENT", json!({"agent_id": id, "max_grace_period": {"seconds": seconds}}));
    assert!(drain(-1).text().contains("is negative"));
    assert!(call(&master, "DRAIN_AGENT", Value::Null).text().contains("needs the field 'drain_agent'"));
    assert_eq!(drain(i64::MAX).status, 200);
    let listed = master.get("/slaves").json()["slaves"][0].take();
    assert_eq!([&listed["active"], &listed["deactivated"]], [false, true]);
    assert_eq!(listed["drain_info"]["config"]["max_grace_period"]["nanoseconds"], i64::MAX);

    let machines = json!([{"hostname": "other"}]);
    let schedule = json!({"windows": [{"machine_ids": machines, "unavailability": {"start": {"nanoseconds": 1}}}]});
    assert_eq!(form(&master, "/maintenance/schedule", &format!("\u{feff}{schedule}\r\n")).status, 200);
    assert_eq!(master.get("/maintenance/schedule").json(), schedule);
    assert!(form(&master, "/machine/down", "{}").text().contains("array of machine ids"));
    assert_eq!(form(&master, "/machine/down", &format!("\u{feff}{machines}\r\n")).status, 200);
    assert_eq!(master.get("/maintenance/status").json(), json!({"down_machines": machines}));
    assert_eq!([master.post("/machine/up", &machines).status, master.get("/machine/up").status], [200, 405]);
}

#[test]
fn the_secrets_of_an_executor_are_not_listed() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let secret = json!({"name": "KEY", "type": "SECRET", "secret": {"type": "VALUE", "value": {"data": "aGlkZGVu"}}});
    let command = json!({"value": "sleep 600", "environment": {"variables": [secret]}});
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch_with("t", json!({"executor": {"executor_id": {"value": "e"}, "command": command}}));
    for daemon in [&master, &agent] {
        let state = eventually("the executor", || {
            Some(query(daemon, "GET_STATE").to_string()).filter(|own| own.contains("KEY"))
        });
        assert!(!state.contains("aGlkZGVu"));
    }
}

#[test]
fn promtool_accepts_the_metrics_of_both_daemons() {
    if Command::new("promtool").arg("--version").output().is_err() {
        assert!(std::env::var_os("MESOLITH_TEST_ALL").is_none(), "this test needs promtool");
        return eprintln!("skipped: promtool, from Debian's prometheus, is not installed");
    }
    let Stage { master, agent, .. } = &stage();
    for daemon in [master, agent] {
        let mut promtool = Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
        promtool.stdin.take().unwrap().write_all(&daemon.get("/metrics").body).unwrap();
        assert!(promtool.wait().unwrap().success());
    }
}
