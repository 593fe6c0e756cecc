use mesolith_model::{OfferId, scheduler::Request};
use serde_json::{Value, json};

use super::harness::{Client, Cluster, SECOND, config, framework_info, message};
use crate::state::addresses::Origin;

/// The id of the client is empty if it is refused.
fn subscribe(cluster: &mut Cluster, id: &Value, address: &str, takes_over: bool) -> (Client, Option<Vec<OfferId>>) {
    let info = framework_info(json!({"id": id, "failover_timeout": 600}));
    let call = json!({"type": "SUBSCRIBE", "framework_id": id, "subscribe": {"framework_info": info}});
    let Ok(Request::Subscribe(subscription)) = Request::parse(message(call)) else { panic!("it is a SUBSCRIBE") };
    let mut client = Client { id: String::new(), stream: cluster.new_stream() };
    let origin = Origin { address: address.into(), takes_over };
    let void = cluster.master.subscribe_from(client.stream, subscription, origin, cluster.now);
    cluster.settle();
    client
        .id
        .extend(cluster.take(&client, "SUBSCRIBED").iter().filter_map(|own| own["framework_id"]["value"].as_str()));
    (client, void)
}

#[test]
fn without_taking_over_only_the_last_scheduler_returns_unless_the_master_is_new() {
    let mut cluster = Cluster::new(config());
    cluster.agent();
    let (first, void) = subscribe(&mut cluster, &Value::Null, "a", false);
    let (id, offer) = (json!({"value": first.id}), cluster.offers(&first).remove(0));
    assert_eq!((void, subscribe(&mut cluster, &id, "b", false).0.id), (None, String::new()));

    let (second, void) = subscribe(&mut cluster, &id, "a", false);
    assert_eq!(Vec::from_iter(void.unwrap().iter().map(OfferId::as_str)), [offer["id"]["value"].as_str().unwrap()]);
    assert!(!cluster.master.has_lost(&first.id, "a"));
    cluster.hang_up(&second);
    assert!(cluster.master.has_lost(&first.id, "a") && !cluster.master.has_lost(&first.id, "b"));
    assert_eq!(subscribe(&mut cluster, &id, "b", false).0.id, "");

    for (address, takes_over) in [("b", true), ("c", false)] {
        let (client, void) = subscribe(&mut cluster, &id, address, takes_over);
        assert_eq!((&client.id, void), (&first.id, None));
        cluster.restart();
        assert!(!cluster.master.has_lost(&first.id, address));
    }
}

#[test]
fn a_scheduler_without_an_id_gets_its_last_framework_only_if_it_has_never_used_that() {
    let mut cluster = Cluster::new(config());
    let (first, _) = subscribe(&mut cluster, &Value::Null, "a", false);
    cluster.hang_up(&first);
    assert_ne!(subscribe(&mut cluster, &Value::Null, "b", false).0.id, first.id);
    let (second, void) = subscribe(&mut cluster, &Value::Null, "a", false);
    assert_eq!((&second.id, void), (&first.id, None));

    cluster.call(&second, "REVIVE", json!({})).unwrap();
    cluster.hang_up(&second);
    assert_ne!(subscribe(&mut cluster, &Value::Null, "a", false).0.id, first.id);
}

#[test]
fn a_deactivated_subscriber_loses_its_offers_to_others_and_gets_none_until_it_subscribes_again() {
    let (mut cluster, _, client, _) = Cluster::with_offer(json!({}));
    cluster.master.deactivate_subscriber(client.stream, cluster.now);
    assert_eq!(cluster.call(&client, "REVIVE", json!({})), Ok(None));
    cluster.wait(SECOND * 1000);
    assert_eq!((cluster.take(&client, "RESCIND").len(), cluster.offered_cpus(&client)), (1, 0.0));

    let other = cluster.subscribe(json!({}));
    assert_eq!(cluster.offered_cpus(&other), 4.0);
    cluster.hang_up(&other);
    let again = cluster.subscribe(json!({"id": {"value": client.id}}));
    assert_eq!(cluster.offered_cpus(&again), 4.0);
}

#[test]
fn a_new_master_misses_a_scheduler_only_after_the_time_to_notice_it() {
    let mut cluster = Cluster::new(config());
    let (client, _) = subscribe(&mut cluster, &Value::Null, "a", false);
    cluster.restart();
    let misses = |cluster: &Cluster| cluster.master.misses(&client.id, cluster.now);
    cluster.wait(4 * SECOND);
    assert!(!misses(&cluster));
    cluster.wait(SECOND);
    assert!(misses(&cluster));
    let (back, _) = subscribe(&mut cluster, &json!({"value": client.id}), "a", false);
    cluster.hang_up(&back);
    assert!(!misses(&cluster));

    let elected = crate::state::Master::new(config().into(), uuid::Uuid::nil(), cluster.now).elected(1, cluster.now);
    assert_eq!([29, 30].map(|seconds| elected.misses(&client.id, cluster.now + seconds * SECOND)), [false, true]);
}
