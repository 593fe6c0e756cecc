mod model;
mod policy;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use mesolith_model::{AgentId, Capability, Framework, FrameworkId, Name, Resources, Role};
use mesolith_runtime::Time;
use mesolith_wire::v1;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{AgentKey, Allocator, Change, Config, Holding, Proposal, Refusal};

const SECOND: Duration = Duration::from_secs(1);

struct Cluster {
    state: Allocator,
    now: Time,
}

fn config() -> Config {
    Config {
        allocation_interval: SECOND,
        min_allocatable_resources: vec!["cpus:0.01".parse().unwrap(), "mem:32".parse().unwrap()],
        filter_gpu_resources: true,
        fair_sharing_excluded_resource_names: BTreeSet::new(),
    }
}

fn info(roles: &[&str], capability: Capability) -> v1::FrameworkInfo {
    let declare = |kind: Capability| v1::framework_info::Capability { r#type: Some(kind.into()) };
    v1::FrameworkInfo {
        roles: roles.iter().map(ToString::to_string).collect(),
        capabilities: vec![declare(Capability::MultiRole), declare(capability)],
        ..Default::default()
    }
}

fn id(name: &str) -> FrameworkId {
    name.parse().unwrap()
}

fn holding(framework: &str, role: &str, resources: &str) -> Holding {
    Holding { framework: id(framework), role: role.parse().unwrap(), resources: resources.parse().unwrap() }
}

impl Cluster {
    fn new(config: Config) -> Self {
        Self { state: Allocator::new(config), now: Time::default() }
    }

    fn apply(&mut self, change: Change) -> &mut Self {
        self.state.apply(change, self.now);
        self.state.assert_consistent();
        self
    }

    fn subscribe(&mut self, name: &str, info: v1::FrameworkInfo) -> &mut Self {
        let framework = Arc::new(Framework::parse(info).unwrap());
        self.apply(Change::Activate {
            id: id(name),
            framework,
            suppressed: BTreeSet::new(),
            constraints: Default::default(),
        })
    }

    fn framework(&mut self, name: &str, role: &str) -> &mut Self {
        self.subscribe(name, info(&[role], Capability::Unknown))
    }

    fn agent(&mut self, key: u64, total: &str, used: Vec<Holding>) -> &mut Self {
        let id = AgentId::parse(&format!("a{key}")).unwrap();
        self.apply(Change::AddAgent {
            key: AgentKey(key),
            id,
            profile: Default::default(),
            remote: false,
            total: total.parse().unwrap(),
            used,
        })
    }

    fn recover(&mut self, key: u64, holding: Holding, refusal: Option<(u32, bool)>) -> &mut Self {
        let refusal = refusal.map(|(seconds, launched)| Refusal { duration: SECOND * seconds, launched });
        self.apply(Change::Recover { agent: AgentKey(key), holding, refusal })
    }

    fn wait(&mut self, duration: Duration) -> &mut Self {
        self.now = self.now + duration;
        self
    }

    fn proposals(&mut self) -> Vec<Proposal> {
        let proposals = self.state.round(self.now);
        self.state.assert_consistent();
        proposals
    }

    fn round(&mut self) -> Vec<String> {
        let describe = |one: Proposal| format!("{} {} {}", one.holding.framework, one.agent, one.holding.resources);
        self.proposals().into_iter().map(describe).collect()
    }
}

/// One framework `f` in the role `dev`, which holds an offer of the only agent's 4 cpus.
fn offered() -> Cluster {
    let mut cluster = Cluster::new(config());
    assert_eq!(cluster.framework("f", "dev").agent(1, "cpus:4", vec![]).round(), ["f a1 cpus:4"]);
    cluster
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_brief_round_offers_what_a_few_changes_have_freed_and_leaves_the_rest_to_a_full_one() {
    let mut cluster = offered();
    cluster.recover(1, holding("f", "dev", "cpus:1"), None);
    let made = cluster.state.brief_round(cluster.now).unwrap();
    assert!(matches!(&made[..], [only] if only.holding == holding("f", "dev", "cpus:1")));
    assert_eq!(cluster.round(), NOTHING);

    assert_eq!(cluster.agent(2, "cpus:1", vec![]).state.brief_round(Time::default()), None);
    assert_eq!(cluster.round(), ["f a2 cpus:1"]);
    assert_eq!(cluster.framework("g", "dev").state.brief_round(Time::default()), None);
}

#[test]
fn while_surveys_are_put_off_a_revived_framework_gets_only_the_agents_that_change() {
    let mut cluster = offered();
    assert_eq!(cluster.recover(1, holding("f", "dev", "cpus:4"), Some((60, false))).round(), NOTHING);
    cluster.state.put_off_surveys(cluster.now + SECOND);
    cluster.apply(Change::Revive(id("f"), vec!["dev".parse().unwrap()]));
    assert_eq!(cluster.agent(2, "cpus:1", vec![]).round(), ["f a2 cpus:1"]);
    assert_eq!(cluster.state.next_deadline(), Some(cluster.now + SECOND));
    assert_eq!(cluster.wait(SECOND).round(), ["f a1 cpus:4"]);
}

#[test]
fn agents_go_round_among_equal_frameworks() {
    let mut cluster = Cluster::new(config());
    cluster.framework("f", "dev").framework("g", "dev");
    for key in 1..=4 {
        cluster.agent(key, "cpus:1", vec![]);
    }
    assert_eq!(cluster.round(), ["f a1 cpus:1", "g a2 cpus:1", "f a3 cpus:1", "g a4 cpus:1"]);
}

#[test]
fn the_largest_fraction_of_any_resource_decides() {
    let used = vec![holding("f", "dev", "cpus:1;mem:600"), holding("g", "dev", "cpus:3;mem:100")];
    let mut cluster = Cluster::new(config());
    cluster.framework("f", "dev").framework("g", "dev").agent(1, "cpus:10;mem:1000", used.clone());
    assert_eq!(cluster.round(), ["g a1 cpus:6;mem:300"]);

    let mut cluster = Cluster::new(Config { fair_sharing_excluded_resource_names: [Name::MEM].into(), ..config() });
    cluster.framework("f", "dev").framework("g", "dev").agent(1, "cpus:10;mem:1000", used);
    assert_eq!(cluster.round(), ["f a1 cpus:6;mem:300"]);
}

#[test]
fn a_role_gains_nothing_by_having_more_frameworks() {
    let mut cluster = Cluster::new(config());
    cluster.framework("f", "many").framework("g", "many").framework("h", "many").framework("alone", "one");
    for key in 1..=6 {
        cluster.agent(key, "cpus:1", vec![]);
    }
    assert_eq!(cluster.round().iter().filter(|offer| offer.starts_with("alone")).count(), 3);
}

#[test]
fn reserved_resources_go_to_their_role_and_those_beneath_it() {
    let mut cluster = Cluster::new(config());
    cluster.framework("f", "dev").framework("g", "eng/web").agent(1, "cpus:1;cpus(eng):2;cpus(ops):4", vec![]);
    assert_eq!(cluster.round(), ["f a1 cpus:1", "g a1 cpus(eng):2"]);
}

#[test]
fn a_refusal_lasts_its_time_but_at_least_the_interval() {
    for (seconds, lasts) in [(5, 5), (0, 1)] {
        let mut cluster = offered();
        cluster.recover(1, holding("f", "dev", "cpus:4"), Some((seconds, false)));
        assert_eq!(cluster.state.next_deadline(), Some(cluster.now + SECOND * lasts));
        assert_eq!(cluster.wait(SECOND * lasts - Duration::from_nanos(1)).round(), NOTHING);
        assert_eq!(cluster.wait(Duration::from_nanos(1)).round(), ["f a1 cpus:4"]);
    }
}

#[test]
fn a_refusal_yields_when_more_is_free_and_binds_nobody_else() {
    let mut cluster = offered();
    assert_eq!(cluster.recover(1, holding("f", "dev", "cpus:3"), Some((600, true))).round(), NOTHING);
    assert_eq!(cluster.recover(1, holding("f", "dev", "cpus:1"), None).round(), ["f a1 cpus:4"]);
    cluster.recover(1, holding("f", "dev", "cpus:4"), Some((600, false)));
    assert_eq!(cluster.framework("g", "dev").round(), ["g a1 cpus:4"]);
}

#[test]
fn a_short_refusal_does_not_end_a_long_one() {
    let mut cluster = offered();
    cluster.recover(1, holding("f", "dev", "cpus:3"), Some((600, true)));
    assert_eq!(cluster.recover(1, holding("f", "dev", "cpus:1"), None).round(), ["f a1 cpus:4"]);
    assert_eq!(cluster.recover(1, holding("f", "dev", "cpus:3"), Some((2, true))).wait(SECOND * 3).round(), NOTHING);
}

#[test]
fn the_leftovers_of_a_launch_without_a_filter_return_at_once() {
    assert_eq!(offered().recover(1, holding("f", "dev", "cpus:3"), Some((0, true))).round(), ["f a1 cpus:3"]);
}

#[test]
fn revive_and_a_new_subscription_end_refusals_and_suppress_ends_offers() {
    let roles = vec![Role::parse("dev").unwrap()];
    let mut cluster = offered();
    cluster.recover(1, holding("f", "dev", "cpus:4"), Some((600, false)));
    assert_eq!(cluster.apply(Change::Revive(id("f"), roles.clone())).round(), ["f a1 cpus:4"]);
    cluster.recover(1, holding("f", "dev", "cpus:4"), Some((600, false)));
    assert_eq!(cluster.framework("f", "dev").round(), NOTHING, "a mere update ends none");
    assert_eq!(cluster.apply(Change::Deactivate(id("f"))).framework("f", "dev").round(), ["f a1 cpus:4"]);
    cluster.apply(Change::Suppress(id("f"), roles));
    assert_eq!(cluster.recover(1, holding("f", "dev", "cpus:4"), None).round(), NOTHING);
}

#[test]
fn an_agent_that_is_declined_again_and_again_rests_longer_each_time_until_a_launch() {
    let mut cluster = Cluster::new(config());
    (0..8).for_each(|number| _ = cluster.framework(&format!("f{number}"), "dev"));
    cluster.agent(1, "cpus:4", vec![]);
    let mut rests = Vec::new();
    for launched in [false, false, false, false, true, false, false] {
        let mut waited = 0;
        let proposal = loop {
            match cluster.proposals().pop() {
                Some(proposal) => break proposal,
                None => waited += 1,
            }
            cluster.wait(Duration::from_millis(1));
        };
        rests.push(waited);
        cluster.recover(1, proposal.holding, Some((600, launched)));
    }
    assert_eq!(rests, [0, 0, 1, 2, 4, 0, 0]);
}

#[test]
fn scraps_below_the_minimum_go_only_to_a_framework_with_a_minimum_of_its_own() {
    let mut cluster = Cluster::new(config());
    assert_eq!(cluster.framework("f", "dev").agent(1, "mem:31;ports:[1-2]", vec![]).round(), NOTHING);
    let mut modest = info(&["dev"], Capability::Unknown);
    modest.offer_filters.insert("dev".into(), v1::OfferFilters { min_allocatable_resources: Some(Default::default()) });
    assert_eq!(cluster.subscribe("g", modest).round(), ["g a1 mem:31;ports:[1-2]"]);
}

#[test]
fn an_agent_with_gpus_is_kept_for_frameworks_that_know_them() {
    let mut cluster = Cluster::new(config());
    assert_eq!(cluster.framework("f", "dev").agent(1, "cpus:1;gpus:1", vec![]).round(), NOTHING);
    assert_eq!(cluster.subscribe("g", info(&["dev"], Capability::GpuResources)).round(), ["g a1 cpus:1;gpus:1"]);
}

#[test]
fn a_late_recovery_for_an_earlier_registration_frees_nothing() {
    let mut cluster = offered();
    cluster.apply(Change::RemoveAgent(AgentKey(1))).agent(2, "cpus:4", vec![holding("f", "dev", "cpus:4")]);
    assert_eq!(cluster.recover(1, holding("f", "dev", "cpus:4"), None).round(), NOTHING);
}

#[test]
fn a_framework_that_has_left_counts_against_its_role_until_its_resources_are_back() {
    let mut cluster = offered();
    let share = |cluster: &Cluster| {
        let metrics: serde_json::Value = serde_json::from_slice(cluster.state.metrics().to_json().as_ref()).unwrap();
        metrics["allocator/mesos/roles/dev/shares/dominant"].as_f64()
    };
    assert_eq!(share(cluster.apply(Change::Deactivate(id("f")))), Some(1.0));
    assert_eq!(share(cluster.recover(1, holding("f", "dev", "cpus:4"), None)), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 128, ..Default::default() })]

    #[test]
    fn any_history_stays_consistent_and_ends_with_everything_offered(
        steps in prop::collection::vec((0..9_u8, 0..3_usize, 0..64_usize), 0..60),
    ) {
        let mut cluster = Cluster::new(config());
        let (mut live, mut out, mut keys) = (BTreeSet::new(), Vec::<Proposal>::new(), 0);
        for (step, who, pick) in steps {
            let (name, role) = (["f", "g", "h"][who], ["dev", "ops"][pick % 2]);
            match step {
                0 => _ = cluster.framework(name, role),
                1 => _ = cluster.apply(Change::Deactivate(id(name))),
                2 => _ = cluster.apply(Change::Suppress(id(name), vec![role.parse().unwrap()])),
                3 => _ = cluster.apply(Change::Revive(id(name), vec![role.parse().unwrap()])),
                4 => {
                    keys += 1;
                    live.insert(keys);
                    cluster.agent(keys, "cpus:2;cpus(dev):1;mem:64;ports:[1-9]", vec![]);
                }
                5 => {
                    live.remove(&(pick as u64 % 8));
                    cluster.apply(Change::RemoveAgent(AgentKey(pick as u64 % 8)));
                }
                6 | 7 if !out.is_empty() => {
                    let one = out.swap_remove(pick % out.len());
                    cluster.recover(one.key.0, one.holding, (step == 6).then_some((who as u32, pick % 3 == 0)));
                }
                _ => _ = cluster.wait(SECOND / 2),
            }
            out.extend(cluster.proposals());
        }
        for one in out {
            cluster.recover(one.key.0, one.holding, None);
        }
        let offered = cluster.framework("last", "dev").proposals();
        let total: Resources = offered.iter().map(|one| &one.holding.resources).sum();
        prop_assert_eq!(total.quantity(&Name::CPUS).to_f64(), 3.0 * live.len() as f64);
    }
}
