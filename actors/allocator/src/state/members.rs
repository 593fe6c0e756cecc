//! Members: a framework in one of its roles, which is what gets offers and has a share.

use std::{
    collections::BTreeMap,
    ops::{Index, IndexMut},
    sync::Arc,
};

use mesolith_model::{Framework, FrameworkId, Role};

/// Never used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MemberKey(u64);

impl MemberKey {
    pub const MIN: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);
}

/// It exists while it is subscribed or holds anything.
#[derive(Debug)]
pub(super) struct Member {
    pub framework: FrameworkId,
    pub role: Role,
    /// The framework's description, while it is connected and has this role.
    pub subscriber: Option<Arc<Framework>>,
    /// On how many agents it holds resources.
    pub agents_held: usize,
}

#[derive(Debug, Default)]
pub(super) struct Members {
    all: BTreeMap<MemberKey, Member>,
    by_name: BTreeMap<FrameworkId, BTreeMap<Role, MemberKey>>,
    issued: u64,
}

impl Members {
    pub fn add(&mut self, framework: FrameworkId, role: Role) -> MemberKey {
        self.issued += 1;
        let key = MemberKey(self.issued);
        self.by_name.entry(framework.clone()).or_default().insert(role.clone(), key);
        self.all.insert(key, Member { framework, role, subscriber: None, agents_held: 0 });
        key
    }

    pub fn remove(&mut self, key: MemberKey) {
        let Some(member) = self.all.remove(&key) else { return };
        let Some(roles) = self.by_name.get_mut(&member.framework) else { return };
        roles.remove(&member.role);
        if roles.is_empty() {
            self.by_name.remove(&member.framework);
        }
    }

    pub fn find(&self, framework: &FrameworkId, role: &Role) -> Option<MemberKey> {
        self.by_name.get(framework)?.get(role).copied()
    }

    pub fn of(&self, framework: &FrameworkId) -> Vec<MemberKey> {
        self.by_name.get(framework).into_iter().flat_map(BTreeMap::values).copied().collect()
    }

    /// The framework's members in those of the roles that it is subscribed to.
    pub fn subscribed(&self, framework: &FrameworkId, roles: &[Role]) -> Vec<MemberKey> {
        let known = roles.iter().filter_map(|role| self.find(framework, role));
        known.filter(|key| self[*key].subscriber.is_some()).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (MemberKey, &Member)> {
        self.all.iter().map(|(key, member)| (*key, member))
    }
}

impl Index<MemberKey> for Members {
    type Output = Member;

    fn index(&self, key: MemberKey) -> &Member {
        &self.all[&key]
    }
}

impl IndexMut<MemberKey> for Members {
    fn index_mut(&mut self, key: MemberKey) -> &mut Member {
        self.all.get_mut(&key).expect("a key is dropped with its member")
    }
}
