use mesolith_wire::{
    link::{self, to_agent::Message, to_master},
    v1::{self, TaskState::*},
};
use serde_json::json;

use super::harness::{Cluster, SECOND, config, task};

#[test]
fn what_a_broken_link_lost_is_settled_when_the_agent_is_back() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"checkpoint": true}));
    let launched =
        cluster.launch(&client, &agent, &offer, &["killed", "lost", "ended"].map(|id| task(&offer, id, json!({}))));
    cluster.cut(&agent);
    cluster.call(&client, "KILL", json!({"task_id": {"value": "killed"}})).unwrap();
    assert_eq!(
        (cluster.take(&client, "RESCIND").len(), cluster.offered_cpus(&client), cluster.updates(&client).len()),
        (1, 1.0, 0)
    );

    let held = [(&launched[0], TaskRunning), (&launched[2], TaskFinished)];
    let agent = cluster.reregister(&agent, json!({"id": {"value": client.id}}), &held);
    assert_eq!(cluster.updates(&client), ["lost TASK_DROPPED REASON_RECONCILIATION"]);
    assert_eq!(
        cluster.orders(&agent).last(),
        Some(&Message::Kill(link::Kill { run: launched[0].run, grace_nanoseconds: None }))
    );
    assert_eq!(cluster.offered_cpus(&client), 3.0);
}

#[test]
fn tasks_that_are_not_checkpointed_are_lost_with_the_link_and_ended_if_they_turn_up() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let launched = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    cluster.cut(&agent);
    cluster.offers(&client);
    assert_eq!(cluster.updates(&client), ["t TASK_LOST REASON_AGENT_DISCONNECTED"]);

    let agent = cluster.reregister(&agent, json!({"id": {"value": client.id}}), &[(&launched, TaskRunning)]);
    assert!(cluster.orders(&agent).contains(&Message::Abandon(link::Abandon { runs: vec![launched.run] })));
    assert_eq!((cluster.offered_cpus(&client), cluster.updates(&client).len()), (3.0, 0));
}

#[test]
fn an_agent_that_misses_its_pings_is_unreachable_until_it_returns() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let launched = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    cluster.wait(SECOND * 1000);
    cluster.report(&agent, to_master::Message::Pong(link::Pong {}));
    (0..2).for_each(|_| cluster.wait(SECOND * 1000));
    assert_eq!(cluster.metric("master/slaves_active"), 1.0);

    cluster.wait(SECOND * 1000);
    cluster.call(&client, "RECONCILE", json!({"tasks": {"task_id": {"value": "t"}}})).unwrap();
    assert_eq!(
        cluster.updates(&client),
        ["t TASK_UNREACHABLE REASON_AGENT_REMOVED", "t TASK_UNREACHABLE REASON_RECONCILIATION"]
    );
    assert_eq!(cluster.take(&client, "FAILURE"), [json!({"agent_id": offer["agent_id"]})]);

    cluster.reregister(&agent, json!({"id": {"value": client.id}}), &[(&launched, TaskRunning)]);
    assert!(cluster.updates(&client)[0].ends_with("REASON_AGENT_REREGISTERED"));
    assert_eq!((cluster.metric("master/tasks_unreachable"), cluster.metric("master/tasks_running")), (0.0, 1.0));
}

#[test]
fn a_new_master_learns_tasks_from_agents_and_gives_their_frameworks_ten_minutes() {
    let (mut old, agent, client, offer) = Cluster::with_offer(json!({}));
    let launched = old.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);

    let mut cluster = Cluster::new(config());
    let agent = cluster.reregister(&agent, json!({"id": {"value": client.id}}), &[(&launched, TaskRunning)]);
    cluster.wait(SECOND * 599);
    assert_eq!((cluster.metric("master/cpus_used"), cluster.orders(&agent)), (1.0, vec![]));
    cluster.wait(SECOND);
    assert_eq!(cluster.orders(&agent), [Message::Abandon(link::Abandon { runs: vec![launched.run] })]);
}

#[test]
fn a_new_agent_replaces_the_one_at_its_address() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"checkpoint": true}));
    cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]);
    cluster.cut(&agent);
    assert_ne!(cluster.register(agent.port, |_| {}).id, agent.id);
    assert_eq!(cluster.updates(&client), ["t TASK_LOST REASON_AGENT_REMOVED"]);
    assert_eq!(cluster.metric("master/cpus_total"), 4.0);
}

#[test]
fn an_agent_is_refused_with_the_cause() {
    let (mut cluster, agent, ..) = Cluster::with_offer(json!({}));
    let twin = v1::AgentId { value: agent.id.clone() };
    let refused = [
        (cluster.register(1, |register| register.protocol = 99), "version 99"),
        (cluster.register(2, |register| register.info.id = Some(twin)), "same id"),
        (cluster.register(3, |register| register.address.port = -1), "address"),
    ];
    for (link, cause) in refused {
        assert!(matches!(&cluster.orders(&link)[..], [Message::Refused(own)] if own.reason.contains(cause)), "{cause}");
    }
    assert_eq!(cluster.metric("master/slaves_active"), 1.0);
}
