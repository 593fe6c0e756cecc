//! Weights and quota.

use mesolith_model::{Name, Quota, Role, Scalar, Weight};
use mesolith_registry::Fact;
use serde_json::json;

use super::harness::{Cluster, config, task};
use crate::{Config, Effect, PolicyChange, PolicyError, Sharing};

pub(super) fn quota(role: &str, guarantees: &str, cpu_limit: Option<u64>) -> (Role, Quota) {
    let limits = cpu_limit.map(|limit| (Name::CPUS, Scalar::whole(limit))).into_iter().collect();
    (role.parse().unwrap(), Quota { guarantees: guarantees.parse().unwrap(), limits })
}

impl Cluster {
    fn ask(&mut self, quotas: Vec<(Role, Quota)>, force: bool) -> Result<u64, PolicyError> {
        self.delays_records = true;
        let ticket = self.master.change_policy(PolicyChange::Quotas { quotas, force }, self.now);
        self.settle();
        self.delays_records = false;
        ticket
    }

    pub fn commit(&mut self, ticket: u64) {
        self.master.recorded(ticket, self.now);
        self.settle();
    }
}

#[test]
fn a_quota_takes_effect_only_once_it_is_stored() {
    let (mut cluster, _, client, _) = Cluster::with_offer(json!({}));
    let (role, limit) = quota("dev", "", Some(1));
    let ticket = cluster.ask(vec![(role.clone(), limit.clone())], false).unwrap();
    assert_eq!(cluster.others.pop(), Some(Effect::Record(ticket, vec![Fact::Quota(role, limit)])));
    assert!(cluster.take(&client, "RESCIND").is_empty() && cluster.master.policy().quotas.is_empty());
    cluster.commit(ticket);
    assert_eq!((cluster.take(&client, "RESCIND").len(), cluster.offered_cpus(&client)), (1, 1.0));
}

#[test]
fn a_guarantee_rescinds_only_as_many_offers_as_it_needs() {
    let (mut cluster, _, client, _) = Cluster::with_offer(json!({}));
    (0..2).for_each(|_| _ = cluster.agent());
    let ticket = cluster.ask(vec![quota("prod", "cpus:5", None)], false).unwrap();
    cluster.offers(&client);
    cluster.commit(ticket);
    assert_eq!((cluster.take(&client, "RESCIND").len(), cluster.offered_cpus(&client)), (2, 3.0));
}

#[test]
fn guarantees_that_await_the_disk_count_against_the_cluster_and_may_always_shrink() {
    let (mut cluster, ..) = Cluster::with_offer(json!({}));
    cluster.ask(vec![quota("a", "cpus:3", None)], false).unwrap();
    assert!(matches!(cluster.ask(vec![quota("b", "cpus:2", None)], false), Err(PolicyError::Unmeetable(_))));
    cluster.ask(vec![quota("b", "cpus:9", None)], true).unwrap();
    cluster.ask(vec![quota("b", "cpus:8", None)], false).unwrap();
}

#[test]
fn a_limit_below_the_use_of_a_child_needs_force_and_a_role_is_named_once() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"roles": ["eng/web"]}));
    cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]);
    assert!(matches!(cluster.ask(vec![quota("eng", "", Some(0))], false), Err(PolicyError::Unmeetable(_))));
    assert!(matches!(cluster.ask(vec![quota("eng", "", Some(1)); 2], true), Err(PolicyError::Invalid(_))));
    cluster.ask(vec![quota("eng", "", Some(0))], true).unwrap();
}

#[test]
fn the_old_calls_set_only_a_first_quota_and_remove_only_one_that_exists() {
    let (mut cluster, (role, quota)) = (Cluster::new(config()), quota("a", "cpus:1", Some(1)));
    let (set, remove) =
        (PolicyChange::FirstQuota { role: role.clone(), quota, force: true }, PolicyChange::RemoveQuota(role));
    let accepted =
        [&remove, &set, &set, &remove].map(|own| cluster.master.change_policy(own.clone(), cluster.now).is_ok());
    assert_eq!(accepted, [false, true, false, true]);
}

#[test]
fn a_stored_weight_overrides_the_flag_and_only_a_role_in_use_has_offers_dealt_again() {
    let pair = |text| Weight::parse_pair(text).unwrap();
    let sharing = Sharing { weights: ["a=2", "b=2"].map(pair).into(), ..Default::default() };
    let mut cluster = Cluster::new(Config { sharing, ..config() });
    cluster.master.recall(vec![Fact::Weight(pair("b=3").0, pair("b=3").1)]);
    assert_eq!(cluster.master.policy().weights, ["a=2", "b=3"].map(pair).into());
    let (_, client) = (cluster.agent(), cluster.subscribe(json!({"roles": ["a/x"]})));
    for (text, rescinded) in [("b=4", 0), ("a=2", 0), ("a=5", 1)] {
        let ticket = cluster.master.change_policy(PolicyChange::Weights(vec![pair(text)]), cluster.now).unwrap();
        cluster.commit(ticket);
        assert_eq!(cluster.take(&client, "RESCIND").len(), rescinded, "{text}");
    }
}
