//! What a framework is subscribed with, while changes to that are on their way.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use crate::v1::{
    self,
    scheduler::call::{Subscribe, UpdateFramework},
};

/// Shared by the driver, which changes the terms, and its session, which subscribes with them.
#[derive(Clone, Debug)]
pub(super) struct Terms(Arc<Mutex<Versions>>);

#[derive(Debug)]
struct Versions {
    accepted: UpdateFramework,
    /// Each has a number, and builds on the one before.
    pending: VecDeque<(u64, UpdateFramework)>,
    last_number: u64,
}

impl Terms {
    pub fn new(framework_info: v1::FrameworkInfo) -> Self {
        let accepted = UpdateFramework { framework_info, ..Default::default() };
        Self(Arc::new(Mutex::new(Versions { accepted, pending: VecDeque::new(), last_number: 0 })))
    }

    /// The payload of a new subscription. It ends any suppression, and voids the changes that have no verdict yet.
    pub fn for_subscription(&self) -> Subscribe {
        let mut versions = self.lock();
        versions.pending.clear();
        versions.accepted.suppressed_roles.clear();
        let UpdateFramework { framework_info, offer_constraints, .. } = versions.accepted.clone();
        Subscribe { framework_info, suppressed_roles: Vec::new(), offer_constraints }
    }

    pub fn set_id(&self, id: v1::FrameworkId) {
        self.lock().accepted.framework_info.id = Some(id);
    }

    /// Follows a SUPPRESS or a REVIVE, which the next change would otherwise undo.
    pub fn set_suppressed(&self, suppressed: bool) {
        let Versions { accepted, pending, .. } = &mut *self.lock();
        for version in pending.iter_mut().map(|(_, version)| version).chain([accepted]) {
            let info = &version.framework_info;
            let is_multi_role =
                info.capabilities.iter().any(|own| own.r#type() == mesolith_model::Capability::MultiRole);
            version.suppressed_roles = match (suppressed, is_multi_role) {
                (false, _) => Vec::new(),
                (true, true) => info.roles.clone(),
                (true, false) => vec![info.role().into()],
            };
        }
    }

    /// The terms as they will be if all changes so far are accepted.
    pub fn latest(&self) -> UpdateFramework {
        let versions = self.lock();
        versions.pending.back().map_or(&versions.accepted, |(_, version)| version).clone()
    }

    /// Notes a change that is about to be sent, and returns its number.
    pub fn propose(&self, version: UpdateFramework) -> u64 {
        let Versions { pending, last_number, .. } = &mut *self.lock();
        *last_number += 1;
        pending.push_back((*last_number, version));
        *last_number
    }

    /// Takes the verdict on a change. Returns false if a new subscription has voided it.
    pub fn settle(&self, number: u64, is_accepted: bool) -> bool {
        let mut versions = self.lock();
        let at = versions.pending.iter().position(|(own, _)| *own == number);
        let Some((_, version)) = at.and_then(|at| versions.pending.remove(at)) else { return false };
        if is_accepted {
            versions.accepted = version;
        }
        true
    }

    fn lock(&self) -> MutexGuard<'_, Versions> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
