use mesolith_wire::{
    link::{self, to_agent::Message, to_master},
    v1::TaskState::*,
};
use serde_json::json;

use super::harness::{Cluster, SECOND, merged, on_executor, resources, task};

#[test]
fn an_invalid_task_is_told_the_cause_and_uses_nothing() {
    let elsewhere =
        json!([{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}, "allocation_info": {"role": "ops"}}]);
    let cases = [
        (json!({"resources": resources("cpus:5")}), "lacks \"cpus:1\""),
        (json!({"resources": resources("cpus:1;ports:[31009-31010]")}), "lacks \"ports:[31010-31010]\""),
        (json!({"resources": [{"name": "cpus", "type": "TEXT", "text": {"value": "x"}}]}), "TEXT"),
        (json!({"resources": elsewhere}), "\"ops\""),
        (json!({"agent_id": {"value": "other"}}), "agent_id"),
        (json!({"command": {"shell": false}}), "'value' is missing"),
        (json!({"container": {"type": "DOCKER"}}), "container"),
        (merged(on_executor("e"), json!({"resources": resources("cpus:4")})), "executor: beside the task"),
    ];
    for (fields, cause) in cases {
        let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
        assert_eq!(cluster.launch(&client, &agent, &offer, &[task(&offer, "t", fields)]), []);
        let status = cluster.take(&client, "UPDATE").remove(0)["status"].take();
        assert!(status["state"] == "TASK_ERROR" && status["message"].as_str().unwrap().contains(cause), "{status}");
        cluster.wait(SECOND);
        assert_eq!(cluster.offered_cpus(&client), 4.0);
    }
}

#[test]
fn an_accept_with_a_bad_offer_drops_its_tasks_and_spends_the_good_ones() {
    let (mut cluster, _, client, offer) = Cluster::with_offer(json!({}));
    let launch = json!([{"type": "LAUNCH", "launch": {"task_infos": [task(&offer, "t", json!({}))]}}]);
    cluster.accept(&client, &[&offer, &json!({"id": {"value": "stale"}})], launch);
    assert_eq!(cluster.updates(&client), ["t TASK_DROPPED REASON_INVALID_OFFERS"]);
    assert_eq!(cluster.offered_cpus(&client), 4.0);
}

#[test]
fn a_task_frees_its_resources_when_it_ends_and_its_id_when_that_is_acknowledged() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let first = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    let rest = cluster.offers(&client).remove(0);
    cluster.update(&agent, &first, TaskRunning, TaskFinished);
    let freed = cluster.offers(&client).remove(0);
    cluster.call(&client, "RECONCILE", json!({})).unwrap();
    assert_eq!(cluster.updates(&client), ["t TASK_RUNNING", "t TASK_RUNNING REASON_RECONCILIATION"]);

    let last = cluster.update(&agent, &first, TaskFinished, TaskFinished);
    assert_eq!(cluster.launch(&client, &agent, &rest, &[task(&offer, "t", json!({}))]), []);
    assert_eq!(cluster.call(&client, "ACKNOWLEDGE", last.clone()), Ok(None));
    assert!(cluster.call(&client, "ACKNOWLEDGE", last).unwrap().unwrap().contains("no update"));
    assert_eq!(cluster.launch(&client, &agent, &freed, &[task(&offer, "t", json!({}))]).len(), 1);
    assert_eq!(cluster.updates(&client), ["t TASK_FINISHED", "t TASK_ERROR REASON_TASK_INVALID"]);

    // The agent repeats the last update before the acknowledgement reaches it.
    cluster.update(&agent, &first, TaskFinished, TaskFinished);
    assert!(matches!(&cluster.orders(&agent)[..], [Message::Acknowledge(own)] if own.run == first.run));
    assert_eq!((cluster.updates(&client).len(), cluster.metric("master/tasks_staging")), (0, 1.0));
}

#[test]
fn a_framework_gets_no_offers_while_too_many_ends_await_its_acknowledgement() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    cluster.master.most_unacknowledged = 2;
    let tasks = cluster.launch(&client, &agent, &offer, &["a", "b", "c"].map(|id| task(&offer, id, json!({}))));
    let ends: Vec<_> = tasks.iter().map(|task| cluster.update(&agent, task, TaskFinished, TaskFinished)).collect();
    assert_eq!(cluster.offered_cpus(&client), 3.0);
    let refused = cluster.inquire(&client.id, None).unwrap().refused;
    assert!(refused[0].cause.starts_with("3 ended tasks await"));

    cluster.call(&client, "REVIVE", json!({})).unwrap();
    let client = cluster.subscribe(json!({"id": {"value": client.id}}));
    let offered = [&ends[0], &ends[1]].map(|end| {
        cluster.call(&client, "ACKNOWLEDGE", end.clone()).unwrap();
        cluster.offered_cpus(&client)
    });
    assert_eq!(offered, [0.0, 4.0]);
}

#[test]
fn a_kill_goes_to_the_agent_unless_it_names_another() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let run = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))])[0].run;
    let wrong = cluster.call(&client, "KILL", json!({"task_id": {"value": "t"}, "agent_id": {"value": "other"}}));
    assert!(wrong.unwrap().unwrap().contains("was not killed"));
    cluster
        .call(&client, "KILL", json!({"task_id": {"value": "t"}, "kill_policy": {"grace_period": {"nanoseconds": 5}}}))
        .unwrap();
    assert_eq!(cluster.orders(&agent), [Message::Kill(link::Kill { run, grace_nanoseconds: Some(5) })]);
}

#[test]
fn an_executor_counts_once_must_be_described_exactly_and_frees_its_resources_when_it_exits() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let mut other = on_executor("e");
    other["executor"]["command"]["value"] = json!("./other");
    let tasks = [task(&offer, "a", on_executor("e")), task(&offer, "b", on_executor("e")), task(&offer, "c", other)];
    let launched = cluster.launch(&client, &agent, &offer, &tasks);
    assert_eq!(launched.iter().map(link::LaunchTask::starts_executor).collect::<Vec<_>>(), [true, false]);
    assert_eq!(
        (cluster.updates(&client), cluster.offered_cpus(&client)),
        (vec!["c TASK_ERROR REASON_TASK_INVALID".into()], 1.5)
    );

    let (run, address) =
        (launched[1].executor_run(), json!({"agent_id": offer["agent_id"], "executor_id": {"value": "e"}}));
    cluster.call(&client, "SHUTDOWN", address.clone()).unwrap();
    assert_eq!(cluster.orders(&agent), [Message::ShutdownExecutor(link::ShutdownExecutor { run })]);
    cluster.report(&agent, to_master::Message::ExecutorExited(link::ExecutorExited { run, status: Some(9) }));
    assert_eq!(cluster.take(&client, "FAILURE"), [merged(address.clone(), json!({"status": 9}))]);
    assert_eq!(cluster.offered_cpus(&client), 0.5);
    assert!(
        cluster
            .call(&client, "MESSAGE", merged(address, json!({"data": ""})))
            .unwrap()
            .unwrap()
            .contains("no executor")
    );
}

#[test]
fn a_command_task_and_an_executor_cannot_share_an_id() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let tasks = [("a", json!({})), ("b", on_executor("a")), ("c", on_executor("e")), ("e", json!({}))];
    cluster.launch(&client, &agent, &offer, &tasks.map(|(id, fields)| task(&offer, id, fields)));
    assert_eq!(cluster.updates(&client), ["b TASK_ERROR REASON_TASK_INVALID", "e TASK_ERROR REASON_TASK_INVALID"]);
}

#[test]
fn updates_for_a_full_stream_are_asked_for_again_when_it_has_drained() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let launched = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    cluster.master.stream_filled(client.stream);
    cluster.update(&agent, &launched, TaskFinished, TaskFinished);
    assert_eq!(
        (cluster.updates(&client).len(), cluster.orders(&agent), cluster.offered_cpus(&client)),
        (0, vec![], 4.0)
    );

    cluster.master.stream_drained(client.stream, cluster.now);
    cluster.settle();
    assert_eq!(cluster.orders(&agent), [Message::Resend(link::Resend { run: launched.run })]);
    cluster.update(&agent, &launched, TaskFinished, TaskFinished);
    assert_eq!(cluster.updates(&client), ["t TASK_FINISHED"]);
}
