//! What members have declined on one agent, and until when.

use std::sync::Arc;

use mesolith_model::Resources;
use mesolith_runtime::Time;

use super::{
    members::{Member, MemberKey},
    slab::Slab,
};

/// Per member and agent. Beyond this, the refusal that would end first ends at once.
const MOST: usize = 8;

#[derive(Debug)]
struct Entry {
    member: MemberKey,
    epoch: u64,
    until: Time,
    resources: Arc<Resources>,
}

#[derive(Debug, Default)]
pub(super) struct Refusals {
    /// Ordered by member, and then by expiry.
    entries: Vec<Entry>,
    /// An idle agent is declined in the same state by everyone, so they share one copy.
    latest: Arc<Resources>,
}

impl Refusals {
    pub fn add(&mut self, members: &mut Slab<Member>, member: MemberKey, resources: Resources, until: Time) {
        if self.entries.len() == self.entries.capacity() {
            self.retain(members, |_| true);
            // Room for as many again, or the next addition would look at them all once more.
            self.entries.reserve(self.entries.len());
        }
        if *self.latest != resources {
            self.latest = resources.into();
        }
        let (epoch, resources) = (members[member].epoch, self.latest.clone());
        let from = self.entries.partition_point(|entry| entry.member < member);
        let to = from + self.entries[from..].iter().take_while(|entry| entry.member == member).count();
        let mut own: Vec<_> = self.entries.drain(from..to).filter(|entry| entry.epoch == epoch).collect();
        members[member].refusals -= own.len();
        own.retain(|entry| entry.until > until || !resources.contains(&entry.resources));
        own.insert(own.partition_point(|entry| entry.until <= until), Entry { member, epoch, until, resources });
        own.drain(..own.len().saturating_sub(MOST));
        members[member].refusals += own.len();
        self.entries.splice(from..from, own);
    }

    /// Until when the member has refused all of these resources at once. More than that is a new offer.
    pub fn covering(&self, member: MemberKey, epoch: u64, resources: &Resources) -> Option<Time> {
        let to = self.entries.partition_point(|entry| entry.member <= member);
        let mut own = self.entries[..to].iter().rev().take_while(|entry| entry.member == member);
        own.find(|entry| entry.epoch == epoch && entry.resources.contains(resources)).map(|entry| entry.until)
    }

    /// Whether each of the `wanting` members has refused all of these resources. On an idle cluster that is the usual
    /// case, and one pass finds it much sooner than asking them in turn.
    pub fn bind_all(&self, members: &Slab<Member>, wanting: usize, resources: &Resources) -> bool {
        if self.entries.len() < wanting {
            return false;
        }
        let latest_covers = self.latest.contains(resources);
        let binds = |entry: &Entry| {
            members.get(entry.member).is_some_and(|own| own.wanting && own.epoch == entry.epoch)
                && if Arc::ptr_eq(&entry.resources, &self.latest) {
                    latest_covers
                } else {
                    entry.resources.contains(resources)
                }
        };
        self.entries.chunk_by(|a, b| a.member == b.member).filter(|own| own.iter().any(binds)).count() == wanting
    }

    /// Ends the refusals that are due, and returns when the next one is.
    pub fn expire(&mut self, members: &mut Slab<Member>, now: Time) -> Option<Time> {
        self.retain(members, |entry| entry.until > now);
        self.entries.iter().map(|entry| entry.until).min()
    }

    pub fn clear(&mut self, members: &mut Slab<Member>) {
        self.retain(members, |_| false);
    }

    /// Each refusal's member, mark and expiry.
    pub fn iter(&self) -> impl Iterator<Item = (MemberKey, u64, Time)> {
        self.entries.iter().map(|entry| (entry.member, entry.epoch, entry.until))
    }

    /// Also drops the refusals that their members have ended.
    fn retain(&mut self, members: &mut Slab<Member>, keep: impl Fn(&Entry) -> bool) {
        self.entries.retain(|entry| {
            let Some(member) = members.get_mut(entry.member).filter(|own| own.epoch == entry.epoch) else {
                return false;
            };
            member.refusals -= usize::from(!keep(entry));
            keep(entry)
        });
    }
}
