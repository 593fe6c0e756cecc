//! The facts, and their keys and values in the store.

use mesolith_model::{Invalid, Quota, Role, Weight, quoted};
use mesolith_runtime::store::{Entry, Write};
use mesolith_wire::{Encoding, Wire};
use prost::Message;

/// A change that an older release could misread needs a higher number.
pub(crate) const FORMAT: u32 = 1;

/// One fact. It replaces the earlier one of its kind about the same role.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// A role's weight.
    Weight(Role, Weight),
    /// A role's quota. The default removes it.
    Quota(Role, Quota),
}

impl Fact {
    pub(crate) fn to_write(&self) -> Write {
        match self {
            Self::Weight(role, weight) => Write::Put(key("weight", role), weight.to_wire(role).encode_to_vec()),
            Self::Quota(role, quota) if *quota == Quota::default() => Write::Delete(key("quota", role)),
            Self::Quota(role, quota) => Write::Put(key("quota", role), quota.to_wire(role).encode_to_vec()),
        }
    }

    pub(crate) fn from_entry((key, value): &Entry) -> Result<Self, Invalid> {
        let key = String::from_utf8_lossy(key);
        let read = || match key.split('/').next() {
            Some("weight") => Weight::from_wire(&decode(value)?).map(|(role, weight)| Self::Weight(role, weight)),
            Some("quota") => Quota::from_wire(&decode(value)?).map(|(role, quota)| Self::Quota(role, quota)),
            _ => Err(Invalid("a registry has no such key".into())),
        };
        read().map_err(|fault| fault.within(quoted(&key)))
    }
}

fn key(kind: &str, role: &Role) -> Vec<u8> {
    format!("{kind}/{role}").into_bytes()
}

fn decode<M: Wire>(value: &[u8]) -> Result<M, Invalid> {
    Encoding::Protobuf.decode(value).map(|decoded| decoded.message).map_err(|error| Invalid(error.to_string()))
}
