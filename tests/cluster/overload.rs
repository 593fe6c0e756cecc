//! Frameworks that ask too much.

use std::{
    io::{BufRead, BufReader, Write},
    net::{Shutdown, TcpStream},
    thread::{self, JoinHandle},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Cluster, Daemon, PATIENCE, Scheduler, command_task, eventually};

/// No second call gets its turn while a test lasts.
const NEVER: f64 = 1e-6;

fn master(cluster: &Cluster, limits: Value) -> Daemon {
    cluster.master(&[&format!("--rate_limits={limits}")])
}

fn subscribe(master: &Daemon, principal: &str) -> Scheduler {
    Scheduler::subscribe(master, json!({"principal": principal, "failover_timeout": 600}))
}

fn question(task: impl ToString) -> Value {
    json!({"tasks": [{"task_id": {"value": task.to_string()}}]})
}

fn next_answer(scheduler: &mut Scheduler) -> String {
    scheduler.events.next("UPDATE")["status"]["task_id"]["value"].as_str().unwrap().into()
}

fn round_trips(scheduler: &mut Scheduler, count: usize) {
    for number in 0..count {
        scheduler.send("RECONCILE", question(number));
        assert_eq!(next_answer(scheduler), number.to_string());
    }
}

/// How many calls of a principal were received, and how many processed.
fn traffic(master: &Daemon, principal: &str) -> [f64; 2] {
    ["received", "processed"].map(|kind| master.metric(&format!("frameworks/{principal}/messages_{kind}")))
}

fn written(scheduler: &Scheduler, kind: &str, payload: Value) -> String {
    let body = json!({"type": kind, "framework_id": {"value": scheduler.id}, kind.to_lowercase(): payload}).to_string();
    let (stream, length) = (scheduler.events.head.header("Mesos-Stream-Id").unwrap(), body.len());
    let head = "POST /api/v1/scheduler HTTP/1.1\r\nHost: h\r\nContent-Type: application/json";
    format!("{head}\r\nMesos-Stream-Id: {stream}\r\nContent-Length: {length}\r\n\r\n{body}")
}

/// Pipelines calls on a new connection. The result has the status of each answer that came before its end.
fn pipeline(master: &Daemon, mut calls: impl Iterator<Item = String> + Send + 'static) -> JoinHandle<Vec<u16>> {
    let socket = TcpStream::connect(&master.address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut writer = socket.try_clone().unwrap();
    thread::spawn(move || {
        calls.try_for_each(|own| writer.write_all(own.as_bytes())).and(writer.shutdown(Shutdown::Write))
    });
    let lines = BufReader::new(socket).lines().map_while(Result::ok);
    thread::spawn(|| lines.filter_map(|line| line.split_once("HTTP/1.1 ")?.1[..3].parse().ok()).collect())
}

#[test]
fn a_principal_past_its_capacity_gets_an_error_and_others_are_served() {
    let cluster = Cluster::new();
    let master = master(&cluster, json!({"limits": [{"principal": "slow", "qps": NEVER, "capacity": 3}]}));
    let [mut first, mut second, mut other] = ["slow", "slow", "other"].map(|name| subscribe(&master, name));
    round_trips(&mut first, 1);
    (0..2).for_each(|number| first.send("RECONCILE", question(number)));
    let calls = vec![written(&second, "REVIVE", json!({})); 3];
    assert_eq!(pipeline(&master, calls.into_iter()).join().unwrap(), [202, 429, 429]);
    assert_eq!(second.events.next("ERROR")["message"], "Message REVIVE dropped: capacity(3) exceeded");
    assert!(first.call("KILL", json!({"task_id": {"value": "t"}})).text().contains("--rate_limits"));

    round_trips(&mut other, 20);
    assert_eq!([traffic(&master, "slow"), traffic(&master, "other")], [[7.0, 1.0], [20.0, 20.0]]);
    assert!(master.get("/metrics").text().contains("mesos_principal_messages_received_total{principal=\"slow\"} 7"));
    assert_eq!(master.metric("master/frameworks_connected"), 3.0);
    drop(other);
    let is_gone = || master.get("/metrics/snapshot").json()["frameworks/other/messages_received"].is_null();
    eventually("the end of the principal's metrics", || is_gone().then_some(()));
}

#[test]
fn the_default_is_shared_by_all_who_are_not_listed() {
    let cluster = Cluster::new();
    let free = json!([{"principal": "free", "capacity": 1}]);
    let master =
        master(&cluster, json!({"limits": free, "aggregate_default_qps": NEVER, "aggregate_default_capacity": 1}));
    let (mut nameless, unlisted) = (Scheduler::subscribe(&master, json!({})), subscribe(&master, "unlisted"));
    round_trips(&mut nameless, 1);
    assert_eq!([&unlisted, &nameless, &unlisted].map(|own| own.call("REVIVE", json!({})).status), [202, 429, 429]);
    round_trips(&mut subscribe(&master, "free"), 20);
}

#[test]
fn calls_that_wait_are_carried_out_in_order_and_before_the_end_of_their_stream() {
    let cluster = Cluster::new();
    let master = master(&cluster, json!({"limits": [{"principal": "p", "qps": 50, "capacity": 1000}]}));
    let mut scheduler = subscribe(&master, "p");
    (0..20).for_each(|number| scheduler.send("RECONCILE", question(number)));
    (0..20).for_each(|number| assert_eq!(next_answer(&mut scheduler), number.to_string()));
    assert_eq!(traffic(&master, "p"), [20.0, 20.0]);

    (0..20).for_each(|_| scheduler.send("REVIVE", json!({})));
    drop(scheduler);
    eventually("the disconnection", || (master.metric("master/frameworks_connected") == 0.0).then_some(()));
    assert_eq!(master.metric("master/messages_revive_offers"), 20.0);
}

#[test]
fn a_caller_waits_with_a_call_that_has_no_capacity_takes_too_much_memory_or_is_stored() {
    let large = question("t".repeat(2000));
    for (capacity, kind, payload) in
        [(None, "REVIVE", json!({})), (Some(10), "RECONCILE", large), (Some(10), "TEARDOWN", json!(null))]
    {
        let cluster = Cluster::new();
        let limits = json!({"limits": [{"principal": "p", "qps": NEVER, "capacity": capacity}]});
        let mut master = cluster.master(&[&format!("--rate_limits={limits}"), "--max_stream_buffer=2KB"]);
        let scheduler = subscribe(&master, "p");
        scheduler.send("REVIVE", json!({}));
        let calls = vec![written(&scheduler, kind, payload); 5];
        let answers = pipeline(&master, calls.into_iter());
        eventually("the second call", || (traffic(&master, "p") == [2.0, 1.0]).then_some(()));
        round_trips(&mut subscribe(&master, "other"), 20);
        assert_eq!(traffic(&master, "p"), [2.0, 1.0]);
        master.stop(Signal::KILL);
        assert_eq!(answers.join().unwrap(), [0; 0]);
    }
}

#[test]
fn limits_are_read_from_a_file_and_a_fault_in_them_stops_the_start() {
    let cluster = Cluster::new();
    let (mut master, file) = (master(&cluster, json!({})), cluster.path("limits.json"));
    master.stop(Signal::TERM);
    std::fs::write(&file, "\u{feff}{\r\n\"limits\": [{\"principal\": \"p\", \"qps\": -1}]}\r\n").unwrap();
    for prefix in ["", "file://"] {
        let complaint = master.complaint(&[&format!("--rate_limits={prefix}{}", file.display())]);
        assert!(complaint.contains("--rate_limits") && complaint.contains("limits[0].qps"), "{complaint}");
    }
}

#[test]
fn tasks_of_others_run_while_a_framework_floods_the_master_from_many_connections() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&[]);
    let flooder = subscribe(&master, "flooder");
    flooder.send("SUPPRESS", json!({}));
    let _agent = cluster.agent(&master, &[]);
    let stale = json!({"agent_id": {"value": "a"}, "task_id": {"value": "t"}, "uuid": "AAAAAAAAQACAAAAAAAAAAA=="});
    let burst = written(&flooder, "ACKNOWLEDGE", stale).repeat(100);
    let floods: Vec<_> = (0..8).map(|_| pipeline(&master, std::iter::repeat(burst.clone()))).collect();
    eventually("the flood", || (traffic(&master, "flooder")[1] > 1000.0).then_some(()));

    let mut other = subscribe(&master, "other");
    other.launch("t", "true");
    other.until("t", "TASK_FINISHED");
    assert!(floods.iter().all(|flood| !flood.is_finished()));

    drop(flooder);
    eventually("the flooder's disconnection", || (master.metric("master/frameworks_connected") == 1.0).then_some(()));
    master.stop(Signal::KILL);
    for statuses in floods.into_iter().map(|flood| flood.join().unwrap()) {
        assert!(statuses.iter().skip_while(|status| **status == 202).all(|status| *status == 403));
    }
}

#[test]
fn a_framework_that_never_acknowledges_holds_back_only_its_own_updates() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut deaf = subscribe(&master, "deaf");
    let offer = deaf.offer(4.0);
    deaf.send("SUPPRESS", json!({}));
    let tasks: Vec<_> = (0..8).map(|number| command_task(&offer, &format!("t{number}"), "true")).collect();
    deaf.accept(&offer, json!([{"type": "LAUNCH", "launch": {"task_infos": tasks}}]));
    eventually("the ends of its tasks", || (agent.metric("slave/tasks_finished") == 8.0).then_some(()));

    let mut other = subscribe(&master, "other");
    let all = other.offer(4.0);
    other.accept(&all, json!([{"type": "LAUNCH", "launch": {"task_infos": [command_task(&all, "t", "true")]}}]));
    other.until("t", "TASK_FINISHED");

    deaf.send("RECONCILE", question("last"));
    let statuses = std::iter::repeat_with(|| deaf.events.next("UPDATE")["status"].take());
    let seen: Vec<_> = statuses.take_while(|status| status["task_id"]["value"] != "last").collect();
    assert!(seen.len() >= 8 && seen.iter().all(|status| status["state"] != "TASK_FINISHED"), "{seen:?}");
}
