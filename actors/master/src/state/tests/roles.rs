//! UPDATE_FRAMEWORK, `--roles`, regions, hoarding and the master's part of `/explain`.

use mesolith_model::{CallError, Domain};
use mesolith_wire::{link::to_agent::Message, v1::TaskState::TaskFinished};
use serde_json::{Value, json};

use super::harness::{Client, Cluster, SECOND, config, framework_info, merged, resources, task};
use crate::{Config, Sharing, state::inquiry::NoSubject};

fn update(cluster: &mut Cluster, client: &Client, fields: Value, rest: Value) -> Result<Option<String>, CallError> {
    let info = framework_info(merged(json!({"id": {"value": client.id}}), fields));
    cluster.call(client, "UPDATE_FRAMEWORK", merged(json!({"framework_info": info}), rest))
}

fn with(sharing: Sharing) -> Cluster {
    Cluster::new(Config { sharing, ..config() })
}

#[test]
fn a_dropped_role_loses_its_offers_and_keeps_its_tasks_and_their_agent_hears_of_it() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]);
    let leftover = cluster.offers(&client).remove(0);
    update(&mut cluster, &client, json!({"roles": ["ops"]}), json!({})).unwrap();
    assert_eq!(cluster.take(&client, "RESCIND"), [json!({"offer_id": leftover["id"]})]);
    assert_eq!(cluster.offers(&client)[0]["allocation_info"]["role"], "ops");
    assert!(matches!(&cluster.orders(&agent)[..], [Message::FrameworkUpdated(own)] if own.framework.roles == ["ops"]));
    assert_eq!(cluster.master.snapshot().usage([].into_iter())["dev"].allocated, "cpus:1".parse().unwrap());

    update(&mut cluster, &client, json!({"roles": ["ops"]}), json!({"suppressed_roles": ["ops"]})).unwrap();
    assert_eq!((cluster.orders(&agent), cluster.take(&client, "RESCIND")), (vec![], vec![]));
}

#[test]
fn a_proposal_for_a_role_that_was_dropped_meanwhile_becomes_no_offer() {
    let mut cluster = Cluster::new(config());
    cluster.delays_proposals = true;
    let (_, client) = (cluster.agent(), cluster.subscribe(json!({})));
    cluster.delays_proposals = false;
    update(&mut cluster, &client, json!({"roles": ["ops"]}), json!({})).unwrap();
    let roles: Vec<_> = cluster.offers(&client).iter().map(|offer| offer["allocation_info"]["role"].clone()).collect();
    assert_eq!(roles, ["ops"]);
}

#[test]
fn an_update_with_one_fault_changes_nothing_and_names_the_fault() {
    let mut cluster =
        with(Sharing { roles: Some(["dev", "ops"].map(|own| own.parse().unwrap()).into()), ..Default::default() });
    let (_, client) = (cluster.agent(), cluster.subscribe(json!({})));
    for (fields, rest, cause) in [
        (json!({"roles": ["ops", "qa"]}), json!({}), "--roles"),
        (json!({"roles": [(["a"; 33].join("/"))]}), json!({}), "32 levels"),
        (json!({"roles": vec!["a/b"; 50_001]}), json!({}), "at most 100000"),
        (json!({"user": "other"}), json!({}), "'user'"),
        (json!({"principal": "other"}), json!({}), "principal"),
        (json!({"id": {"value": "other"}}), json!({}), "must be the same"),
        (json!({}), json!({"suppressed_roles": ["dev"]}), "suppressed_roles"),
        (json!({}), json!({"offer_constraints": {"role_constraints": {"dev": {}}}}), "offer_constraints"),
    ] {
        let fault = update(&mut cluster, &client, merged(json!({"roles": ["ops"]}), fields), rest).unwrap_err();
        assert!(fault.to_string().contains(cause), "{fault}");
        assert!(cluster.take(&client, "RESCIND").is_empty());
    }
    assert_eq!(cluster.subscribe(json!({"roles": ["dev/child"]})).id, "");
}

#[test]
fn an_agent_in_another_region_is_offered_only_to_a_framework_that_knows_regions() {
    let domain = |region: &str| Domain { region: region.into(), zone: "z".into() };
    let mut cluster = with(Sharing { domain: Some(domain("eu")), require_agent_domain: true, ..Default::default() });
    assert_eq!(cluster.agent().id, "");
    let client = cluster.subscribe(json!({}));
    cluster.register(7000, |own| own.info.domain = Some(domain("us").to_wire()));
    assert_eq!(cluster.offered_cpus(&client), 0.0);
    let capabilities = json!([{"type": "MULTI_ROLE"}, {"type": "REGION_AWARE"}]);
    update(&mut cluster, &client, json!({"capabilities": capabilities}), json!({})).unwrap();
    assert_eq!(cluster.offers(&client)[0]["domain"]["fault_domain"]["region"]["name"], "us");
    assert_eq!(Cluster::new(config()).register(7000, |own| own.info.domain = Some(domain("us").to_wire())).id, "");
}

#[test]
fn a_hoarded_offer_goes_to_a_waiting_framework_after_the_timeout_and_stays_if_nobody_waits() {
    let mut cluster = with(Sharing { offer_contention_timeout: Some(SECOND * 30), ..Default::default() });
    let (_, hoarder) = (cluster.agent(), cluster.subscribe(json!({})));
    cluster.wait(SECOND * 100);
    assert!(cluster.take(&hoarder, "RESCIND").is_empty());
    let waiting = cluster.subscribe(json!({}));
    cluster.wait(SECOND);
    assert_eq!((cluster.take(&hoarder, "RESCIND").len(), cluster.offered_cpus(&waiting)), (1, 4.0));
    cluster.wait(SECOND * 29);
    assert!(cluster.take(&waiting, "RESCIND").is_empty());
    cluster.call(&hoarder, "SUPPRESS", json!({})).unwrap();
    cluster.wait(SECOND * 2);
    assert!(cluster.take(&waiting, "RESCIND").is_empty());
    assert_eq!(cluster.metric("master/offers_rescinded_for_contention"), 1.0);
}

#[test]
fn hoarded_fragments_of_an_agent_are_rescinded_together() {
    let mut cluster = with(Sharing { offer_contention_timeout: Some(SECOND * 30), ..Default::default() });
    let (agent, hoarder) = (cluster.agent(), cluster.subscribe(json!({})));
    let offer = cluster.offers(&hoarder).remove(0);
    let half = task(&offer, "t", json!({"resources": resources("cpus:2;mem:64")}));
    let launched = cluster.launch(&hoarder, &agent, &offer, &[half]).remove(0);
    cluster.update(&agent, &launched, TaskFinished, TaskFinished);
    cluster.wait(SECOND * 100);
    assert_eq!(cluster.offers(&hoarder).len(), 2);
    let waiting = cluster.subscribe(json!({}));
    cluster.wait(SECOND);
    assert_eq!((cluster.take(&hoarder, "RESCIND").len(), cluster.offered_cpus(&waiting)), (2, 4.0));
}

#[test]
fn an_inquiry_finds_a_framework_by_id_or_name_and_keeps_only_its_latest_refusals() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let greedy = |number| task(&offer, &format!("t{number}"), json!({"resources": resources("cpus:9")}));
    cluster.launch(&client, &agent, &offer, &(0..25).map(greedy).collect::<Vec<_>>());
    let refused = cluster.inquire("test", None).unwrap().refused;
    assert!(refused.len() == 20 && refused[19].cause.contains("t24"), "{refused:?}");
    cluster.subscribe(json!({}));
    let fault = |framework, role| cluster.inquire(framework, role).err();
    assert!(matches!(fault("test", None), Some(NoSubject::Ambiguous(text)) if text.contains(&client.id)));
    assert!(matches!([fault("other", None), fault(&client.id, Some("ops"))], [Some(NoSubject::Unknown(_)), Some(_)]));
    assert_eq!(fault(&client.id, Some("dev")), None);
}
