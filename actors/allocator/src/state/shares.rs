//! Hierarchical dominant resource fairness: the order in which members get their turn.
//!
//! A share is the largest fraction of the cluster that is held of any one resource, divided by the weight. Roles form
//! a tree, in which a role's own members stand together as one more child. At each level the smallest share goes
//! first, and of equal ones the one that was served longest ago.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Name, Quantities, Resources, Role, Weight};

use super::{members::MemberKey, slab::Slab};

/// A place in the tree.
pub(super) type NodeKey = u32;

const ROOT: NodeKey = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// The bits of a double that is not negative order as the number does.
    share_bits: u64,
    last_served: u64,
}

#[derive(Debug)]
enum Kind {
    Root,
    /// `own` is the child that holds its members.
    Role {
        role: Role,
        own: Option<NodeKey>,
    },
    Own,
    Member {
        key: MemberKey,
        wanting: bool,
    },
}

#[derive(Debug)]
struct Node {
    kind: Kind,
    parent: NodeKey,
    children: usize,
    weight: Weight,
    held: Quantities,
    rank: Rank,
    /// A name in which this top-level role has been found at its limit in the current round.
    spent: Option<Name>,
    /// The children that are, or have beneath them, a member that wants offers.
    queue: BTreeSet<(Rank, NodeKey)>,
}

impl Node {
    fn new(kind: Kind, parent: NodeKey, weight: Weight) -> Self {
        let (held, rank, queue) = Default::default();
        Self { kind, parent, children: 0, weight, held, rank, spent: None, queue }
    }

    fn is_wanting(&self) -> bool {
        matches!(self.kind, Kind::Member { wanting: true, .. }) || !self.queue.is_empty()
    }
}

#[derive(Debug)]
pub(super) struct Shares {
    total: Quantities,
    excluded: BTreeSet<Name>,
    weights: BTreeMap<Role, Weight>,
    nodes: Slab<Node>,
    roles: BTreeMap<Role, NodeKey>,
    /// The nodes that are marked as spent.
    spent: Vec<NodeKey>,
    /// The total or a weight has changed since the ranks were computed.
    stale: bool,
    servings: u64,
}

impl Shares {
    pub fn new(excluded: BTreeSet<Name>) -> Self {
        let mut nodes = Slab::default();
        nodes.insert(Node::new(Kind::Root, ROOT, Weight::default()));
        let (total, weights, roles) = Default::default();
        Self { total, excluded, weights, nodes, roles, spent: Vec::new(), stale: false, servings: 0 }
    }

    /// A reservation leaves the amounts as they are, and with them every rank.
    pub fn replace_in_total(&mut self, old: &Resources, new: &Resources) {
        let before = self.total.clone();
        self.total -= old;
        self.total += new;
        self.stale |= self.total != before;
    }

    pub fn set_weight(&mut self, role: Role, weight: Weight) {
        if let Some(node) = self.roles.get(&role) {
            self.nodes[*node].weight = weight;
            self.stale = true;
        }
        self.weights.insert(role, weight);
    }

    pub fn join(&mut self, key: MemberKey, role: &Role) -> NodeKey {
        let mut parent = ROOT;
        for role in role.lineage() {
            parent = self.roles.get(&role).copied().unwrap_or_else(|| {
                let weight = self.weights.get(&role).copied().unwrap_or_default();
                let node = self.attach(Kind::Role { role: role.clone(), own: None }, parent, weight);
                self.roles.insert(role, node);
                node
            });
        }
        let group = match self.nodes[parent].kind {
            Kind::Role { own: Some(own), .. } => own,
            _ => self.attach(Kind::Own, parent, Weight::default()),
        };
        self.set_own(parent, Some(group));
        self.attach(Kind::Member { key, wanting: false }, group, Weight::default())
    }

    /// Removes a member that holds nothing and wants nothing, and the roles that it leaves empty.
    pub fn leave(&mut self, mut key: NodeKey) {
        while key != ROOT && self.nodes[key].children == 0 {
            let node = self.nodes.remove(key);
            match node.kind {
                Kind::Role { role, .. } => _ = self.roles.remove(&role),
                Kind::Own => self.set_own(node.parent, None),
                Kind::Root | Kind::Member { .. } => {}
            }
            key = node.parent;
            self.nodes[key].children -= 1;
        }
    }

    pub fn set_wanting(&mut self, member: NodeKey, wants: bool) {
        self.update(member, |node| {
            if let Kind::Member { wanting, .. } = &mut node.kind {
                *wanting = wants;
            }
        });
    }

    pub fn charge(&mut self, member: NodeKey, resources: &Resources) {
        self.servings += 1;
        let serving = self.servings;
        self.update(member, |node| {
            node.held += resources;
            node.rank.last_served = serving;
        });
    }

    /// Changes what a member and the roles above it hold, and not when they were served.
    pub fn adjust(&mut self, member: NodeKey, change: impl Fn(&mut Quantities)) {
        self.update(member, |node| change(&mut node.held));
    }

    pub fn is_stale(&self) -> bool {
        self.stale
    }

    /// Brings the order up to date after agents have come or gone.
    pub fn refresh(&mut self) {
        if std::mem::take(&mut self.stale) {
            let keys: Vec<_> = self.nodes.iter().map(|(key, _)| key).filter(|key| *key != ROOT).collect();
            keys.into_iter().for_each(|key| _ = self.rerank(key, &|_| {}));
        }
    }

    /// Shows `pick` the members that want offers, neediest first, until it returns something.
    pub fn find<T>(&self, pick: &mut impl FnMut(MemberKey) -> Option<T>) -> Option<T> {
        self.find_beneath(ROOT, pick)
    }

    /// Like [`find`](Self::find), for the members within the top-level roles that pass a test. That also gets the
    /// name in which the role is spent.
    pub fn find_where<T>(
        &self,
        test: impl Fn(&Role, Option<&Name>) -> bool,
        pick: &mut impl FnMut(MemberKey) -> Option<T>,
    ) -> Option<T> {
        let passes = |key: &NodeKey| matches!(&self.nodes[*key], Node { kind: Kind::Role { role, .. }, spent, .. } if test(role, spent.as_ref()));
        self.nodes[ROOT].queue.iter().map(|(_, key)| *key).filter(passes).find_map(|key| self.find_beneath(key, pick))
    }

    /// Like [`find`](Self::find), for the members within a few top-level roles.
    pub fn find_within<'a, T>(
        &self,
        tops: impl Iterator<Item = &'a str>,
        pick: &mut impl FnMut(MemberKey) -> Option<T>,
    ) -> Option<T> {
        let nodes = tops.filter_map(|role| self.roles.get(role)).map(|key| (*key, &self.nodes[*key]));
        let queue: BTreeSet<_> =
            nodes.filter(|(_, node)| node.is_wanting()).map(|(key, node)| (node.rank, key)).collect();
        queue.into_iter().find_map(|(_, key)| self.find_beneath(key, pick))
    }

    pub fn mark_spent(&mut self, top: &str, name: &Name) {
        let Some(key) = self.roles.get(top) else { return };
        self.spent.extend(self.nodes[*key].spent.replace(name.clone()).is_none().then_some(key));
    }

    pub fn has_spent(&self) -> bool {
        !self.spent.is_empty()
    }

    pub fn clear_spent(&mut self) {
        self.spent.drain(..).for_each(|key| self.nodes[key].spent = None);
    }

    /// Whether one member has the smaller share, at the level where its way from the root parts from the other's.
    pub fn is_needier(&self, one: NodeKey, other: NodeKey) -> bool {
        let way = |from| {
            let up = std::iter::successors(Some(from), |key| Some(self.nodes[*key].parent).filter(|key| *key != ROOT));
            up.collect::<Vec<_>>().into_iter().rev()
        };
        let fork = way(one).zip(way(other)).find(|(one, other)| one != other);
        fork.is_some_and(|(one, other)| self.nodes[one].rank.share_bits < self.nodes[other].rank.share_bits)
    }

    pub fn total(&self) -> &Quantities {
        &self.total
    }

    pub fn held(&self, key: NodeKey) -> &Quantities {
        &self.nodes[key].held
    }

    /// The dominant share, weighted.
    pub fn share(&self, key: NodeKey) -> f64 {
        let node = &self.nodes[key];
        let counted = node.held.iter().filter(|(name, _)| !self.excluded.contains(name));
        let pairs = counted.map(|(name, amount)| (amount.to_f64(), self.total.get(name).to_f64()));
        let fractions = pairs.filter(|(_, total)| *total > 0.0).map(|(amount, total)| amount / total);
        fractions.fold(0.0, f64::max) / node.weight.get()
    }

    /// Every role that has a member in it or beneath it.
    pub fn roles(&self) -> impl Iterator<Item = (&Role, NodeKey)> {
        self.roles.iter().map(|(role, key)| (role, *key))
    }

    pub fn assert_consistent(&self) {
        let mut expected = BTreeMap::<_, (usize, Quantities, BTreeSet<_>)>::new();
        for (key, node) in self.nodes.iter().filter(|(key, _)| *key != ROOT) {
            let parent = expected.entry(node.parent).or_default();
            parent.0 += 1;
            parent.1 += &node.held;
            parent.2.extend(node.is_wanting().then_some((node.rank, key)));
            assert!(self.stale || node.rank.share_bits == self.share(key).to_bits());
            assert_eq!(node.children == 0, matches!(node.kind, Kind::Member { .. }));
        }
        for (key, (children, held, queue)) in expected {
            let node = &self.nodes[key];
            assert_eq!((node.children, &node.queue), (children, &queue));
            assert!(key == ROOT || node.held == held);
        }
    }

    fn find_beneath<T>(&self, key: NodeKey, pick: &mut impl FnMut(MemberKey) -> Option<T>) -> Option<T> {
        match &self.nodes[key] {
            Node { kind: Kind::Member { key, .. }, .. } => pick(*key),
            node => node.queue.iter().find_map(|(_, child)| self.find_beneath(*child, pick)),
        }
    }

    fn attach(&mut self, kind: Kind, parent: NodeKey, weight: Weight) -> NodeKey {
        self.nodes[parent].children += 1;
        self.nodes.insert(Node::new(kind, parent, weight))
    }

    fn set_own(&mut self, role: NodeKey, group: Option<NodeKey>) {
        if let Kind::Role { own, .. } = &mut self.nodes[role].kind {
            *own = group;
        }
    }

    /// Changes a member and each node above it alike.
    fn update(&mut self, mut key: NodeKey, change: impl Fn(&mut Node)) {
        while key != ROOT {
            key = self.rerank(key, &change);
        }
    }

    /// Changes one node, moves it to its new place among its siblings, and returns its parent.
    fn rerank(&mut self, key: NodeKey, change: &impl Fn(&mut Node)) -> NodeKey {
        let before = self.nodes[key].rank;
        change(&mut self.nodes[key]);
        self.nodes[key].rank.share_bits = self.share(key).to_bits();
        let node = &self.nodes[key];
        let (parent, place) = (node.parent, node.is_wanting().then_some((node.rank, key)));
        let siblings = &mut self.nodes[parent].queue;
        siblings.remove(&(before, key));
        siblings.extend(place);
        parent
    }
}
