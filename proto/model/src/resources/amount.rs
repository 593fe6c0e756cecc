//! Arithmetic on one kind of resource.

use std::fmt;

use crate::{Ranges, Scalar, Set};

/// How much of a resource there is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Amount {
    /// A number that can be split at will.
    Scalar(Scalar),
    /// Integers, such as ports.
    Ranges(Ranges),
    /// Names, such as devices.
    Set(Set),
    /// A volume or a device, which is used whole or not at all. A shared volume can be held several times.
    Whole {
        /// Its size in MB.
        size: Scalar,
        /// How often it is held.
        copies: u64,
    },
}

impl Amount {
    /// Amounts can be added and compared only if this is the same for them.
    pub(super) fn shape(&self) -> (u8, Scalar) {
        match self {
            Self::Scalar(_) => (0, Scalar::ZERO),
            Self::Whole { size, .. } => (0, *size),
            Self::Ranges(_) => (1, Scalar::ZERO),
            Self::Set(_) => (2, Scalar::ZERO),
        }
    }

    /// Whether this is nothing.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Scalar(scalar) => scalar.is_zero(),
            Self::Ranges(ranges) => ranges.spans().is_empty(),
            Self::Set(set) => set.items().len() == 0,
            Self::Whole { size, copies } => size.is_zero() || *copies == 0,
        }
    }

    pub(super) fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(own), Self::Scalar(other)) => own >= other,
            (Self::Ranges(own), Self::Ranges(other)) => own.contains(other),
            (Self::Set(own), Self::Set(other)) => own.contains(other),
            (Self::Whole { copies: own, .. }, Self::Whole { copies: other, .. }) => own >= other,
            _ => false,
        }
    }

    /// Adds amounts of the same shape, all in one pass.
    pub(super) fn add_all<'a>(&mut self, others: impl Iterator<Item = &'a Self>) {
        let mut ranges = Vec::new();
        for other in others {
            match (&mut *self, other) {
                (Self::Scalar(own), Self::Scalar(other)) => *own += *other,
                (Self::Ranges(_), Self::Ranges(other)) => ranges.push(other),
                (Self::Set(own), Self::Set(other)) => own.add(other),
                (Self::Whole { copies: own, .. }, Self::Whole { copies: other, .. }) => *own += other,
                _ => {}
            }
        }
        if let (Self::Ranges(own), false) = (self, ranges.is_empty()) {
            *own = Ranges::union(ranges.into_iter().chain([&*own]));
        }
    }

    pub(super) fn remove(&mut self, other: &Self) {
        match (self, other) {
            (Self::Scalar(own), Self::Scalar(other)) => *own = own.saturating_sub(*other),
            (Self::Ranges(own), Self::Ranges(other)) => *own = own.without(other),
            (Self::Set(own), Self::Set(other)) => own.remove(other),
            (Self::Whole { copies: own, .. }, Self::Whole { copies: other, .. }) => *own = own.saturating_sub(*other),
            _ => {}
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(scalar) | Self::Whole { size: scalar, copies: 1 } => scalar.fmt(f),
            Self::Ranges(ranges) => ranges.fmt(f),
            Self::Set(set) => set.fmt(f),
            Self::Whole { size, copies } => write!(f, "{size} ({copies} times)"),
        }
    }
}
