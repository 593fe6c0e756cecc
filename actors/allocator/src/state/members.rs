//! Members: a framework in one of its roles, which is what gets offers and has a share.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{Capability, Constraints, Framework, FrameworkId, Quantities, Role};

use super::{Allocator, shares::NodeKey};

pub(super) type MemberKey = u32;

/// What a subscribed member will take.
#[derive(Debug, PartialEq)]
pub(super) struct Terms {
    pub gpus: bool,
    pub remote: bool,
    pub refined: bool,
    pub revocable: bool,
    pub minimums: Option<Vec<Quantities>>,
    pub constraints: Option<Constraints>,
}

/// It exists while it is subscribed or holds anything.
#[derive(Debug)]
pub(super) struct Member {
    pub framework: FrameworkId,
    pub role: Role,
    pub node: NodeKey,
    /// Set while the framework is connected and has this role.
    pub terms: Option<Terms>,
    pub wanting: bool,
    /// Its refusals bear this mark. A new one ends them all, without a visit to any agent.
    pub epoch: u64,
    /// How many refusals bear the mark.
    pub refusals: usize,
    /// On how many agents it holds resources.
    pub agents_held: usize,
}

impl Allocator {
    /// Brings a framework's members in line with its subscription. Those that stay as they were are not touched.
    pub(super) fn activate(
        &mut self,
        id: &FrameworkId,
        framework: &Framework,
        suppressed: &BTreeSet<Role>,
        mut constraints: BTreeMap<Role, Constraints>,
    ) {
        let (mut wanted, mut kept, mut dropped) = (framework.roles().iter().peekable(), Vec::new(), Vec::new());
        // Both lists are sorted, so one pass pairs them.
        for (role, key) in self.by_name.get(id).into_iter().flatten() {
            kept.extend(std::iter::from_fn(|| wanted.next_if(|new| *new < role)).map(|new| (new, None)));
            match wanted.next_if(|same| *same == role) {
                Some(same) => kept.push((same, Some(*key))),
                None => dropped.push(*key),
            }
        }
        kept.extend(wanted.map(|new| (new, None)));
        dropped.into_iter().for_each(|key| self.unsubscribe(key));
        for (role, key) in kept {
            let key = key.unwrap_or_else(|| self.enrol(id, role));
            let terms = Terms {
                gpus: framework.can(Capability::GpuResources),
                remote: framework.can(Capability::RegionAware),
                refined: framework.can(Capability::ReservationRefinement),
                revocable: framework.can(Capability::RevocableResources),
                minimums: framework.minimums(role).map(<[_]>::to_vec),
                constraints: constraints.remove(role),
            };
            self.set_terms(key, Some(terms));
            match (suppressed.contains(role), self.members[key].wanting) {
                (true, true) => self.set_wanting(key, false),
                (false, false) => self.revive(key),
                _ => {}
            }
        }
    }

    pub(super) fn members_of(&self, framework: &FrameworkId) -> Vec<MemberKey> {
        self.by_name.get(framework).into_iter().flat_map(BTreeMap::values).copied().collect()
    }

    pub(super) fn member(&self, framework: &FrameworkId, role: &Role) -> Option<MemberKey> {
        self.by_name.get(framework)?.get(role).copied()
    }

    /// The framework's members in those of the roles that it is subscribed to.
    pub(super) fn subscribed(&self, framework: &FrameworkId, roles: &[Role]) -> Vec<MemberKey> {
        let known = roles.iter().filter_map(|role| self.member(framework, role));
        known.filter(|key| self.members[*key].terms.is_some()).collect()
    }

    pub(super) fn revive(&mut self, key: MemberKey) {
        self.forget_refusals(key);
        self.set_wanting(key, true);
        self.newcomers.insert(key);
    }

    pub(super) fn set_wanting(&mut self, key: MemberKey, wanting: bool) {
        self.wanting += usize::from(wanting);
        self.wanting -= usize::from(std::mem::replace(&mut self.members[key].wanting, wanting));
        self.shares.set_wanting(self.members[key].node, wanting);
    }

    pub(super) fn unsubscribe(&mut self, key: MemberKey) {
        self.set_terms(key, None);
        self.set_wanting(key, false);
        self.forget_refusals(key);
        self.retire_if_idle(key);
    }

    pub(super) fn enrol(&mut self, framework: &FrameworkId, role: &Role) -> MemberKey {
        self.member(framework, role).unwrap_or_else(|| {
            let key = self.members.insert(Member {
                framework: framework.clone(),
                role: role.clone(),
                node: 0,
                terms: None,
                wanting: false,
                epoch: 0,
                refusals: 0,
                agents_held: 0,
            });
            self.members[key].node = self.shares.join(key, role);
            self.by_name.entry(framework.clone()).or_default().insert(role.clone(), key);
            key
        })
    }

    pub(super) fn retire_if_idle(&mut self, key: MemberKey) {
        if self.members[key].terms.is_some() || self.members[key].agents_held > 0 {
            return;
        }
        let member = self.members.remove(key);
        self.shares.leave(member.node);
        self.newcomers.remove(&key);
        let Some(roles) = self.by_name.get_mut(&member.framework) else { return };
        roles.remove(&member.role);
        if roles.is_empty() {
            self.by_name.remove(&member.framework);
        }
    }

    fn set_terms(&mut self, key: MemberKey, terms: Option<Terms>) {
        let member = &mut self.members[key];
        if member.terms != terms {
            let has_minimums = |terms: &Option<Terms>| terms.as_ref().is_some_and(|terms| terms.minimums.is_some());
            self.own_minimums += usize::from(has_minimums(&terms));
            self.own_minimums -= usize::from(has_minimums(&member.terms));
            member.terms = terms;
            self.newcomers.insert(key);
        }
    }

    fn forget_refusals(&mut self, key: MemberKey) {
        self.epochs += 1;
        (self.members[key].epoch, self.members[key].refusals) = (self.epochs, 0);
    }
}
