//! Hierarchies, weights, quota, hoarding and explanations, by example.

use mesolith_model::{OfferId, Quota, Scalar, Weight};

use super::*;
use crate::{Cause, OpenOffer, Question};

impl Cluster {
    fn quota(&mut self, role: &str, guarantees: &str, cpu_limit: Option<u64>) -> &mut Self {
        let limits = cpu_limit.map(|limit| (Name::CPUS, Scalar::whole(limit))).into_iter().collect();
        let quota = Quota { guarantees: guarantees.parse().unwrap(), limits };
        self.apply(Change::SetQuotas(vec![(role.parse().unwrap(), quota)]))
    }

    fn open_offers(&mut self) -> Vec<OpenOffer> {
        let (proposals, made) = (self.proposals(), self.now);
        let open = |own: Proposal| OpenOffer {
            id: OfferId::parse(own.agent.as_str()).unwrap(),
            agent: own.key,
            holding: own.holding,
            made,
        };
        proposals.into_iter().map(open).collect()
    }

    fn causes(&self, name: &str, role: &str, offers: &[OpenOffer]) -> Vec<(Cause, String)> {
        let question = Question { framework: id(name), roles: vec![role.parse().unwrap()], offers: offers.to_vec() };
        let groups = self.state.explain(&question).remove(0).groups.into_iter();
        groups.map(|(cause, group)| (cause, group.examples.iter().map(|own| own.agent.as_str()).collect())).collect()
    }
}

fn count(offers: &[String], name: &str) -> usize {
    offers.iter().filter(|offer| offer.starts_with(name)).count()
}

#[test]
fn weights_count_among_siblings_and_parents_come_before_children() {
    let mut cluster = Cluster::new(config());
    cluster.apply(Change::SetWeight("a/y".parse().unwrap(), Weight::new(3.0).unwrap()));
    cluster.framework("x", "a/x").framework("y", "a/y").framework("b", "b");
    (1..=16).for_each(|key| _ = cluster.agent(key, "cpus:1", vec![]));
    let offers = cluster.round();
    assert_eq!(["x", "y", "b"].map(|name| count(&offers, name)), [2, 6, 8]);
}

#[test]
fn a_limit_covers_children_and_reservations_and_keeps_the_role_off_other_agents() {
    let mut cluster = Cluster::new(config());
    cluster.quota("eng", "", Some(3)).framework("f", "eng/web").agent(1, "cpus(eng/db):1", vec![]);
    assert_eq!(
        cluster.agent(2, "cpus:4;mem:64", vec![]).agent(3, "cpus:4;mem:64", vec![]).round(),
        ["f a2 cpus:2;mem:64"]
    );
    cluster.recover(2, holding("f", "eng/web", "cpus:2;mem:64"), Some((600, false)));
    assert_eq!(cluster.round(), ["f a3 cpus:2;mem:64"], "the room goes to an agent that has not changed");
}

#[test]
fn a_guarantee_is_held_back_on_connected_agents_and_served_first() {
    let mut cluster = Cluster::new(config());
    cluster.quota("prod", "cpus:3", None).agent(1, "cpus:8", vec![]).apply(Change::DeactivateAgent(AgentKey(1)));
    assert_eq!(cluster.framework("f", "dev").agent(2, "cpus:4;mem:64", vec![]).round(), ["f a2 cpus:1;mem:64"]);
    cluster.recover(2, holding("f", "dev", "cpus:1;mem:64"), None);
    cluster.framework("p", "prod").agent(3, "mem:999", vec![holding("p", "prod", "mem:999")]);
    assert_eq!(cluster.round(), ["p a2 cpus:4;mem:64"]);
}

#[test]
fn a_reset_marks_later_proposals_and_keeps_refusals() {
    let mut cluster = offered();
    cluster.recover(1, holding("f", "dev", "cpus:4"), Some((600, false)));
    let reset =
        |total: &str| Change::Reset { agent: AgentKey(1), generation: 7, total: total.parse().unwrap(), held: vec![] };
    assert_eq!(cluster.apply(reset("cpus:4")).round(), NOTHING);
    assert_eq!(cluster.apply(reset("cpus:3;cpus(dev):1")).proposals()[0].generation, 7);
}

#[test]
fn idle_memory_in_an_offer_does_not_keep_a_framework_from_collecting_cpus() {
    let mut cluster = Cluster::new(config());
    cluster.framework("small", "dev").framework("big", "dev");
    cluster.agent(1, "cpus:4;mem:4096", vec![holding("small", "dev", "cpus:4;mem:64")]);
    assert_eq!(cluster.round(), ["big a1 mem:4032"]);
    let mut takers = Vec::new();
    for _ in 0..3 {
        takers.extend(cluster.recover(1, holding("small", "dev", "cpus:1;mem:16"), None).round());
    }
    assert_eq!(takers, ["big a1 cpus:1;mem:16", "big a1 cpus:1;mem:16", "small a1 cpus:1;mem:16"]);
}

#[test]
fn an_offer_is_lost_only_to_a_framework_that_wants_it_and_has_a_smaller_share() {
    let mut cluster = Cluster::new(config());
    let offers = cluster.framework("f", "dev").agent(1, "cpus:4", vec![]).open_offers();
    cluster.agent(2, "cpus:8", vec![holding("rich", "a", "cpus:8")]).quota("capped", "", Some(0));
    cluster.framework("rich", "a").framework("capped", "capped").framework("poor", "b").framework("first", "c");
    let mut winners = |hungry: &[&str]| {
        cluster.apply(Change::Contest { offers: offers.clone(), hungry: hungry.iter().map(|name| id(name)).collect() });
        cluster.state.evictions().into_iter().map(|own| own.framework).collect::<Vec<_>>()
    };
    assert_eq!(winners(&["rich", "capped"]), []);
    assert_eq!(winners(&["rich", "poor"]), [id("poor")]);
    cluster.recover(1, offers[0].holding.clone(), None);
    cluster.apply(Change::Prefer { agent: AgentKey(1), framework: id("first"), role: "c".parse().unwrap() });
    assert_eq!(cluster.round(), ["first a1 cpus:4"]);
}

#[test]
fn every_agent_is_explained_by_the_stage_that_stops_it() {
    let mut cluster = Cluster::new(config());
    let mut offers = cluster.framework("g", "ops").agent(1, "cpus:1", vec![]).open_offers();
    cluster.apply(Change::Suppress(id("g"), vec!["ops".parse().unwrap()])).framework("f", "dev");
    cluster.agent(2, "cpus:1;disk:9", vec![holding("g", "ops", "cpus:1")]).agent(3, "cpus(ops):1;disk:9", vec![]);
    cluster.agent(4, "mem:8", vec![]).agent(5, "cpus:1;gpus:1", vec![]).agent(6, "cpus:1", vec![]);
    offers.extend(cluster.open_offers());
    cluster.agent(7, "cpus:1", vec![holding("f", "dev", "cpus:1")]);
    cluster.recover(7, holding("f", "dev", "cpus:1"), Some((600, false)));
    cluster.agent(8, "cpus:1", vec![]).apply(Change::DeactivateAgent(AgentKey(8)));
    use Cause::*;
    let expected = [
        (AgentDisconnected, "a8"),
        (HasGpus, "a5"),
        (InUse, "a2"),
        (ReservedForOthers, "a3"),
        (BelowMinimum, "a4"),
        (Filtered, "a7"),
        (OfferedToOther, "a1"),
        (Offered, "a6"),
    ];
    assert_eq!(cluster.causes("f", "dev", &offers), expected.map(|(cause, agents)| (cause, agents.into())));
    assert_eq!(cluster.causes("g", "ops", &offers)[0].0, Suppressed);
    assert_eq!(cluster.causes("gone", "ops", &offers)[0].0, Disconnected);
}

#[test]
fn a_limit_and_the_guarantee_of_another_are_told_apart() {
    let mut cluster = Cluster::new(config());
    cluster.quota("prod", "cpus:4", None).framework("f", "dev").agent(1, "cpus:4;mem:64", vec![]);
    assert_eq!(cluster.causes("f", "dev", &[])[0].0, Cause::HeldForGuarantee);
    assert_eq!(
        cluster.quota("prod", "", None).quota("dev", "", Some(0)).causes("f", "dev", &[])[0].0,
        Cause::QuotaLimit
    );
    assert_eq!(cluster.state.metrics().get("allocator/mesos/quota/roles/dev/resources/cpus/limit"), Some(0.0));
}

#[test]
fn revocable_and_refined_resources_need_their_capabilities_and_a_shared_volume_is_never_proposed() {
    let reservation = |role| serde_json::json!({"type": "DYNAMIC", "role": role});
    let volume = serde_json::json!({"persistence": {"id": "v"}, "volume": {"container_path": "v", "mode": "RW"}});
    let read = |mut fields: serde_json::Value| {
        (fields["type"], fields["scalar"]) = ("SCALAR".into(), serde_json::json!({"value": 1}));
        mesolith_wire::json::from_slice(fields.to_string().as_bytes()).unwrap().message
    };
    let wire = [
        serde_json::json!({"name": "cpus", "revocable": {}}),
        serde_json::json!({"name": "cpus", "reservations": [reservation("a"), reservation("a/b")]}),
        serde_json::json!({"name": "disk", "reservations": [reservation("a")], "disk": volume, "shared": {}}),
    ];
    let total = Resources::from_wire(&wire.map(read)).unwrap();
    let mut cluster = Cluster::new(config());
    cluster.agent(1, "cpus:1", vec![]).apply(Change::Reset { agent: AgentKey(1), generation: 1, total, held: vec![] });
    assert_eq!(cluster.framework("f", "a/b").round(), NOTHING);
    assert_eq!(cluster.causes("f", "a/b", &[])[0].0, Cause::LacksCapability);
    assert_eq!(
        cluster.subscribe("f", info(&["a/b"], Capability::RevocableResources)).round(),
        ["f a1 cpus{revocable}:1"]
    );
    let refined = info(&["a/b"], Capability::ReservationRefinement);
    assert_eq!(cluster.subscribe("f", refined).round(), ["f a1 cpus(a/b, dynamic):1"]);
}

#[test]
fn what_a_newcomer_leaves_goes_to_a_role_that_had_no_room_for_the_whole() {
    let mut cluster = Cluster::new(config());
    cluster.quota("prod", "mem:64", Some(0)).framework("p", "prod").agent(1, "cpus:1;mem:128", vec![]);
    assert_eq!(cluster.round(), NOTHING);
    assert_eq!(cluster.framework("f", "dev").round(), ["f a1 cpus:1;mem:64", "p a1 mem:64"]);
}

#[test]
fn scraps_go_first_to_the_owner_of_a_reservation_that_lacks_them() {
    let mut cluster = Cluster::new(config());
    cluster.quota("prod", "mem:64", None).framework("f", "dev").framework("p", "prod");
    cluster.agent(1, "cpus(dev):1;cpus(prod):2;mem:8", vec![holding("p", "prod", "cpus(prod):1")]);
    assert_eq!(cluster.round(), ["p a1 cpus(prod):1;mem:8", "f a1 cpus(dev):1"]);
}

#[test]
fn nothing_is_offered_of_a_withheld_agent_or_during_a_pause() {
    for (change, cause) in [
        ((|on| Change::Withhold(AgentKey(1), on)) as fn(bool) -> Change, Cause::AgentDeactivated),
        (Change::Pause, Cause::MasterRecovering),
    ] {
        let mut cluster = Cluster::new(config());
        cluster.quota("dev", "cpus:1", None).framework("f", "dev").agent(1, "cpus:1", vec![]).apply(change(true));
        assert_eq!((cluster.round().len(), cluster.causes("f", "dev", &[])), (0, vec![(cause, "a1".into())]));
        assert_eq!(cluster.apply(change(false)).round(), ["f a1 cpus:1"]);
    }
}
