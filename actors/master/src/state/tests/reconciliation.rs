use mesolith_model::CallError;
use mesolith_wire::{
    link::{self, to_master},
    v1,
};
use serde_json::json;

use super::harness::{Cluster, config, merged, message, resources, task};
use crate::{Config, Effect};

#[test]
fn many_answers_are_made_part_by_part_as_they_are_read_and_in_the_order_of_the_questions() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let small = |number| task(&offer, &format!("t{number:04}"), json!({"resources": resources("cpus:0.001")}));
    cluster.launch(&client, &agent, &offer, &(0..2500).map(small).collect::<Vec<_>>());
    cluster.call(&client, "RECONCILE", json!({})).unwrap();
    cluster.call(&client, "KILL", json!({"task_id": {"value": "ghost"}, "agent_id": offer["agent_id"]})).unwrap();

    let mut parts = vec![cluster.updates(&client)];
    while std::mem::take(&mut cluster.others).contains(&Effect::AwaitReader(client.stream)) {
        cluster.master.stream_drained(client.stream, cluster.now);
        cluster.settle();
        parts.push(cluster.updates(&client));
    }
    assert_eq!(parts.iter().map(Vec::len).collect::<Vec<_>>(), [1024, 1024, 453]);
    let mut expected: Vec<_> =
        (0..2500).map(|number| format!("t{number:04} TASK_STAGING REASON_RECONCILIATION")).collect();
    expected.push("ghost TASK_GONE REASON_RECONCILIATION".into());
    assert_eq!(parts.concat(), expected);
}

#[test]
fn questions_are_refused_while_too_many_await_their_answers() {
    let mut cluster = Cluster::new(Config { max_stream_buffer: 1024, ..config() });
    let client = cluster.subscribe(json!({}));
    let many = json!({"tasks": vec![json!({"task_id": {"value": "ghost"}}); 2000]});
    assert_eq!(cluster.call(&client, "RECONCILE", many.clone()), Ok(None));
    assert!(matches!(cluster.call(&client, "RECONCILE", many), Err(CallError::Unavailable(_))));
}

#[test]
fn an_answer_repeats_what_the_last_update_has_found() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let run = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))])[0].run;
    let findings = json!({
        "healthy": false,
        "check_status": {"type": "TCP", "tcp": {"succeeded": true}},
        "container_status": {"executor_pid": 7},
        "limitation": {"resources": resources("mem:1")},
    });
    let status: v1::TaskStatus =
        message(merged(findings.clone(), json!({"task_id": {"value": "t"}, "state": "TASK_RUNNING"})));
    cluster.report(&agent, to_master::Message::Update(link::Update { run, latest_state: status.state, status }));
    cluster.call(&client, "RECONCILE", json!({})).unwrap();
    let answer = cluster.take(&client, "UPDATE").remove(1)["status"].take();
    assert_eq!(merged(answer.clone(), findings), answer);
}
