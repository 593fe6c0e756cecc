//! A plain, slow model of who may be offered what, which recomputes everything from a list of holdings. Random
//! histories run through it and through the allocator, and each proposal must be one that the model allows.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Name, Quota, Resource, Resources, Role, Scalar, Weight};
use mesolith_runtime::Time;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const ROLES: [&str; 6] = ["a", "a/x", "a/y", "b", "c", "c/z/w"];
const TOTALS: [&str; 4] = ["cpus:4;mem:64", "cpus:2;mem:256", "cpus:1;cpus(a):2;mem:64;mem(c):64", "cpus(a/x):1;mem:8"];
const NAMES: [Name; 2] = [Name::CPUS, Name::MEM];

type Member = (FrameworkId, Role);

#[derive(Default)]
struct Model {
    totals: BTreeMap<u64, Resources>,
    disconnected: BTreeSet<u64>,
    held: Vec<(u64, Holding)>,
    /// Whether each subscribed member wants offers.
    members: BTreeMap<Member, bool>,
    refusals: Vec<(u64, Member, Resources, Time)>,
    weights: BTreeMap<Role, f64>,
    quotas: BTreeMap<String, Quota>,
}

fn sum<'a>(resources: impl Iterator<Item = &'a Resource>, name: &Name) -> f64 {
    resources.filter(|own| own.name() == name).map(|own| own.quantity().to_f64()).sum()
}

impl Model {
    fn free(&self, agent: u64) -> Resources {
        let held = self.held.iter().filter(|(own, _)| *own == agent);
        held.fold(self.totals[&agent].clone(), |mut free, (_, holding)| {
            assert!(free.take(&holding.resources), "something is offered twice");
            free
        })
    }

    fn share(&self, counts: impl Fn(&Holding) -> bool) -> f64 {
        let fraction = |name: &Name| {
            let held = self.held.iter().filter(|(_, own)| counts(own)).flat_map(|(_, own)| own.resources.iter());
            sum(held, name) / sum(self.totals.values().flat_map(Resources::iter), name)
        };
        NAMES.iter().map(fraction).fold(0.0, f64::max)
    }

    /// The way from the root to a member: the name of each step, and its weighted share.
    fn way(&self, (framework, role): &Member) -> Vec<(String, f64)> {
        let step = |above: Role| {
            let share = self.share(|own| own.role.is_within(&above)) / self.weights.get(&above).unwrap_or(&1.0);
            (above.to_string(), share)
        };
        let own = (".".into(), self.share(|own| own.role == *role));
        let member = (framework.to_string(), self.share(|own| own.role == *role && own.framework == *framework));
        role.lineage().map(step).chain([own, member]).collect()
    }

    fn consumed(&self, top: &str, name: &Name) -> f64 {
        let all = self.totals.values().flat_map(Resources::iter);
        let held = self.held.iter().filter(|(_, own)| own.role.top() == top).flat_map(|(_, own)| own.resources.iter());
        sum(all.filter(|own| own.role().is_some_and(|role| role.top() == top)), name)
            + sum(held.filter(|own| own.role().is_none()), name)
    }

    fn unmet(&self, top: &str, name: &Name) -> f64 {
        self.quotas
            .get(top)
            .map_or(0.0, |quota| quota.guarantees.get(name).to_f64() - self.consumed(top, name))
            .max(0.0)
    }

    fn limit(&self, top: &str, name: &Name) -> f64 {
        self.quotas.get(top).and_then(|quota| quota.limits.get(name)).map_or(f64::INFINITY, |limit| limit.to_f64())
    }

    /// What is free beyond all that the guarantees still need. It is negative if they cannot be met.
    fn surplus(&self, name: &Name) -> f64 {
        let connected = self.totals.keys().filter(|agent| !self.disconnected.contains(agent));
        let spare: f64 = connected.map(|agent| self.free(*agent).unreserved().quantity(name).to_f64()).sum();
        spare - self.quotas.keys().map(|top| self.unmet(top, name)).sum::<f64>()
    }

    fn offer(&self, agent: u64, member: &Member, now: Time) -> Option<Resources> {
        let (top, usable) = (member.1.top(), self.free(agent).filter(|own| own.is_available_to(&member.1)));
        let is_mine =
            |(own, held): &(u64, Holding)| *own == agent && (&held.framework, &held.role) == (&member.0, &member.1);
        let is_stranger = usable == usable.unreserved() && !self.held.iter().any(is_mine);
        let mut offer = usable.filter(|own| own.role().is_some());
        for name in &NAMES {
            let free = usable.unreserved().quantity(name).to_f64();
            let room = (self.limit(top, name) - self.consumed(top, name)).max(0.0);
            let amount = free.min(room).min(self.unmet(top, name) + self.surplus(name).max(0.0));
            if free > 0.0 && amount == 0.0 && is_stranger {
                return None;
            }
            offer += &format!("{name}:{amount}").parse().unwrap();
        }
        let is_enough = sum(offer.iter(), &Name::CPUS) > 0.0 || sum(offer.iter(), &Name::MEM) >= 32.0;
        let mut refusals = self.refusals.iter().filter(|own| own.0 == agent && own.1 == *member && own.3 > now);
        let is_wanted = self.members.get(member) == Some(&true) && !refusals.any(|own| own.2.contains(&offer));
        (is_enough && is_wanted && !self.disconnected.contains(&agent)).then_some(offer)
    }

    fn precedes(&self, agent: u64, one: &Member, other: &Member) -> bool {
        let free = self.free(agent).unreserved();
        let is_owed = |(_, role): &Member| {
            NAMES.iter().any(|name| self.unmet(role.top(), name) > 0.0 && !free.quantity(name).is_zero())
        };
        if is_owed(one) != is_owed(other) {
            return is_owed(one);
        }
        let fork = self.way(one).into_iter().zip(self.way(other)).find(|(one, other)| one.0 != other.0);
        fork.is_some_and(|(one, other)| one.1 < other.1 - 1e-9)
    }

    fn accept(&mut self, Proposal { key: AgentKey(agent), holding, .. }: Proposal, now: Time) {
        let (taker, top) = ((holding.framework.clone(), holding.role.clone()), holding.role.top().to_owned());
        assert_eq!(self.offer(agent, &taker, now).as_ref(), Some(&holding.resources), "{taker:?} on {agent}");
        for rival in self.members.keys().filter(|rival| self.offer(agent, rival, now).is_some()) {
            assert!(!self.precedes(agent, rival, &taker), "{rival:?} should have had {agent} before {taker:?}");
        }
        let before = NAMES.map(|name| (self.consumed(&top, &name), self.surplus(&name)));
        self.held.push((agent, holding));
        for (name, (consumed, surplus)) in NAMES.iter().zip(before) {
            assert!(self.consumed(&top, name) <= self.limit(&top, name).max(consumed), "a limit is passed");
            assert!(self.surplus(name) >= surplus.min(0.0), "a guarantee can no longer be met");
        }
    }

    fn subscribe(&mut self, framework: &FrameworkId, roles: &[&str]) {
        self.members.retain(|(own, role), _| own != framework || roles.contains(&role.as_str()));
        let kept = |member: &Member| self.members.get(member).is_some_and(|wants| *wants || member.0 != *framework);
        self.refusals.retain(|own| kept(&own.1));
        self.members.extend(roles.iter().map(|role| ((framework.clone(), role.parse().unwrap()), true)));
    }
}

struct World {
    cluster: Cluster,
    model: Model,
    last_agent: u64,
}

impl World {
    fn change_demand(&mut self, kind: u8, name: &str, pick: usize) {
        let member = (id(name), Role::parse(ROLES[pick % 6]).unwrap());
        if kind < 3 {
            let roles: Vec<_> = BTreeSet::from([ROLES[pick % 6], ROLES[pick / 6 % 6]]).into_iter().collect();
            self.model.subscribe(&member.0, &roles);
            self.cluster.subscribe(name, info(&roles, Capability::Unknown));
        } else if kind == 3 {
            self.model.subscribe(&member.0, &[]);
            self.cluster.apply(Change::Deactivate(member.0));
        } else if let Some(wants) = self.model.members.get_mut(&member) {
            *wants = kind == 4;
            self.model.refusals.retain(|own| kind != 4 || own.1 != member);
            self.cluster.apply(if kind == 4 { Change::Revive } else { Change::Suppress }(member.0, vec![member.1]));
        }
    }

    fn change_agents(&mut self, kind: u8, pick: usize) {
        let (key, model) = (pick as u64 % 8, &mut self.model);
        if kind < 3 {
            self.last_agent += 1;
            model.totals.insert(self.last_agent, TOTALS[pick % 4].parse().unwrap());
            self.cluster.agent(self.last_agent, TOTALS[pick % 4], vec![]);
        } else if model.totals.contains_key(&key) && kind == 3 {
            model.disconnected.insert(key);
            self.cluster.apply(Change::DeactivateAgent(AgentKey(key)));
        } else if let Some(mut total) = model.totals.get(&key).cloned().filter(|_| kind == 4) {
            if model.free(key).contains(&"cpus:1".parse().unwrap()) {
                total -= &"cpus:1".parse().unwrap();
                total += &"cpus(b):1".parse().unwrap();
            }
            let held = model.held.iter().filter(|own| own.0 == key).map(|own| own.1.clone()).collect();
            model.totals.insert(key, total.clone());
            self.cluster.apply(Change::Reset { agent: AgentKey(key), generation: 1, total, held });
        } else if kind == 5 {
            model.totals.remove(&key);
            model.held.retain(|own| own.0 != key);
            self.cluster.apply(Change::RemoveAgent(AgentKey(key)));
        }
    }

    fn change_policy(&mut self, kind: u8, pick: usize) {
        let role = Role::parse(ROLES[pick % 6]).unwrap();
        if kind == 0 {
            let weight = [0.5, 2.0, 3.0][pick / 6 % 3];
            self.model.weights.insert(role.clone(), weight);
            self.cluster.apply(Change::SetWeight(role, Weight::new(weight).unwrap()));
            return;
        }
        let guarantees = ["", "cpus:3", "cpus:1;mem:100", "mem:40"][pick / 6 % 4].parse().unwrap();
        let limits = [&[][..], &[(Name::CPUS, 3)], &[(Name::CPUS, 5), (Name::MEM, 128)]][pick / 24 % 3];
        let quota =
            Quota { guarantees, limits: limits.iter().map(|(name, n)| (name.clone(), Scalar::whole(*n))).collect() };
        self.model.quotas.insert(role.top().into(), quota.clone());
        self.cluster.apply(Change::SetQuotas(vec![(role.top().parse().unwrap(), quota)]));
    }

    /// Frees a holding or a part of it, as the end of a task or as a refusal.
    fn give_back(&mut self, kind: u8, pick: usize) {
        let Some(at) = pick.checked_rem(self.model.held.len()) else { return };
        let (agent, mut holding) = self.model.held.remove(at);
        let kept: Resources = "cpus:0.5;mem:8".parse().unwrap();
        if kind.is_multiple_of(2) && holding.resources != kept && holding.resources.take(&kept) {
            self.model.held.push((agent, Holding { resources: kept, ..holding.clone() }));
        }
        let (member, seconds) = ((holding.framework.clone(), holding.role.clone()), [1, 3, 8][pick % 3]);
        if kind > 1 && self.model.members.contains_key(&member) {
            self.model.refusals.push((agent, member, holding.resources.clone(), self.cluster.now + SECOND * seconds));
        }
        self.cluster.recover(agent, holding, (kind > 1).then_some((seconds, true)));
    }

    fn round(&mut self) {
        let now = self.cluster.now;
        for proposal in self.cluster.proposals() {
            self.cluster.apply(Change::CloseOffer(proposal.key, proposal.holding.clone()));
            self.model.accept(proposal, now);
        }
        for (agent, member) in
            self.model.totals.keys().flat_map(|agent| self.model.members.keys().map(move |own| (agent, own)))
        {
            assert_eq!(self.model.offer(*agent, member, now), None, "{member:?} is not offered {agent}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, cases: 192, ..Default::default() })]

    #[test]
    fn every_round_agrees_with_the_slow_model(steps in prop::collection::vec((0..27_u8, 0..3_usize, 0..72_usize), 0..70)) {
        let mut world = World { cluster: Cluster::new(config()), model: Model::default(), last_agent: 0 };
        for (step, who, pick) in steps {
            match step {
                0..6 => world.change_demand(step, ["f", "g", "h"][who], pick),
                6..12 => world.change_agents(step - 6, pick),
                12..16 => world.change_policy(step - 12, pick),
                16..26 => world.give_back((step - 16) % 5, pick),
                _ => _ = world.cluster.wait(SECOND * 2),
            }
            world.round();
        }
    }
}
