//! Who made which reservation. The resources themselves do not say, and frameworks compare them exactly.

use std::collections::BTreeMap;

use mesolith_wire::link;

use super::Conversion;
use crate::{Format, FrameworkId, Invalid, Reservation, Resource, Resources, invalid::refuse};

/// A reservation with this label ends when its framework leaves the role.
const BOUND: (&str, &str) = ("mesolith.lifetime", "framework");

/// One owner's part of one dynamic reservation.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// The framework that made it, or None for an operator.
    pub owner: Option<FrameworkId>,
    /// Never empty, and all with the same reservations. What others have refined since is still among them.
    pub resources: Resources,
    /// When its first part was made, in nanoseconds since 1970.
    pub since: u64,
}

impl Claim {
    /// The reservations of its resources. The last one is what is claimed.
    pub fn reservations(&self) -> &[Reservation] {
        self.resources.iter().next().map_or(&[], Resource::reservations)
    }

    /// The framework that it ends with, if it has the label `mesolith.lifetime=framework`.
    pub fn bound_to(&self) -> Option<&FrameworkId> {
        let labels = &self.reservations().last()?.labels.as_ref()?.labels;
        self.owner.as_ref().filter(|_| labels.iter().any(|label| (label.key.as_str(), label.value()) == BOUND))
    }
}

/// The claims on one agent. For each dynamic reservation they add up to what is reserved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger(BTreeMap<Box<[u8]>, Vec<Claim>>);

impl Ledger {
    /// Reads claims, which must account for exactly the dynamic reservations of `total`.
    pub fn from_wire(claims: &[link::Claim], total: &Resources) -> Result<Self, Invalid> {
        let mut ledger = Self::default();
        for wire in claims {
            let owner = wire.framework_id.as_deref().map(FrameworkId::parse).transpose()?;
            for resource in Resources::from_wire(&wire.resources)?.iter() {
                ledger.credit(resource, owner.as_ref(), wire.since);
            }
        }
        if ledger.accounts_for(total) { Ok(ledger) } else { refuse!("the ledger does not match the reservations") }
    }

    /// The claims as messages.
    pub fn to_wire(&self) -> Vec<link::Claim> {
        let wire = |claim: &Claim| link::Claim {
            framework_id: claim.owner.as_ref().map(ToString::to_string),
            resources: claim.resources.to_wire(Format::Refined, None),
            since: claim.since,
        };
        self.claims().map(wire).collect()
    }

    /// Every claim. Those on one reservation are together, the oldest first.
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.0.values().flatten()
    }

    /// Whether the claims add up to the dynamic reservations of `total`.
    pub fn accounts_for(&self, total: &Resources) -> bool {
        self.claims().map(|claim| &claim.resources).sum::<Resources>() == levels(total)
    }

    /// Books a conversion. What it takes away is taken from the caller's claim first, and then from the oldest.
    pub fn record(&mut self, conversion: &Conversion, caller: Option<&FrameworkId>, now: u64) {
        let (before, after) = (levels(&conversion.consumed), levels(&conversion.produced));
        // A volume stays with the owner of the disk that it is made of, and so does the disk that it leaves.
        let mut heirs = BTreeMap::new();
        for resource in before.without(&after).iter() {
            let key = resource.reservation_key();
            if let Some(heir) = self.debit(&key, resource, caller) {
                heirs.entry(key).or_insert(heir);
            }
        }
        for resource in after.without(&before).iter() {
            let heir = heirs.get(&resource.reservation_key());
            let (owner, since) = heir.map_or((caller, now), |(owner, since)| (owner.as_ref(), *since));
            self.credit(resource, owner, since);
        }
    }

    /// Makes the claims add up to resources that have changed in an unknown way. What is no longer reserved is taken
    /// from the oldest claims, and what is newly reserved counts as an operator's.
    pub fn fit(&mut self, total: &Resources, now: u64) {
        let (claimed, reserved) = (self.claims().map(|claim| &claim.resources).sum::<Resources>(), levels(total));
        claimed.without(&reserved).iter().for_each(|gone| _ = self.debit(&gone.reservation_key(), gone, None));
        reserved.without(&claimed).iter().for_each(|new| self.credit(new, None, now));
    }

    /// Replaces the claims on the resources of one provider with those of another ledger.
    pub fn replace(&mut self, provider: &str, with: &Self) {
        self.0.retain(|_, claims| {
            claims
                .iter_mut()
                .for_each(|claim| claim.resources = claim.resources.filter(|own| own.provider() != Some(provider)));
            claims.retain(|claim| !claim.resources.is_empty());
            !claims.is_empty()
        });
        for claim in with.claims() {
            claim.resources.iter().for_each(|resource| self.credit(resource, claim.owner.as_ref(), claim.since));
        }
    }

    fn credit(&mut self, resource: &Resource, owner: Option<&FrameworkId>, since: u64) {
        let (claims, resources) = (self.0.entry(resource.reservation_key()).or_default(), [resource.clone()]);
        match claims.iter_mut().find(|claim| claim.owner.as_ref() == owner) {
            Some(claim) => claim.resources += &resources.into_iter().collect(),
            None => {
                let claim = Claim { owner: owner.cloned(), resources: resources.into_iter().collect(), since };
                claims.insert(claims.partition_point(|other| other.since <= since), claim);
            }
        }
    }

    /// Returns the owner and the time of the first claim that it takes from.
    fn debit(
        &mut self,
        key: &[u8],
        resource: &Resource,
        caller: Option<&FrameworkId>,
    ) -> Option<(Option<FrameworkId>, u64)> {
        let (claims, mut owed, mut first) = (self.0.get_mut(key)?, Resources::from_iter([resource.clone()]), None);
        let (own, others): (Vec<_>, Vec<_>) = claims.iter_mut().partition(|claim| claim.owner.as_ref() == caller);
        for claim in own.into_iter().chain(others) {
            let rest = owed.without(&claim.resources);
            if rest != owed {
                first.get_or_insert((claim.owner.clone(), claim.since));
                claim.resources -= &std::mem::replace(&mut owed, rest);
            }
        }
        claims.retain(|claim| !claim.resources.is_empty());
        if claims.is_empty() {
            self.0.remove(key);
        }
        first
    }
}

/// Each resource once for each of its dynamic reservations, as it was when that was its last.
fn levels(resources: &Resources) -> Resources {
    let outer = |inner: &Resource| {
        Some(inner.without_volume().without_last_reservation()).filter(Resource::is_dynamically_reserved)
    };
    let reserved = resources.iter().filter(|resource| resource.is_dynamically_reserved());
    reserved.flat_map(|resource| std::iter::successors(Some(resource.clone()), outer)).collect()
}
