//! Dominant resource fairness: the order in which roles, and the members of each role, get their turn.
//!
//! A share is the largest fraction of the cluster that is held of any one resource. The smallest share goes first,
//! and of equal ones the one that was served longest ago.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Name, Quantities, Resources, Role};

use super::members::MemberKey;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// The bits of a double that is not negative order as the number does.
    share_bits: u64,
    last_served: u64,
}

#[derive(Debug, Default)]
struct Account {
    held: Quantities,
    rank: Rank,
}

#[derive(Debug)]
struct MemberAccount {
    account: Account,
    role: Role,
    wanting: bool,
}

#[derive(Debug, Default)]
struct RoleAccount {
    account: Account,
    members: usize,
    /// The members that want offers.
    queue: BTreeSet<(Rank, MemberKey)>,
}

#[derive(Debug)]
struct Cluster {
    total: Quantities,
    excluded: BTreeSet<Name>,
}

impl Cluster {
    fn share(&self, held: &Quantities) -> f64 {
        let counted = held.iter().filter(|(name, _)| !self.excluded.contains(name));
        let pairs = counted.map(|(name, amount)| (amount.to_f64(), self.total.get(name).to_f64()));
        pairs.filter(|(_, total)| *total > 0.0).map(|(amount, total)| amount / total).fold(0.0, f64::max)
    }
}

#[derive(Debug)]
pub(super) struct Shares {
    cluster: Cluster,
    members: BTreeMap<MemberKey, MemberAccount>,
    roles: BTreeMap<Role, RoleAccount>,
    /// The roles that have a member that wants offers.
    queue: BTreeSet<(Rank, Role)>,
    /// The total has changed since the ranks were computed.
    stale: bool,
    servings: u64,
}

impl Shares {
    pub fn new(excluded: BTreeSet<Name>) -> Self {
        Self {
            cluster: Cluster { total: Quantities::default(), excluded },
            members: BTreeMap::new(),
            roles: BTreeMap::new(),
            queue: BTreeSet::new(),
            stale: false,
            servings: 0,
        }
    }

    pub fn add_to_total(&mut self, resources: &Resources) {
        self.cluster.total += resources;
        self.stale = true;
    }

    pub fn take_from_total(&mut self, resources: &Resources) {
        self.cluster.total -= resources;
        self.stale = true;
    }

    pub fn join(&mut self, key: MemberKey, role: &Role) {
        self.roles.entry(role.clone()).or_default().members += 1;
        self.members.insert(key, MemberAccount { account: Account::default(), role: role.clone(), wanting: false });
    }

    /// Removes a member that holds nothing and wants nothing.
    pub fn leave(&mut self, key: MemberKey) {
        let Some(member) = self.members.remove(&key) else { return };
        let Some(role) = self.roles.get_mut(&member.role) else { return };
        role.members -= 1;
        if role.members == 0 {
            self.roles.remove(&member.role);
        }
    }

    pub fn set_wanting(&mut self, key: MemberKey, wanting: bool) {
        self.update(key, Some(wanting), |_| {});
    }

    pub fn charge(&mut self, key: MemberKey, resources: &Resources) {
        self.servings += 1;
        let serving = self.servings;
        self.update(key, None, |account| {
            account.held += resources;
            account.rank.last_served = serving;
        });
    }

    pub fn credit(&mut self, key: MemberKey, resources: &Resources) {
        self.update(key, None, |account| account.held -= resources);
    }

    /// Brings the order up to date after agents have come or gone.
    pub fn refresh(&mut self) {
        if std::mem::take(&mut self.stale) {
            for key in self.members.keys().copied().collect::<Vec<_>>() {
                self.update(key, None, |_| {});
            }
        }
    }

    /// The roles that want offers, neediest first, each with its members in the same order.
    pub fn order(&self) -> impl Iterator<Item = (&Role, impl Iterator<Item = MemberKey>)> {
        self.queue.iter().map(|(_, role)| (role, self.roles[role].queue.iter().map(|(_, key)| *key)))
    }

    pub fn total(&self) -> &Quantities {
        &self.cluster.total
    }

    pub fn held_by(&self, key: MemberKey) -> Option<&Quantities> {
        self.members.get(&key).map(|member| &member.account.held)
    }

    /// Every role, with what it holds and its share.
    pub fn roles(&self) -> impl Iterator<Item = (&Role, &Quantities, f64)> {
        self.roles.iter().map(|(role, own)| (role, &own.account.held, self.cluster.share(&own.account.held)))
    }

    /// Changes the accounts of a member and of its role alike, and moves both to their new places.
    fn update(&mut self, key: MemberKey, wanting: Option<bool>, change: impl Fn(&mut Account)) {
        let Some(member) = self.members.get_mut(&key) else { return };
        let Some(role) = self.roles.get_mut(&member.role) else { return };
        role.queue.remove(&(member.account.rank, key));
        self.queue.remove(&(role.account.rank, member.role.clone()));

        for account in [&mut member.account, &mut role.account] {
            change(account);
            account.rank.share_bits = self.cluster.share(&account.held).to_bits();
        }
        member.wanting = wanting.unwrap_or(member.wanting);

        if member.wanting {
            role.queue.insert((member.account.rank, key));
        }
        if !role.queue.is_empty() {
            self.queue.insert((role.account.rank, member.role.clone()));
        }
    }
}
