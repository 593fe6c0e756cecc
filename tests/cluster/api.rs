//! What both daemons serve, and how the master answers careless clients.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{BINARY, Cluster, Scheduler, command_task, eventually, request};

#[test]
fn both_daemons_serve_health_version_state_and_metrics_and_exit_cleanly_on_sigterm() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    let mut agent = cluster.agent(&master, &[]);
    for (daemon, prefix, name) in [(&mut agent, "/slave(1)", "slave"), (&mut master, "/master", "master")] {
        assert_eq!(daemon.get("/health").status, 200);
        let versions = daemon.get("/version").json();
        assert_eq!([&versions["version"], &versions["mesolith_version"]], ["1.11.0", env!("CARGO_PKG_VERSION")]);
        assert_eq!(daemon.get(&format!("{prefix}/state/")).json()["hostname"], "localhost");
        assert_eq!(daemon.metric(&format!("{name}/cpus_total")), 4.0);
        assert!(daemon.get("/metrics").text().contains(&format!("\nmesos_{name}_cpus_capacity 4")));
        assert_eq!(daemon.post("/api/v1", &json!({"type": "GET_HEALTH"})).json()["get_health"]["healthy"], true);
        assert!(daemon.stop(Signal::TERM).success());
    }
}

#[test]
fn what_is_not_built_says_so_and_a_mistyped_path_is_not_found() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let scheduler = Scheduler::subscribe(&master, json!({}));
    let replies = [
        master.get("/profiler/start"),
        master.post("/api/v1", &json!({"type": "UNKNOWN"})),
        scheduler.call("UNKNOWN", json!(null)),
    ];
    for reply in replies {
        assert_eq!((reply.status, reply.text().contains("not supported")), (501, true), "{}", reply.text());
    }
    assert_eq!(master.post("/api/v1/schedulr", &json!({"type": "SUBSCRIBE"})).status, 404);
}

#[test]
fn a_misspelt_field_is_named_in_a_warning_and_a_wrong_one_in_a_400() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let _agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let offer = scheduler.offer(4.0);
    let accept = |task| json!({"offer_ids": [offer["id"]], "operations": [{"type": "LAUNCH", "launch": {"task_infos": [task]}}]});

    let mut task = command_task(&offer, "t", "true");
    task["resources"][1]["scalar"]["value"] = json!("much");
    let reply = scheduler.call("ACCEPT", accept(task));
    assert_eq!(reply.status, 400);
    assert!(reply.text().contains("task_infos[0].resources[1].scalar.value"), "{}", reply.text());

    let mut task = command_task(&offer, "t", "true");
    task["helth_check"] = json!({});
    let reply = scheduler.call("ACCEPT", accept(task));
    assert_eq!(reply.status, 202);
    assert!(reply.header("Warning").unwrap().contains("helth_check"));
    scheduler.until("t", "TASK_FINISHED");
}

#[test]
fn a_call_past_the_size_limit_is_refused_with_the_flag_that_sets_it() {
    let cluster = Cluster::new();
    let master = cluster.master(&["--max_request_size=64KB"]);
    let reply =
        request(&master.address, "POST", "/api/v1/scheduler", &[("Content-Type", "application/json")], &[b' '; 70_000]);
    let reply = reply.unwrap();
    assert_eq!((reply.status, reply.text().contains("--max_request_size")), (413, true));
}

#[test]
fn a_reader_gets_answers_far_beyond_its_buffer_and_one_that_stops_is_disconnected() {
    let cluster = Cluster::new();
    let master = cluster.master(&["--max_stream_buffer=1MB"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({"failover_timeout": 600}));
    let ask = |count: usize| json!({"tasks": (0..count).map(|n| json!({"task_id": {"value": format!("{n:010}")}})).collect::<Vec<_>>()});

    scheduler.send("RECONCILE", ask(15_000));
    for number in 0..15_000 {
        assert_eq!(scheduler.events.next("UPDATE")["status"]["task_id"]["value"], format!("{number:010}"));
    }

    let question = ask(15_000);
    eventually("the disconnection", || (scheduler.call("RECONCILE", question.clone()).status == 403).then_some(()));
    assert!(master.log().contains("--max_stream_buffer"));
}

#[test]
fn linked_under_a_mesos_name_the_binary_is_that_daemon() {
    let cluster = Cluster::new();
    for (name, flag) in
        [("mesos-master", "--offer_timeout"), ("mesos-agent", "--resources"), ("mesos-slave", "--resources")]
    {
        std::os::unix::fs::symlink(BINARY, cluster.path(name)).unwrap();
        let help = Command::new(cluster.path(name)).arg("--help").output().unwrap();
        assert!(help.status.success() && String::from_utf8_lossy(&help.stdout).contains(flag));
    }
}
