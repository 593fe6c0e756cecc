use mesolith_hooks::{Answer, Call, Outcome, Point, Subject};
use mesolith_wire::{json, link::to_agent::Message};
use serde_json::{Value, json};

use super::harness::{Client, Cluster, Link, SECOND, config, on_executor, resources, task};
use crate::Effect;

pub fn with_hooks(points: &[Point]) -> (Cluster, Link, Client, Value) {
    let mut cluster = Cluster::new(config());
    cluster.master = cluster.master.with_hooks(points.iter().copied().collect());
    let (agent, client) = (cluster.agent(), cluster.subscribe(json!({})));
    let offer = cluster.offers(&client).remove(0);
    (cluster, agent, client, offer)
}

pub fn calls(cluster: &mut Cluster) -> Vec<Call> {
    cluster
        .others
        .drain(..)
        .filter_map(|effect| if let Effect::Hook(call) = effect { Some(*call) } else { None })
        .collect()
}

/// Passes a task with these fields replaced.
pub fn pass(cluster: &mut Cluster, call: &Call, fields: Value) {
    let Subject::Task(task) = &call.subject else { panic!("{call:?} is about no task") };
    let changed = super::harness::merged(serde_json::from_slice(&json::to_vec(&**task)).unwrap(), fields);
    let subject = Some(Subject::Task(Box::new(json::from_slice(changed.to_string().as_bytes()).unwrap().message)));
    answer(cluster, call, Outcome::Passed { subject, changed_by: vec!["editor".into()] });
}

pub fn answer(cluster: &mut Cluster, call: &Call, outcome: Outcome) {
    cluster.master.hook_answered(Answer { ticket: call.ticket, outcome }, cluster.now);
    cluster.settle();
}

fn launched(cluster: &mut Cluster, agent: &Link) -> Vec<String> {
    let tasks = cluster
        .orders(agent)
        .into_iter()
        .flat_map(|order| if let Message::Launch(own) = order { own.tasks } else { vec![] });
    tasks.map(|launch| launch.task.task_id.value).collect()
}

#[test]
fn the_offer_is_held_whole_and_what_the_hooks_return_is_checked_and_accounted() {
    let (mut cluster, agent, client, offer) = with_hooks(&[Point::PreMasterLaunchTask]);
    cluster.launch(
        &client,
        &agent,
        &offer,
        &["grown", "huge", "vetoed", "failed"].map(|id| task(&offer, id, json!({}))),
    );
    let calls = calls(&mut cluster);
    pass(&mut cluster, &calls[1], json!({"resources": resources("cpus:9")}));
    answer(&mut cluster, &calls[2], Outcome::Rejected { hook: "a".into(), reason: "no".into() });
    answer(&mut cluster, &calls[3], Outcome::Failed { hook: "a".into(), cause: "timeout".into() });
    assert_eq!(
        cluster.updates(&client),
        ["vetoed TASK_ERROR REASON_TASK_UNAUTHORIZED", "failed TASK_DROPPED REASON_CONTAINER_LAUNCH_FAILED"]
    );
    assert_eq!((cluster.offered_cpus(&client), launched(&mut cluster, &agent).len()), (0.0, 0));
    assert_ne!(cluster.master.snapshot().usage([].into_iter())["dev"].consumed, Default::default());

    pass(&mut cluster, &calls[0], json!({"resources": resources("cpus:3")}));
    assert!(cluster.take(&client, "UPDATE")[0]["status"]["message"].as_str().unwrap().contains("hook editor"));
    assert_eq!((cluster.offered_cpus(&client), launched(&mut cluster, &agent)), (1.0, vec!["grown".into()]));
}

#[test]
fn a_waiting_task_is_staging_and_whatever_overtakes_it_frees_its_resources_once() {
    let overtakers: [fn(&mut Cluster, &Link, &Client); 3] = [
        |cluster, _, client| _ = cluster.call(client, "KILL", json!({"task_id": {"value": "t"}})),
        |cluster, _, client| _ = cluster.call(client, "TEARDOWN", json!({})),
        |cluster, agent, _| _ = cluster.reregister(agent, json!({}), &[]),
    ];
    for overtake in overtakers {
        let (mut cluster, agent, client, offer) = with_hooks(&[Point::PreMasterLaunchTask]);
        cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]);
        cluster.call(&client, "RECONCILE", json!({})).unwrap();
        assert_eq!(cluster.updates(&client), ["t TASK_STAGING REASON_RECONCILIATION"]);

        overtake(&mut cluster, &agent, &client);
        let call = calls(&mut cluster).remove(0);
        pass(&mut cluster, &call, json!({}));
        cluster.wait(SECOND);
        assert_eq!((launched(&mut cluster, &agent).len(), cluster.metric("master/cpus_used")), (0, 0.0));
    }
}

#[test]
fn only_the_tasks_of_one_executor_wait_for_each_other() {
    let (mut cluster, agent, client, _) = with_hooks(&[Point::PreMasterLaunchTask]);
    // Three tasks that end leave the framework with three offers of one agent.
    let client = cluster.subscribe(json!({"id": {"value": client.id}}));
    let whole = cluster.offers(&client).remove(0);
    let fill = |id| task(&whole, id, json!({"resources": resources("cpus:1.3")}));
    cluster.launch(&client, &agent, &whole, &["a", "b", "c"].map(fill));
    calls(&mut cluster).iter().for_each(|call| pass(&mut cluster, call, json!({})));
    cluster.offers(&client);
    let [Message::Launch(fillers)] = &cluster.orders(&agent)[..] else { panic!("one launch was expected") };
    let finished = mesolith_wire::v1::TaskState::TaskFinished;
    fillers.tasks.iter().for_each(|filler| _ = cluster.update(&agent, filler, finished, finished));

    let small = |id, mut fields: Value| {
        fields["resources"] = resources("cpus:0.1");
        task(&whole, id, fields)
    };
    let tasks = [small("first", on_executor("e")), small("second", on_executor("e")), small("other", json!({}))];
    cluster
        .offers(&client)
        .iter()
        .zip(tasks)
        .for_each(|(offer, task)| _ = cluster.launch(&client, &agent, offer, &[task]));
    let calls = calls(&mut cluster);
    let order = [1, 2, 0].map(|position| {
        pass(&mut cluster, &calls[position], json!({}));
        launched(&mut cluster, &agent).join(" ")
    });
    assert_eq!(order, ["", "other", "first second"]);
}

#[test]
fn post_hooks_label_the_record_and_hear_of_a_lost_agent() {
    let (mut cluster, agent, client, offer) = with_hooks(&[Point::PostMasterLaunchTask, Point::AgentLost]);
    assert_eq!(cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).len(), 1);
    let call = calls(&mut cluster).remove(0);
    pass(&mut cluster, &call, json!({"labels": {"labels": {"key": "seen"}}, "name": "renamed"}));
    let record = cluster.master.snapshot().frameworks[0].tasks[0].to_wire();
    assert_eq!((record.name.as_str(), record.labels.unwrap().labels.len()), ("t", 1));

    (0..3).for_each(|_| cluster.wait(SECOND * 1000));
    assert!(
        matches!(&calls(&mut cluster)[..], [call] if call.point == Point::AgentLost && call.agent.id.as_ref().unwrap().value == agent.id)
    );
}
