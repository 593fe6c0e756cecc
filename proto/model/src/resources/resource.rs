//! An amount of one kind of resource.

use std::{cmp::Ordering, fmt};

use mesolith_wire::v1;

use super::{
    Amount, Name, Reservation,
    traits::{Details, Traits},
};
use crate::{Invalid, Role, Scalar, invalid::refuse};

/// An amount of interchangeable things, such as 2 cpus that are reserved for `web`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resource {
    pub(super) name: Name,
    pub(super) traits: Traits,
    pub(super) amount: Amount,
}

impl Resource {
    /// A resource that is statically reserved for `role`, or unreserved if that is `*`.
    pub fn new(name: Name, role: &Role, amount: Amount) -> Result<Self, Invalid> {
        let reservations = if role.is_any() { Vec::new() } else { vec![Reservation::fixed(role.clone())] };
        Self::checked(name, Details { reservations, ..Details::default() }, amount)
    }

    pub(super) fn checked(name: Name, details: Details, amount: Amount) -> Result<Self, Invalid> {
        let amount = match amount {
            Amount::Scalar(count) if name == Name::GPUS && !count.is_whole() => {
                refuse!("gpus come in whole numbers, and {count} is not one")
            }
            Amount::Scalar(size) if details.is_indivisible() => Amount::Whole { size, copies: 1 },
            Amount::Scalar(_) if name == Name::PORTS => refuse!("ports must be ranges, such as [31000-32000]"),
            Amount::Ranges(_) | Amount::Set(_) if Name::STANDARD.contains(&name) => refuse!("{name} must be a number"),
            Amount::Whole { .. } => refuse!("only a disk can be indivisible"),
            amount => amount,
        };
        Ok(Self { name, traits: Traits::new(details), amount })
    }

    /// What it is called.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// How much there is.
    pub fn amount(&self) -> &Amount {
        &self.amount
    }

    /// Its reservations, each refining the one before.
    pub fn reservations(&self) -> &[Reservation] {
        &self.traits.details().reservations
    }

    /// The role that it is reserved for.
    pub fn role(&self) -> Option<&Role> {
        self.reservations().last().map(|reservation| &reservation.role)
    }

    /// Whether a framework in `role` may use it: it is unreserved, or reserved for that role or one above it.
    pub fn is_available_to(&self, role: &Role) -> bool {
        self.role().is_none_or(|owner| role.is_within(owner))
    }

    /// Its volume and source, if it is a disk that has one.
    pub fn disk(&self) -> Option<&v1::resource::DiskInfo> {
        self.traits.details().disk.as_deref()
    }

    /// The id of the resource provider that it comes from, unless it is the agent's own.
    pub fn provider(&self) -> Option<&str> {
        self.traits.details().provider.as_ref().map(|id| id.value.as_str())
    }

    /// Whether it may be taken back from a running task.
    pub fn is_revocable(&self) -> bool {
        self.traits.details().revocable
    }

    /// Whether several tasks may use it at once.
    pub fn is_shared(&self) -> bool {
        self.traits.details().shared
    }

    /// Its size, if it is a number. A shared volume counts once, however often it is held.
    pub fn scalar(&self) -> Option<Scalar> {
        match self.amount {
            Amount::Scalar(scalar) => Some(scalar),
            Amount::Whole { size, copies } => Some(if self.is_shared() { size } else { size.times(copies) }),
            Amount::Ranges(_) | Amount::Set(_) => None,
        }
    }

    /// Its size, where ranges and sets count their members.
    pub fn quantity(&self) -> Scalar {
        match &self.amount {
            Amount::Ranges(ranges) => ranges.count(),
            Amount::Set(set) => Scalar::whole(set.items().len() as u64),
            Amount::Scalar(_) | Amount::Whole { .. } => self.scalar().unwrap_or_default(),
        }
    }

    /// Orders resources by kind. Equal ones differ in nothing but their amount.
    pub(super) fn compare_kind(&self, other: &Self) -> Ordering {
        (self.name.cmp(&other.name))
            .then_with(|| self.traits.compare(&other.traits))
            .then_with(|| self.amount.shape().cmp(&other.amount.shape()))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)?;
        if let Some(reservation) = self.reservations().last() {
            write!(f, "({}{})", reservation.role, if reservation.dynamic { ", dynamic" } else { "" })?;
        }
        if let Some(source) = self.disk().and_then(|disk| disk.source.as_ref()) {
            write!(f, "[{}]", source.r#type().as_str_name())?;
        }
        if let Some(volume) = self.disk().and_then(|disk| disk.persistence.as_ref()) {
            write!(f, "[volume {}]", volume.id)?;
        }
        write!(f, "{}:{}", if self.is_revocable() { "{revocable}" } else { "" }, self.amount)
    }
}
