//! The invariants of the manager's state.

use std::collections::BTreeSet;

use super::{Manager, Timer};

impl Manager {
    /// Recomputes what the state keeps up to date step by step. It takes time, and is meant for tests.
    ///
    /// # Panics
    ///
    /// If an invariant is broken.
    pub fn assert_consistent(&self) {
        self.check_providers();
        self.check_operations();
        let requests = self.publications.by_run.iter().flat_map(|(run, all)| all.iter().map(move |own| (own, run)));
        assert_eq!(requests.collect::<BTreeSet<_>>(), self.publications.by_request.iter().collect());
        assert!(self.publications.by_run.keys().all(|run| self.deadlines.get(&Timer::Publish(*run)).is_some()));
        assert!(self.deadlines.len() <= self.operations.len() + self.publications.by_run.len(), "a timer is left over");
    }

    fn check_providers(&self) {
        let sessions = || self.providers.iter().filter_map(|(id, own)| Some((id, own.session.as_ref()?)));
        assert!(sessions().all(|(id, session)| self.streams.get(&session.stream) == Some(id)));
        assert_eq!(sessions().count(), self.streams.len());
        assert_eq!(sessions().map(|(_, session)| session.bytes).sum::<usize>(), self.resource_bytes);
        let ranks = self.providers.iter().filter_map(|(id, own)| Some((own.rank()?, id.clone())));
        assert_eq!(ranks.collect::<BTreeSet<_>>(), self.dispensable);
        assert!(self.removed.in_order.iter().all(|(sequence, id)| self.removed.by_id[id] == *sequence));
        assert_eq!(self.removed.in_order.len(), self.removed.by_id.len());
        for (id, provider) in &self.providers {
            assert!(!self.removed.by_id.contains_key(id), "{id} is removed, and kept");
            let view = provider.holdings.view();
            assert!(view.ledger.accounts_for(&view.total), "the ledger of {id} does not add up");
            let is_open = |sequence| provider.pending.contains_key(sequence);
            assert!(provider.holdings.steps.iter().all(|(sequence, step)| step.finished != is_open(sequence)));
            if self.is_linked() && provider.has_stated() && !self.changed.contains(id) {
                let told = provider.session.as_ref().and_then(|session| session.told.as_ref()?.total.as_ref());
                assert_eq!(told, Some(&view.total), "the master's view of {id} is wrong");
            }
        }
    }

    fn check_operations(&self) {
        let pending = self.operations.iter().filter(|(_, entry)| entry.is_pending());
        assert_eq!(pending.clone().count(), self.providers.values().map(|own| own.pending.len()).sum::<usize>());
        assert!(pending.clone().all(|(uuid, own)| self.providers[&own.provider].pending[&own.sequence] == *uuid));
        assert!(self.named.iter().all(|(name, uuid)| self.operations[uuid].name().as_ref() == Some(name)));
        assert_eq!(self.operations.values().map(|entry| entry.bytes).sum::<usize>(), self.operation_bytes);
        for (uuid, entry) in &self.operations {
            assert!(entry.wire.statuses.iter().all(|status| status.uuid.is_some()));
            assert!(!entry.has_queued_its_end() || entry.wire.statuses.last() == Some(&entry.wire.latest_status));
            let owes = entry.oldest().is_some() || !entry.is_pending();
            let is_due = self.deadlines.get(&Timer::Resend(*uuid)).is_some();
            assert!(is_due || !owes || !self.is_linked(), "a status of {uuid} is stuck");
        }
    }
}
