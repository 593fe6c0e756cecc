use mesolith_model::CallError;
use mesolith_wire::{
    link::{self, to_agent::Message, to_master},
    v1::TaskState,
};
use serde_json::json;

use super::harness::{Client, Cluster, SECOND, config, task};
use crate::{Config, Effect};

#[test]
fn a_stream_gets_a_heartbeat_at_once_and_every_fifteen_seconds() {
    let mut cluster = Cluster::new(config());
    let client = cluster.subscribe(json!({}));
    for (wait, beats) in [(0, 1), (14, 0), (1, 1), (15, 1)] {
        cluster.wait(SECOND * wait);
        assert_eq!(cluster.take(&client, "HEARTBEAT").len(), beats);
    }
}

#[test]
fn a_successor_takes_over_the_offers_and_the_agents_resend_their_updates() {
    let (mut cluster, agent, old, offer) = Cluster::with_offer(json!({}));
    cluster.launch(&old, &agent, &offer, &[task(&offer, "t", json!({}))]);
    let new = cluster.subscribe(json!({"id": {"value": old.id}, "user": "other"}));

    assert_eq!(cluster.take(&old, "ERROR").len(), 1);
    assert!(cluster.others.contains(&Effect::EndStream(old.stream)));
    assert!(matches!(cluster.call(&old, "REVIVE", json!({})), Err(CallError::Invalid(_))));
    assert!(matches!(&cluster.orders(&agent)[..], [Message::FrameworkSubscribed(own)] if own.framework.user == "me"));
    cluster.hang_up(&old);
    assert_eq!(cluster.offered_cpus(&new), 3.0);
}

#[test]
fn a_refused_subscription_leaves_the_old_one_alone() {
    let (mut cluster, _, old, _) = Cluster::with_offer(json!({"principal": "alice"}));
    for fault in [json!({"principal": "mallory"}), json!({"principal": "alice", "roles": ["a b"]})] {
        let rival = cluster.subscribe(super::harness::merged(json!({"id": {"value": old.id}}), fault));
        assert_eq!((cluster.take(&rival, "ERROR").len(), cluster.take(&old, "ERROR").len()), (1, 0));
    }
    assert_eq!((cluster.call(&old, "REVIVE", json!({})), cluster.metric("master/outstanding_offers")), (Ok(None), 1.0));
}

#[test]
fn a_framework_is_removed_when_its_failover_timeout_has_passed_and_cannot_return() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"failover_timeout": 10}));
    let run = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))])[0].run;
    cluster.hang_up(&client);
    cluster.wait(SECOND * 9);
    assert!(matches!(cluster.call(&client, "REVIVE", json!({})), Err(CallError::NotSubscribed(_))));
    assert_eq!(cluster.orders(&agent), []);

    cluster.wait(SECOND);
    assert_eq!(cluster.orders(&agent), [Message::Abandon(link::Abandon { runs: vec![run] })]);
    let late = cluster.subscribe(json!({"id": {"value": client.id}}));
    assert!(cluster.take(&late, "ERROR")[0]["message"].as_str().unwrap().starts_with("Framework has been removed"));
}

#[test]
fn the_resources_of_a_torn_down_task_are_offered_only_once_its_process_has_ended() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let run = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))])[0].run;
    cluster.call(&client, "TEARDOWN", json!({})).unwrap();
    let next = cluster.subscribe(json!({}));
    assert_eq!(cluster.offered_cpus(&next), 3.0);

    cluster.report(&agent, to_master::Message::TaskEnded(link::TaskEnded { run, state: TaskState::TaskKilled.into() }));
    assert_eq!((cluster.offered_cpus(&next), cluster.metric("master/tasks_killed")), (1.0, 1.0));
}

#[test]
fn histories_keep_only_their_latest_entries() {
    let mut cluster = Cluster::new(config());
    for name in ["a", "b", "c"] {
        let client = cluster.subscribe(json!({"name": name}));
        cluster.hang_up(&client);
    }
    let names: Vec<_> = cluster.master.snapshot().completed.iter().map(|view| view.spec.info().name.clone()).collect();
    assert_eq!(names, ["b", "c"]);
}

#[test]
fn suppress_and_revive_refuse_a_role_that_the_framework_lacks() {
    let mut cluster = Cluster::new(config());
    let client = cluster.subscribe(json!({}));
    assert!(
        cluster.call(&client, "SUPPRESS", json!({"roles": ["dev", "qa"]})).unwrap_err().to_string().contains("\"qa\"")
    );
    cluster.agent();
    assert_eq!(cluster.offered_cpus(&client), 4.0);
}

#[test]
fn a_proposal_that_is_overtaken_goes_back_to_the_allocator() {
    let overtakers: [fn(&mut Cluster, &Client); 2] =
        [|cluster, client| _ = cluster.call(client, "SUPPRESS", json!({})), |cluster, client| cluster.hang_up(client)];
    for overtake in overtakers {
        let mut cluster = Cluster::new(config());
        let first = cluster.subscribe(json!({}));
        cluster.delays_proposals = true;
        cluster.agent();
        overtake(&mut cluster, &first);
        cluster.delays_proposals = false;
        let second = cluster.subscribe(json!({}));
        assert_eq!((cluster.offered_cpus(&first), cluster.offered_cpus(&second)), (0.0, 4.0));
    }
}

#[test]
fn an_offer_is_rescinded_at_its_timeout_and_made_anew() {
    let mut cluster = Cluster::new(Config { offer_timeout: Some(SECOND * 3), ..config() });
    let (_, client) = (cluster.agent(), cluster.subscribe(json!({})));
    let offer = cluster.offers(&client).remove(0);
    cluster.wait(SECOND * 3);
    assert_eq!(cluster.take(&client, "RESCIND"), [json!({"offer_id": offer["id"]})]);
    assert_eq!(cluster.offered_cpus(&client), 4.0);
}

#[test]
fn a_framework_without_capabilities_gets_the_old_resource_format() {
    let (_, _, _, offer) = Cluster::with_offer(json!({"roles": null, "capabilities": null}));
    assert_eq!(offer["resources"][0], json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": 4.0}, "role": "*"}));
    assert!(offer["allocation_info"].is_null());
}
