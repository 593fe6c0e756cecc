//! Custom executors that do not come up, and what their tasks say of it.

use serde_json::{Value, json};

use crate::harness::{Cluster, Events, Scheduler, read_pid};

fn on_executor(id: &str, command: Value) -> Value {
    json!({"executor": {"executor_id": {"value": id}, "command": command}})
}

#[test]
fn the_status_says_at_which_step_an_executor_failed() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let _agent = cluster.agent(&master, &["--executor_registration_timeout=2secs"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let cases = [
        ("fetch", json!({"value": "./e", "uris": [{"value": "/no/such/file"}]}), &["fetch", "/no/such/file"][..]),
        ("start", json!({"value": "./absent", "shell": false}), &["start", "./absent"]),
        ("exit", json!({"value": "echo no licence >&2; exit 7"}), &["status 7 before it subscribed", "no licence"]),
        ("hang", json!({"value": "echo dialling >&2; sleep 600"}), &["--executor_registration_timeout", "dialling"]),
    ];
    for (id, command, parts) in cases {
        scheduler.launch_with(id, on_executor(id, command));
        let status = scheduler.until(id, "TASK_FAILED");
        assert!(parts.iter().all(|part| status["message"].as_str().unwrap().contains(part)), "{status}");
        assert_eq!(scheduler.events.next("FAILURE")["executor_id"]["value"], id);
    }
    scheduler.offer(4.0);
}

#[test]
fn an_executor_gets_its_task_and_messages_and_its_updates_reach_the_scheduler() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch_with("t", on_executor("e", json!({"value": "echo $$ > pid; exec sleep 600"})));
    read_pid(&agent.sandbox(&scheduler.id, "e").join("pid"));
    let framework = scheduler.id.clone();
    let call = |kind: &str, payload| json!({"type": kind, "framework_id": {"value": framework}, "executor_id": {"value": "e"}, kind.to_lowercase(): payload});

    let mut events = Events::open(&agent.address, "/api/v1/executor", &call("SUBSCRIBE", json!({})));
    let task = events.next("LAUNCH")["task"].take();
    scheduler.send("MESSAGE", json!({"agent_id": task["agent_id"], "executor_id": {"value": "e"}, "data": "aGk="}));
    assert_eq!(events.next("MESSAGE")["data"], "aGk=");

    let status = json!({"task_id": task["task_id"], "state": "TASK_FINISHED", "source": "SOURCE_EXECUTOR", "uuid": "AAAAAAAAAAAAAAAAAAAAAA=="});
    assert_eq!(agent.post("/api/v1/executor", &call("UPDATE", json!({"status": status}))).status, 202);
    assert_eq!(events.next("ACKNOWLEDGED")["uuid"], scheduler.until("t", "TASK_FINISHED")["uuid"]);
    assert_eq!(agent.get("/state").json()["frameworks"][0]["executors"][0]["completed_tasks"][0]["id"], "t");
}
